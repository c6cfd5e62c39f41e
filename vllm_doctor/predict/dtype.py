"""The dtype that a launch ends up with. Source: _get_and_verify_dtype in vLLM."""

from ..contract import Snapshot, if_known
from ..facts import Version
from .generations import AMPERE
from .model import config_if_known, is_pooling

BFLOAT16_MIN = AMPERE
FULL_NAMES = {"half": "float16", "float": "float32"}


def asked_dtype(facts: Snapshot) -> str | None:
    name = (facts.launch.dtype or "auto").lower()
    return None if name == "auto" else FULL_NAMES.get(name, name)


def refuses_float16(facts: Snapshot) -> bool:
    config = config_if_known(facts)
    return config is not None and config.model_type in facts.engine.no_float16


def resolved_dtype(facts: Snapshot, gpu: Version) -> str | None:
    """None if the model or this vLLM's rules are not known."""
    config = config_if_known(facts)
    if asked_dtype(facts) or config is None or config.dtype is None:
        return asked_dtype(facts)
    stored = config.dtype.removeprefix("torch.")
    falls_back = if_known(lambda: facts.engine.dtype_falls_back)
    if falls_back is None:
        return None
    if stored == "bfloat16" and gpu >= BFLOAT16_MIN:
        return stored
    if not falls_back:
        return "float16" if stored == "float32" else stored
    works = {"bfloat16": gpu >= BFLOAT16_MIN, "float16": not refuses_float16(facts), "float32": True}
    usable = [name for name in works if works[name]]
    if stored in usable and stored != "float32":
        return stored
    return "float16" if "float16" in usable and is_pooling(facts) else usable[0]


def has_fp8_cache(facts: Snapshot) -> bool:
    return facts.launch.settings.kv_cache_dtype.startswith("fp8")


def has_rare_cache(facts: Snapshot) -> bool:
    return facts.launch.settings.kv_cache_dtype not in ("auto", "float16", "bfloat16", "fp8", "fp8_e4m3", "fp8_e5m2")
