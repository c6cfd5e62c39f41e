"""A model's weights worked out from its configuration, for when no checkpoint is at hand."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from ...base.knowledge import known
from ...base.records import Record
from ...facts import Config, Footprint, Portion
from .layer_sizes import DENSE, ROUTED, dense_size, feed_forward_kinds, shared_size
from .layers import FULL, STATE, WINDOW, layer_kinds, state_sizes
from .packing import Packing
from .section import Section, ties_head

# benchmarks/layouts.py measures the first. Of a plain decoder we know every tensor.
_DOUBT, _DOUBT_OF_SPARSE_LAYERS, _DOUBT_OF_ODD_LAYERS = 0.01, 0.05, 0.6
_LARGEST = 2**56


class _Matrix(Record):
    """`module` is the kind by which a quantization's settings name it."""

    part: str
    module: str
    numbers: int


def derived_footprint(top: Section, text: Section, config: Config, quantization: Mapping[str, Any]) -> Footprint | None:
    """None if the configuration lacks a size, or the quantization is one that we do not know."""
    scheme = Section(quantization)
    packing = Packing(scheme, text)
    mixers = [FULL] * len(layer_kinds(text)) if config.sparse_cache else layer_kinds(text)
    hidden, vocabulary = config.hidden_size, config.vocabulary
    if not (hidden and vocabulary and config.heads and mixers and packing.is_known) or text.get("block_configs"):
        return None
    layers = [
        [*_mixer(text, config, mixer, index), *_feed_forward(text, config, kind), _Matrix("copied", "", 2 * hidden)]
        for index, (mixer, kind) in enumerate(zip(mixers, feed_forward_kinds(text), strict=False))
    ]
    outside = [_Matrix("embedding", "", vocabulary * hidden), _Matrix("towers", "", _towers(top, text, config))]
    outside += [] if ties_head(top, text) else [_Matrix("head", "head", vocabulary * hidden)]
    predictors = min(8, text.count("num_nextn_predict_layers", "mtp_num_hidden_layers") or 0)
    outside += [_of_predictor(each, text, config) for layer in layers[-1:] * predictors for each in layer]
    plain, packed = Counter[str](), Counter[str]()
    for index, matrices in enumerate([*layers, outside]):
        for part, module, numbers in matrices:
            size = 0 if part == "predictor" and packing.spares_predictor else packing.bytes_per_number(module, index)
            (packed if size else plain)[part] += min(_LARGEST, int(numbers * (size or 1)))
    is_wide = config.dtype == "float32"
    parts = {
        part: Portion(
            *(
                min(_LARGEST, size)
                for size in (4 * plain[part] * is_wide, 2 * plain[part] * (not is_wide), packed[part])
            )
        )
        for part in plain + packed
    }
    return Footprint(parts, _doubt(text, scheme, config, STATE in mixers), from_config=True)


def _doubt(text: Section, scheme: Section, config: Config, has_states: bool) -> float:
    table = known("model")["sizes"]
    has_odd_layers = not config.has_known_cache or (has_states and not (config.cache and config.cache.state))
    if has_odd_layers or _has_unread(text, table["in_config"]) or _has_unread(scheme, table["in_quantization"]):
        return _DOUBT_OF_ODD_LAYERS
    if config.sparse_cache:
        return _DOUBT_OF_SPARSE_LAYERS
    is_listed = any(map(known("model")["plain_decoders"].count, config.architectures))
    return 0 if is_listed and not (scheme.values or config.has_experts) else _DOUBT


def _has_unread(section: Section, pattern: str) -> bool:
    """Whether a setting that looks as if it decided the size of the weights played no part in working them out."""
    harmless = known("model")["sizes"]["harmless"]
    return any(
        re.search(pattern, name)
        and not re.search(harmless, name)
        and (name not in section.asked or _is_by_layer(value))
        for name, value in section.values.items()
        if value and not isinstance(value, bool | float)
    )


def _is_by_layer(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(each, int) and each > 1 for each in value)


def _of_predictor(matrix: _Matrix, text: Section, config: Config) -> _Matrix:
    """DSpark's layers have fewer experts than the model's."""
    own = text.count("dspark_n_routed_experts") if matrix.part == "experts" else None
    numbers = matrix.numbers * own // config.layer_sizes.experts if own else matrix.numbers
    return _Matrix("predictor", matrix.module, numbers)


def _mixer(text: Section, config: Config, kind: str, index: int) -> Iterator[_Matrix]:
    hidden, layout = config.hidden_size or 0, config.cache
    if kind == STATE:
        inner, _, shared = state_sizes(text)
        yield _Matrix("split", "state", hidden * (3 * inner + shared))
    elif kind in (FULL, WINDOW) and text.count("kv_lora_rank"):
        yield from _latent_attention(text, config, index)
    elif kind in (FULL, WINDOW) and text.count("o_lora_rank"):
        yield from _low_rank_attention(text, config)
    elif kind in (FULL, WINDOW):
        size, heads = config.head_size or 0, config.heads or 0
        own = layout and (layout.full_heads if kind == FULL else layout.window_heads)
        kv_heads, width = own or (config.kv_heads or heads, layout.width if layout else 2 * size)
        size = width // 2 if own and kind == FULL else size
        has_gate = text.get("attn_output_gate") or config.model_type == "qwen3_next"
        queries = text.count("q_lora_rank")
        yield _Matrix("split", "attention", (queries or hidden) * heads * size * (2 if has_gate else 1))
        yield _Matrix("keys", "attention", hidden * kv_heads * width)
        yield _Matrix("split", "output", heads * (width - size) * hidden)


def _latent_attention(text: Section, config: Config, index: int) -> Iterator[_Matrix]:
    hidden, heads, latent = config.hidden_size or 0, config.heads or 0, text.count("kv_lora_rank") or 0
    plain, rotary = text.count("qk_nope_head_dim") or 0, text.count("qk_rope_head_dim") or 0
    queries, indexers = text.count("q_lora_rank") or 0, text.get("indexer_types")
    yield _Matrix("copied", "attention", hidden * (queries + latent + rotary))
    yield _Matrix(
        "split", "attention", (queries or hidden) * heads * (plain + rotary) + latent * config.layer_sizes.expansion
    )
    yield _Matrix("split", "output", heads * (text.count("v_head_dim") or 0) * hidden)
    if not (isinstance(indexers, list) and indexers[index : index + 1] == ["shared"]):
        width = text.count("index_head_dim") or 0
        yield _Matrix("copied", "attention", width * (queries * (text.count("index_n_heads") or 0) + hidden))


def _low_rank_attention(text: Section, config: Config) -> Iterator[_Matrix]:
    """DeepSeek V4's: one head serves as key and value, and the queries and the output go through a narrow layer."""
    hidden, size = config.hidden_size or 0, config.head_size or 0
    queries, outputs = text.count("q_lora_rank") or 0, text.count("o_lora_rank") or 0
    yield _Matrix("copied", "attention", hidden * (queries + size))
    yield _Matrix("split", "attention", queries * (config.heads or 0) * size)
    yield _Matrix("split", "output", outputs * ((config.heads or 0) * size + (text.count("o_groups") or 1) * hidden))


def _feed_forward(text: Section, config: Config, kind: str) -> Iterator[_Matrix]:
    hidden, sizes = config.hidden_size or 0, config.layer_sizes
    activation = text.text("hidden_act", "hidden_activation", "mlp_hidden_act", "activation_function") or ""
    has_rms_norm = text.get("rms_norm_eps", "layernorm_epsilon") or "gemma" in (config.model_type or "")
    is_gated = activation not in ("relu2", "xielu") and (
        activation.startswith(("silu", "swi")) or has_rms_norm or (not activation and bool(config.kv_heads))
    )
    matrices = 3 if is_gated else 2
    if kind == DENSE:
        yield _Matrix("split", "dense", matrices * hidden * dense_size(text))
    elif kind == ROUTED:
        yield _Matrix("experts", "experts", matrices * sizes.experts * sizes.expert_input * sizes.expert_size)
        yield _Matrix("split", "shared", matrices * hidden * shared_size(text))
        yield _Matrix("copied", "", hidden * (sizes.experts + 2 * (text.count("moe_latent_size") or 0)))


def _towers(top: Section, text: Section, config: Config) -> int:
    by_layer = (text.count("vocab_size_per_layer_input") or 0) * (text.count("hidden_size_per_layer_input") or 0)
    tables, encoder, vision = by_layer * (config.layers or 0), config.layer_sizes.encoder, top.part("vision_config")
    if encoder is None:
        return tables
    matrices = 3 if vision.text("hidden_act") == "silu" or vision.get("rms_norm_eps") else 2
    merged = encoder.width * min(4, encoder.patches_per_token)
    layer = encoder.width * (4 * encoder.width + matrices * encoder.intermediate)
    return tables + encoder.layers * layer + merged * (merged + (config.hidden_size or 0))
