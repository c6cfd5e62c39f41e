from ...contract import Finding, Findings, Fix, Snapshot, check, passed, problem
from ...facts import LinkFault
from ...fixes.packages import AnotherRelease, wanted_torch
from ...fixes.shell import pip_install, pip_uninstall
from ...predict.links import consequence, is_abi_fault, is_fatal, label

_FROM_SOURCE = ("--force-reinstall", "--no-deps", "--no-cache-dir", "--no-build-isolation", "--no-binary")


@check(
    "install.abi",
    needs=("links", "packages"),
    after="install.libraries",
    order=40,
    required_by_name=True,
    advises="build",
    refuted_by=("torch", "extension"),
)
def abi(facts: Snapshot) -> Findings:
    """torch, glibc and libstdc++ have the symbols that the extensions were built against.

    Each symbol is looked up in the libraries that would be loaded, so a torch other than the pinned one is no fault if
    it has them all. Linux only.

    - `undefined-symbol`: an extension of vLLM's, or a separately installed flash-attn, was built for another torch.
    - `system-too-old`: glibc or libstdc++ lacks a symbol version.

    It fails for torch and vLLM's core, and warns for what only some models load.
    """
    faults = [fault for fault in facts.links.faults if is_abi_fault(fault) and fault.root != "torchvision"]
    if any(is_fatal(facts, fault) for fault in faults):  # The others have the same cause.
        faults = [fault for fault in faults if is_fatal(facts, fault)][:1]
    yield from (_old_system(facts, each) if each.kind == "version" else _undefined(facts, each) for each in faults)
    yield passed(f"Every symbol is there for {', '.join(facts.links.roots)}.")


def _undefined(facts: Snapshot, fault: LinkFault) -> Finding:
    torch, pin = facts.install.torch, facts.packages.torch_pin
    if fault.root == "flash-attn":
        wants = ""
        fixes = [
            Fix("Uninstall flash-attn: vLLM brings its own.", pip_uninstall(facts, "flash-attn")),
            Fix("Or build it for this torch.", pip_install(facts, *_FROM_SOURCE, "flash-attn", "flash-attn")),
        ]
    else:
        wants = f"; it wants torch{pin}" if pin else ""
        fixes = [wanted_torch(facts), Fix("Or build vLLM from source against this torch.")]
    return problem(
        "undefined-symbol",
        f"{label(fault)} will not load, as torch {torch and torch.version} lacks {fault.total} of its symbols"
        f"{wants}{consequence(facts, fault)}.",
        certain=is_fatal(facts, fault),
        scope="install",
        evidence=[f"Undefined: {name}" for name in fault.names],
        fixes=fixes,
    )


def _old_system(facts: Snapshot, fault: LinkFault) -> Finding:
    fixes = [
        AnotherRelease("Install a vLLM that was built for an older system."),
        Fix("Use a newer base image or distribution, or build vLLM from source on this one."),
    ]
    if not fault.names[0].startswith("GLIBC_"):
        fixes.insert(0, Fix("Install a newer libstdc++, as conda-forge has it, and put it first on LD_LIBRARY_PATH."))
    return problem(
        "system-too-old",
        f"{label(fault)} will not load: {fault.provider} lacks {' and '.join(fault.names)}{consequence(facts, fault)}.",
        certain=is_fatal(facts, fault),
        scope="node",
        evidence=[f"Needed by {fault.needed_by}"],
        fixes=fixes,
    )
