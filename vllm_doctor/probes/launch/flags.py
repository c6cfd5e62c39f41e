"""From a word of a launch to the flags of `vllm serve` that it may spell."""

import functools

from ...facts import flag_of
from ..source.signs import Signs, table
from .declarations import DeclaredFlags, Flag
from .fields import Takes
from .settings import READ_ARGUMENTS

# If one of these is lost, there may be flags that we do not see.
_DECLARING_SIGNS = ("engine-flags", "server-flags", "server-fields", "flags-in-a-loop")
SHORT_NAMES = {
    "tensor_parallel_size": "-tp",
    "pipeline_parallel_size": "-pp",
    "data_parallel_size": "-dp",
    "data_parallel_size_local": "-dpl",
    "data_parallel_rank": "-dpn",
    "data_parallel_backend": "-dpb",
    "decode_context_parallel_size": "-dcp",
    "enable_expert_parallel": "-ep",
    "quantization": "-q",
    "compilation_config": "-cc",
    "nnodes": "-n",
}


class FlagTable:
    """Without a source to read it has the flags that our checks depend on, and is not `complete`."""

    def __init__(self, signs: Signs | None) -> None:
        self._found: dict[str, list[Flag]] = {}
        self._signs, self._declared = signs, signs.table_of(DeclaredFlags) if signs else {}
        self.complete, self.version = bool(self._declared), signs.version if signs else None
        self.sees_every_flag = functools.cache(self._sees_every_flag)
        if not self.complete:
            self.sees_every_flag()  # For the report to say why.

    @property
    def names(self) -> list[str]:
        return [*self._declared] if self.sees_every_flag() else [*dict.fromkeys([*self._declared, *_own_names()])]

    @property
    def is_in_doubt(self) -> bool:
        """Whether a sign that the reading of this launch went by is lost."""
        return self._signs is not None and any(each.gives == "launch.faults" for each in [*self._signs.lost.values()])

    def has(self, sign: str) -> bool:
        """A parser that cannot be read counts as a recent one."""
        return self._signs.has(sign) if self._signs and self.complete else "<" not in table()[sign].releases

    def go_by(self, *signs: str) -> None:
        for sign in signs:
            self.has(sign)

    def _sees_every_flag(self) -> bool:
        signs = self._signs
        if signs is None:
            return False
        if isinstance(self._declared, DeclaredFlags):
            self._declared.note_unseen_flags()
        return not [name for name in _DECLARING_SIGNS if signs.has(name) and name in signs.lost] and self.complete

    def matching(self, word: str) -> list[Flag]:
        """The flag of that name, or else each that it abbreviates."""
        if word not in self._found:
            self._found[word] = self._spellings(word) if word.strip("-") else []
        spellings = self._found[word]
        exact = [flag for flag in spellings if flag.name == word]
        return exact[:1] or spellings

    def _spellings(self, word: str) -> list[Flag]:
        is_plain = word in self._declared or word.replace("--no-", "--", 1) in self._declared
        names = [*self._declared] if is_plain else self.names
        if word in names:
            return [self._flag(word)]
        pairs = not is_plain and self.has("enable-disable-pairs")
        found = []
        for name in names:
            if name.startswith(word):
                found.append(self._flag(name))
            for opposite in _opposites(name, pairs):
                if opposite.startswith(word) and (flag := self._flag(name)).takes.shape in ("toggle", "unsure"):
                    found.append(flag._replace(name=opposite, takes=Takes("switch"), negated=True))
        return found

    def _flag(self, name: str) -> Flag:
        if name in self._declared:
            return self._declared[name]
        field = _own_names()[name]
        return Flag(name, field, Takes("toggle" if READ_ARGUMENTS[field] else "one"))


def _own_names() -> dict[str, str]:
    return {flag_of(field): field for field in READ_ARGUMENTS} | {name: field for field, name in SHORT_NAMES.items()}


def _opposites(name: str, pairs: bool) -> list[str]:
    if not name.startswith("--"):
        return []
    swaps = (("--enable-", "--disable-"), ("--disable-", "--enable-")) if pairs else ()
    return [f"--no-{name[2:]}", *(new + name.removeprefix(old) for old, new in swaps if name.startswith(old))]
