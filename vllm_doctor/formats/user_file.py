"""Text files that people write, where each way of failing to read one has to be told."""

import json
import os
import stat
from typing import Any

from .binary import LFS_POINTER


class Unreadable(Exception):
    """Its text continues a sentence that starts with the file's name."""


class TooLarge(Unreadable):
    """The file is beyond our limits, and may be fine."""


def read_user_file(path: str, limit: int) -> bytes:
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
    return data


def read_json_object(path: str, limit: int) -> tuple[dict[str, Any], str]:
    """The object, and the name of the encoding that `json` found."""
    data = read_user_file(path, limit)
    try:
        document = json.loads(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Unreadable(f"is not UTF-8 text at line {line}") from None
    except RecursionError:
        raise TooLarge("nests too deep, so was not read") from None
    except json.JSONDecodeError as error:
        if error.doc.startswith(LFS_POINTER):
            raise Unreadable("is a Git LFS pointer") from None
        fault = error.msg.removesuffix(" at") if error.doc.strip() else "it is empty"
        raise Unreadable(f"is not valid JSON at line {error.lineno}, column {error.colno}: {fault}") from None
    except ValueError:
        raise Unreadable("holds a number with thousands of digits") from None
    if not isinstance(document, dict):
        raise Unreadable("holds no JSON object at line 1")
    return document, json.detect_encoding(data).upper().replace("-SIG", " with a BOM")
