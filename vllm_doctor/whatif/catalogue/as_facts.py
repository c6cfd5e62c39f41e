"""A host's facts as they would be with a build of the catalogue installed."""

from ...base import versions
from ...contract import Snapshot, if_known
from ...facts import Config, Install, LinkFault, Links, Packages, Ptxas, Support, Toolkit, Torch, Vllm
from ...predict.model import config_if_known, native_support, pools_by_suffix
from .builds import Build

_UNCHANGED = ("host", "launch", "model", "driver", "driver_files")


def with_build(facts: Snapshot, build: Build, toolkit: Toolkit | None = None) -> Snapshot:
    """Without a `toolkit`, the checks of the compilers skip."""
    entries = {name: facts.entries[name] for name in _UNCHANGED if name in facts.entries}
    python = facts.interpreter
    packages = {name: place for name, place in python.packages.items() if name == "pip"}
    packages |= {"flashinfer": ""} if build.flashinfer else {}
    extensions = {library.name: "" for library in build.binaries.vllm}
    entries |= {
        "interpreter": python._replace(machine=build.machine, platform="linux", packages=packages),
        "install": Install(Vllm("", build.vllm, "cuda", extensions), Torch("", build.torch, build.torch_cuda)),
        "binaries": build.binaries,
        "source": build.source,
        "engine": build.engine,
        "packages": Packages({"torch": build.torch}, build.requires.get("torch")),
        "links": _links(facts, build),
        "support": _support(facts, build),
    }
    if toolkit:
        entries["toolkit"] = toolkit._replace(
            flashinfer=build.flashinfer, ninja="on-path" if toolkit.ninja == "on-path" else "in-environment"
        )
    if toolkit and build.ptxas:
        entries["ptxas"] = Ptxas("its own ptxas", build.ptxas, "TRITON_PTXAS_PATH")
    return Snapshot(entries)


def _links(facts: Snapshot, build: Build) -> Links:
    glibc = versions.parse(facts.interpreter.glibc)
    if glibc is None or glibc >= build.glibc:
        return Links(("torch",), 0)
    needed = f"GLIBC_{versions.dotted(build.glibc)}"
    core = next(library.name for library in build.binaries.vllm if library.name.startswith("_C"))
    return Links((core,), 0, (LinkFault(core, "version", (needed,), "its wheels", f"glibc {facts.interpreter.glibc}"),))


def _support(facts: Snapshot, build: Build) -> Support:
    config = config_if_known(facts)
    support = _architecture(facts, build, config) if config and config.architectures else Support()
    asked = if_known(lambda: facts.launch.settings.quantization)
    named = [name for name in (asked, config and config.quantization and config.quantization.method) if name]
    methods = (method for name in named for method in (name, f"{name}_marlin") if method in build.quantizers)
    return support._replace(
        quantization_names=build.quantization_names if named else (),
        quantizers={method: build.quantizers[method] for method in methods},
    )


def native(build: Build, config: Config) -> Support | None:
    listed = build.architectures
    return native_support(config, listed, build.suffixes, listed.__getitem__) if config.architectures else None


def _architecture(facts: Snapshot, build: Build, config: Config) -> Support:
    name = config.architectures[0]
    other = Support(architecture=name, pooling=pools_by_suffix(name, build.suffixes))
    if facts.launch.settings.model_impl not in ("auto", "vllm"):
        return other
    return native(build, config) or other._replace(route="none", dropped_after=build.dropped.get(name))
