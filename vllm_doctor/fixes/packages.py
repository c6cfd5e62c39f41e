"""Ways back to the packages that belong together."""

from ..contract import Fix, Snapshot
from .shell import pip_install


class AnotherRelease(Fix):
    """Stands until the catalogue names a release that works on this host, if it has one."""


def reinstall_torch(facts: Snapshot) -> Fix:
    """Installing it again brings back its dependencies at their pinned versions."""
    torch = facts.install.torch
    version = (torch.version or "").partition("+")[0] if torch else ""
    return Fix(
        "Restore the packages that torch comes with.", pip_install(facts, f"torch=={version}") if version else None
    )


def wanted_torch(facts: Snapshot) -> Fix:
    vllm, pin = facts.install.vllm, facts.packages.torch_pin
    is_met = not any((each.owner, each.package) == ("vllm", "torch") for each in facts.packages.violations)
    if pin and is_met:
        return Fix(
            "The version is the right one, so this is another build of it.",
            pip_install(facts, "--force-reinstall", f"torch{pin}"),
        )
    command = pip_install(facts, f"vllm=={vllm.version}") if vllm and vllm.version and pin else None
    return Fix("Install the torch that this vLLM was built for, with what belongs to it.", command)
