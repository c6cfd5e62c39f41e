"""The pairs of packages in checks/install.toml that are installed here."""

from typing import Any

from ..base.knowledge import known
from ..contract import Snapshot, if_known


def _installed(facts: Snapshot) -> list[dict[str, Any]]:
    codes = if_known(lambda: facts.packages.pairs) or ()
    return [pair for pair in known("install")["pair"] if pair["code"] in codes]


def _has_tokenizer(facts: Snapshot) -> bool:
    model = if_known(lambda: facts.model)
    if model is None or model.config is None:
        return False
    return "tokenizer_config.json" in model.json_files and not facts.launch.settings.own_tokenizer


def fatal_pairs(facts: Snapshot) -> list[dict[str, Any]]:
    return [pair for pair in _installed(facts) if not pair.get("needs_tokenizer") or _has_tokenizer(facts)]


def pair_notes(facts: Snapshot) -> list[str]:
    others = [pair for pair in _installed(facts) if pair not in fatal_pairs(facts)]
    return [f"{pair['summary']} A model with one will crash; install '{pair['install']}'." for pair in others]
