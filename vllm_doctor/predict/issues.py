"""The known issues in checks/issues.toml that match this start."""

from collections.abc import Mapping
from typing import Any

from ..base import versions
from ..base.knowledge import known
from ..contract import Findings, Fix, Snapshot, warn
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
                evidence=[*issue.get("evidence", ()), *(f"Source: {source}" for source in issue["sources"])],
                fixes=[Fix(**fix) for fix in issue["fixes"]],
            )


def _matches(facts: Snapshot, issue: Mapping[str, Any]) -> bool:
    config, vllm = facts.model.config, facts.install.vllm
    if config is None or vllm is None:
        return False
    traits = {
        "model_types": [config.model_type],
        "architectures": config.architectures,
        "quantization": [config.quantization and config.quantization.method, facts.launch.settings.quantization],
        "capabilities": [versions.dotted(gpu.capability) for gpu in gpus_if_known(facts) if gpu.used],
    }
    holds = all(set(issue[name]) & set(values) for name, values in traits.items() if name in issue)
    return holds and bool(versions.within(vllm.version, issue["vllm"]))
