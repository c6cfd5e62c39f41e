"""install.libraries, install.abi, install.versions and toolchain.compiler, on small libraries that really link."""

import subprocess

import pytest

from ..support import installs
from ..support.hardware import T4
from ..support.installs import write
from ..support.machine import settle
from ..support.models import SMALL

WHEEL = "nvidia/nccl/lib/libnccl.so.2"


def build(path, defines="", uses="", needs=(), options=(), version=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    source = "".join(f"void {name}(void) {{}}\n" for name in defines.split())
    source += "".join(f"void {name}(void); void *use_{name} = {name};\n" for name in uses.split())
    if version:
        write(path.parent, {"versions": f"{version} {{ global: *; }};"})
        options = [*options, f"-Wl,--version-script={path.parent}/versions"]
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-xnone", f"-Wl,-soname,{path.name},--no-as-needed", *needs]
    subprocess.run([*command, *options, "-o", path], input=source, text=True, check=True)
    return path


@pytest.fixture
def linked(healthy):
    """torch needs NCCL from its wheel; `link()` rebuilds it, and `judge()` also asks the real loader."""

    def link(tags="--disable-new-dtags", uses="torch_op", needs=()):
        nccl = build(healthy.site / WHEEL, "ncclNew")
        search = f"-Wl,{tags},-rpath,$ORIGIN/../nvidia/nccl/lib"
        torch = build(
            healthy.site / "torch/_C.abi3.so",
            needs=[core := build(healthy.site / "torch/lib/libtorch.so", "torch_op")],
            options=[search + ":$ORIGIN/lib"],
        )
        build(torch, uses="ncclNew", needs=[core, nccl], options=[search + ":$ORIGIN/lib"])
        build(healthy.site / "vllm/_C.abi3.so", uses=uses, needs=[core, *needs])
        for name in ("_moe_C", "vllm_flash_attn/_vllm_fa2_C", "vllm_flash_attn/_vllm_fa3_C"):
            build(healthy.site / f"vllm/{name}.abi3.so")

    def judge(**variables):
        load = "import ctypes, sys; [ctypes.CDLL(path, 2) for path in sys.argv[1:]]"
        files = [healthy.site / name / "_C.abi3.so" for name in ("torch", "vllm")]
        verdict = healthy.judge("--only", "install", **variables)
        assert healthy.run(healthy.python, "-c", load, *files, env=variables).returncode == verdict.exit_status
        return verdict

    link()
    healthy.link, healthy.judge_links = link, judge
    return healthy


@pytest.mark.parametrize("style", ["gnu", "sysv"])
@pytest.mark.parametrize(
    ("tags", "problem"), [("--disable-new-dtags", None), ("--enable-new-dtags", "library-shadowed")]
)
def test_the_library_path_comes_after_rpath_and_before_runpath(linked, tags, problem, style):
    linked.link(tags)
    old = build(linked.folder / "old/libnccl.so.2", "ncclOld", options=[f"-Wl,--hash-style={style}"])
    linked.env["LD_LIBRARY_PATH"] += f":{old.parent}"
    verdict = linked.judge_links()
    assert verdict.problems == ({"install.libraries": f"fail {problem}"} if problem else {})
    if problem:
        assert linked.apply(verdict.commands("install.libraries")[0]).judge_links().problems == {}


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_a_complete_copy_in_the_wheels_place_is_a_remark(linked, style):
    copy = build(linked.folder / "new/libnccl.so.2", "ncclNew", options=[f"-Wl,--hash-style={style}"])
    verdict = linked.judge_links(LD_PRELOAD=str(copy))
    assert verdict.problems == {}
    assert "in place of" in verdict.text("install.libraries")


def test_a_missing_library(linked):
    (linked.site / WHEEL).unlink()
    assert linked.judge_links().problems == {"install.libraries": "fail library-missing"}


def test_a_library_that_cannot_be_read_is_a_skip(linked):
    (linked.site / WHEEL).write_text("not a library")
    assert "cannot be read" in linked.judge()["install.libraries"]["summary"]


def test_another_cuda_major(linked):
    linked.link(needs=[build(linked.folder / "gone/libcudart.so.11")])
    assert linked.judge_links().problems == {"install.libraries": "fail cuda-major-mismatch"}


def test_a_symbol_that_torch_lacks(linked):
    linked.link(uses="torch_op newer_op")
    verdict = linked.judge_links()
    assert (verdict.problems, verdict["install.abi"]["evidence"]) == (
        {"install.abi": "fail undefined-symbol"},
        ["Undefined: newer_op"],
    )


def test_a_symbol_version_that_the_system_lacks(linked):
    path = linked.folder / "system/libruntime.so.6"
    linked.link(uses="helper", needs=[build(path, "helper", version="GLIBCXX_3.4.99")])
    assert linked.judge_links(LD_LIBRARY_PATH=str(path.parent)).problems == {}
    build(path, "helper", version="GLIBCXX_3.4.20")
    assert linked.judge_links(LD_LIBRARY_PATH=str(path.parent)).problems == {"install.abi": "fail system-too-old"}


@pytest.mark.parametrize(
    ("uses", "problems"), [("torch_op", {}), ("older_op", {"install.abi": "warn undefined-symbol"})]
)
def test_a_separate_flash_attn(linked, uses, problems):
    build(linked.site / "flash_attn_2_cuda.abi3.so", uses=uses, needs=[linked.site / "torch/lib/libtorch.so"])
    assert linked.judge_links().problems == problems


def distributions(machine, *names):
    write(machine.site, {f"{name}.dist-info/METADATA": "" for name in names})
    return machine


@pytest.mark.parametrize(
    ("requirement", "installed", "problem"),
    [
        ("some_thing>=2.1", ["some_thing-2.0.9"], "warn requirement-unmet"),
        ("Some.Thing[more] (>=2.1,<3)", ["some_thing-2.10"], None),
        ("some-thing~=2.1", ["some_thing-2.2rc1"], None),
        ("some-thing", [], "warn requirement-unmet"),
        ('some-thing>=2; extra == "more"', [], None),
        ('some-thing>=2; python_version < "3"', ["some_thing-1"], None),
        ('some-thing>=2; python_version > "3.9"', ["some_thing-1"], "warn requirement-unmet"),
        ('some-thing>=2; platform_machine == "s390x"', ["some_thing-1"], None),
        ('some-thing>=2; platform_machine != "s390x"', ["some_thing-1"], "warn requirement-unmet"),
        ('some-thing>=2; os_name == "nt" or python_version < "3"', ["some_thing-1"], None),
        ("transformers<5,>=4.56", ["transformers-5.1.0"], None),
        ("transformers<5,>=4.56", ["transformers-4.40.0"], "warn requirement-unmet"),
        ("torch==2.9.0", ["torch-2.9.0+cu128"], None),
        ("torch==2.9.0", ["torch-2.9.1"], "warn requirement-unmet"),
        ("torch", ["torch-2.9.0", "torch-2.8.0"], "warn duplicate-install"),
        ("torch", ["torch-2.9.0", "flashinfer_python-0.5.3", "flashinfer_jit_cache-0.5.3+cu129"], None),
        (
            "torch",
            ["torch-2.9.0", "flashinfer_python-0.5.3", "flashinfer_jit_cache-0.5.2+cu129"],
            "fail flashinfer-mismatch",
        ),
        ("transformers", ["transformers-4.54.0"], "fail aimv2-registered-twice"),
    ],
)
def test_versions(healthy, requirement, installed, problem):
    files = {
        "vllm-0.12.0.dist-info/METADATA": f"Name: vllm\nVersion: 0.12.0\nRequires-Dist: {requirement}\n",
        "flashinfer/jit/env.py": "does not match",
        "vllm/transformers_utils/configs/ovis.py": 'AutoConfig.register("aimv2", AIMv2Config)'
        * (requirement == "transformers"),
    }
    write(healthy.site, files)
    assert distributions(healthy, *installed).judge().problems == ({"install.versions": problem} if problem else {})


def test_a_flashinfer_that_ignores_a_stale_package(healthy):
    write(healthy.site, {"flashinfer/jit/env.py": "does not match; except RuntimeError"})
    verdict = distributions(healthy, "flashinfer_python-0.7.6", "flashinfer_cubin-0.6.0").judge()
    assert (verdict.problems, "ignores" in verdict.text("install.versions")) == ({}, True)


@pytest.fixture
def with_triton(miniature):
    write(
        miniature.site / "triton",
        {"__init__.py": "", "backends/nvidia/driver.py": "libcuda_dirs\nlibraries = ['cuda']"},
    )
    return miniature


def test_triton_needs_a_c_compiler(with_triton):
    assert with_triton.judge().problems == {}
    verdict = with_triton.judge(CC="absent")
    assert verdict.problems == {"toolchain.compiler": "fail compiler-missing"}
    assert verdict.commands("toolchain.compiler") == ["unset CC"]
    (with_triton.bin / "gcc").rename(with_triton.bin / "cc")
    assert with_triton.judge().problems == {"toolchain.compiler": "fail compiler-missing"}
    assert with_triton.judge(CC="cc").problems == {}
    assert with_triton.serve(SMALL, "--enforce-eager").problems == {"toolchain.compiler": "warn compiler-missing"}
    write(with_triton.folder, {".triton/cache/key/cuda_utils.so": ""})
    assert with_triton.judge().problems == {"toolchain.compiler": "warn compiler-missing"}


@pytest.mark.system
def test_triton_needs_pythons_headers(with_triton):
    include = with_triton.run(with_triton.python, "-c", "import sysconfig; print(sysconfig.get_path('include'))").stdout
    with_triton.with_mounts(f"mount -t tmpfs none {include.strip()}")
    assert with_triton.judge().problems == {"toolchain.compiler": "fail python-headers-missing"}


def test_triton_needs_a_libcuda_to_link(with_triton):
    folder = with_triton.folder / "driver"
    write(folder, {"libcuda.so.575.57.08": (with_triton.driver / "libcuda.so.1").read_bytes()})
    (folder / "libcuda.so.1").symlink_to("libcuda.so.575.57.08")
    with_triton.env["LD_LIBRARY_PATH"] = f"{folder}:{with_triton.driver}"
    assert with_triton.judge().problems == {"toolchain.compiler": "fail libcuda-unlinkable"}
    (folder / "libcuda.so").symlink_to("libcuda.so.1")
    assert with_triton.judge().problems == {}


def test_flashinfer_needs_ninja_only_where_it_compiles(miniature):
    (miniature.bin / "ninja").unlink()
    assert miniature.judge().problems == {}
    assert miniature.with_gpus(T4, "12.9").judge().problems == {"toolchain.compiler": "fail ninja-missing"}


def test_inductor_needs_gxx_on_a_cpu_build(machine):
    installs.cpu_install(machine.site, mask="::from({mask})")
    (machine.bin / "g++").unlink()
    assert machine.serve(SMALL).problems == {"toolchain.compiler": "fail compiler-missing"}
    assert machine.serve(SMALL, "--enforce-eager").problems == {}


@pytest.mark.parametrize("version", [None, "TORCH_2"])
def test_a_cached_answer_ends_when_the_provider_changes(linked, version):
    core = linked.site / "torch/lib/libtorch.so"
    build(linked.site / "vllm/_C.abi3.so", uses="torch_op", needs=[build(core, "torch_op", version=version)])
    (linked.folder / ".cache").mkdir()
    settle()
    assert linked.judge_links().exit_status == 0
    assert b"symbols" in (linked.folder / ".cache/vllm-preflight/files.cache").read_bytes()
    build(core, "torch_op" if version else "other_op", version=version and "TORCH_1")
    settle()
    assert [linked.judge_links().exit_status for _ in range(2)] == [1, 1]
