"""The optional features whose code an error was raised in, and how to start without them."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ...base import versions
from ...base.knowledge import known
from ...catalogue.names import with_keyword
from ...contract import Fix
from ...facts import flag_of
from ...fixes import shell
from ..clues import Clues
from ..packages import Package

_MOST_FEATURES = 2


def features_at(clues: Clues) -> list[str]:
    """The one nearest to the error comes first. The message and the statement that raised count as a last frame."""
    frames = [frame.rpartition("/vllm/")[2] for frame in reversed(clues.frames) if "/vllm/" in frame]
    places = [" ".join([*clues.message[:300].splitlines()[:1], clues.statement]), *frames]
    table = {name: feature for name, feature in _table().items() if "code" in feature and _may_be_on(clues, name)}
    found = (
        name
        for depth, place in enumerate(places)
        for name, feature in table.items()
        if re.search(feature["code"], place) and not (depth > 1 and feature.get("wraps_all"))
    )
    return [*dict.fromkeys(found)][:_MOST_FEATURES]


def features_using(package: Package) -> list[str]:
    """For a log that lacks the frames in which vLLM calls the package."""
    return [name for name, feature in _table().items() if package.name in feature.get("packages", ())]


def features_given(clues: Clues) -> list[str]:
    """Those that the launch asks for, or the engine's logged config shows, and that it can do without."""
    given = {**{name: clues.values.get(f"uses_{name}") for name in _table()}, **(clues.arguments or {})}
    return [name for name, feature in _table().items() if feature.get("seldom_needed") and given.get(name)][:3]


def turned_off(clues: Clues, names: Sequence[str]) -> Iterator[Fix]:
    for name in names:
        feature = _table()[name]
        text = f"Start without {feature['name']}"
        if "set" in feature:
            yield Fix(f"{text}.", shell.set_variables(clues.host, **feature["set"]))
        elif "off" in feature:
            yield Fix(f"{text}.", shell.flag(*feature["off"].split()))
        else:
            yield Fix(f"{text}: {feature.get('how') or f'leave {flag_of(name)} out'}.")


def _may_be_on(clues: Clues, name: str) -> bool:
    feature, given = _table()[name], clues.arguments
    if versions.within(clues.vllm, feature.get("vllm", ">=0")) is False:
        return False
    if given is None or not ("off" in feature or with_keyword(name, "AsyncEngineArgs").versions):
        return True
    return given.get(name) is not (feature["off"] == flag_of(name)) if "off" in feature else name in given


def _table() -> dict[str, Any]:
    return dict(known("logs/features"))
