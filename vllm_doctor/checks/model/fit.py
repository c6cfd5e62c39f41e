import math

from ...base.sizes import gib
from ...contract import Finding, Findings, Fix, Skip, Snapshot, check, fail, passed, problem
from ...fixes.engine import use_free_gpus
from ...fixes.fit import longest_request, ways_to_fit
from ...fixes.shell import flag
from ...predict.build import skip_other_devices
from ...predict.gpus import held_by_others, holders, nvml_entry, visible_gpus
from ...predict.memory import CONTEXT_BYTES
from ...predict.model import read_config
from ...predict.plan import Plan, plan_of
from ...predict.rehearsed_memory import rehearsed_weights
from ...predict.scope import given_launch
from ...predict.unjudged import MEMORY

_BAR_WIDTH = 56


@check(
    "model.fit",
    needs=("driver", "model", "engine", "support", "network"),
    after=("model.files", "model.context", "model.parallel", "model.quantization", "gpu.count", "gpu.memory"),
    order=370,
    advises="start",
    judges=MEMORY,
)
def fit(facts: Snapshot) -> Findings:
    """The weights and one request of full length fit on each GPU.

    vLLM tests this only after it has loaded the weights. The check counts a lower bound: the tensors that are surely
    loaded, in the dtype that they get, less `--cpu-offload-gb`; and the cache of one request, with shared key-value
    heads, latent attention, sliding windows and an FP8 cache. The bar shows other processes (o), weights (W), that
    cache (K) and what is free (.), with `|` where vLLM's share ends.

    - `weights-too-large`, `cache-too-small`: even the lower bound does not fit.
    - `memory-taken`: it would fit, but for what other processes hold.
    - `tight-fit` (a warning): it fits, but not with the usual room for activations and CUDA graphs. That room is a
      guess: 5% of the GPU and at least 1.5 GiB, less for a small model.

    With `--rehearse` the weights and the cache are those that vLLM's own code laid out. Without it,
    a cache whose layers are not understood counts as empty. CPU builds, and launches that place memory in ways of
    their own, skip.
    """
    settings = given_launch(facts).settings
    skip_other_devices(facts)
    is_weighed = facts.model.weights or rehearsed_weights(facts, settings)
    if not is_weighed:
        read_config(facts)
    if settings.custom_memory:
        raise Skip("This launch places the weights or the cache in a way that is not modelled.")
    plan = plan_of(facts, settings)
    if plan.pool is not None and plan.cache.least > plan.pool:
        yield _pool_too_small(facts, plan, plan.pool)
    elif not plan.may_fit or not plan.fits_well:
        alone = plan.alone(facts)
        is_crowded_out = plan.others > CONTEXT_BYTES and (alone.fits_well or (alone.may_fit and not plan.may_fit))
        yield _crowded_out(facts, plan) if is_crowded_out else _too_large(facts, plan)
    elif not is_weighed:
        raise Skip("The size of the weights is not known.")
    else:
        uncounted = "" if plan.tokens else " The cache is not counted."
        yield passed(f"{_needs(plan, plan.likely)} {_has(plan)}.{uncounted}", evidence=_picture(plan))


def _needs(plan: Plan, size: float) -> str:
    what = (
        f"The weights and one request of {plan.tokens:,} tokens" if plan.tokens and plan.pool is None else "The weights"
    )
    return f"{what}{' and the cache' if plan.pool is not None else ''} need {gib(size)}"


def _has(plan: Plan) -> str:
    return f"of the {gib(plan.budget)} that vLLM gets on the {plan.gpu.name}"


def _crowded_out(facts: Snapshot, plan: Plan) -> Finding:
    needed = plan.budget - plan.spare
    roomy = [gpu for gpu in visible_gpus(facts) if (gpu.free_memory or 0) >= needed + CONTEXT_BYTES]
    stop = Fix("Stop the other processes on the GPU.", "nvidia-smi")
    return problem(
        "memory-taken",
        f"{held_by_others(facts, plan.gpu)}, which leaves {gib(plan.budget)}. {_needs(plan, plan.likely)}"
        + ("; the start will crash if activations need more than the rest." if plan.may_fit else "."),
        certain=not plan.may_fit,
        scope="node",
        evidence=[*holders(nvml_entry(facts, plan.gpu.uuid)), *_picture(plan)],
        fixes=[*use_free_gpus(facts, roomy), stop, *(fix for fix in ways_to_fit(facts, plan) if fix.command)],
    )


def _too_large(facts: Snapshot, plan: Plan) -> Finding:
    code, gets = "tight-fit", f"vLLM gets {gib(plan.budget)} on the {plan.gpu.name}"
    summary = f"{_needs(plan, plan.likely)} {_has(plan)}; the start will crash if activations need more than the rest."
    if plan.likely > plan.budget:
        summary = f"{_needs(plan, plan.likely)} by our best guess, and {gets}."
    if plan.weights.least > plan.budget:
        code, summary = "weights-too-large", f"The weights alone need {gib(plan.weights.least)} or more, and {gets}."
    elif not plan.may_fit:
        code, summary = "cache-too-small", f"{_needs(plan, plan.least)} or more, and {gets}."
    return problem(
        code, summary, certain=not plan.may_fit, scope="launch", evidence=_picture(plan), fixes=ways_to_fit(facts, plan)
    )


def _pool_too_small(facts: Snapshot, plan: Plan, pool: int) -> Finding:
    tokens = longest_request(facts, facts.launch.settings)
    shorter = [Fix("Serve shorter requests.", flag("--max-model-len", tokens))] if tokens else []
    return fail(
        "cache-too-small",
        f"One request of {plan.tokens:,} tokens needs {gib(plan.cache.least)}, "
        f"and --kv-cache-memory-bytes gives {gib(pool)}.",
        scope="launch",
        fixes=[
            *shorter,
            Fix(f"Raise --kv-cache-memory-bytes to {math.ceil(plan.cache.likely):d} or more, or remove it."),
        ],
    )


def _picture(plan: Plan) -> list[str]:
    cache = plan.cache.likely if plan.pool is None else plan.pool
    parts = {"o": plan.others, "W": plan.weights.likely, "K": cache}
    parts["."] = max(0, plan.total - sum(parts.values()))
    scale = _BAR_WIDTH / sum(parts.values())
    bar, filled = "", 0.0
    for letter, size in parts.items():
        filled += size
        bar += letter * max(round(filled * scale) - len(bar), size > 0 and letter in "WK")
    share, end = round((plan.others + plan.budget) * scale), min(len(bar), round(plan.total * scale))
    share = min(share, end)
    legend = zip(parts, ("others", "weights", "cache", "free"), strict=True)
    return [
        f"[{bar[:share]}|{bar[share:end]}]{bar[end:]} {gib(plan.total)}",
        ", ".join(f"{letter} {name} {gib(parts[letter])}" for letter, name in legend) + ", | end of vLLM's share",
    ]
