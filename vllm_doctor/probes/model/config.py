"""The settings of a config.json that the checks need, under whichever name a model has them."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ...base.knowledge import known
from ...facts import CacheLayout, Config, Quantization, Rope
from .transformers_source import ConfigClass

_LARGEST = 2**53
_OLD_ROPE, _NEW_ROPE = "rope_scaling", "rope_parameters"
_ROPE_NAMES = {"su": "longrope", "mrope": "default"}


class Section:
    """One level of the file. A value of the wrong type counts as missing."""

    def __init__(self, values: Mapping[str, Any], config_class: ConfigClass | None = None) -> None:
        self.values, self.config_class = values, config_class

    def get(self, *names: str) -> Any:
        defaults, aliases, _ = self.config_class or ConfigClass({}, {})
        spellings = [spelling for name in names for spelling in (name, aliases.get(name)) if spelling]
        given = [self.values[name] for name in spellings if name in self.values]
        return next((value for value in given or map(defaults.get, spellings) if value is not None), None)

    def count(self, *names: str) -> int | None:
        return _count(self.get(*names))

    def text(self, *names: str) -> str | None:
        value = self.get(*names)
        return value[:200] if isinstance(value, str) else None

    def part(self, *names: str) -> "Section":
        value = self.get(*names)
        return Section(value if isinstance(value, dict) else {})


def _count(value: Any) -> int | None:
    is_count = isinstance(value, int | float) and not isinstance(value, bool) and value >= 1
    return int(min(value, _LARGEST)) if is_count else None


def overridden(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A sub-configuration is updated; any other value is replaced."""
    merged = dict(values)
    for name, value in overrides.items():
        inner = merged.get(name)
        nests = str(name).endswith("_config") and name != "quantization_config"
        merged[name] = (
            overridden(inner, value) if nests and isinstance(inner, dict) and isinstance(value, dict) else value
        )
    if _NEW_ROPE in overrides and _OLD_ROPE not in overrides:
        merged.pop(_OLD_ROPE, None)
    return merged


def text_part(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """The language model's section."""
    inner = Section(values).part("thinker_config").values or values
    return Section(inner).part("text_config", "llm_config").values or inner


def read_config(
    top: Section, text: Section, length_names: Iterable[str], side_quantization: Mapping[str, Any]
) -> Config:
    heads, hidden = text.count("num_attention_heads", "n_head", "n_heads"), text.count("hidden_size")
    head_size = text.count("head_dim", "kv_channels") or (hidden // heads if hidden and heads else None)
    layers = text.count("num_hidden_layers", "num_layers", "n_layer")
    rope = text.part(_OLD_ROPE, _NEW_ROPE)
    uses_window = text.get("use_sliding_window") is not False
    window = text.count("sliding_window") if uses_window else None
    listed = top.get("architectures")
    quantization = top.part("quantization_config").values or side_quantization
    quantization = quantization or text.part("quantization_config").values or top.part("compression_config").values
    return Config(
        architectures=tuple(name[:200] for name in listed[:8] if isinstance(name, str))
        if isinstance(listed, list)
        else (),
        model_type=top.text("model_type"),
        remote_code=tuple(name for name in top.part("auto_map").values if name.startswith("Auto"))[:16],
        dtype=top.text("dtype", "torch_dtype") or text.text("dtype", "torch_dtype"),
        layers=layers,
        heads=heads,
        kv_heads=_kv_heads(text, heads),
        head_size=head_size,
        intermediate_size=text.count("intermediate_size"),
        expert_size=text.count("moe_intermediate_size"),
        vocabulary=text.count("vocab_size"),
        has_experts=_mentions(top.values, "expert")
        or _mentions(text.config_class and text.config_class.defaults, "expert"),
        lengths={name: length for name in length_names if (length := text.count(name))},
        ropes=tuple(_ropes(rope, text)),
        rope_exempt="gemma3" in (text.text("model_type") or top.text("model_type") or ""),
        sliding_window=window,
        cache=_cache(text, layers, head_size, window),
        multimodal=any(map(top.get, ("vision_config", "audio_config", "thinker_config"))),
        interleaved_mrope=bool(rope.get("mrope_interleaved")),
        quantization=_quantization(Section(quantization)) if quantization else None,
        hidden_size=hidden,
        predicts_tokens=_mentions(top.values, "nextn") or _mentions(top.values, "mtp"),
    )


def _mentions(values: object, word: str, depth: int = 0) -> bool:
    if depth > 4 or not isinstance(values, dict | list):
        return False
    items = values.items() if isinstance(values, dict) else enumerate(values[:256])
    return any(
        (word in str(name) and bool(value)) or (name != "quantization_config" and _mentions(value, word, depth + 1))
        for name, value in items
    )


def _kv_heads(text: Section, heads: int | None) -> int | None:
    if text.get("multi_query") and not text.get("new_decoder_architecture"):
        return 1
    count = text.count(
        "n_head_kv", "num_kv_heads", "num_key_value_heads", "multi_query_group_num", "num_attention_groups"
    )
    # A class that we cannot read may have a smaller default.
    return count or (heads if text.config_class and not text.get("attn_config") else None)


def _ropes(rope: Section, text: Section) -> Iterable[Rope]:
    by_layer = [Section(value) for value in rope.values.values() if isinstance(value, dict)]
    for part in (by_layer or [rope])[:8]:
        if kind := part.text("rope_type", "type"):
            factor, original = part.get("factor"), "original_max_position_embeddings"
            is_number = isinstance(factor, int | float) and 0 < factor < 2**20
            yield Rope(
                _ROPE_NAMES.get(kind, kind),
                float(factor) if is_number else None,
                text.count(original) or part.count(original),
            )


def _cache(text: Section, layers: int | None, head_size: int | None, window: int | None) -> CacheLayout | None:
    """None unless every setting that could shrink the cache is understood."""
    table = known("model")["cache"]
    kinds = text.get("layer_types", "layers_block_type")
    if pattern := text.text("hybrid_override_pattern"):
        kinds = ["attention" if letter == "*" else "mamba" for letter in pattern]
    elif not kinds and layers and layers < 2**16 and (interval := text.count("full_attention_interval")):
        kinds = ["linear_attention" if (index + 1) % interval else "attention" for index in range(layers)]
    is_listed = isinstance(kinds, list) and bool(kinds)
    unexplained = "|".join(table["unexplained"] + table["unexplained_without_layer_types"] * (not is_listed))
    settings = {**(text.config_class.defaults if text.config_class else {}), **text.values}
    if any(
        value and name not in table["harmless"] and re.search(unexplained, name) for name, value in settings.items()
    ):
        return None
    latent = text.count("kv_lora_rank")
    width = (
        latent + (text.count("qk_rope_head_dim") or 0)
        if latent
        else head_size and head_size + (text.count("v_head_dim") or head_size)
    )
    if not layers or not width:
        return None
    window = window or text.count("attention_chunk_size")
    if is_listed:
        full = sum(kind in table["full_layers"] for kind in kinds[:layers])
        windowed = sum(kind in table["window_layers"] for kind in kinds[:layers]) if window else 0
    else:
        period = text.count("sliding_window_pattern") or table["window_period"].get(text.text("model_type"))
        full = layers if not window else layers // period if period else 0
        windowed = layers - full
    return CacheLayout(full, windowed, window, width, bool(latent))


def _quantization(section: Section) -> Quantization:
    method = (section.text("quant_method") or "").lower().replace("compressed_tensors", "compressed-tensors")
    modelopt = section.part("quantization") if section.get("quantization") else section
    if method.startswith("modelopt") or section.part("producer").get("name") == "modelopt":
        method = {"FP8": "modelopt", "NVFP4": "modelopt_fp4"}.get((modelopt.text("quant_algo") or "").upper(), "")
    groups = [Section(group) for group in section.part("config_groups").values.values() if isinstance(group, dict)]
    weights = groups[0].part("weights") if groups else section
    bits, group_size = weights.count("bits", "num_bits"), weights.get("group_size")
    block = section.get("weight_block_size")
    complete = {
        "awq": section.get("zero_point") is not None,
        "gptq": section.get("sym") is True and section.get("desc_act") is not None,
    }
    return Quantization(
        method,
        bits,
        _count(group_size),
        weights.text("type"),
        weights_only=not any(group.get("input_activations") for group in groups),
        marlin_layout=complete.get(method, False) and bits in (4, 8) and group_size in (-1, 32, 64, 128),
        block_size=_count(block[0]) if isinstance(block, list) and block else None,
        quantizes_cache=bool(modelopt.get("kv_cache_quant_algo") or section.get("kv_cache_scheme")),
    )
