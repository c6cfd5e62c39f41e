"""Small text files and folders that may well be missing."""

import os

MAX_BYTES = 4 * 2**20


def read_text(*parts: str, limit: int = MAX_BYTES) -> str:
    """The start of a file, with Unix line ends; empty if it cannot be read."""
    try:
        with open(os.path.join(*parts), "rb", buffering=0) as file:
            # Files in /proc give a size of 0.
            size = os.fstat(file.fileno()).st_size
            data = file.read(min(limit, size or 2**16)) or b""
    except (OSError, ValueError):
        return ""
    text = data.decode("utf-8-sig", "replace")
    return text.replace("\r\n", "\n") if "\r" in text else text


def list_folder(*parts: str) -> list[str]:
    try:
        return sorted(os.listdir(os.path.join(*parts)))
    except (OSError, ValueError):
        return []
