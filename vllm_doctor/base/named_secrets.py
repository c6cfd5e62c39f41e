"""The keys and tokens that a text gives by name. Most runs use neither pattern, so they are compiled on demand."""

import re
from collections.abc import Iterator

from .safe_text import HIDDEN, SHORTEST_SECRET

# A name that ends like a secret's, and its value or values: as a variable, a flag, a header, JSON or Python has it.
_NAMED_SECRET = (
    r"(?i)(?:(?:[_-]keys?|apikey|[_-]token|(?-i:[a-z](?:Key|Token))|(?:access|account|secret)key|(?:access|auth)token"
    r"|secret|passw(?:or)?d|credentials?|authorization|cookie|\btoken(?=['\"=]|: {1,3}[^\s<]{6}))"
    r"\\?['\"]{0,2}\s{0,8}[=:]\s{0,8}"
    r"|(?:(?P<flag>api[_-]?keys?)|[_-]key|-token|-password|-secret|\bbearer)(?:[ \t]{1,40}|['\"], (?=['\"])))"
    r"(?:(?:Bearer|Basic) )?(?P<value>\[[^\]\n]{0,500}\]?|\\?(?P<quote>['\"])[^'\"\n]{0,500}"
    r"|[^\s,;)}'\"]{1,500}(?(flag)(?:[ \t]{1,40}[^\s-]\S{0,500}){0,8}))"
)

# Narrower than that, as it rewrites a launch's own words, and a folder may be called anything.
_SECRET_IN_A_WORD = (
    r"((?:(?!^)|(?=\S{1,20}\s))--(?i:api[-_]?keys?|hf[-_]token)[=,\s]+"
    r"|(?<!\S)[A-Z_]{0,60}(?:TOKEN|SECRET|PASSWORD|KEY)=)\S+(?:\s+[^\s-]\S*)*"
)


def without_inner_secrets(word: str) -> str:
    """For one word of a launch that holds more of the line, as `MODEL --api-key KEY` does. JSON stays whole."""
    may_hold_one = any(part in word.lower() for part in ("key", "token", "secret", "password"))
    return re.sub(_SECRET_IN_A_WORD, rf"\1{HIDDEN}", word) if may_hold_one and word.lstrip()[0] != "{" else word


def named_secrets(text: str) -> Iterator[str]:
    """The values that a text gives under a secret's name, where they are long enough to be known again."""
    for match in re.finditer(_NAMED_SECRET, text):
        words = re.findall(r"[^\s\\'\",\[\]]+", match["value"])
        keys = (word for word in words if len(word) >= SHORTEST_SECRET and not word.startswith(("-", "<", "/")))
        # Prose has "API key" before plain words, which must not vanish from every quote.
        yield from (key for key in keys if not (key.isalpha() and match["flag"]))


def without_named_secrets(text: str) -> str:
    def hide(match: re.Match[str]) -> str:
        is_none = match["value"] in ("None", "null") or match["value"].startswith("--")
        return match[0] if is_none else text[match.start() : match.start("value")] + (match["quote"] or "") + HIDDEN

    return re.sub(_NAMED_SECRET, hide, text)
