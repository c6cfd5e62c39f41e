"""Flags with which a model would fit. Each is tried on the same sums, so that the check is quiet afterwards."""

import bisect
import math

from ..base.sizes import GIB
from ..contract import Fix, Snapshot
from ..facts import Settings
from ..predict.gpus import visible_gpus
from ..predict.parallel import local_workers
from ..predict.plan import Plan, plan_of
from ..predict.sharding import even_sizes
from .shell import flag

_STEP = 256
_USEFUL_LENGTH = 2048


def longest_request(facts: Snapshot, settings: Settings) -> int:
    """0 if no length helps."""
    lengths = range(_STEP, plan_of(facts, settings).tokens, _STEP)
    count = bisect.bisect(
        lengths, False, key=lambda n: not plan_of(facts, settings._replace(max_model_len=n)).fits_well
    )
    longest = count * _STEP
    return longest - longest % 1024 if longest > 4096 else longest


def ways_to_fit(facts: Snapshot, plan: Plan) -> list[Fix]:
    settings, config = facts.launch.settings, facts.model.config
    fixes, elsewhere = [], []
    if tokens := longest_request(facts, settings):
        fixes.append(Fix("Serve shorter requests.", flag("--max-model-len", tokens)))
    larger = [size for size in even_sizes(facts, config) if size > settings.tensor_parallel_size] if config else []
    for size in larger:
        wider = settings._replace(tensor_parallel_size=size)
        workers, is_enough = local_workers(wider), plan_of(facts, wider).fits_well
        words: list[object] = ["--tensor-parallel-size", size]
        is_here = workers <= len(visible_gpus(facts))
        if is_enough and is_here:
            fixes.append(Fix(f"Spread it over {workers} GPUs.", flag(*words)))
        elif is_enough:
            elsewhere.append(Fix(f"On a host with {workers} such GPUs, spread it over them.", flag(*words)))
        elif is_here and not fixes and (tokens := longest_request(facts, wider)) >= _USEFUL_LENGTH:
            fixes.append(Fix(f"Spread it over {workers} GPUs.", flag(*words, "--max-model-len", tokens)))
        if is_enough:
            break
    offload = math.ceil(settings.cpu_offload_gb - plan.spare / GIB)
    if not fixes and plan_of(facts, settings._replace(cpu_offload_gb=offload)).fits_well:
        text = f"Keep {offload} GiB of each GPU's weights in the host's memory, which is much slower."
        fixes.append(Fix(text, flag("--cpu-offload-gb", offload)))
    if not fixes and (share := settings.gpu_memory_utilization or 1) < 0.9:
        fixes.append(Fix(f"Raise --gpu-memory-utilization, which is only {share:g}."))
    return [*(fixes or [Fix("Serve a smaller or quantized checkpoint, or use GPUs with more memory.")]), *elsewhere]
