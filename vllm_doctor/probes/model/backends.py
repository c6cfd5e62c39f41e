"""What vLLM's attention back ends say of this model and cache, from the methods that vLLM itself asks."""

import ast
import re
from collections.abc import Callable

from ...base import versions
from ...base.knowledge import known
from ...base.spelling import meant
from ...facts import Attention, Backend, Version
from ...formats.python_answers import Methods, Open
from ...formats.python_source import class_and_bases
from ...predict.attention import chosen_backend
from ...predict.build import switch
from ...predict.dtype import FULL_NAMES
from ...predict.generations import HOPPER
from ...predict.model import config_if_known, has_sparse_attention, support_if_known
from ..context import Context
from ..launch.reading import given_value
from ..launch.values import as_data, field_in

_VOLTA = "7.0"


def read(context: Context) -> Attention:
    signs, chosen = context.vllm_signs, chosen_backend(context.facts)
    if field_in(as_data(given_value(context, "attention_config")), "backend_per_kind"):
        return Attention()  # The choice may then reach no layer.
    if chosen and chosen in signs.found("encoder-only-backends") and _asks_for_backend(context):
        return Attention({chosen: Backend(only_for_encoders=True)})
    if not signs.tree.folder or not signs.has("validates-backend"):
        return Attention()
    tried = [*dict.fromkeys(signs.found("tried-backends"))]
    names = (
        tried if not chosen else [chosen if chosen in signs.found("attention-backends") else meant(chosen, tried) or ""]
    )
    is_latent = _is_latent(context)
    return Attention({name: _backend(context, name, is_latent) for name in names if name}, is_latent)


def _asks_for_backend(context: Context) -> bool:
    """Whether the model surely has a layer that takes the launch's choice. A plug-in could give that a class."""
    config, support = config_if_known(context.facts), support_if_known(context.facts)
    if not config or support.route != "native" or support.plugins or has_sparse_attention(config):
        return False
    return bool(config.layer_head_sizes or (config.cache and (config.cache.full_layers or config.cache.window_layers)))


def _is_latent(context: Context) -> bool | None:
    config = config_if_known(context.facts)
    layout = config and support_if_known(context.facts).route == "native" and config.even_cache
    if not config or not layout or not (layout.full_layers or layout.window_layers):
        return None
    if not layout.latent:
        return False
    is_listed = config.model_type in context.vllm_signs.found("latent-types")
    return True if is_listed and not switch(context.facts, "VLLM_MLA_DISABLE") else None


def _backend(context: Context, name: str, is_latent: bool | None) -> Backend:
    signs, config = context.vllm_signs, config_if_known(context.facts)
    entry = re.search(rf'\n    {name} = \(?((?:\s*"[\w.]+")+)', signs.text_of("attention-backends"))
    module, _, class_name = re.sub(r'[\s"]', "", entry[1] if entry else "").removeprefix("vllm.").rpartition(".")
    bodies = class_and_bases(signs.tree.read, "vllm", f"{module.replace('.', '/')}.py", class_name) if module else []
    if (
        not bodies
        or not bodies[-1].startswith("class AttentionBackend(")
        or re.match(r"class \w+\([^)]*,\s*\w", bodies[0])
    ):
        return Backend()
    methods, cache = Methods(bodies), context.facts.launch.settings.kv_cache_dtype
    on_gpu, cache_on_gpu = {}, {}
    for text in (_VOLTA, *known("toolchain")["first_toolkit"]):
        gpu = versions.parse(text) or (0, 0)
        methods.outside = _platform(context, gpu, cache)
        on_gpu[text] = methods.answer("supports_compute_capability", gpu)
        cache_on_gpu[text] = cache == "auto" or methods.answer("supports_kv_cache_dtype", cache)
    methods.outside = {}
    head_size, dtypes = (
        config.head_size if config and is_latent is False else None,
        methods.attribute("supported_dtypes"),
    )
    other_sizes = config.layer_head_sizes if config and _asks_for_backend(context) else ()
    return Backend(
        methods.answer("is_mla"),
        methods.answer("supports_head_size", head_size) if head_size else None,
        tuple(
            FULL_NAMES.get(each, each) for each in re.findall(r"torch\.(\w+)", ast.unparse(dtypes) if dtypes else "")
        ),
        on_gpu,
        cache_on_gpu,
        methods.defines("supports_combination"),
        next((size for size in other_sizes if methods.answer("supports_head_size", size) is False), None),
    )


def _platform(context: Context, gpu: Version, cache: str) -> dict[str, Callable[..., object]]:
    """The answers of what those methods call. Source: fa_utils.py in vLLM, where only FA3 and FA4 take FP8."""

    def flash_version() -> int:
        asked = field_in(as_data(given_value(context, "attention_config")), "flash_attn_version")
        if "VLLM_FLASH_ATTN_VERSION" in context.facts.source.variables:
            asked = asked or context.environ.get("VLLM_FLASH_ATTN_VERSION")
        if gpu < HOPPER or str(asked) == "2":
            return 2
        if gpu[0] == HOPPER[0] and str(asked) in ("None", "3"):
            return 3
        raise Open

    def flash_takes_fp8(*_: object) -> bool:
        if flash_version() == 3 and cache not in ("fp8", "fp8_e4m3"):
            raise Open
        return flash_version() == 3

    return {
        "DeviceCapability": lambda major, minor: (major, minor),
        "current_platform.is_xpu": lambda: False,
        "current_platform.is_device_capability_family": lambda number: gpu[0] == number // 10,
        "is_quantized_kv_cache": lambda name: name not in ("auto", "float16", "bfloat16"),
        "get_flash_attn_version": flash_version,
        "flash_attn_supports_fp8": flash_takes_fp8,
        "flash_attn_supports_kv_cache_dtype": flash_takes_fp8,
    }
