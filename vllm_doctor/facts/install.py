"""Facts about the installed vLLM and torch, and whether they load."""

from typing import Literal

from ..base.records import Record
from .driver import Version

Target = Literal["cuda", "cpu", "rocm", "xpu", "tpu", "other", "unknown"]
LinkKind = Literal["library", "version", "symbol"]


class Torch(Record):
    """torch, as its files describe it."""

    folder: str
    version: str | None = None
    cuda: Version | None = None
    hip: bool = False
    xpu: bool = False


class Vllm(Record):
    """The vLLM that is judged. `extensions` maps module names to files."""

    folder: str
    version: str | None
    target: Target
    extensions: dict[str, str]
    foreign_extensions: tuple[str, ...] = ()


class Install(Record):
    """What is installed. `shadow` is a source folder or file that is imported in vLLM's place."""

    vllm: Vllm | None
    torch: Torch | None
    shadow: str | None = None
    platform_plugins: tuple[str, ...] = ()


class LostSign(Record):
    """A search of checks/signs.toml that should have found something. It leaves in doubt the fact that it `gives`."""

    package: str
    name: str
    gives: str
    only_hides: bool = False


class Source(Record):
    """How the installed vLLM behaves, read from its source. `lost` has the signs that any probe has missed."""

    variables: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    required_extensions: tuple[str, ...] = ()
    default_start_method: str = "fork"
    spawn_triggers: tuple[str, ...] = ("torch-cuda", "ray-actor")
    cpu_always_spawns: bool = True
    resolves_uuids: bool = False
    reads_whole_mask: bool = False
    ranks_backends: bool = False
    triton_backend: str = "TRITON_ATTN"
    flashinfer_on_sm100: bool = False
    flashinfer_min_capability: Version = (7, 5)
    fa4_on_sm100: bool = False
    encoder_picks_fa_version: bool = False
    sampler_default: Literal["on", "off", "never"] = "off"
    sampler_fallbacks: tuple[str, ...] = ()
    strided_mrope: bool | None = None
    patches_vecmask: bool = False
    encoder_default_is_certain: bool = False
    prefix_models_leave_flash: bool = False
    lost: tuple[LostSign, ...] = ()


class KernelGroup(Record):
    """Compiled source files of one library that were built for the same targets, such as `90a`.

    For torch, `files` is estimated from a sample.
    """

    files: int
    machine_code: tuple[str, ...]
    ptx: tuple[str, ...] = ()
    ptx_isa: Version | None = None


class Library(Record):
    """A native library of torch or vLLM. `kernels` is null where its GPU code cannot be located."""

    name: str
    path: str
    damage: Literal["truncated", "not-a-library", "unreadable", "corrupt"] | None = None
    damage_detail: str = ""
    machine: str | None = None
    cudart_major: int | None = None
    kernels: tuple[KernelGroup, ...] | None = None
    compiler_flags: tuple[str, ...] | None = None


class Binaries(Record):
    """The native libraries, and the list that `torch.cuda.get_arch_list()` would give."""

    torch: tuple[Library, ...] = ()
    vllm: tuple[Library, ...] = ()
    torch_arch_list: tuple[str, ...] = ()


class LinkFault(Record):
    """What the loader would refuse. `root` is what is being imported; `needed_by` is the file that asks.

    `provider` is the file that lacks a version or symbol, and `wheel_copy` one of that name that it hides.
    """

    root: str
    kind: LinkKind
    names: tuple[str, ...]
    needed_by: str
    provider: str | None = None
    wheel_copy: str | None = None
    total: int = 1


class Links(Record):
    """`shadows` maps a library that is loaded from outside the environment to the wheel's copy of it."""

    roots: tuple[str, ...]
    libraries: int
    faults: tuple[LinkFault, ...] = ()
    shadows: dict[str, str] = {}  # noqa: RUF012


class Violation(Record):
    """A requirement that is not met. `installed` is null for a missing package."""

    owner: str
    package: str
    wanted: str
    installed: str | None
    too_new: bool = False


class Packages(Record):
    """`versions` has only the packages that a check names. `pairs` are the entries of checks/install.toml that hold.

    `twins` are NVIDIA's libraries that are installed for two CUDA majors. `refused_at_import` are the requirements
    that their owner itself tests.
    """

    versions: dict[str, str]
    torch_pin: str | None = None
    violations: tuple[Violation, ...] = ()
    duplicates: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    pairs: tuple[str, ...] = ()
    stale_flashinfer: tuple[str, ...] = ()
    flashinfer_refuses_stale: bool = False
    twins: tuple[str, ...] = ()
    refused_at_import: tuple[Violation, ...] = ()
