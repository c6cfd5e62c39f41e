"""vLLM's own code failed by accident, on objects that it had made itself."""

import itertools
import re
from collections.abc import Iterator

from ...base.knowledge import known
from ...base.records import Record, replace
from ...contract import Fix, Result
from ..clues import Clues
from ..packages import ACTS_FOR_CALLER, MODEL_CODE, VLLM, Package, package_at
from ..releases import breaks_requirement, is_dependency, published
from ..remedies import fixes_for
from ..version_fixes import as_released, for_caller_of_vllm, looks_like_bug, other_releases, reinstall
from .features import features_at, features_given, features_using, turned_off

# The code of a result whose error does not show which of two parties is at fault.
UNPROVED = "fault-unproved"
# These only do what they are told, so that their errors are their caller's.
_TOOLS = ("torch", "numpy", "einops", "prometheus_client", "msgspec", "cachetools", "typing_extensions", "ray")
# Their errors are about the model's files, whichever feature has led there.
_OF_MODELS = ("transformers", "huggingface_hub", "safetensors", "tokenizers")
_ACCIDENTS = re.compile(
    r"(?:Attribute|Type|Key|Index|ZeroDivision|Recursion|Overflow|Assertion|Value|Runtime|NotImplemented)Error"
    r"|StopIteration|TorchRuntimeError"
)
_BUILDS_A_PART = re.compile(r" in (?:with_hf_config|init_vllm_registered_model)$", re.M)


class _OwnWork(Record):
    """Something that vLLM does on its own, after it has read the checkpoint and checked the request."""

    words: str
    frames: str
    is_in_engine: bool = False
    # There, vLLM also raises on purpose, for a request that is wrong.
    may_refuse: bool = False


# The first that matches counts.
_OWN_WORK = (
    _OwnWork(
        "on its own dummy input",
        r" in (?:profile_run|_?dummy_\w*run|capture_model|compile_or_warm_up_model|determine_available_memory)$",
        is_in_engine=True,
    ),
    _OwnWork("as it lays out the KV cache", r" in (?:initialize_kv_cache$|get_kv_cache_)|_utils\.py in \w*kv_cache"),
    _OwnWork(
        "on a request that it had accepted",
        r" in (?:run_busy_loop|_?execute_model|sample_tokens|schedule|update_from_output|output_handler|step)$"
        r"|/vllm/v1/engine/(?:output_processor|detokenizer|logprobs)\b",
        is_in_engine=True,
    ),
    _OwnWork(
        "as it runs the model", r"/vllm/.* in forward\w*$|/vllm/compilation/.* in (?!__init__)", is_in_engine=True
    ),
    _OwnWork("as it prepares the loaded weights", r" in process_weights_after_loading$"),
    _OwnWork(
        "as it answers a request", r"/vllm/entrypoints/.*serving.* in (?:create_\w+|\w+_generator)$", may_refuse=True
    ),
)
# No caller's input reaches this code unchecked. A model's constructor and its loader read the checkpoint.
_INNER = re.compile(
    r"/vllm/(?:(?:v1/)?(?:worker|core|attention|sample|spec_decode|metrics|executor|compilation|distributed|lora)/"
    r"|(?:model_executor/(?:layers|kernels|models)|models)/(?!.* in (?:_*new|verify|_?(?:load|create|from|get)_)))"
    r"(?!.* in (?:_*init|unknown))"
)
# What a launch cannot do without, though it may choose other code for it.
_PARTS = {
    "the attention backend": r"/attention/(?:backends|ops)/",
    "the experts": r"/fused_moe/",
    "this quantization": r"/quantization/",
    "this model": r"/models/(?!utils|interfaces)",
    "scheduling": r"/v1/core/sched/",
    "sampling": r"/v1/sample/",
}


def read(clues: Clues, result: Result) -> Result | None:
    owner, features = _owner(clues), features_at(clues)
    frames = _own_frames(clues)
    work = _own_work(frames)
    error = re.split(r"[^\w.]", clues.message, maxsplit=1)[0].rpartition(".")[2][:60]
    deed = f"fails with {'an' if re.match('[AEIOU]', error) else 'a'} {error} {work.words if work else ''}".strip()
    feature = known("logs/features")[features[0]] if features else {}
    is_accident = _ACCIDENTS.fullmatch(error) is not None
    if owner == VLLM:
        is_inner = _INNER.search(frames.rpartition("\n")[2]) and (error == "AssertionError" or not clues.is_raised)
        is_own = looks_like_bug(clues) if work and work.may_refuse else work or feature or is_inner
        is_loading = not work and re.search(r"(?m) in _?load_weights$", frames)
        if not (is_accident and is_own) or is_loading:
            return None
        # A trainer that only calls vLLM is not to blame, but one that vLLM calls back has replaced a part of it.
        called_back = [*itertools.dropwhile(lambda frame: package_at(frame) != VLLM, clues.frames)]
        result = in_vllm(clues, result, deed, addition(clues._replace(frames=called_back)))
        # An assertion may as well guard against a plug-in's answer, or against a setting.
        is_vague = error == "AssertionError" and not (work or feature or _part(clues))
        return replace(result, code=UNPROVED) if is_vague else result
    if owner and owner.name.startswith("vllm_") and is_accident and (work or not clues.is_raised):
        summary = f"The plug-in {owner.name} {deed}. It may have a bug, or be for another release of vLLM."
        matching = Fix(f"Move to the newest {owner.distribution}, with the vLLM release that it is made for.")
        return replace(result, summary=summary, fixes=(*_ways_round(clues), matching))
    if owner and owner.installed and (feature or features_using(owner)) and owner.name not in _OF_MODELS:
        return _of_package(clues, result, owner)
    # A model's name or path may have a feature's name in it.
    if not clues.frames and feature and is_accident and error != "ValueError" and "/" not in clues.message[:300]:
        summary = f"The error is about {feature['name']}, and most likely comes from a bug in vLLM."
        return replace(result, code=UNPROVED, summary=summary, fixes=(*_ways_round(clues), *other_releases(clues)))
    return None


def is_in_engine(clues: Clues) -> bool:
    work = _own_work(_own_frames(clues))
    return work is not None and work.is_in_engine


def _own_work(frames: str) -> _OwnWork | None:
    return next((each for each in _OWN_WORK if re.search(each.frames, frames, re.M)), None)


def _own_frames(clues: Clues) -> str:
    return "\n".join(frame for frame in clues.frames if re.search(r"/vllm(?:_\w+)?/", frame))


def read_inner_config(clues: Clues, result: Result) -> Result:
    """vLLM makes the config of a part of a model itself, and config.json need not name that part's architecture."""
    if not ("No model architectures" in clues.message and _BUILDS_A_PART.search(clues.values.get("place", ""))):
        return result
    result = as_bug(clues, result, "finds no architecture in the config that it has made for a part of the model")
    named = Fix("Or add the part's architectures to its section of config.json, such as text_config.")
    return replace(result, fixes=(*turned_off(clues, ["pipeline_parallel_size"]), *result.fixes, named))


def read_device(clues: Clues, result: Result) -> Result:
    """A worker has chosen its GPU by the time that it calls another package, which may choose one of its own."""
    owner = _owner(clues._replace(frames=[frame for frame in clues.frames if "/torch/" not in frame]))
    if owner is None or owner == VLLM or not (features := features_using(owner)) or "ordinal" not in clues.message:
        return result
    summary = f"{owner.name} asks for a GPU that its process cannot see."
    fixes = (*turned_off(clues, features), *_other_version(clues, owner))
    return replace(result, id="launch.features", code="feature-failed", summary=summary, fixes=fixes)


def blame_versions(clues: Clues, result: Result, package: Package | None, doubt: str) -> Result:
    """A name that is missing does not prove that versions differ. A version in the log that vLLM refuses does."""
    installed = clues.values.get("transformers") if package == Package("transformers") else None
    if breaks_requirement(clues.vllm, "transformers", installed):
        return replace(result, summary=f"{result.summary} vLLM {clues.vllm} does not allow Transformers {installed}.")
    return replace(result, code=UNPROVED, summary=f"{result.summary} {doubt}")


def addition(clues: Clues) -> Package | None:
    """A package that may have replaced parts of vLLM. A class of a plug-in that vLLM calls has no frame of its own."""
    packages = (each for each in map(package_at, reversed(clues.frames)) if each and each.name.isidentifier())
    others = (each for each in packages if each != VLLM and each.name not in (MODEL_CODE, *_TOOLS))
    return next((each for each in others if not is_dependency(each.distribution, clues.vllm)), None)


def in_vllm(clues: Clues, result: Result, deed: str, added: Package | None) -> Result:
    """vLLM's own code does not fit an object that should be vLLM's."""
    if added is None:
        return as_bug(clues, result, deed)
    summary = f"vLLM {deed}. Either {added.name}, which runs it, was written for another release, or it is a bug."
    fixes = (*for_caller_of_vllm(clues, added), *_ways_round(clues), *other_releases(clues))
    return replace(result, code=UNPROVED, summary=summary, fixes=fixes)


def as_bug(clues: Clues, result: Result, deed: str) -> Result:
    features = [known("logs/features")[name] for name in features_at(clues)[:1]]
    name = features[0]["name"] if features else _part(clues)
    part = f" for {name}" if name else ""
    again = reinstall(clues, f"vllm=={published(clues.vllm)}" if published(clues.vllm) else "vllm")
    usual = "The usual reason is a bug in this build, or a model or flags that it does not support."
    return replace(
        result,
        id=features[0].get("check", "runtime.crash") if features else "runtime.crash",
        code="vllm-bug",
        summary=f"vLLM's own code{part} {deed}. {usual}",
        fixes=(
            *_ways_round(clues),
            *other_releases(clues),
            *fixes_for([{"use": "without"}, {"use": "defaults-off"}], clues),
            Fix("If vLLM's files were patched, or copied over another release, install it again.", again),
        ),
    )


def _part(clues: Clues) -> str | None:
    last = "".join([frame for frame in clues.frames if package_at(frame) == VLLM][-1:])
    return next((name for name, path in _PARTS.items() if re.search(path, last)), None)


def _of_package(clues: Clues, result: Result, package: Package) -> Result:
    """A feature uses the package only if its own code calls it. An outer frame may be there whatever fails."""
    calling = [frame for frame in clues.frames if package_at(frame) == VLLM][-1:]
    off = [*turned_off(clues, features_at(clues) or features_using(package))]
    moves = [*_other_version(clues, package)]
    for name in [*features_at(clues._replace(frames=calling, message="", statement="")), *features_using(package)]:
        feature = known("logs/features")[name]
        if not (feature.get("runs_all") or feature.get("wraps_all")):
            summary = f"{package.name}, which vLLM uses for {feature['name']}, fails with this error."
            check = feature.get("check", "launch.features")
            return replace(result, id=check, code="feature-failed", summary=summary, fixes=(*off, *moves))
    doubt = "It may not support this model or these flags, or its version may not go with this vLLM."
    summary = f"{package.name} fails as vLLM calls it. {doubt}"
    return replace(result, code=UNPROVED, summary=summary, fixes=(*moves, *off))


def _other_version(clues: Clues, package: Package) -> Iterator[Fix]:
    name = package.distribution
    if is_dependency(name, clues.vllm):
        yield from as_released(clues, package)
    else:
        yield Fix(f"Check the settings of {name}, and install the version that this release's Docker image has.")
    yield from other_releases(clues)


def _ways_round(clues: Clues) -> Iterator[Fix]:
    yield from turned_off(clues, [*dict.fromkeys([*features_at(clues), *features_given(clues)])])
    yield from fixes_for([{"use": "other-kernel"}, {"use": "other-code"}], clues)


def _owner(clues: Clues) -> Package | None:
    """Whose code failed. What torch.compile has generated is vLLM's too."""
    if re.search(r"/torch/(?:cuda|xpu|distributed|accelerator)/", "".join(clues.frames[-1:])):
        return None  # These report on the device and the network.
    frames = (frame for frame in reversed(clues.frames) if not re.search(r"inductor|eval_with_key|/tvm_ffi/", frame))
    own = itertools.dropwhile(ACTS_FOR_CALLER.search, frames)
    return next((each for each in map(package_at, own) if each and each.name not in _TOOLS), None)
