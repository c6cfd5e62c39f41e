"""The installed distributions, held against the requirements of vLLM, torch and torchvision."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..definitions import probe
from ..facts import Interpreter, Packages, Violation
from ..formats.text_file import list_folder, read_text
from ..knowledge import known
from ..requirements import are_installed, is_too_new, meets, plainly_meets
from .context import Context

_FOLDER = re.compile(r"([^-]+)-([^-]+)(?:-py[\d.]+)?\.(?:dist|egg)-info")
_REQUIREMENT = re.compile(r"^Requires-Dist: *([\w.-]+) *(?:\[[^\]]*\])? *\(?([^;@()\n]*)\)? *(?:;(.*))?$", re.M)
_PLAIN_MARKER = re.compile(r' *(platform_machine|python_version) *(==|>=|<=|<|>|!=) *"([\w.]+)" *')
_NAMED = (
    "torch",
    "torchvision",
    "transformers",
    "numpy",
    "flashinfer-python",
    "flashinfer-cubin",
    "flashinfer-jit-cache",
    "nvidia-nccl-cu12",
    "nvidia-nccl-cu13",
)
_METADATA_BYTES = 2**15


class _Distribution(NamedTuple):
    version: str
    folder: str


@probe("packages")
def packages(context: Context) -> Packages:
    tree = context.vllm_source
    installed: dict[str, _Distribution] = {}
    duplicates: dict[str, tuple[str, ...]] = {}
    for entry in context.facts.interpreter.path:
        here: dict[str, list[_Distribution]] = {}
        for match in filter(None, map(_FOLDER.fullmatch, list_folder(entry))):
            here.setdefault(_canonical(match[1]), []).append(_Distribution(match[2], os.path.join(entry, match[0])))
        # A copy in a later folder is merely hidden; two in one folder have mixed their files.
        duplicates |= {name: tuple(each.version for each in found) for name, found in here.items() if len(found) > 1}
        installed = {name: found[-1] for name, found in here.items()} | installed
    requirements = {
        owner: _requirements(installed[owner]) for owner in ("vllm", "torch", "torchvision") if owner in installed
    }
    watched = {*requirements, *_NAMED, *(name for name, _, _ in requirements.get("vllm", ()))}
    flashinfer = context.facts.interpreter.packages.get("flashinfer")
    settings = read_text(flashinfer, "jit", "env.py") if (stale := _stale(context, installed)) and flashinfer else ""
    found = {name: distribution.version for name, distribution in installed.items()}
    return Packages(
        versions={name: found[name] for name in _NAMED if name in found},
        torch_pin=next((wanted for name, wanted, _ in requirements.get("vllm", ()) if name == "torch"), None),
        violations=tuple(
            violation
            for owner, listed in requirements.items()
            for violation in _violations(context, owner, listed, installed)
            if violation.package not in duplicates
        ),
        duplicates={name: both for name, both in duplicates.items() if name in watched and len(set(both)) > 1},
        pairs=tuple(
            pair["code"]
            for pair in known("install")["pair"]
            if are_installed(pair["packages"], found) and pair["sign"] in tree.read(pair["file"])
        ),
        stale_flashinfer=stale,
        # Later releases catch their own error, and do without the package.
        flashinfer_refuses_stale="does not match" in settings and "except RuntimeError" not in settings,
    )


def _canonical(name: str) -> str:
    return name.lower().replace("_", "-").replace(".", "-")


def _requirements(distribution: _Distribution) -> list[tuple[str, str, str]]:
    text = read_text(distribution.folder, "METADATA", limit=_METADATA_BYTES).rpartition("\n")[0]
    found = _REQUIREMENT.findall(text)
    return [(_canonical(name), wanted.strip(), marker) for name, wanted, marker in found if "extra" not in marker]


def _violations(
    context: Context, owner: str, listed: list[tuple[str, str, str]], installed: Mapping[str, _Distribution]
) -> Iterator[Violation]:
    for name, wanted, marker in listed:
        is_watched = owner == "vllm" or name.startswith("nvidia-" if owner == "torch" else "torch")
        if not is_watched or _is_plainly_for_others(context.facts.interpreter, marker):
            continue
        if name not in installed:
            # Other names provide some modules, and a marker is not worth its import.
            if owner == "vllm" and not marker:
                yield Violation(owner, name, wanted, None)
        elif not meets(version := installed[name].version, wanted) and _applies(context, marker):
            yield Violation(owner, name, wanted, version, is_too_new(version, wanted))


def _is_plainly_for_others(python: Interpreter, marker: str) -> bool:
    """Stock installs have such requirements, and should not pay for importing packaging."""
    match = _PLAIN_MARKER.fullmatch(marker)
    if match is None:
        return False
    if match[1] == "python_version":
        return plainly_meets(python.version.rpartition(".")[0], match[2] + match[3]) is False
    return match[2] == ("!=" if python.machine == match[3] else "==")


def _applies(context: Context, marker: str) -> bool:
    from packaging.markers import Marker

    python = context.facts.interpreter
    values = {"python_full_version": python.version, "python_version": python.version.rpartition(".")[0]}
    try:
        return not marker or Marker(marker).evaluate(values | {"platform_machine": python.machine})
    except ValueError:
        return False


def _stale(context: Context, installed: Mapping[str, _Distribution]) -> tuple[str, ...]:
    own = installed.get("flashinfer-python")
    if own is None or context.environ.get("FLASHINFER_DISABLE_VERSION_CHECK"):
        return ()
    companions = (name for name in ("flashinfer-cubin", "flashinfer-jit-cache") if name in installed)
    return tuple(
        name for name in companions if installed[name].version.partition("+")[0] != own.version.partition("+")[0]
    )
