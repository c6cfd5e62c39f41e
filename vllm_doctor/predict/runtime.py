"""The CUDA runtime that the install was built with. Any driver of the same major release or later runs it."""

from ..base import versions
from ..contract import Snapshot
from .build import role


def runtime_users(facts: Snapshot) -> dict[str, int]:
    """A sentence for each part that every start loads, and the CUDA major that it was built with."""
    torch = facts.install.torch
    users = {}
    if torch and torch.cuda:
        users[f"torch {torch.version} is built with CUDA {versions.dotted(torch.cuda)}"] = torch.cuda[0]
    for library in facts.binaries.vllm:
        if role(library) == "core" and library.cudart_major:
            users[f"vLLM's {library.name} links the CUDA {library.cudart_major} runtime"] = library.cudart_major
    return users


def runtime_major(facts: Snapshot) -> int | None:
    return max(runtime_users(facts).values(), default=None)
