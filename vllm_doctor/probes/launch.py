"""The engine's arguments. Only those that a check needs are kept, so no key or token is."""

from collections.abc import Mapping

from ..definitions import probe
from ..errors import UsageError
from ..facts import Launch
from .context import Context


@probe("launch")
def launch(context: Context) -> Launch:
    return context.subject.launch


def read_engine_args(arguments: object) -> Launch:
    if arguments is None:
        return Launch()
    if not isinstance(arguments, Mapping) and not hasattr(arguments, "__dict__"):
        raise UsageError(f"engine_args takes a dict or an EngineArgs, not a {type(arguments).__name__}")
    executor = _name(_field(arguments, "distributed_executor_backend"))
    backend = _field(arguments, "attention_backend") or _field(_field(arguments, "attention_config"), "backend")
    compilation = _field(arguments, "compilation_config")
    modes = (compilation, _field(compilation, "mode"), _field(compilation, "level"))
    return Launch(
        given=True,
        workers=_size(arguments, "tensor_parallel_size") * _size(arguments, "pipeline_parallel_size"),
        executor=executor and executor.lower(),
        attention_backend=_backend(backend),
        encoder_backend=_backend(_field(arguments, "mm_encoder_attn_backend")),
        eager=bool(_field(arguments, "enforce_eager"))
        or any(mode in (0, "NONE", "none") for mode in (*modes, _field(arguments, "optimization_level"))),
        dtype=_name(_field(arguments, "dtype")),
    )


def _field(record: object, name: str) -> object:
    return record.get(name) if isinstance(record, Mapping) else getattr(record, name, None)


def _size(arguments: object, name: str) -> int:
    size = _field(arguments, name)
    if size is None:
        return 1
    if not hasattr(size, "__index__") or size.__index__() < 1:
        raise UsageError(f"engine_args: {name} takes a positive whole number, not {size!r}")
    return int(size.__index__())


def _name(value: object) -> str | None:
    """A string, an enum member, a class or a torch dtype, by its short name."""
    if value is None:
        return None
    return str(_field(value, "name") or _field(value, "__name__") or value).removeprefix("torch.")


def _backend(value: object) -> str | None:
    name = (_name(value) or "AUTO").upper()
    return None if name == "AUTO" else name
