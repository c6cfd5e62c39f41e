"""A run without a launch imports no other module of this package."""

from ...contract import probe
from ...facts import Launch
from ..context import Context


@probe("launch")
def launch(context: Context) -> Launch:
    if context.subject.command is None and context.subject.engine_args is None:
        return Launch()
    from .reading import read

    return read(context)
