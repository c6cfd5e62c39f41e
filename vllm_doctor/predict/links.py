"""What a fault of the loader's means for a start."""

from ..contract import Snapshot
from ..facts import LinkFault
from .build import installed_vllm, role_of

_SYSTEM_VERSIONS = ("GLIBC", "CXXABI", "GCC_")


def is_abi_fault(fault: LinkFault) -> bool:
    """As opposed to a library that is missing, or is the wrong copy."""
    if fault.kind == "version":
        return fault.names[0].startswith(_SYSTEM_VERSIONS)
    return fault.kind == "symbol" and fault.provider is None


def is_fatal(facts: Snapshot, fault: LinkFault) -> bool:
    if fault.root == "torch":
        return True
    vllm, broken = installed_vllm(facts), {each.root for each in facts.links.faults}
    cores = {name for name in vllm.extensions if role_of(name) == "core"}
    # A CPU build loads only one of its variants.
    return fault.root in cores and (vllm.target != "cpu" or cores <= broken)


def label(fault: LinkFault) -> str:
    return f"vLLM's {fault.root}" if fault.root.startswith("_") else fault.root


def consequence(facts: Snapshot, fault: LinkFault) -> str:
    return "" if is_fatal(facts, fault) else "; a start that needs it will crash"
