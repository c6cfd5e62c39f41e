"""The checkpoint and the model disagree on a tensor. The frames, the statement and the name tell more."""

import re

from ...base.records import replace
from ...contract import Fix, Result
from ..clues import Clues

_TENSOR = re.compile(r"(?:^KeyError: |parameter named |no attribute )['\"`]([\w.]{1,200})['\"`]")
_IN_CHECKPOINT = re.compile(r"(?:state_dict|weights(?:_dict)?|weight_map|checkpoint|ckpt|tensors)(?:\[|\.pop\()")
OF_DRAFT = re.compile(
    r"/vllm\w*/.*(?:eagle|mtp|medusa|speculator|dflash|dspark|draft_model)\w*\.py in (?:load_|_*init)"
)
_OF_ADAPTER = re.compile(r"\b(?:base_model|base_layer|lora_[AB]|modules_to_save)\b")
_OF_WRAPPER = re.compile(r"\b(_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module|pretrained_model|v_head)\b")
_OF_QUANTIZER = re.compile(r"(?:qweight|qzeros|g_idx|scales?(?:_inv|_2)?|packed|absmax|quant_map|SCB)$")


def read(clues: Clues, result: Result) -> Result:
    if match := _TENSOR.search(clues.message):
        statement = clues.statement if clues.message.startswith("KeyError") else ""
        # A loader looks a name up either among the model's parameters, or among the checkpoint's tensors.
        if "param" in statement:
            summary = f"The checkpoint has a tensor for {match[1]}, and the model that vLLM built has no place for it."
            result = _unknown(replace(result, summary=summary), match[1])
        else:
            result = (_lacking if _IN_CHECKPOINT.search(statement) else _unknown)(result, match[1])
    return of_draft(result) if any(map(OF_DRAFT.search, clues.frames)) else result


def _lacking(result: Result, name: str) -> Result:
    summary = (
        f"The loader needs the tensor {name}, which is not among those that it read. "
        "The usual reason is that its code is for another variant of the model, or that the checkpoint is incomplete."
    )
    again = Fix("If you saved the checkpoint yourself, copy that tensor from the base model.")
    return replace(result, code="tensor-missing", summary=summary, fixes=(*result.fixes, again))


def of_draft(result: Result) -> Result:
    matching = Fix(
        "Give --speculative-config the method that the draft was trained for, such as eagle3 instead of eagle, "
        "and a draft that was made for this model."
    )
    summary = f"vLLM cannot load the draft for speculative decoding. {result.summary}"
    return replace(result, id="model.draft", summary=summary, fixes=(*result.fixes[:1], matching, *result.fixes[1:]))


def _unknown(result: Result, name: str) -> Result:
    if _OF_ADAPTER.search(name):
        summary = f"The checkpoint was saved with a LoRA adapter still attached, as the name {name} shows."
        fix = Fix("Merge the adapter with PEFT's merge_and_unload(), and save the model that it returns.")
    elif wrapper := _OF_WRAPPER.search(name):
        summary = f"The checkpoint was saved from a trainer's wrapper round the model, as {wrapper[1]} in a name shows."
        fix = Fix("Unwrap the model, and save it again with save_pretrained().")
    elif name.endswith((".w13_weight", ".w2_weight")):
        summary = f"The checkpoint has plain weights for the experts of {name}, and vLLM built them in another form."
        fix = Fix(
            "If only these experts are unquantized, list them under ignore or modules_to_not_convert in "
            "quantization_config. If they are the MTP head's, leave --speculative-config out."
        )
        return replace(result, summary=summary, fixes=(*result.fixes[:1], fix, *result.fixes[1:]))
    elif _OF_QUANTIZER.search(name):
        summary = f"The checkpoint has the quantized tensor {name}, and vLLM built that layer without a place for it."
        fix = Fix("If you made the checkpoint, check its quantization_config, or leave this layer unquantized.")
        return replace(result, summary=summary, fixes=(*sorted(result.fixes, key=lambda each: not each.command), fix))
    else:
        return result
    return replace(result, summary=summary, fixes=(fix,))
