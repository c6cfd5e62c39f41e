"""A compiled extension needs a symbol or a library that is not there."""

import itertools
import re
from collections.abc import Iterator

from ...base import versions
from ...base.records import replace
from ...catalogue.builds import builds_for
from ...contract import Fix, Result
from ...fixes.shell import pip_install, pip_uninstall, unset_variable
from ..clues import Clues
from ..packages import VLLM, Package, innermost, package_at
from ..releases import came_with, is_dependency, published, those
from ..version_fixes import (
    as_released,
    exact_versions,
    install_as_of,
    install_one_of,
    other_releases,
    reinstall,
    upgrade,
)
from .bugs import UNPROVED

_LIBRARY = re.compile(r"(/[^\s'\":]{1,400}\.so)[\d.]{0,12}: undefined symbol")
_ON_MACOS = re.compile(r"(\.so), \w{1,8}\): (?:symbol not found in flat namespace '|Symbol not found: )_")
# torch's symbols are all in namespaces, which makes them begin with _ZN.
_OWN_FUNCTION = re.compile(r"/vllm/(\w{1,40}\.[\w.-]{0,40}so): undefined symbol: _Z\d")
_NOT_OF_TORCH = re.compile(r"undefined symbol: (?!_?Z[A-Z]{1,5}\d(?:c10|at\d|torch|caffe|pybind)|aoti_|torch_|TH)\w{8}")
_FROM_SOURCE = ("--force-reinstall", "--no-deps", "--no-cache-dir", "--no-build-isolation", "--no-binary")
_WITH_TORCHS_TOOLKIT = "Set CUDA_HOME to a toolkit of torch's CUDA version, and delete ~/.cache/flashinfer."
_TORCHS_OWN = ("torch", "nvidia")
_ASKED_FOR = re.compile(r"/(?:kv|ec)_transfer/|kv_offload/|/model_loader/|/quantization/")


def read(clues: Clues, result: Result) -> Result:
    """The library's path tells whose it is."""
    clues = clues._replace(message=_ON_MACOS.sub(r"\1: undefined symbol: ", clues.message))
    library = _LIBRARY.search(clues.message)
    package = package_at(library[1]) if library else None
    if own := _OWN_FUNCTION.search(clues.message):
        summary = f"{own[1]} calls a function of its own that was left out when it was built."
        text = "Build it again in a clean tree, with this GPU in TORCH_CUDA_ARCH_LIST, or install a prebuilt wheel."
        return replace(result, summary=summary, fixes=(Fix(text), *other_releases(clues)))
    if package is None or not package.installed or package == VLLM or package.name in _TORCHS_OWN:
        result = replace(result, fixes=(*_torch_of_vllm(clues), *result.fixes))
    else:
        name = package.distribution
        summary = f"An extension of {name} lacks a symbol. The usual reason is that it was built for another torch."
        result = replace(result, code="package-extension", summary=summary, fixes=(*_for_this_torch(clues, package),))
    if not _NOT_OF_TORCH.search(clues.message):
        return result
    doubt = "Either a library that it uses was loaded in another version, or a part of it was left out of its build."
    summary = f"An extension needs a symbol that is not torch's. {doubt}"
    paths = Fix("Take your own folders off the library path.", unset_variable(clues.host, "LD_LIBRARY_PATH"))
    return replace(result, code=UNPROVED, summary=summary, fixes=(paths, *result.fixes))


def read_runtime(clues: Clues, result: Result) -> Result:
    """The message names only the runtime, so the package is the one that was being imported."""
    package, major = innermost(clues.frames, Package("torch")), clues.values.get("major")
    if "/.cache/flashinfer/" in clues.message:
        summary = "FlashInfer compiled a kernel with a CUDA Toolkit whose runtime cannot be loaded."
        return replace(result, summary=summary, fixes=(Fix(_WITH_TORCHS_TOOLKIT),))
    if package and package.installed and package != VLLM:
        summary = f"{package.distribution} was built for another CUDA release than the installed torch."
        return replace(result, summary=summary, fixes=tuple(_for_this_torch(clues, package)))
    majors = {build.vllm: build.torch_cuda[0] for build in builds_for("x86_64") if build.torch_cuda}
    if major is None or majors.get(published(clues.vllm) or "", int(major)) != int(major):
        return result  # This vLLM is not PyPI's, or another package asks for that runtime.
    fixes = list(_torch_of_vllm(clues))
    if (earlier := those(lambda release: majors.get(release, 99) < int(major))).versions:
        fix = install_one_of(clues, earlier, "is built for an earlier CUDA")
        fixes.append(replace(fix, text=f"CUDA {major} needs a driver that supports it. If yours does not: {fix.text}"))
    return replace(result, fixes=(*fixes, *result.fixes))


def read_library(clues: Clues, result: Result) -> Result:
    """The loader did not find a library. pip has NVIDIA's; any other is the system's, or one package's."""
    library, package = clues.values.get("library", ""), innermost(clues.frames, Package("torch"))
    stem = "nvidia-" + library.removeprefix("lib").partition(".")[0].partition("_")[0].lower()
    pins = [
        f"{name}=={pin}"
        for name, pin in came_with(clues.vllm).items()
        if re.fullmatch(rf"{re.escape(stem)}(-cu\d+)?", name)
    ]
    if built := re.search(r"(/\S{0,300}?/(?:torch_extensions|cached_ops|\.triton))/\S+\.so: cannot", clues.message):
        summary = "A kernel that is compiled at first use was not built, or its file was deleted."
        fixes = (
            Fix(f"Look further up for the compiler's error, mend that, and delete {built[1]}."),
            Fix("Check the compilers where vLLM runs.", "vllm-doctor --only toolchain"),
        )
        return replace(result, id="toolchain.compiler", code="build-failed", summary=summary, fixes=fixes)
    if package == Package("cv2"):
        text = "OpenCV's desktop build needs libraries that servers lack. Replace it with the headless build."
        return replace(result, fixes=(Fix(text, reinstall(clues, package.distribution)), *result.fixes))
    if package and package.installed and package != VLLM and re.match(r"lib(?:torch|c10|cu|nv)", library):
        return replace(result, fixes=(*_for_this_torch(clues, package), *result.fixes))
    again = [Fix("Install the package that brings this library again.", reinstall(clues, pin)) for pin in pins]
    return replace(result, fixes=(*again, *result.fixes))


def _torch_of_vllm(clues: Clues) -> Iterator[Fix]:
    """A torch of the right version may still be another build, so pip has to be forced."""
    pins = came_with(clues.vllm)
    if "windows" in clues.values:
        return
    if pins:
        wanted = [f"{name}=={pins[name]}" for name in ("torch", "torchvision", "torchaudio") if name in pins]
        text = f"Install the torch that PyPI's vLLM {published(clues.vllm)} was built for."
        yield Fix(text, pip_install(clues.host, "--force-reinstall", *wanted, f"vllm=={published(clues.vllm)}"))
    else:
        text = "Install PyPI's newest vLLM together with the torch that it was built for."
        yield Fix(text, pip_install(clues.host, "--force-reinstall", "vllm"))


def _for_this_torch(clues: Clues, package: Package) -> Iterator[Fix]:
    name = package.distribution
    if is_dependency(name, clues.vllm):
        yield from as_released(clues, package, Package("torch"))
        return
    torch = came_with(clues.vllm).get("torch")
    remove = Fix(f"Uninstall {name}, if the launch does not use it.", pip_uninstall(clues.host, name))
    # Unless a flag or the user's own code asks for it, it was imported only because it was there.
    importer = innermost(clues.frames, package)
    is_optional = importer and importer.installed and not any(map(_ASKED_FOR.search, clues.frames))
    yield from [remove] if is_optional else []
    if ended := _end_of_torch(clues):
        text = (
            f"Install the last {name} from the time when vLLM used torch {torch}, which it was most likely built for."
        )
        yield Fix(text, install_as_of(clues, f"{ended}T00:00:00Z", "--reinstall", "--no-deps", name))
    else:
        text = f"Install a release of {name} that was built for {f'torch {torch}' if torch else 'this torch'}."
        yield upgrade(clues, f"{text} For a recent vLLM, that is the newest one.", name, alone=True)
        yield from exact_versions(clues)
    text = f"Or build {name} against this torch, using the CUDA toolkit of torch's CUDA version."
    yield Fix(text, pip_install(clues.host, *_FROM_SOURCE, name, name))
    yield from [] if is_optional else [remove]


def _end_of_torch(clues: Clues) -> str | None:
    """The day on which a later release moved to another torch. The packages round vLLM follow it then."""
    onwards = list(itertools.dropwhile(lambda build: build.vllm != published(clues.vllm), builds_for("x86_64")))
    others = (build for build in onwards if versions.parse(build.torch) != versions.parse(onwards[0].torch))
    return next((build.released for build in others), None) if came_with(clues.vllm) else None
