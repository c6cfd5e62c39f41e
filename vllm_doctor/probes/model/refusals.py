"""Those of vLLM's optional tests that bear on this launch. The source of the others is not opened."""

from collections.abc import Sequence

from ...contract import Snapshot, if_known
from ...facts import Config, Support
from ...formats.text_file import list_folder
from ...predict.build import switch
from ...predict.flashinfer import SAMPLER_VARIABLE
from ...predict.model import has_sparse_attention
from ..context import Context
from ..source.signs import Signs


def with_refusals(facts: Snapshot, signs: Signs, support: Support, config: Config | None) -> Support:
    stored = config and config.quantization
    tensors = if_known(lambda: facts.model.tensors)
    has_blocks, is_sparse = stored and stored.block_size, config and has_sparse_attention(config)
    lacks_head = config and config.unties_head and tensors and "lm_head.weight" not in tensors.shapes
    makes = {
        "follower-serves": facts.launch.settings.nnodes > 1 and signs.has("follower-serves"),
        "sampler": switch(facts, SAMPLER_VARIABLE) and signs.has("sampler-raises"),
        "missing-head": lacks_head and not signs.has("forgives-linear-layers"),
        "deep-gemm": is_sparse and signs.has("needs-deep-gemm") and not _has_portable_sparse_backend(signs),
        "deep-gemm-at-start": is_sparse and signs.has("tests-deep-gemm"),
        "fp8-blocks": has_blocks and signs.has("tests-fp8-blocks"),
        "fp8-expert-blocks": has_blocks and signs.has("tests-fp8-blocks") and not signs.has("refines-fp8-blocks"),
        "awq-bits": stored and stored.method == "awq" and stored.bits != 4 and signs.found("awq-has-4-bits"),
    }
    floors = signs.found("packed-oldest-gpu") if stored and stored.method == "compressed-tensors" else ()
    return support._replace(
        refusals=tuple(name for name, is_made in makes.items() if is_made),
        packed_floor=next(map(int, floors), None),
    )


def _has_portable_sparse_backend(signs: Signs) -> bool:
    """Forks for older GPUs add one."""
    return any("TRITON" in name and "SPARSE" in name for name in signs.found("attention-backends"))


def has_deep_gemm(context: Context) -> bool:
    from ..modules import absent_modules

    is_bundled = bundles_deep_gemm(context.vllm_signs.tree.folder, context.facts.interpreter.extension_suffixes)
    return is_bundled or not absent_modules(context, ["deep_gemm"])


def bundles_deep_gemm(vllm: str, suffixes: Sequence[str]) -> bool:
    """vLLM 0.20 has the extension for one version of Python only."""
    names = list_folder(vllm, "third_party", "deep_gemm")
    built = [name[name.index(".") :] for name in names if name.endswith(".so")]
    return any(suffix in suffixes for suffix in built) if built else bool(names)
