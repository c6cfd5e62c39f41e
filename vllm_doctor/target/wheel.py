"""One wheel as an entry of the catalogue, read by the ordinary probes. Nothing in a wheel is run.

scripts/catalogue makes the bundled catalogue with this, and --online reads a release that it lacks.
"""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from ..base import versions
from ..base.deadline import Deadline
from ..base.records import Record
from ..catalogue.builds import Build
from ..catalogue.index import Index, Wheel, metadata, requirements
from ..catalogue.index_settings import Unavailable
from ..catalogue.kept import Entry
from ..catalogue.record import all_signs, model_types, record
from ..facts import Binaries, FlashInfer, Interpreter, Library, LostSign, Version
from ..facts.snapshot import Snapshot
from ..formats.binary import BinaryFile
from ..formats.elf_dynamic import Dynamic
from ..predict.build import role
from ..probes.binaries import read_library
from ..probes.context import Subject
from ..probes.flashinfer import cuda_floors
from ..probes.model.architectures import Architectures
from ..probes.model.quantizers import Quantizers
from ..probes.source.recorded import records
from .collect import collect_in_this_thread
from .probes import built_in_probes, given

SOURCE_FILES = r"vllm/.*\.(py|jinja)"
_TORCH_FILES = r"torch/(version\.py|bin/ptxas|lib/libtorch_(cuda|python)\.so)"
_WATCHED = ("torch", "transformers", "flashinfer-python", "flashinfer-cubin")


class _Torch(Record):
    version: str
    cuda: Version | None
    binaries: Binaries
    ptxas: Version | None


def read_wheel(
    index: Index, wheel: Wheel, machine: str, known: Sequence[Build], look: Callable[[Path], None] = lambda site: None
) -> Entry:
    """A torch or a Transformers that one of the `known` builds has is not downloaded again.

    `look` is given the unpacked wheel. The signs that any package has lost are in the build's `source.lost`.
    """
    with index.unpacked(wheel, rf"{SOURCE_FILES}|vllm/.*\.so") as site:
        look(site)
        needs, facts = requirements(site, machine), _facts(site, machine, "vllm")
        cores = [library.path for library in facts.binaries.vllm if role(library) == "core"]
        if not (cores and facts.install.vllm and facts.install.vllm.target == "cuda"):
            raise Unavailable("its wheel has no kernels for NVIDIA's GPUs that we know")
        glibc, allowed = max(map(_glibc, cores)), SpecifierSet(metadata(site).get("Requires-Python", ""))
        fields, recorded = read_source(site, str(wheel.version))
    torch_wheels = index.newest(needs["torch"], machine)
    torch_wheel = max(reversed(torch_wheels), key=lambda each: "cp312" in each.pythons)
    torch = _torch(index, torch_wheel, machine, known)
    pythons = filter(allowed.contains, {f"3.{tag[3:]}" for each in torch_wheels for tag in each.pythons})
    flashinfer, lost_there = _flashinfer(index, needs)
    types, lost_types = _transformers(index, needs["transformers"], known)
    fields["source"] = fields["source"]._replace(lost=(*fields["source"].lost, *lost_there, *lost_types))
    build = Build(
        vllm=str(wheel.version),
        machine=machine,
        released=wheel.uploaded,
        pythons=tuple(sorted(pythons, key=lambda text: versions.parse(text) or ())),
        glibc=max(glibc, wheel.glibc, torch_wheel.glibc),
        torch=torch.version,
        torch_cuda=torch.cuda,
        binaries=torch.binaries._replace(vllm=tuple(map(_portable, facts.binaries.vllm))),
        flashinfer=flashinfer,
        ptxas=torch.ptxas,
        requires={name: str(needs[name].specifier) for name in _WATCHED if name in needs},
        **fields,
    )
    return Entry(build, recorded | types)


def read_source(site: Path, version: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """What follows from vLLM's Python files alone: those fields of a `Build`, and those of its record."""
    signs, facts = all_signs(site, "vllm", version), _facts(site, "x86_64", "vllm")
    registry, quantizers, recorded = Architectures(signs), Quantizers(signs), record(signs)
    fields = {
        "engine": facts.engine,
        "pairs": signs.members("packages.pairs"),
        "architectures": {name: registry.traits(name) for name in sorted(registry.entries)},
        "dropped": registry.dropped(),
        "suffixes": registry.suffixes(),
        "quantization_names": tuple(quantizers.names),
        "quantizers": {name: quantizers.describe(name) for name in sorted(quantizers.names)},
        "source": facts.source._replace(lost=tuple(sorted(signs.lost.values()))),
    }
    return fields, recorded


def _facts(site: Path, machine: str, package: str) -> Snapshot:
    suffixes = (".abi3.so", f".cpython-312-{machine}-linux-gnu.so")
    python = Interpreter(
        "", "3.12.0", "linux", machine, str(site), (str(site),), suffixes, {package: str(site / package)}
    )
    probes = given(built_in_probes(), {"interpreter": python})
    return collect_in_this_thread(probes, ["engine"], Subject(None, False), Deadline(600))


def _portable(library: Library) -> Library:
    if library.damage:
        raise Unavailable(f"{library.name} in its wheels cannot be read ({library.damage_detail})")
    return library._replace(path="")


def _glibc(path: str) -> Version:
    with BinaryFile(path) as file:
        names = [version.name for version in Dynamic(file).needed_versions().values() if not version.weak]
    return max(filter(None, (versions.parse(name.removeprefix("GLIBC_")) for name in names)), default=(2, 5))


def _torch(index: Index, wheel: Wheel, machine: str, known: Sequence[Build]) -> _Torch:
    for build in known:
        if (build.machine, build.torch.partition("+")[0]) == (machine, str(wheel.version)):
            return _Torch(build.torch, build.torch_cuda, build.binaries, build.ptxas)
    with index.unpacked(wheel, _TORCH_FILES) as site:
        facts, triton = _facts(site, machine, "torch"), requirements(site, machine).get("triton")
        ptxas = _ptxas_version(site / "torch/bin/ptxas")
        # The probe reads a sample of torch's code, and a record is to be exact.
        with_code = [read_library(each.name, each.path) for each in facts.binaries.torch if each.kernels]
    if triton:
        with index.unpacked(index.newest(triton, machine)[-1], "triton/backends/nvidia/bin/ptxas.*") as site:
            tools = site / "triton/backends/nvidia/bin"
            ptxas = _ptxas_version(tools / "ptxas-blackwell") or ptxas or _ptxas_version(tools / "ptxas")
    assert facts.install.torch
    torch = facts.install.torch
    return _Torch(
        torch.version or "", torch.cuda, facts.binaries._replace(torch=tuple(map(_portable, with_code))), ptxas
    )


def _ptxas_version(path: Path) -> Version | None:
    match = re.search(rb"release (\d+\.\d+), V", path.read_bytes()) if path.exists() else None
    return versions.parse(match[1].decode()) if match else None


def _flashinfer(index: Index, needs: dict[str, Requirement]) -> tuple[FlashInfer | None, list[LostSign]]:
    if "flashinfer-python" not in needs:
        return None, []
    wheel = index.newest(needs["flashinfer-python"], "")[-1]
    with index.unpacked(wheel, r"flashinfer/(compilation_context|jit/env)\.py") as site:
        signs = all_signs(site, "flashinfer", str(wheel.version))
        found = FlashInfer(str(wheel.version), has_cubins="flashinfer-cubin" in needs, cuda_floors=cuda_floors(signs))
    return found, [*signs.lost.values()]


def _transformers(index: Index, needed: Requirement, known: Sequence[Build]) -> tuple[dict[str, Any], list[LostSign]]:
    wheel = index.newest(needed, "")[-1]
    for other in (records()[build.vllm] for build in known):
        if other["transformers"] == str(wheel.version):
            return {name: other[name] for name in ("transformers", "model-types")}, []
    with index.unpacked(wheel, r"transformers/.*\.py") as site:
        signs = all_signs(site, "transformers", str(wheel.version))
        return {"transformers": signs.version, "model-types": model_types(signs)}, [*signs.lost.values()]
