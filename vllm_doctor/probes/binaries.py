"""What is inside torch's and vLLM's native libraries."""

import os
import re
from collections import Counter

from ..contract import probe
from ..facts import Binaries, KernelGroup, Library
from ..formats import fatbin, shared_object
from ..formats.binary import BinaryFile, FormatError, SharedObject, Truncated, WrongFormat
from .cache import Cache, fingerprint
from .context import Context

# Every `import torch` loads these.
_TORCH_LIBRARIES = ("torch_cuda", "torch_python", "torch_cpu", "torch", "torch_global_deps", "c10", "c10_cuda")
# torch builds each of its 500 source files for one list of GPUs, and only that list is judged.
_TORCH_SAMPLE = 32
_ARCH_LIST = re.compile(rb"sm_\d{2,3}[af]?(?: (?:sm|compute)_\d{2,3}[af]?){0,60}\0")
# GCC records its flags in the debugging information, which vLLM's CPU builds keep.
_PRODUCER = re.compile(rb"GNU C\+\+[^\0]{0,1000}\0")
# On x86 this operator is compiled only along with AVX-512; see csrc/cpu/torch_bindings.cpp.
_AVX512_OPERATOR = re.compile(rb"init_shm_manager")


@probe("binaries", "install")
def binaries(context: Context) -> Binaries:
    install = context.facts.install
    torch_files = _torch_files(install.torch.folder, context.facts.interpreter.prefix) if install.torch else {}
    extensions = install.vllm.extensions if install.vllm else {}
    for_cpu = bool(install.vllm and install.vllm.target == "cpu")
    cache = context.cache
    return Binaries(
        torch=tuple(read_library(name, path, False, cache, _TORCH_SAMPLE) for name, path in torch_files.items()),
        vllm=tuple(
            read_library(name, path, for_cpu and name.startswith("_C"), cache) for name, path in extensions.items()
        ),
        torch_arch_list=_arch_list(torch_files["torch_python"], cache) if "torch_python" in torch_files else (),
    )


def _torch_files(folder: str, prefix: str) -> dict[str, str]:
    # conda keeps them in the environment's own library folder.
    folders = (os.path.join(folder, "lib"), os.path.join(prefix, "lib"), os.path.join(prefix, "Library", "bin"))
    found = {}
    for name in _TORCH_LIBRARIES:
        paths = (os.path.join(place, file) for place in folders for file in (f"lib{name}.so", f"{name}.dll"))
        if path := next(filter(os.path.exists, paths), None):
            found[name] = path
    return found


def read_library(
    name: str, path: str, with_flags: bool = False, cache: Cache | None = None, sample: int = fatbin.MAX_ENTRIES
) -> Library:
    try:
        with BinaryFile(path) as file:
            key = ("library", name, path, str(with_flags), str(sample), fingerprint(file))
            return (cache or Cache()).remember(Library, key, lambda: _library(name, path, file, with_flags, sample))
    except Truncated as error:
        return Library(name, path, "truncated", str(error))
    except WrongFormat as error:
        return Library(name, path, "not-a-library", str(error))
    except FormatError as error:
        return Library(name, path, "corrupt", str(error))
    except OSError as error:
        return Library(name, path, "unreadable", error.strerror or str(error))


def _library(name: str, path: str, file: BinaryFile, with_flags: bool, sample: int) -> Library:
    library = shared_object.read(file)
    cudart = re.search(r"cudart(?:\.so\.|64_)(\d\d)", " ".join(library.needed).lower())
    return Library(
        name,
        path,
        machine=library.machine,
        cudart_major=int(cudart[1]) if cudart else None,
        kernels=_kernels(file, library, sample),
        compiler_flags=_compiler_flags(file, library) if with_flags else None,
    )


def _kernels(file: BinaryFile, library: SharedObject, sample: int) -> tuple[KernelGroup, ...] | None:
    if library.sections is None:
        return None
    section = fatbin.section_of(library)
    counts = Counter(map(frozenset, filter(None, fatbin.containers(file, section, sample)))) if section else {}
    return tuple(
        KernelGroup(
            files,
            machine_code=_in_order({entry.target for entry in entries if entry.ptx_isa is None}),
            ptx=_in_order({entry.target for entry in entries if entry.ptx_isa}),
            ptx_isa=min((entry.ptx_isa for entry in entries if entry.ptx_isa), default=None),
        )
        for entries, files in counts.items()
    )


def _in_order(targets: set[str]) -> tuple[str, ...]:
    return tuple(sorted(targets, key=lambda target: (int(target.rstrip("af")), target)))


def _compiler_flags(file: BinaryFile, library: SharedObject) -> tuple[str, ...] | None:
    sections = library.sections or {}
    producers = file.find_all(sections[".debug_str"], _PRODUCER, 1024) if ".debug_str" in sections else ()
    words = {word for producer in producers for word in producer[:-1].decode("latin-1").split()}
    if flags := sorted(word for word in words if word.startswith("-m")):
        return tuple(flags)
    if library.machine == "x86_64" and ".rodata" in sections:
        return ("-mavx512f",) if any(file.find_all(sections[".rodata"], _AVX512_OPERATOR, 32)) else None
    return None


def _arch_list(path: str, cache: Cache) -> tuple[str, ...]:
    try:
        with BinaryFile(path) as file:
            return tuple(cache.remember(str, ("architectures", fingerprint(file)), lambda: _longest_list(file)).split())
    except (OSError, FormatError):
        return ()


def _longest_list(file: BinaryFile) -> str:
    sections = shared_object.read(file).sections or {}
    strings = sections.get(".rodata") or sections.get(".rdata")
    longest = max(file.find_all(strings, _ARCH_LIST, 1024), key=len, default=b"") if strings else b""
    return longest.rstrip(b"\0").decode()
