"""One level of a config.json, with its class's defaults."""

from collections.abc import Mapping
from typing import Any

from .transformers_source import ConfigClass

_LARGEST = 2**53


class Section:
    """One level of the file. A value of the wrong type counts as missing. `asked` has the names that were read."""

    def __init__(self, values: Mapping[str, Any], config_class: ConfigClass | None = None) -> None:
        self.values, self.config_class = values, config_class
        self.asked: set[str] = set()

    def get(self, *names: str) -> Any:
        defaults, aliases, _ = self.config_class or ConfigClass({}, {})
        spellings = [spelling for name in names for spelling in (name, aliases.get(name)) if spelling]
        self.asked.update(spellings)
        given = [self.values[name] for name in spellings if name in self.values]
        return next((value for value in given or map(defaults.get, spellings) if value is not None), None)

    def count(self, *names: str) -> int | None:
        return count_of(self.get(*names))

    def text(self, *names: str) -> str | None:
        value = self.get(*names)
        return value[:200] if isinstance(value, str) else None

    def part(self, *names: str) -> "Section":
        value = self.get(*names)
        return Section(value if isinstance(value, dict) else {})


def count_of(value: Any) -> int | None:
    is_count = isinstance(value, int | float) and not isinstance(value, bool) and value >= 1
    return int(min(value, _LARGEST)) if is_count else None


def ties_head(top: Section, text: Section) -> bool:
    """Where neither the file nor a class tells, a whole model follows Transformers' default, which is true."""
    said = [part.values.get("tie_word_embeddings") for part in (text, top)]
    default = text.get("tie_word_embeddings")
    return True in said or (False not in said and bool(text is top if default is None else default))
