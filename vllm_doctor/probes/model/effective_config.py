"""The configuration that vLLM ends up with: the file, the launch's overrides, and the installed classes' defaults."""

from collections.abc import Callable, Mapping
from typing import Any

from ...base.knowledge import known
from ...base.records import Record
from ...contract import if_known
from ...facts import Config, FileFault, Footprint, Model
from ..context import Context
from ..launch.reading import given_value
from ..launch.values import as_data
from ..source.signs import Signs
from .config import overridden, quantization_part, read_config, text_part
from .layer_sizes import with_largest_item
from .parts import Layout
from .section import Section, ties_head
from .transformers_source import ConfigClass, Transformers, transformers_of

CONFIG = "config.json"
MAX_CONFIG_BYTES = 2**24
_MISTRAL_CONFIG, _PROCESSOR = "params.json", "preprocessor_config.json"
_NUMBERS = ("hidden_size", "max_position_embeddings", "num_attention_heads", "num_hidden_layers")

SideFiles = Callable[[str], Mapping[str, Any]]


class Configured(Record):
    """`derive_footprint` is for a model whose checkpoint does not tell the size of its weights."""

    model: Model
    layout: Layout = Layout()
    derive_footprint: Callable[[], Footprint | None] = lambda: None


def with_config(
    context: Context, model: Model, values: Mapping[str, Any], side_file: SideFiles, names: list[str]
) -> Configured:
    overrides = as_data(given_value(context, "hf_overrides")) or {}
    if not isinstance(overrides, Mapping):
        return Configured(model._replace(unread="hf_overrides is code, so the configuration is not known."))
    if values.get("speculators_config"):
        reason = "The model is in the speculators format, and names another model to serve."
        return Configured(model._replace(unread=reason, names_another=True))
    signs, length_names = (
        if_known(lambda: context.vllm_signs),
        if_known(lambda: context.facts.engine.length_names) or (),
    )
    transformers = context.once(transformers_of)
    ignored = _ignored_rope_name(signs, transformers, overrides) if signs else None
    overrides = {name: value for name, value in overrides.items() if name != ignored}
    values = overridden(values, overrides)

    def section(part: Mapping[str, Any], model_type: object) -> Section:
        is_remote = context.facts.launch.settings.trust_remote_code and "auto_map" in values
        if is_remote or not isinstance(model_type, str) or (signs and _may_have_own_class(signs, model_type)):
            return Section(part)
        listed = None if transformers.readable else known("model")["defaults"].get(model_type)
        return Section(part, ConfigClass(listed, {}) if listed else transformers.config_class(model_type))

    top, inner = section(values, values.get("model_type")), text_part(values)
    text = top if inner is values else section(inner, inner.get("model_type") or f"{values.get('model_type')}_text")
    if quoted := [name for name in _NUMBERS if isinstance(text.values.get(name), str)]:
        fault = FileFault("config-broken", f"In the model's {CONFIG}, {quoted[0]} is text and not a number")
        return Configured(model._replace(faults=(fault,)))
    side_quantization = side_file("hf_quant_config.json") if "hf_quant_config.json" in names else {}
    config = read_config(top, text, length_names, side_quantization)._replace(ignored_override=ignored)
    may_hand_down = text is not top and (top.config_class is None or top.config_class.hands_down)
    if may_hand_down and any("rope" in str(name) or name in length_names for name in overrides):
        config = config._replace(lengths=None)
    config = _with_side_lengths(context, config, top, side_file, names)
    tied = any(part.get("tie_word_embeddings") for part in (top, text)) or not any(
        part.get("tie_word_embeddings") is False for part in (top, text)
    )
    config = config._replace(unties_head=not tied)
    if (encoder := config.layer_sizes.encoder) and _PROCESSOR in names:
        encoder = with_largest_item(encoder, Section(side_file(_PROCESSOR)))
        config = config._replace(layer_sizes=config.layer_sizes._replace(encoder=encoder))

    def derive_footprint() -> Footprint | None:
        from .parameters import derived_footprint

        return derived_footprint(top, text, config, quantization_part(top, text, side_quantization))

    layout = Layout(config.layers, ties_head(top, text), config.quantization is not None)
    return Configured(model._replace(config=config), layout, derive_footprint)


def lacks_mistral_config(context: Context, names: list[str]) -> bool:
    return context.facts.launch.settings.config_format == "mistral" and _MISTRAL_CONFIG not in names


def other_format(context: Context, names: list[str]) -> str | None:
    config_format = context.facts.launch.settings.config_format
    if config_format in ("auto", "mistral") and _MISTRAL_CONFIG in names:
        return "The model has Mistral's format, whose configuration is not read."
    if config_format not in ("auto", "hf") and not lacks_mistral_config(context, names):
        return f"The configuration's format, {config_format}, is not read."
    if CONFIG not in names and any(name.endswith(".gguf") for name in names):
        return "The model has GGUF files, which are not read."
    return None


def _may_have_own_class(signs: Signs, model_type: str) -> bool:
    """The defaults of Transformers' class then do not count."""
    listed = signs.found("config-classes")
    return model_type in listed or not listed


def _ignored_rope_name(signs: Signs, transformers: Transformers, overrides: Mapping[str, Any]) -> str | None:
    """Transformers 5 renamed the setting, and takes both names; before it, vLLM hears only one in an override."""
    if not {"rope_scaling", "rope_parameters"} & set(overrides) or not transformers.is_before_5:
        return None
    ignored = "rope_scaling" if signs.has("new-rope-name") else "rope_parameters"
    return ignored if ignored in overrides else None


def _with_side_lengths(
    context: Context, config: Config, top: Section, side_file: SideFiles, names: list[str]
) -> Config:
    sentence = side_file("sentence_bert_config.json") if "sentence_bert_config.json" in names else {}
    has_own_tokenizer = context.facts.launch.settings.tokenizer is None
    is_absolute = top.get("position_embedding_type") == "absolute"
    tokenizer = side_file("tokenizer_config.json") if is_absolute and has_own_tokenizer else {}
    return config._replace(
        sentence_length=Section(sentence).count("max_seq_length"),
        tokenizer_length=Section(tokenizer).count("model_max_length"),
        sentence_transformer="modules.json" in names,
    )
