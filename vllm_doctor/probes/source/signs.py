"""The searches of checks/signs.toml, on one installed package."""

import abc
import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

from ...base import versions
from ...base.knowledge import known
from ...base.records import Record
from ...facts import LostSign
from ...formats.python_source import assignment, definition, listed_names
from ..cache import Cache
from .tree import SourceTree

T = TypeVar("T")

# The oldest release of each package that the table was measured on.
_OLDEST = {"vllm": "0.8.0", "transformers": "4.48.3", "flashinfer": "0.5.2", "torch": "2.6.0"}
# What a build without its git tags calls itself.
_UNTAGGED = r"0\.0\b|0\.1\.dev"


class Sign(Record):
    """docs/contributing.md explains each key."""

    files: list[str]
    gives: str
    package: str = "vllm"
    releases: str = ""
    inside: str = ""
    until: str = ""
    text: str = ""
    pattern: str = ""
    each: str = ""
    names: str = ""
    only_hides: bool = False


class Sighting(Record):
    """`source` is the text that was searched. It is `whole` if the search found something, and understood all."""

    source: str = ""
    matches: Sequence[Any] = ()
    whole: bool = False


@functools.cache
def table() -> dict[str, Sign]:
    return {
        name: Sign(group["files"], package=group.get("package", "vllm"), **keys)
        for group in known("signs").values()
        for name, keys in group.items()
        if isinstance(keys, dict)
    }


class Table(Mapping[str, T]):
    """What follows from a package's source for each of some names. The catalogue keeps such tables as data."""

    topic: ClassVar[str]
    kind: ClassVar[Any]

    def __init__(self, signs: "Signs") -> None:
        self.signs = signs

    @abc.abstractmethod
    def read_names(self) -> Iterable[str]: ...

    @abc.abstractmethod
    def read(self, name: str) -> T: ...

    @functools.cached_property
    def _entries(self) -> dict[str, T | None]:
        return dict.fromkeys(self.read_names())

    def __getitem__(self, name: str) -> T:
        entry = self._entries[name]
        self._entries[name] = entry = self.read(name) if entry is None else entry
        return entry

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


class Signs:
    """A sign is present, absent because this release never had it, or lost. Asking notes a loss in `lost`."""

    # The release of Transformers that goes with one that is not installed.
    transformers: str | None = None

    def __init__(self, package: str, tree: SourceTree, version: str | None, cache: Cache | None = None) -> None:
        self.package, self.tree, self.version, self._cache = package, tree, version, cache or Cache()
        self._outcomes: dict[str, dict[str, Any]] = {}
        self.lost: dict[str, LostSign] = {}
        self._tables: dict[str, Mapping[str, Any]] = {}

    def has(self, name: str) -> bool:
        """A lost sign counts as there, since most often only its words have changed."""
        outcome = self._outcome(name)
        return bool(outcome["whole"] or (outcome["lost"] and self._note_loss(name)))

    def found(self, name: str) -> Sequence[Any]:
        """What the sign's search gives; nothing, unless that is all."""
        matches = self._outcome(name)["matches"] if self.has(name) else ()
        return [tuple(each) if isinstance(each, list) else each for each in matches]

    def word(self, name: str) -> str:
        """The sign's text, to look for it in another file."""
        self.has(name)
        return table()[name].text

    def members(self, fact: str) -> tuple[str, ...]:
        """Of a list such as `engine.refusals`, those whose sign is there."""
        start = f"{fact}:"
        named = [(name, sign.gives) for name, sign in table().items() if sign.gives.startswith(start)]
        return tuple(gives.partition(":")[2] for name, gives in named if self.has(name))

    def table_of(self, reader: type[Table[T]]) -> Mapping[str, T]:
        if reader.topic not in self._tables:
            self._tables[reader.topic] = self._read_table(reader)
        return self._tables[reader.topic]

    def _read_table(self, reader: type[Table[T]]) -> Mapping[str, T]:
        return reader(self)

    def peek(self, name: str) -> Sighting:
        """Notes no loss. A reader that goes by this asks `has` before it concludes that something is missing."""
        sign, first = table()[name], None
        for source in filter(None, map(self._source, sign.files)):
            sighting = _search(sign, _searched_part(sign, source))
            if sighting.matches:
                return sighting
            first = first or sighting
        return first or Sighting()

    def text_of(self, name: str) -> str:
        """What the sign searches. Only a choice between places takes the search itself."""
        sign = table()[name]
        return self.peek(name).source if sign.files[1:] else _searched_part(sign, self._source(sign.files[0]))

    def miss(self, name: str) -> bool:
        """Takes the sign as not found, and says whether that makes it lost."""
        return self._would_be_lost(name, self.peek(name).matches) and self._note_loss(name)

    def _would_be_lost(self, name: str, matches: Sequence[object]) -> bool:
        """Of a list that is there but not understood, no release is excused."""
        return bool(matches) or self._is_among(table()[name].releases)

    def _note_loss(self, name: str) -> bool:
        self.lost[name] = LostSign(self.package, name, table()[name].gives, table()[name].only_hides)
        return True

    def _outcome(self, name: str) -> dict[str, Any]:
        """Through the cache, which spares a run the files and the patterns."""

        def search() -> dict[str, Any]:
            _, matches, whole = self.peek(name)
            is_lost = not whole and self._would_be_lost(name, matches)
            return {"whole": whole, "matches": matches if whole else [], "lost": is_lost}

        if name not in self._outcomes:
            files = (self.tree.identity(file) for place in table()[name].files for file in self._files(place))
            self._outcomes[name] = self._cache.remember(dict, ["sign", name, str(self.version), *files], search)
        return self._outcomes[name]

    def _is_among(self, releases: str) -> bool:
        """A build that does not tell its release may be the newest."""
        oldest = _OLDEST[self.package]
        is_older = None if re.match(_UNTAGGED, self.version or "") else versions.within(self.version, f"<{oldest}")
        return bool(versions.within("9999" if is_older is None else oldest if is_older else self.version, releases))

    def _files(self, place: str) -> list[str]:
        return [
            name for each in place.split() for name in (self.tree.modules(each[:-1]) if each[-1] == "/" else [each])
        ]

    def _source(self, place: str) -> str:
        """Several files, and the modules of a `folder/`, are searched as one."""
        return "\n".join(filter(None, map(self.tree.read, self._files(place))))


def _searched_part(sign: Sign, source: str) -> str:
    if sign.inside:
        source = next(filter(None, (definition(source, n) or assignment(source, n) for n in sign.inside.split())), "")
    return source.partition(sign.until)[0] if sign.until else source


def _search(sign: Sign, source: str) -> Sighting:
    if sign.text:
        return Sighting(source, [sign.text], True) if sign.text in source else Sighting(source)
    if sign.names:
        names, is_all = listed_names(source, sign.names)
        return Sighting(source, names, is_all)
    matches = re.findall(sign.pattern, source)
    return Sighting(
        source, matches, bool(matches) and not (sign.each and len(re.findall(sign.each, source)) > len(matches))
    )
