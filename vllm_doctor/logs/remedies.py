"""A signature's words and fixes, filled in with what the log shows."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..base import versions
from ..base.knowledge import known
from ..catalogue.builds import catalogue
from ..contract import Fix, Result, Snapshot
from ..facts import Host, Interpreter, Launch, Source, Version
from ..facts.snapshot import Unknown
from ..fixes import shell
from ..fixes.driver import compat_package, lacks_forward_compatibility, upgrade_driver
from ..fixes.engine import use_triton_attention
from ..fixes.keywords import in_launch_syntax
from ..fixes.other_devices import ForCuda
from ..predict.kernels import cuda_for_all_ptx
from .arguments import read_arguments
from .clues import Clues, build_of
from .packages import Package
from .readers.advice import advice
from .readers.features import features_at, features_given, turned_off
from .readers.settings import without_flags
from .version_fixes import as_released, for_architecture, looks_like_bug, newest, other_releases

_PLACEHOLDER = re.compile(r"\{([a-z_0-9]+)\}")


def filled(templates: Iterable[str], values: Mapping[str, str]) -> Iterator[str]:
    """Those whose values are all known."""
    for template in templates:
        if all(name in values for name in _PLACEHOLDER.findall(template)):
            yield _PLACEHOLDER.sub(lambda match: values[match[1]], template)


def clues_of(message: str, frames: Sequence[str], values: Mapping[str, str], host: Snapshot | None) -> Clues:
    """What `host` lacks is taken from the log."""
    given = {name: fact for name, fact in host.entries.items() if not isinstance(fact, Unknown)} if host else {}
    return Clues(message, frames, values, Snapshot({**host_of(values).entries, **given}))


def fixes_for(entries: Iterable[Mapping[str, Any]], clues: Clues) -> Iterator[Fix]:
    values, facts = clues.values, clues.host
    for entry in entries:
        if ("if" in entry and entry["if"] not in values) or entry.get("unless") in values:
            continue
        if "vllm" in entry and versions.within(values.get("vllm"), entry["vllm"]) is False:
            continue
        if "build" in entry and (clues.build or "cuda") != entry["build"]:
            continue
        if "where" in entry and not re.search(entry["where"], clues.place if clues.frames else _any_place(clues)):
            continue
        if not re.search(entry.get("under", ""), "\n".join(clues.frames), re.M):
            continue
        if entry.get("use") in (lists := known("logs/fixes")):
            yield from fixes_for(lists[entry["use"]], clues)
        elif "use" in entry:
            yield from _SHARED[entry["use"]](entry, clues)
        elif fix := _with_command(entry, values, facts):
            yield fix


def _any_place(clues: Clues) -> str:
    """A compiler's message has no frames, but the exception that it led to has."""
    return f"{clues.values.get('place', '')}\n{clues.place}"


_SHARED: dict[str, Callable[[Mapping[str, Any], Clues], Iterable[Fix]]] = {
    "newer-driver": lambda entry, clues: _newer_driver(clues.values),
    "triton-attention": lambda entry, clues: _triton_attention(entry["text"], clues),
    "as-released": lambda entry, clues: as_released(clues, *map(Package, entry.get("packages", ()))),
    "other-releases": lambda entry, clues: other_releases(clues, entry.get("text")),
    "newest": lambda entry, clues: newest(clues),
    "if-bug": lambda entry, clues: other_releases(clues) if looks_like_bug(clues) else (),
    "with-architecture": lambda entry, clues: for_architecture(clues),
    "without": lambda entry, clues: without_flags(clues, entry.get("arguments", ())),
    "feature-off": lambda entry, clues: turned_off(clues, features_at(clues)),
    "features-given": lambda entry, clues: turned_off(clues, features_given(clues)),
    "advice": lambda entry, clues: advice(clues),
}


def _triton_attention(text: str, clues: Clues) -> list[Fix]:
    return [] if clues.build in ("cpu", "tpu", "plugin") else [use_triton_attention(clues.host, text)]


def host_of(values: Mapping[str, str]) -> Snapshot:
    """Enough of the log's host to write a command for it."""
    is_windows, is_older = "windows" in values, versions.within(values.get("vllm"), "<0.13.0.dev0")
    python = Interpreter("python", "", "win32" if is_windows else "linux", "", "", (), (), {"pip": ""})
    source = Source(flags=() if is_older else ("--attention-backend",))
    return Snapshot({"host": Host(shell="cmd" if is_windows else "sh"), "interpreter": python, "source": source})


def in_syntax_of(values: Mapping[str, str], result: Result) -> Result:
    """A program that calls LLM() gives keywords, and no flags."""
    if "script_frame" not in values:
        return result
    launch = Launch(kind="script", arguments=read_arguments(values.get("arguments", "")))
    return in_launch_syntax(Snapshot({"launch": launch}), result)


def _with_command(entry: Mapping[str, Any], values: Mapping[str, str], facts: Snapshot) -> Fix | None:
    text = next(filled([entry["text"]], values), None)
    if text is None:
        return None
    if "set" in entry:
        return Fix(text, shell.set_variables(facts, **entry["set"]))
    kind = next((kind for kind in ("flag", "pip", "run", "unset") if kind in entry), None)
    if kind is None:
        return Fix(text)
    templates = [entry[kind]] if kind == "unset" else entry[kind]
    words = list(filled(templates, values))
    if len(words) < len(templates):
        return None
    if kind == "flag":
        return Fix(text, shell.flag(*words))
    if kind == "unset":
        return Fix(text, shell.unset_variable(facts, *words))
    if words == ["nvidia-smi"] and build_of(values, facts) == "rocm":
        words = ["amd-smi", "process"]
    command = (shell.pip_install if kind == "pip" else shell.command_line)(facts, *words)
    return Fix(text, ForCuda(command) if command and words[:2] == ["vllm-doctor", "advise"] else command)


def _newer_driver(values: Mapping[str, str]) -> list[Fix]:
    needed = versions.parse(values.get("needs_cuda")) or _cuda_of_release(values)
    fixes = [upgrade_driver(needed)]
    if "windows" not in values and not lacks_forward_compatibility(values.get("gpu", "")):
        fixes.append(Fix(f"On a data-centre GPU the driver can stay: install {compat_package(needed)} and load it."))
    return fixes


def _cuda_of_release(values: Mapping[str, str]) -> Version | None:
    """What PyPI's wheel of this release needs for all of its code, unless the log shows that the driver has that."""
    if "vllm" not in values or "windows" in values:
        return None
    libraries = (each for build in catalogue().builds if build.vllm == values["vllm"] for each in build.binaries.vllm)
    needed = cuda_for_all_ptx(libraries)
    return needed if needed and needed > (versions.parse(values.get("driver_cuda")) or (0, 0)) else None
