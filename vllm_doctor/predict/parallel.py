"""How a launch spreads its workers. Sources: ParallelConfig and create_engine_config in vLLM."""

from ..facts import Launch, Settings


def world_size(settings: Settings) -> int:
    """The workers of one replica."""
    return settings.tensor_parallel_size * settings.pipeline_parallel_size * settings.prefill_context_parallel_size


def local_replicas(settings: Settings) -> int:
    local = settings.data_parallel_size_local
    if has_external_balancer(settings) or (local is None and settings.data_parallel_backend == "ray"):
        return 1
    return settings.data_parallel_size if local is None else max(0, local)


def local_workers(settings: Settings) -> int:
    """Each takes a GPU of this host, unless Ray places them."""
    workers = world_size(settings) * local_replicas(settings)
    if settings.nnodes > 1:
        return min(workers, max(1, world_size(settings) * settings.data_parallel_size // settings.nnodes))
    return min(workers, 2**62)


def shapes_workers(argument: str) -> bool:
    return "parallel" in argument or "node" in argument or argument in ("distributed_executor_backend", "device_ids")


def has_external_balancer(settings: Settings) -> bool:
    return settings.data_parallel_external_lb or settings.data_parallel_rank is not None


def placed_by(launch: Launch) -> str | None:
    """Who gives the workers their GPUs, if vLLM does not simply take this host's first ones."""
    if launch.executor == "ray" or launch.settings.data_parallel_backend == "ray":
        return "Ray"
    if launch.executor == "external_launcher":
        return "the external launcher"
    return None if launch.executor in (None, "mp", "uni") else "its own executor"
