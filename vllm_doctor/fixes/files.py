"""Findings on a file that vLLM cannot load, for the model and what comes with it."""

from ..contract import Finding, Fix, Snapshot, problem
from ..facts import FileFault
from .shell import command_line

_TO_UTF8 = (
    "import json, pathlib, sys; p = pathlib.Path(sys.argv[1]); b = p.read_bytes(); "
    "p.write_bytes(b.decode(json.detect_encoding(b)).encode())"
)


def save_as_utf8(facts: Snapshot, path: str) -> Fix:
    command = command_line(facts, facts.interpreter.executable, "-c", _TO_UTF8, path)
    return Fix("Save it as UTF-8, with no byte order mark.", command)


def file_problem(facts: Snapshot, fault: FileFault, *fixes: Fix) -> Finding:
    return problem(
        fault.code,
        fault.detail + ("?" if "did you mean" in fault.detail else "."),
        certain=fault.certain,
        scope="launch",
        fixes=[save_as_utf8(facts, fault.files[0])] if fault.code == "wrong-encoding" else fixes,
    )
