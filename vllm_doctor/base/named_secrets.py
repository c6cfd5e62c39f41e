"""The keys and tokens that a text gives by name."""

import re
from collections.abc import Iterator

from .safe_text import HIDDEN, SHORTEST_SECRET

# A name that ends like a secret's, and its value or values: as a variable, a flag, a header, JSON or Python has it.
_NAMED_SECRET = re.compile(
    r"(?:(?:[_-]keys?|apikey|[_-]token|secret|passw(?:or)?d|credentials?|authorization|cookie|\btoken(?=['\"=]))"
    r"\\?['\"]?\s{0,3}[=:]\s{0,3}"
    r"|(?:(?P<flag>api[_-]?keys?)|[_-]key|-token|-password|-secret|\bbearer)(?: |['\"], (?=['\"])))"
    r"(?:(?:Bearer|Basic) )?(?P<value>\[[^\]\n]{0,500}\]?|\\?(?P<quote>['\"])[^'\"\n]{0,500}"
    r"|[^\s,;)}'\"]{1,500}(?(flag)(?: [^\s-]\S{0,500}){0,8}))",
    re.I,
)


def named_secrets(text: str) -> Iterator[str]:
    """The values that a text gives under a secret's name, where they are long enough to be known again."""
    for match in _NAMED_SECRET.finditer(text):
        words = re.findall(r"[^\s\\'\",\[\]]+", match["value"])
        keys = (word for word in words if len(word) >= SHORTEST_SECRET and not word.startswith(("-", "<", "/")))
        # Prose has "API key" before plain words, which must not vanish from every quote.
        yield from (key for key in keys if not (key.isalpha() and match["flag"]))


def without_named_secrets(text: str) -> str:
    def hide(match: re.Match[str]) -> str:
        is_none = match["value"] in ("None", "null") or match["value"].startswith("--")
        return match[0] if is_none else text[match.start() : match.start("value")] + (match["quote"] or "") + HIDDEN

    return _NAMED_SECRET.sub(hide, text)
