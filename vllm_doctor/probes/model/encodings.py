"""Transformers and vLLM open a JSON file as plain UTF-8, whatever we can make of it."""

from ...facts import FileFault


def encoding_faults(path: str, encoding: str) -> tuple[FileFault, ...]:
    detail = f"{path} is saved as {encoding}, and vLLM reads only plain UTF-8"
    return () if encoding == "UTF-8" else (FileFault("wrong-encoding", detail, (path,)),)
