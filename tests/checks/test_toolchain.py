import subprocess
import sys

import pytest

from ..support.hardware import A2, B200, GB10, H100, RTX_5090, T4
from ..support.installs import MIDDLE, NEW, add_flashinfer, call_it, cuda_tool, program, toolkit, write

NOT_FOUND = {"toolchain.cuda_home": "fail toolkit-not-found"}
TOO_OLD = {"toolchain.nvcc": "fail toolkit-too-old"}
SAMPLER = "VLLM_USE_FLASHINFER_SAMPLER"


def without_toolkit(machine, shape, gpu):
    machine.install(shape).with_gpus(gpu, "13.2").env["CUDA_HOME"] = str(machine.folder / "nowhere")
    return machine


@pytest.mark.parametrize(
    ("shape", "gpu", "env", "problems"),
    [
        (MIDDLE, H100, {}, {}),
        (MIDDLE, H100, {SAMPLER: "1"}, NOT_FOUND),
        (MIDDLE, H100, {"VLLM_ATTENTION_BACKEND": "FLASHINFER"}, NOT_FOUND),
        (MIDDLE, B200, {}, NOT_FOUND),
        (MIDDLE, T4, {}, NOT_FOUND),
        (NEW, T4, {}, {}),
        (NEW, H100, {}, {}),
        (NEW, H100, {SAMPLER: "1"}, NOT_FOUND),
        (NEW, H100, {"VLLM_HAS_FLASHINFER_CUBIN": "1"}, NOT_FOUND),
        (NEW, B200, {}, NOT_FOUND),
    ],
)
def test_a_missing_toolkit_matters_only_where_the_start_compiles(machine, shape, gpu, env, problems):
    assert without_toolkit(machine, shape, gpu).judge(**env).problems == problems


def test_a_sampler_without_a_fallback_needs_the_toolkit(machine):
    write(without_toolkit(machine, NEW, H100).site, {"vllm/v1/sample/ops/topk_topp_sampler.py": ""})
    assert machine.judge().status("toolchain.cuda_home") == "skip"  # This release had one, which may have moved.
    call_it(machine.site, "0.21.0")
    assert machine.judge().problems == NOT_FOUND
    assert machine.judge(**{SAMPLER: "0"}).problems == {}


def test_prebuilt_kernels_need_none_and_cached_ones_may_not(machine):
    without_toolkit(machine, MIDDLE, B200)
    write(machine.folder, {".cache/flashinfer/0.5.3/100a/cached_ops/fmha_gen/fmha_gen.so": ""})
    assert machine.judge().problems == {"toolchain.cuda_home": "warn toolkit-not-found"}
    write(machine.site, {"flashinfer_jit_cache/__init__.py": ""})
    assert machine.judge().problems == {}


def test_the_first_variable_wins_even_if_it_is_wrong(machine):
    program(machine.bin / "ninja", "")
    without_toolkit(machine, MIDDLE, B200).env["CUDA_PATH"] = str(toolkit(machine.folder / "my cuda", "12.9"))
    verdict = machine.judge()
    assert verdict.problems == NOT_FOUND
    assert machine.apply(verdict.commands("toolchain.cuda_home")[0]).judge().problems == {}
    assert machine.env["CUDA_HOME"] == str(machine.folder / "my cuda")


def test_a_variable_built_like_a_path_list(machine):
    root = toolkit(machine.folder / "cuda", "12.9")
    verdict = without_toolkit(machine, MIDDLE, B200).judge(CUDA_HOME=f":{root}")
    assert verdict.commands("toolchain.cuda_home")[0] == f"export CUDA_HOME={root}"


def test_the_nvcc_on_path_is_found(machine):
    root = toolkit(machine.folder / "cuda", "12.9")
    program(machine.bin / "ninja", "")
    verdict = machine.install(MIDDLE).with_gpus(B200, "12.9").judge(PATH=f"{root}/bin:{machine.bin}")
    assert (verdict.problems, verdict["toolchain.cuda_home"]["summary"]) == (
        {},
        f"FlashInfer will compile with {root}/bin/nvcc.",
    )


@pytest.mark.parametrize("nvcc", [None, "exit 127"])
def test_a_runtime_only_image(machine, nvcc):
    root = write(machine.folder / "nowhere", {"lib64/libcudart.so.12": ""})
    if nvcc:
        program(root / "bin/nvcc", nvcc)
    assert without_toolkit(machine, MIDDLE, B200).judge().problems == {"toolchain.cuda_home": "fail nvcc-missing"}


@pytest.mark.parametrize(
    ("shape", "gpu", "driver", "version", "env", "problems"),
    [
        (MIDDLE, B200, "12.9", "12.6", {}, TOO_OLD),
        (MIDDLE, B200, "12.9", "12.8", {}, {}),
        (MIDDLE, B200, "12.9", "13.0", {}, {"toolchain.nvcc": "fail toolkit-too-new"}),
        (MIDDLE, T4, "12.4", "12.9", {}, {}),
        (MIDDLE, H100, "12.9", "13.0", {}, {}),
        (MIDDLE, H100, "12.9", "11.5", {}, {}),
        (NEW, H100, "13.2", "11.5", {}, TOO_OLD),
        (NEW, RTX_5090, "13.2", "12.6", {}, {}),
        (NEW, RTX_5090, "13.2", "12.6", {SAMPLER: "1"}, TOO_OLD),
        (NEW, RTX_5090, "13.2", "12.8", {SAMPLER: "1"}, {}),
        (NEW, GB10, "13.2", "12.8", {SAMPLER: "1"}, TOO_OLD),
    ],
)
def test_toolkit_versions(machine, shape, gpu, driver, version, env, problems):
    assert machine.install(shape).with_gpus(gpu, driver).with_toolkit(version).judge(**env).problems == problems


def test_flashinfers_own_floor_holds_torchs_cuda_against_prebuilt_kernels(machine):
    without_toolkit(machine, MIDDLE, RTX_5090).env[SAMPLER] = "1"
    write(machine.site, {"flashinfer_jit_cache/__init__.py": ""})
    assert machine.judge().problems == {}
    add_flashinfer(machine.site, "0.6.8", 'raise RuntimeError("SM 12.x requires CUDA >= 12.9")')
    assert machine.judge().problems == TOO_OLD
    assert machine.judge(FLASHINFER_CUDA_ARCH_LIST="12.0f").problems == {}


class TestCurand:
    @pytest.fixture
    def bare(self, machine):
        return machine.install(NEW).with_gpus(H100, "13.2").with_toolkit("13.0", curand=False)

    def test_the_sampler_needs_it_and_the_first_fix_works(self, bare):
        verdict = bare.judge()
        assert verdict.problems == {"toolchain.nvcc": "fail curand-missing"}
        assert bare.apply(verdict.commands("toolchain.nvcc")[0]).judge().problems == {}

    @pytest.mark.parametrize("setting", [("CPATH", "{}"), ("NVCC_APPEND_FLAGS", "-O2 -I {}")])
    def test_headers_elsewhere_count(self, bare, setting):
        headers = write(bare.folder / "headers", {"curand_kernel.h": ""})
        assert bare.judge(**{setting[0]: setting[1].format(headers)}).problems == {}

    def test_a_wrapper_is_asked_where_it_looks(self, bare):
        headers = write(bare.folder / "real toolkit", {"curand_kernel.h": ""})
        program(bare.folder / "cuda-13.0/bin/nvcc", f"echo 'release 13.0,'; echo '#$ INCLUDES=\"-I{headers}\"'")
        assert bare.judge().problems == {}

    def test_vllm_leaves_the_sampler_out_on_a_small_gpu_and_without_ninja(self, bare):
        assert bare.judge_edited(toolkit={"ninja": None}).problems == {}
        assert bare.judge_edited(toolkit={"ninja": "in-environment"}).status("toolchain.nvcc") == "warn"
        assert bare.with_gpus(A2, "13.2").judge().problems == {}


def test_tritons_ptxas(machine):
    machine.install(MIDDLE).with_toolkit("13.0")
    cuda_tool(machine.site / "triton/backends/nvidia/bin/ptxas", "12.8")
    cuda_tool(machine.folder / "cuda-13.0/bin/ptxas", "13.0")
    assert machine.with_gpus(RTX_5090, "13.0").judge().problems == {}
    verdict = machine.with_gpus(GB10, "13.0").judge()
    assert verdict.problems == {"toolchain.nvcc": "fail ptxas-too-old"}
    assert machine.apply(verdict.commands("toolchain.nvcc")[0]).judge().problems == {}


def test_a_ninja_that_a_start_by_path_leaves_off_path(miniature):
    """As in a systemd unit, which activates nothing."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", miniature.folder / "env"], check=True)
    folder = miniature.folder / "env/bin"
    (miniature.bin / "ninja").rename(folder / "ninja")
    (folder / "vllm").write_text(f"#!{folder}/python\n")
    (folder / "vllm").chmod(0o755)
    launch = ["--", folder / "vllm", "serve", "a/b"]
    miniature.env[SAMPLER] = "1"
    verdict = miniature.judge(*launch)
    assert verdict.problems == {"toolchain.compiler": "fail ninja-missing"}
    assert miniature.judge("--python", folder / "python", "--", "vllm", "serve", "a/b").problems == {}
    assert miniature.apply(verdict.commands("toolchain.compiler")[0]).judge(*launch).problems == {}


def test_pips_toolkit_has_no_runtime_that_the_linker_finds(miniature):
    root = miniature.folder / "cuda-12.9"
    (root / "lib").mkdir()
    link = ["c++", "-shared", "-xc++", "/dev/null", "-o"]
    miniature.run(*link, root / "lib/libcudart.so.12")
    as_flashinfer_does = [*link, "kernel.so", f"-L{root}/lib64", "-lcudart"]
    assert miniature.judge().problems == {}
    miniature.env[SAMPLER] = "1"
    verdict = miniature.judge()
    assert verdict.problems == {"toolchain.cuda_home": "fail cudart-unlinkable"}
    assert "cannot find -lcudart" in miniature.run(*as_flashinfer_does).stderr
    miniature.env["PATH"] += ":/bin"
    assert miniature.apply(verdict.commands("toolchain.cuda_home")[0]).judge().problems == {}
    assert miniature.run(*as_flashinfer_does).returncode == 0
