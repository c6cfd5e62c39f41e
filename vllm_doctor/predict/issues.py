"""The known issues and regressions in checks/issues.toml that match this start."""

from collections.abc import Callable, Mapping
from typing import Any

from ..base import versions
from ..base.knowledge import known
from ..contract import Findings, Fix, Snapshot, if_known, warn
from ..facts import Config, Draft
from .attention import text_backend
from .gpus import gpus_if_known
from .model import config_if_known


def known_issues(facts: Snapshot, check_id: str) -> Findings:
    if config_if_known(facts) is None:
        return
    for issue in known("issues")["issue"]:
        if issue["check"] == check_id and _matches(facts, issue):
            yield warn(
                issue["code"],
                issue["summary"],
                scope=issue.get("scope", "install"),
                evidence=evidence_of(issue),
                fixes=[Fix(**fix) for fix in issue["fixes"]],
            )


def regressions(facts: Snapshot) -> list[Mapping[str, Any]]:
    """Those that the launch does not work around."""
    return [each for each in known("issues")["regression"] if _matches(facts, each) and not _is_averted(facts, each)]


def evidence_of(issue: Mapping[str, Any]) -> list[str]:
    return [*issue.get("evidence", ()), *(f"Source: {source}" for source in issue["sources"])]


def _matches(facts: Snapshot, issue: Mapping[str, Any]) -> bool:
    config, vllm = facts.model.config, facts.install.vllm
    if config is None or vllm is None or not versions.within(vllm.version, issue["vllm"]):
        return False
    traits = {
        "model_types": [config.model_type],
        "architectures": config.architectures,
        "quantization": [config.quantization and config.quantization.method, facts.launch.settings.quantization],
        "capabilities": [versions.dotted(gpu.capability) for gpu in gpus_if_known(facts) if gpu.used],
    }
    holds = all(set(issue[name]) & set(values) for name, values in traits.items() if name in issue)
    if not holds or config.model_type in issue.get("other_than", ()):
        return False
    features = _features(facts, config) if "has" in issue else {}
    return all(features[name]() for name in issue.get("has", ()))


def _features(facts: Snapshot, config: Config) -> dict[str, Callable[[], bool]]:
    """What an entry's `has` may list. Each is worked out only if the entry's earlier conditions hold."""
    stored, draft, settings = config.quantization, if_known(lambda: facts.draft) or Draft(), facts.launch.settings
    method, block, keys = (stored.method, stored.block_size, stored.keys) if stored else (None, None, ())
    # ModelOpt's mixed precision has no method of its own here, and keeps its attention layers in FP8.
    is_fp8 = method in ("fp8", "modelopt") or (method == "" and "quantized_layers" in keys)
    return {
        "block-fp8": lambda: is_fp8 and bool(block),
        "tensor-fp8": lambda: is_fp8 and not block,
        "experts": lambda: config.has_experts,
        "encoders": lambda: config.multimodal and not settings.encoders_off,
        "mtp-draft": lambda: (
            "mtp" in (draft.method or "") or bool(draft.config and "assistant" in (draft.config.model_type or ""))
        ),
        "dense-draft": lambda: draft.config is not None and not draft.config.has_experts,
        "llama-4-eagle-draft": lambda: (
            draft.architecture == "EagleLlama4ForCausalLM"
            or (draft.method, draft.architecture) == ("eagle", "Llama4ForCausalLM")
        ),
        "mapped-vocabulary": lambda: _maps_vocabulary(config, draft),
        "decode-context-parallel": lambda: settings.decode_context_parallel_size > 1,
        "expert-parallel": lambda: settings.enable_expert_parallel,
        "pipeline-parallel": lambda: settings.pipeline_parallel_size > 1,
        "cuda-graphs": lambda: not settings.enforce_eager,
        "cache-in-ram": lambda: settings.offloaded_cache_bytes > 0,
        "flashinfer-plans-ahead": lambda: bool(if_known(lambda: _flashinfer_plans_ahead(facts))),
    }


def _maps_vocabulary(config: Config, draft: Draft) -> bool:
    """vLLM refuses a draft model with another vocabulary, unless the launch gives use_heterogeneous_vocab."""
    differs = None not in (config.vocabulary, draft.vocabulary) and config.vocabulary != draft.vocabulary
    return draft.method == "draft_model" and differs and "vocabulary" not in draft.refusals


def _flashinfer_plans_ahead(facts: Snapshot) -> bool:
    """With speculative decoding, or without asynchronous scheduling, vLLM waits for the GPU between steps."""
    if facts.draft.method is not None or facts.flag("--async-scheduling") is False:
        return False
    return any(text_backend(facts, gpu.capability) == "FLASHINFER" for gpu in gpus_if_known(facts) if gpu.used)


def _is_averted(facts: Snapshot, regression: Mapping[str, Any]) -> bool:
    if (way := regression.get("workaround")) is None:
        return False
    given = facts.flag(way["flag"]) if "flag" in way else facts.host.variables.get(way["variable"])
    return bool(str(given) == way["value"])
