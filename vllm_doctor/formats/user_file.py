"""Text files that people write, where each way of failing to read one has to be told."""

import codecs
import json
import os
import stat
from typing import Any, NamedTuple

from .binary import LFS_POINTER

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


class Unreadable(Exception):
    """Its text continues a sentence that starts with the file's name."""


class TooLarge(Unreadable):
    """The file is beyond our limits, and may be fine."""


class Text(NamedTuple):
    text: str
    encoding: str


def encoding_of(start: bytes) -> str:
    unmarked = "utf-16-le" if start[1:2] == b"\0" else "utf-16-be" if start[:1] == b"\0" else "utf-8"
    return next((name for mark, name in _BOMS if start.startswith(mark)), unmarked)


def read_user_file(path: str, limit: int) -> Text:
    try:
        mode = os.stat(path).st_mode
        if not stat.S_ISREG(mode):
            # Reading a pipe would take its content from the engine.
            raise Unreadable("is a folder") if stat.S_ISDIR(mode) else TooLarge("is not a plain file, so was not read")
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except FileNotFoundError:
        raise Unreadable("is a link to nothing" if os.path.islink(path) else "does not exist") from None
    except (OSError, ValueError) as error:
        raise Unreadable(f"cannot be read ({getattr(error, 'strerror', error)})") from None
    if len(data) > limit:
        raise TooLarge(f"is larger than {limit // 1024:,} KiB, so was not read")
    encoding = encoding_of(data)
    try:
        return Text(data.decode(encoding), encoding.upper().replace("-SIG", " with a BOM"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Unreadable(f"is not UTF-8 text at line {line}") from None


def read_json_object(path: str, limit: int) -> tuple[dict[str, Any], str]:
    """The object, and the file's encoding."""
    text, encoding = read_user_file(path, limit)
    try:
        document = json.loads(text)
    except RecursionError:
        raise TooLarge("nests too deep, so was not read") from None
    except json.JSONDecodeError as error:
        if text.startswith(LFS_POINTER):
            raise Unreadable("is a Git LFS pointer") from None
        fault = error.msg.removesuffix(" at") if text.strip() else "it is empty"
        raise Unreadable(f"is not valid JSON at line {error.lineno}, column {error.colno}: {fault}") from None
    except ValueError:
        raise Unreadable("holds a number with thousands of digits") from None
    if not isinstance(document, dict):
        raise Unreadable("holds no JSON object at line 1")
    return document, encoding
