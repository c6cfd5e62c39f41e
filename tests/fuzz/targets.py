"""Our readers as functions of bytes. Each raises only if the reader has a fault."""

# ruff: noqa: E501
import contextlib
import functools
import json
import tempfile
from pathlib import Path

from vllm_doctor import UsageError, doctor
from vllm_doctor.base.deadline import Deadline
from vllm_doctor.facts.snapshot_file import loads
from vllm_doctor.formats import fatbin as fatbin_format
from vllm_doctor.formats.binary import BinaryFile, FormatError, Section
from vllm_doctor.formats.elf_dynamic import Dynamic
from vllm_doctor.judge.judge import Judge
from vllm_doctor.judge.policy import Choices
from vllm_doctor.probes.binaries import read_library
from vllm_doctor.probes.context import Subject
from vllm_doctor.probes.launch.command import read_command
from vllm_doctor.probes.launch.reading import read_with
from vllm_doctor.probes.model.weights import Layout, read_checkpoint
from vllm_doctor.probes.source.signs import Signs
from vllm_doctor.probes.source.tree import SourceTree
from vllm_doctor.render import markdown

from ..logs.test_forms import OTHER_LINES, SAME_LINES
from ..logs.test_signatures import HARMLESS, MESSAGES
from ..support import engine_source, libraries, models

SAVED = sorted((Path(__file__).parents[1] / "snapshots").glob("*.json"))
_scratch = functools.cache(tempfile.TemporaryDirectory)


def _file(data, name="input"):
    path = Path(_scratch().name, name)
    path.write_bytes(data)
    return str(path)


def _is_text(report):
    assert (str(report) + markdown.render(report, verbose=True)).replace("\n", "").isprintable()
    json.dumps(report.to_dict(), allow_nan=False)


def elf(data):
    path = _file(data)
    read_library("_C", path, with_flags=True)
    with contextlib.suppress(FormatError), BinaryFile(path) as file:
        library = Dynamic(file)
        library.needed_versions(), library.defined_versions, library.undefined(set()), library.may_define("text")


def pe(data):
    read_library("_C", _file(data), with_flags=True)


def fatbin(data):
    with contextlib.suppress(FormatError), BinaryFile(_file(data)) as file:
        list(fatbin_format.containers(file, Section(0, len(data))))


def safetensors(data):
    """The first byte chooses whether the header's length is put right, as a mutation seldom keeps it."""
    header, _, body = data[1:].partition(b"\xff")
    _file(len(header).to_bytes(8, "little") + header + body if data[:1] == b"=" else data, "model.safetensors")
    read_checkpoint(_scratch().name, "auto", Layout(2, True), lambda sign: len(data) % 2 == 0)


@functools.cache
def _judge():
    return Judge(Choices(), Deadline(9))


def snapshot(data):
    """A file; or, after `=`, lines of `path value` that change a saved one."""
    if data[:1] == b"=":
        document = json.loads(SAVED[len(data) % len(SAVED)].read_text())
        for line in data[1:].decode("latin-1").split("\n")[:12]:
            with contextlib.suppress(LookupError, TypeError, ValueError, RecursionError):
                path, value = line.split(" ", 1)
                *parents, last = (int(step) if step.isdecimal() else step for step in path.split("/"))
                functools.reduce(lambda place, step: place[step], parents, document["facts"])[last] = json.loads(value)
        data = json.dumps(document).encode()
    try:
        facts = loads(data)
    except ValueError:
        return
    _is_text(_judge().report(facts))


@functools.cache
def _source():
    engine_source.add_launch_source(Path(_scratch().name, "site"))
    return Signs("vllm", SourceTree(f"{_scratch().name}/site/vllm"), "0.12.0")


def launch(data):
    """A line for sh; after a NUL, the --config file that it may name as `f.yaml`."""
    line, _, config = data.partition(b"\0")
    _file(config, "f.yaml")
    with contextlib.suppress(UsageError):
        command = read_command(line.decode("utf-8", "surrogateescape"))._replace(cwd=_scratch().name)
        for tree in (_source(), None):
            read_with(Subject(None, False, command), tree)


def log(data):
    with contextlib.suppress(UsageError):
        _is_text(doctor.explain(data))


_MANIFESTS = {
    "a.yaml": b"kind: Pod\nspec:\n  containers:\n  - {image: vllm/vllm-openai:v0.35.0, args: [m, -tp, $(N)], env: [{name: N, value: '2'}],"
    b" resources: {limits: {nvidia.com/gpu: 1, memory: 1Gi}}, livenessProbe: {httpGet: {port: 1}}, volumeMounts: [{name: s, mountPath: /dev/shm}]}\n"
    b"  volumes: [{name: s, emptyDir: {medium: Memory, sizeLimit: 1Gi}}]\n",
    "compose.yml": b"services:\n  a: &a\n    image: vllm/vllm-openai\n    command: m -tp ${N:-2}\n    environment: [A=1]\n    shm_size: 1g\n  b: {<<: *a}\n",
    "a.sh": b"#SBATCH --gres=gpu:h100:2\nA=(-tp 2); f() { vllm serve \"$@\" \"${A[@]}\"; }\nfor m in a b; do f $m; done\n"
    b"docker run --gpus all -e B=1 vllm/vllm-openai m --port $((1+2))\n",
    "Dockerfile": b'ARG V=latest\nFROM vllm/vllm-openai:$V\nENV A=1\nCMD ["m", "-tp", "2"]\n',
    "a.service": b"[Service]\nEnvironment=N=2\nMemoryMax=1G\nExecStart=/env/bin/vllm serve m \\\n -tp ${N}\n",
}  # fmt: skip


def manifest(data):
    """The first byte chooses the file's name."""
    with contextlib.suppress(UsageError):
        _is_text(doctor.lint(_file(data[1:], [*_MANIFESTS][sum(data[:1]) % len(_MANIFESTS)])))


def _leaves(value, path=""):
    children = value.items() if isinstance(value, dict) else enumerate(value[:2]) if isinstance(value, list) else None
    if children is None:
        yield f"={path[1:]} {json.dumps(value)}\n".encode()
    for step, child in children or ():
        yield from _leaves(child, f"{path}/{step}")


def seeds(name):
    code = libraries.fatbin({"80 90a ptx80@8.8": 2, "100f": 1})
    if name in ("elf", "pe"):
        needs = None if name == "pe" else "libcudart.so.13"
        return [libraries.shared_library(code, needs=needs, flags=("-g", "-mavx2"), windows=name == "pe")]
    if name == "safetensors":
        tensor = {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]}
        return [b"=" + json.dumps({key: tensor}).encode() + b"\xffdata" for key in models.tensors_of(models.SMALL)]
    if name == "snapshot":
        return [
            *map(Path.read_bytes, SAVED),
            *(leaf for path in SAVED for leaf in _leaves(json.loads(path.read_text())["facts"])),
        ]
    if name == "launch":
        return [
            b"env A=1 uv run vllm serve m -tp 2 --max-model-len 32K --hf-overrides '{\"a\": 1}' --no-enforce-eager",
            b"cd x && export B=$A; exec python -m vllm.entrypoints.openai.api_server --model=m 2>&1 | tee l",
            b"vllm serve --config f.yaml -O3 --compilation-config.mode 0 -dp 2 --nnodes 2\0model: m\nport: [1, &a 2]\n",
            b"bash -lc 'nohup timeout 9 vllm serve \"m\" --gpu-memory-utilization 0.9 --reasoning-parser qwen3' &",
        ]
    if name == "manifest":
        return [bytes([number]) + text for number, text in enumerate(_MANIFESTS.values())]
    if name == "log":
        from ..logs.test_collect_env import described

        texts = [*SAME_LINES.values(), *OTHER_LINES.values(), *HARMLESS, *(each[1] for each in MESSAGES), described()]
        return [text if isinstance(text, bytes) else text.encode() for text in texts if len(text) < 4000]
    return [code]


TARGETS = {each.__name__: each for each in (elf, pe, fatbin, safetensors, snapshot, launch, log, manifest)}
