"""Whether `import torch`, and then each of vLLM's extensions, would load."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence

from ..base import versions
from ..base.knowledge import known
from ..contract import Skip, probe
from ..facts import Interpreter, LinkFault, LinkKind, Links, Packages
from ..formats.binary import FormatError
from ..formats.python_source import definition
from ..formats.text_file import list_folder, read_text
from .context import Context
from .interpreter import skip_if_emulated
from .loader import Loaded, Loader

# The driver's are driver.available's to judge, and the interpreter has Python's.
_DRIVER_LIBRARIES = ("libcuda.so", "libnvidia-")
_NOT_OURS = re.compile(r"_?Py|cu[A-Z]|nvml")
# These add a version with every new symbol, so the version alone decides.
_WELL_VERSIONED = ("GLIBC", "CXXABI", "GCC_", "OMP_", "GOMP_")
_TORCH_LIBRARIES = ("libtorch", "libc10")
# In torch's own namespaces, so that no other library has them.
_TORCH_SYMBOL = re.compile(r"_Z(?:T[VISHW]|GV)?NK?(?:3c10|2at|5torch|6caffe2)|aoti_torch_")
_SHOWN_SYMBOLS = 3


@probe("links", "install")
def links(context: Context) -> Links:
    with _importing(context) as (importer, roots):
        return importer.of(roots)


def faults_after_torch(context: Context, extensions: Mapping[str, str]) -> list[tuple[LinkFault, bool]]:
    """Of those extensions that link torch, each one's fault, and whether it stands whatever their package preloads."""
    with _importing(context) as (importer, roots):
        if any(fault.root == "torch" for fault in importer.of(roots).faults):
            return []
        return [*filter(None, itertools.starmap(importer.fault_of_package, extensions.items()))]


@contextlib.contextmanager
def _importing(context: Context) -> Iterator[tuple["_Import", dict[str, str]]]:
    python, install = context.facts.interpreter, context.facts.install
    if python.platform != "linux":
        raise Skip("Only Linux's loader is modelled.")
    skip_if_emulated(context)
    module = install.torch and _module(install.torch.folder, python, "_C")
    if not install.torch or not module or not python.binary:
        raise Skip("torch's compiled module was not found.")
    roots = {"torch": module}
    if install.vllm and install.vllm.target in ("cuda", "cpu", "rocm"):
        roots |= {name: path for name, path in install.vllm.extensions.items() if name in known("install")["roles"]}
    vision = _module(python.packages.get("torchvision", ""), python, "_C", "_C_stable")
    others = {"torchvision": vision, "flash-attn": python.packages.get("flash_attn_2_cuda")}
    roots |= {name: path for name, path in others.items() if path}
    machine = versions.machine_family(python.machine)
    with Loader(context, machine, [python.libc_folder] if python.libc_folder else []) as loader:
        try:
            yield _Import(context, loader, install.torch.folder), roots
        except FormatError as error:
            raise Skip(f"A library's tables cannot be read: {error}.") from None


def _module(folder: str, python: Interpreter, *names: str) -> str | None:
    paths = (os.path.join(folder, name + suffix) for name in names for suffix in python.extension_suffixes)
    return next(filter(os.path.exists, paths), None) if folder else None


class _Import:
    def __init__(self, context: Context, loader: Loader, torch: str) -> None:
        self._context, self._loader, self._torch = context, loader, torch
        self._python = context.facts.interpreter
        # The program, and then the other libraries whose symbols every extension sees.
        self._everywhere: list[Loaded] = []
        # NVIDIA's libraries as pip installs them, in the order in which torch looks.
        self._wheel_copies: dict[str, str] = {}
        for entry in self._python.path:
            for package in reversed(list_folder(entry, "nvidia")):
                folder = os.path.join(entry, "nvidia", package, "lib")
                for name in list_folder(folder):
                    self._wheel_copies.setdefault(name, os.path.join(folder, name))

    def of(self, roots: dict[str, str]) -> Links:
        loader = self._loader
        program = loader.load(self._python.binary, None)
        if program is None or not program.dynamic.needed or None in program.needs.values():
            raise Skip("The interpreter does not use glibc's loader in a way that we can follow.")
        preloads = [
            loader.load(name, program) for name in self._context.environ.get("LD_PRELOAD", "").replace(":", " ").split()
        ]
        everywhere = [
            each for first in (program, *preloads, self._global_deps(program)) if first for each in first.closure()
        ]
        self._everywhere = everywhere
        seen, faults = set(program.closure()), []
        for root, path in roots.items():
            first = loader.load(path, program)
            new = [each for each in [*(first.closure() if first else ()), *everywhere] if each not in seen]
            found = [fault for library in dict.fromkeys(new) for fault in self._unmet(root, library)]
            if first and not found:
                scope = [*first.closure(), *everywhere]
                found = [*self._suspects(root, new)] if root == "torch" else [*self._symbols(root, first, scope)]
            if found and loader.unreadable:
                raise Skip(f"A library cannot be read: {loader.unreadable[0]}.")
            faults += list({fault.names: fault for fault in reversed(found)}.values())[::-1][:8]
            seen |= set(new) if not found else set()
            if found and root == "torch":
                break
        shadows = {each.path: copy for each in seen if (copy := self._hidden_copy(each))}
        return Links(tuple(roots), len(seen), tuple(faults), dict(sorted(shadows.items())))

    def fault_of_package(self, root: str, path: str) -> tuple[LinkFault, bool] | None:
        """Once `of` has loaded torch and vLLM."""
        library = self._loader.load(path, self._everywhere[0])
        if library is None or not any(name.startswith(_TORCH_LIBRARIES) for name in library.needs):
            return None
        unmet = [fault for each in library.closure() for fault in self._unmet(root, each)]
        missing = self._missing(library, [*library.closure(), *self._everywhere])
        if self._loader.unreadable:
            return None
        if of_torch := [fault for fault in unmet if fault.names[0].startswith(_TORCH_LIBRARIES)]:
            is_there = os.path.exists(os.path.join(self._torch, "lib", of_torch[0].names[0]))
            return None if is_there else (of_torch[0], True)
        if symbols := [*filter(_TORCH_SYMBOL.match, missing)]:
            return self._fault(root, "symbol", symbols, library, None), True
        if unmet:
            return unmet[0], False
        return (self._fault(root, "symbol", missing, library, None), False) if missing else None

    def _global_deps(self, program: Loaded) -> Loaded | None:
        """torch loads this first, and then some or all of NVIDIA's libraries by their paths."""
        library = self._loader.load(os.path.join(self._torch, "lib", "libtorch_global_deps.so"), program)
        if library is None:
            return None
        source = read_text(self._torch, "__init__.py")
        function = definition(source, "_load_global_deps")
        on_success = function.partition("except OSError")[0]
        loads_all = None in library.needs.values() or "_preload_cuda_deps(required=False" in on_success
        listed = function + definition(source, "_preload_cuda_deps") if loads_all else on_success
        major = (self._context.facts.install.torch.cuda or (0, 0))[0] if self._context.facts.install.torch else 0
        for stem in dict.fromkeys(re.findall(r'"(lib[\w-]+\.so\.)\*', listed)):
            paths = [path for name, path in self._wheel_copies.items() if name.startswith(stem)]
            for path in [path for path in paths if not re.search(rf"/cu(?!{major})\d\d/", path)][:1]:
                self._loader.load(path, program)
        return self._loader.load(library.path, program)

    def _hidden_copy(self, library: Loaded) -> str | None:
        copy = self._wheel_copies.get(library.dynamic.soname or "")
        return (
            copy
            if copy and "/site-packages/" not in library.path and not os.path.samefile(copy, library.path)
            else None
        )

    def _fault(
        self, root: str, kind: LinkKind, names: Sequence[str], asker: Loaded, provider: Loaded | None
    ) -> LinkFault:
        return LinkFault(
            root,
            kind,
            tuple(names[:_SHOWN_SYMBOLS]),
            os.path.normpath(asker.path),
            os.path.normpath(provider.path) if provider else None,
            self._hidden_copy(provider) if provider else self._wheel_copies.get(names[0]),
            len(names),
        )

    def _unmet(self, root: str, library: Loaded) -> Iterator[LinkFault]:
        for name, found in library.needs.items():
            if found is None and not name.startswith(_DRIVER_LIBRARIES):
                yield self._fault(root, "library", [name], library, None)
        key = ["versions", library.fingerprint, *(each.fingerprint if each else "" for each in library.needs.values())]
        lacking = self._context.cache.remember(dict, key, lambda: _lacking_versions(library))
        for name, names in lacking.items():
            yield self._fault(root, "version", names, library, library.needs[name])

    def _suspects(self, root: str, libraries: list[Loaded]) -> Iterator[LinkFault]:
        """torch's own symbols run to thousands, so only those who use a library that it did not come with are read."""
        packages = self._context.facts.packages
        changed = any(each.owner == "torch" for each in packages.violations)
        foreign = [
            each
            for each in libraries
            if self._hidden_copy(each) or ("/nvidia/" in each.path and (changed or _has_twin(packages, each.path)))
        ]
        for library in libraries:
            if providers := [needed for needed in library.needs.values() if needed and needed in foreign]:
                for fault in self._symbols(root, library, libraries):
                    # Of several, the one whose name the symbol has.
                    stems = {each: (each.dynamic.soname or "")[3:].partition(".")[0].lower() for each in providers}
                    provider = next((each for each in providers if stems[each] in fault.names[0].lower()), None)
                    if provider:
                        yield self._fault(root, "symbol", fault.names, library, provider)._replace(total=fault.total)

    def _symbols(self, root: str, library: Loaded, scope: list[Loaded]) -> Iterator[LinkFault]:
        if missing := self._missing(library, scope):
            runtime = next((each for each in scope if "/libcudart" in each.path), None)
            is_of_runtime = missing[0].lstrip("_").startswith("cuda")
            yield self._fault(root, "symbol", missing, library, runtime if is_of_runtime else None)

    def _missing(self, library: Loaded, scope: list[Loaded]) -> tuple[str, ...]:
        # Most are torch's, so its libraries are asked first.
        providers = sorted(
            dict.fromkeys(scope), key=lambda each: not re.search(r"/lib(?:c10|torch_c|cudart)", each.path)
        )
        key = ["symbols", *(each.fingerprint for each in (library, *providers))]
        return self._context.cache.remember(tuple[str, ...], key, lambda: _missing_symbols(library, providers))


def _has_twin(packages: Packages, path: str) -> bool:
    """nvidia-nccl-cu12 and nvidia-nccl-cu13 write the same files, so the later one wins unseen."""
    return any(f"/nvidia/{name}/" in path for name in packages.twins)


def _lacking_versions(library: Loaded) -> dict[str, list[str]]:
    """By the name of the library that should have them."""

    def defined_by(name: str) -> set[int]:
        provider = library.needs.get(name)
        return provider.dynamic.defined_versions if provider else set()

    lacking: dict[str, list[str]] = {}
    for version in library.dynamic.needed_versions(defined_by).values():
        if defined_by(version.library) and not version.weak:
            lacking.setdefault(version.library, []).append(version.name)
    return lacking


def _missing_symbols(library: Loaded, providers: list[Loaded]) -> tuple[str, ...]:
    needed = library.dynamic.needed_versions()
    skipped = {number for number, version in needed.items() if version.name.startswith(_WELL_VERSIONED)}
    names = [name for name in library.dynamic.undefined(skipped) if not _NOT_OURS.match(name)]
    return tuple(name for name in names if not any(each.dynamic.may_define(name) for each in providers))
