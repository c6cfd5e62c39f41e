"""Whether and how the installed vLLM can run the launch's model."""

import sys
from typing import Any

from ...errors import Skip
from ...facts import Config, Support
from ...rules.model import pools_by_suffix
from ...spelling import nearest
from ..context import Context
from ..interpreter import is_calling_python
from ..source_tree import CONFIG_LOADER, MODEL_REGISTRY
from .architectures import Architectures
from .effective_config import vllm_has_config_class
from .quantizers import Quantizers
from .transformers_source import Transformers

_PLUGIN_GROUPS = ("vllm.general_plugins", "vllm.platform_plugins")


def read(context: Context) -> Support:
    tree, settings = context.vllm_source, context.facts.launch.settings
    try:
        config = context.facts.model.config
    except Skip:
        config = None
    support = _architecture(context, config) if config else Support()
    plugins = dict(context.entry_points.of(*_PLUGIN_GROUPS))
    support = support._replace(plugins=tuple(name for name, value in plugins.items() if not value.startswith("vllm.")))
    methods = {settings.quantization, config.quantization.method if config and config.quantization else None}
    if not (named := sorted(filter(None, methods))):
        return support
    quantizers = Quantizers(tree)
    added = set(_loaded(context, "vllm.model_executor.layers.quantization", "QUANTIZATION_METHODS") or ())
    quantizers.names += sorted(added - set(quantizers.names))
    variants = [f"{name}_marlin" for name in named if f"{name}_marlin" in quantizers.names]
    return support._replace(
        quantization_names=tuple(quantizers.names),
        quantizers={name: found for name in (*named, *variants) if (found := quantizers.describe(name)) is not None},
    )


def _loaded(context: Context, module: str, name: str) -> Any:
    """A script can register models and methods of its own before it calls us."""
    return getattr(sys.modules.get(module), name, None) if is_calling_python(context) else None


def _architecture(context: Context, config: Config) -> Support:
    tree, settings = context.vllm_source, context.facts.launch.settings
    registry, transformers = Architectures(tree), Transformers(context.facts.interpreter.packages.get("transformers"))
    if not registry.entries:
        return Support()
    live = getattr(_loaded(context, "vllm.model_executor.models.registry", "ModelRegistry"), "models", {})
    if own := [name for name in config.architectures if name in live and name not in registry.entries]:
        return Support("registered", own[0])
    name = next(iter(config.architectures), None)
    support = Support(architecture=name, transformers_version=transformers.version)
    if config.model_type and transformers.readable:
        loader = tree.read(CONFIG_LOADER)
        is_known = transformers.knows(config.model_type) or vllm_has_config_class(loader, config.model_type)
        is_special = f'model_type == "{config.model_type}"' in loader or f': "{config.model_type}",' in loader
        support = support._replace(type_is_known=is_known or is_special)
    if name is None or settings.model_impl not in ("auto", "vllm", "transformers"):
        return support
    suffixes = registry.suffixes()
    support = support._replace(pooling=pools_by_suffix(name, suffixes))
    found = next(filter(None, map(registry.find, config.architectures)), None)
    if found and settings.model_impl != "transformers":
        entry = registry.entries[found]
        if found not in config.architectures:  # Transformers' class may be tried first.
            return support._replace(route="native")
        return support._replace(
            route="native",
            architecture=found,
            pooling=entry.pooling or pools_by_suffix(name, suffixes, is_registered=True),
            only_pools=entry.pooling and len(entry.groups) == 1,
            multimodal=entry.multimodal,
            pipeline=registry.has_pipeline(entry.module, entry.class_name),
            encoder=registry.encoder(entry.module) if entry.multimodal else None,
        )
    if settings.model_impl != "vllm":
        if settings.trust_remote_code and any(kind.startswith("AutoModel") for kind in config.remote_code):
            return support._replace(route="remote-code")
        if not transformers.readable:
            return support
        if _falls_back(transformers, config, name, "_can_set_attn" in tree.read(MODEL_REGISTRY)):
            return support._replace(route="transformers")
    near = nearest(name, registry.entries, 0.93)
    return support._replace(route="none", dropped_after=registry.dropped().get(name), near_architecture=near)


def _falls_back(transformers: Transformers, config: Config, name: str, is_lenient: bool) -> bool:
    """Whether Transformers has a class for it that lets vLLM put its own attention in."""
    own = transformers.modeling(config.model_type or "")
    if is_lenient and own:  # These releases go by the model type, and take any model that uses the shared interface.
        return "ALL_ATTENTION_FUNCTIONS" in own or "Attention(nn.Module)" not in own
    other_type = transformers.type_of(name)
    for source in (own, transformers.modeling(other_type) if other_type else ""):
        if f"class {name}(" in source:
            return is_lenient or "_supports_attention_backend = True" in source
    return other_type is not None
