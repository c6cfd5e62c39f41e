import random
import re
import struct
import types

import pytest

from vllm_doctor.facts import KernelGroup
from vllm_doctor.formats import fatbin
from vllm_doctor.formats.binary import BinaryFile, FormatError, Section
from vllm_doctor.formats.python_source import definition, field_names, string_constant
from vllm_doctor.formats.text_file import read_text
from vllm_doctor.probes.binaries import read_library

from ..support import libraries, provision

GROUPS = {"80 90a ptx80@8.8": 2, "100f": 1}
EXPECTED = (KernelGroup(2, ("80", "90a"), ("80",), (8, 8)), KernelGroup(1, ("100f",)))


def library_of(tmp_path, data):
    (tmp_path / "library").write_bytes(data)
    return read_library("library", str(tmp_path / "library"), with_flags=True)


@pytest.fixture(params=["elf", pytest.param("pe", marks=pytest.mark.wine)])
def whole(request):
    provision.require("x86_64-w64-mingw32-gcc" if request.param == "pe" else "gcc")
    return libraries.shared_library(libraries.fatbin(GROUPS), windows=request.param == "pe")


def test_gpu_code(tmp_path, whole):
    library = library_of(tmp_path, whole)
    assert (library.damage, library.kernels) == (None, EXPECTED)


def test_every_cut_through_the_loaded_part_is_noticed(tmp_path, whole):
    assert {library_of(tmp_path, whole[:size]).damage for size in range(4, 40000, 97)} == {"truncated"}


def test_no_corruption_raises(tmp_path, whole):
    generator = random.Random(1)
    code_at = whole.index(struct.pack("<I", 0xBA55ED50))
    regions = [(0, 1200), (code_at, code_at + 600), (len(whole) - 2500, len(whole))]
    outcomes = set()
    for _ in range(1500):
        data = bytearray(whole)
        for _ in range(generator.randint(1, 8)):
            data[generator.randrange(*generator.choice(regions))] = generator.choice([0, 255, generator.randrange(256)])
        outcomes.add(library_of(tmp_path, data).damage)
    assert outcomes >= {None, "truncated", "corrupt"}


def test_padding_between_containers(tmp_path):
    code = libraries.container("80") + bytes(5000) + libraries.container("90") + bytes(24)
    assert len(library_of(tmp_path, libraries.shared_library(code)).kernels) == 2


def test_the_runtime_that_a_library_links(tmp_path):
    assert library_of(tmp_path, libraries.shared_library(needs="libcudart.so.13")).cudart_major == 13


def test_what_is_no_library(tmp_path):
    assert library_of(tmp_path, b"version https://git-lfs").damage == "not-a-library"
    assert read_library("folder", str(tmp_path)).damage == "not-a-library"
    assert read_library("missing", str(tmp_path / "missing")).damage == "unreadable"
    assert library_of(tmp_path, b"\xcf\xfa\xed\xfe Mach-O").damage is None


@pytest.mark.parametrize(("targets", "count"), [("", fatbin.MAX_ENTRIES + 1), ("80", fatbin.MAX_ENTRIES // 2 + 1)])
def test_too_many_entries_are_refused(tmp_path, targets, count):
    data = libraries.container(targets) * count
    (tmp_path / "code").write_bytes(data)
    with BinaryFile(str(tmp_path / "code")) as file, pytest.raises(FormatError, match="more than 200,000"):
        list(fatbin.containers(file, Section(0, len(data))))


@pytest.mark.parametrize(("seconds", "fetched_ahead"), [(1e-6, 0), (1.0, 8)])
def test_only_a_slow_disk_is_asked_to_fetch_headers_ahead(tmp_path, monkeypatch, seconds, fetched_ahead):
    (tmp_path / "code").write_bytes(data := libraries.container("80 90") * 4)
    monkeypatch.setattr(fatbin, "time", types.SimpleNamespace(perf_counter=iter([0, seconds]).__next__))
    with BinaryFile(str(tmp_path / "code")) as file:
        asked = []
        file.prefetch = lambda offset, size: asked.append(offset)
        assert fatbin.containers(file, Section(0, len(data))) == [[("80", None), ("90", None)]] * 4
    assert len(asked) == fetched_ahead


def test_a_sample_of_containers_stands_for_all_and_without_one_each_is_read(tmp_path):
    code = libraries.container("80 90") * 301 + libraries.container("90a") + libraries.container("80 90") * 100
    (tmp_path / "code").write_bytes(code)
    with BinaryFile(str(tmp_path / "code")) as file:
        sampled, whole = (fatbin.containers(file, Section(0, len(code)), *sample) for sample in ([32], []))
    assert sampled == [[("80", None), ("90", None)]] * 402
    assert whole[301] == [("90a", None)]


@pytest.mark.parametrize("offset", [2**19 - 9, 2**19 - 3, 2**19])
def test_a_search_finds_a_match_once_across_chunks(tmp_path, offset):
    data = bytes(offset) + b"abcdef" + bytes(100)
    (tmp_path / "data").write_bytes(data)
    with BinaryFile(str(tmp_path / "data")) as file:
        assert list(file.find_all(Section(0, len(data)), re.compile(rb"[a-f]+"), 16)) == [b"abcdef"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])  # Python reads no other.
def test_source_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "version.py").write_bytes("cuda: str | None = '12.8'\r\nhip = None\r\n".encode(encoding))
    source = read_text(str(tmp_path), "version.py")
    assert (string_constant(source, "cuda"), string_constant(source, "hip")) == ("12.8", None)


def test_a_definition_ends_with_its_indentation():
    source = "class A:\n    def f(\n        x,\n    ):\n# note\n\n        return 1\n    def fg(): ...\nx = 1\n"
    assert definition(source, "f").endswith("return 1")
    assert definition(source, "A").endswith("def fg(): ...")
    assert definition(source, "g") == ""


def test_a_docstring_at_the_margin_does_not_end_a_class():
    source = 'class Args:\n    a: int\n    """Text\nat: the margin"""\n    b: int\n\nclass Other:\n    c: int\n'
    assert field_names(source, "Args") == ["a", "b"]
