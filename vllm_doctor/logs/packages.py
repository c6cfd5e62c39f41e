"""Which package a frame or a library belongs to."""

import re
import sys
from collections.abc import Sequence

from ..base.knowledge import known
from ..base.records import Record
from ..catalogue.names import modules_ending_in, with_module
from .releases import is_dependency

_INSTALLED = re.compile(r"(?:site|dist)-packages/+([A-Za-z_]\w{0,60})(?!.*-packages/)", re.A)
_PYTHONS_OWN = re.compile(r"/lib(?:64)?/python3[.\d]*t?/|/Lib/|^/<|^/(?:uvloop|python/ray)/|^/importlib/")
_IN_VLLM = re.compile(r"/(vllm(?:/(?!vllm/)\w+)*?)(?:/__init__)?\.py\b")
_CHECKOUT = re.compile(r"/([\w-]{1,60})(?=/(?:src/)?([a-z]\w{0,60})/)", re.A)
# Markdown may have eaten the underscores.
ACTS_FOR_CALLER = re.compile(r" in (?:_*getattr(?:ibute)?_*|(?:_wrapped)?_call_impl|decorate_context)$")
_ELIDED = re.compile(r".*?(?:\.{3}|\u2026)/(?!.*(?:-packages|\bvllm)/)([\w/]{1,200})\.py")
MODEL_CODE = "transformers_modules"


class Package(Record):
    """`name` is the one that is imported. Code that is not `installed` goes by its package's name if it is in a
    checkout, and otherwise by its file's.
    """

    name: str
    installed: bool = True

    @property
    def distribution(self) -> str:
        """The name for pip."""
        return str(known("logs/context")["distributions"].get(self.name) or self.name.lower().replace("_", "-"))


VLLM = Package("vllm")


def package_at(path: str) -> Package | None:
    """`path` may be a frame. None for Python's own library."""
    if installed := _INSTALLED.search(path):
        return Package(installed[1])
    if f"/{MODEL_CODE}/" in path:
        return Package(MODEL_CODE, installed=False)
    if _PYTHONS_OWN.search(path):
        return None
    # Other projects have folders named vllm too.
    if module := _IN_VLLM.search(path):
        # A file that no release has, two folders deep or more in one that a release has, is a fork's.
        parts = module[1].split("/")
        if with_module(".".join(parts[:-1] if len(parts) > 3 else parts)).versions:
            return VLLM
    for repository, name in _CHECKOUT.findall(path):
        if repository.lower().replace("-", "_") == name != "vllm":
            return Package(name, installed=False)
    return Package(path.partition(" in ")[0].rpartition("/")[2][:80], installed=False)


def completed(path: str) -> str:
    """A path that a report has shortened, as to `.../fused_moe/layer.py` or `torch/_ops.py`, with its package."""
    elided = _ELIDED.fullmatch(path)
    rest = f"{elided[1]}.py" if elided else path
    first, _, inside = rest.partition("/")
    modules = modules_ending_in(elided[1].replace("/", ".")) if elided else []
    if len(modules) == 1 or (modules and inside):
        return min(modules, key=len).replace(".", "/") + ".py"
    is_of_dependency = inside and first not in ("", "vllm") and is_dependency(Package(first).distribution, None)
    return f"site-packages/{rest}" if is_of_dependency else path


def innermost(frames: Sequence[str], besides: Package | None = None) -> Package | None:
    """The package that ran last."""
    own = (frame for frame in reversed(frames) if not ACTS_FOR_CALLER.search(frame))
    return next((each for each in map(package_at, own) if each and each != besides), None)


def called(package: Package | None, first_word: bool = False) -> str:
    if package and package.name != MODEL_CODE:
        return "vLLM" if package == VLLM else package.name
    words = "the model's own code" if package else "the program"
    return words.capitalize() if first_word else words


def is_pythons_own(module: str) -> bool:
    return module in sys.stdlib_module_names or module in known("logs/context")["removed_from_python"]
