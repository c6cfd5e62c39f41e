"""A run without a model imports no other module of this package."""

from ...contract import Skip, probe
from ...facts import Model, Support
from ...predict.scope import given_launch
from ..context import Context


@probe("model")
def model(context: Context) -> Model:
    name = given_launch(context.facts).settings.model
    if name is None:
        raise Skip("The launch names no model.")
    from .reading import read

    return read(context, name)


@probe("support")
def support(context: Context) -> Support:
    given_launch(context.facts)
    from .implementation import read

    return read(context)
