"""A size that is not known exactly."""

import math
from typing import NamedTuple


class Span(NamedTuple):
    """A failure goes by `least`, a promise by `most`."""

    least: float = 0
    likely: float = 0
    most: float = 0


def around(likely: float, doubt: float) -> Span:
    return Span(likely * (1 - doubt), likely, likely * (1 + doubt))


def added(*spans: Span) -> Span:
    """Errors seldom all point one way, so a promise allows for their usual sum. A failure allows for the whole."""
    likely = sum(span.likely for span in spans)
    return Span(
        sum(span.least for span in spans), likely, likely + math.hypot(*(span.most - span.likely for span in spans))
    )
