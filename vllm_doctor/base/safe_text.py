"""Making text from outside harmless: no secrets, no control codes."""

import os
import re
from collections.abc import Callable, Iterable

HIDDEN = "[hidden]"
_LONGEST_LINE = 2000
SHORTEST_SECRET = 8
_SECRET_NAME = re.compile(r"(?:TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|(?:^|_|API)KEY)(?:$|_(?!PATH|FILE|DIR))", re.I)
# A key has a long run of letters and digits; a name such as sk-hynix-finetuned-qwen2 has none.
_SECRET_TEXT = re.compile(
    r"(?<=://)[^/\s@]{1,500}(?=@)|\bhf_[A-Za-z0-9]{20,}|\bsk-(?=[\w-]{0,200}[A-Za-z0-9]{16})[\w-]{20,}"
)
_URL_QUERY = re.compile(r"(://[^\s?]{1,500}\?)[^\s'\"]+")


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def redactor(known_secrets: Iterable[str] = ()) -> Callable[[str], str]:
    """A function that hides credentials in URLs, well-known tokens and the values of our secret variables."""
    values = {value for name, value in os.environ.items() if len(value) >= SHORTEST_SECRET and is_secret_name(name)}
    secrets = sorted(values.union(known_secrets), key=len, reverse=True)

    def redact(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, HIDDEN)
        return _SECRET_TEXT.sub(HIDDEN, _URL_QUERY.sub(rf"\1{HIDDEN}", text))

    return redact


def printable(text: str) -> str:
    """`text` on one bounded line, with control and direction codes spelled out."""
    if len(text) > _LONGEST_LINE:
        text = text[:_LONGEST_LINE] + "..."
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def cleaner(known_secrets: Iterable[str] = ()) -> Callable[[object], str]:
    """A function that makes anything fit for an output: both of the above."""
    redact = redactor(known_secrets)
    return lambda text: printable(redact(str(text)))
