"""gpu.arch and driver.ptx, which judge the same code."""

import pytest

from vllm_doctor.facts import KernelGroup
from vllm_doctor.predict.kernels import route
from vllm_doctor.predict.releases import cuda_for_ptx

from ..support.hardware import A100, B200, GTX_1080, H100, L4, RTX_5090, T4, V100
from ..support.installs import MIDDLE, NEW, OLD

NO_KERNELS, PTX_FAILS, PTX_WARNS = (
    {"gpu.arch": "fail no-kernels"},
    {"driver.ptx": "fail ptx-too-new"},
    {"driver.ptx": "warn ptx-too-new"},
)


@pytest.mark.parametrize(
    ("shape", "gpu", "cuda", "problems"),
    [
        (OLD, RTX_5090, "12.8", NO_KERNELS),
        (OLD, GTX_1080, "12.4", NO_KERNELS),
        (OLD, V100, "12.4", {}),
        (OLD, H100, "12.2", {}),
        (MIDDLE, H100, "12.8", PTX_WARNS),
        (MIDDLE, B200, "12.8", PTX_WARNS),
        (MIDDLE, RTX_5090, "12.8", PTX_FAILS),
        (MIDDLE, RTX_5090, "12.9", {}),
        (MIDDLE, A100, "12.4", {}),
        (MIDDLE, L4, "12.4", {}),
        (MIDDLE, T4, "12.4", {}),
        (NEW, V100, "13.0", NO_KERNELS),
        (NEW, H100, "13.0", PTX_WARNS),
        (NEW, RTX_5090, "13.0", PTX_FAILS),
        (NEW, H100, "13.2", {}),
    ],
)
def test_verdicts(machine, shape, gpu, cuda, problems):
    assert machine.install(shape).with_gpus(gpu, cuda).with_toolkit("12.9").judge().problems == problems


@pytest.mark.parametrize(
    ("machine_code", "ptx", "gpu", "expected"),
    [
        ("80", "", (8, 9), "machine-code"),
        ("86", "", (8, 0), "none"),
        ("80", "", (9, 0), "none"),
        ("90a", "", (9, 0), "machine-code"),
        ("100a", "", (10, 3), "none"),
        ("100f", "", (10, 3), "machine-code"),
        ("100f", "", (12, 0), "none"),
        ("80", "80", (8, 6), "machine-code"),
        ("80", "80", (12, 0), "ptx"),
        ("80", "80", (7, 5), "none"),
        ("", "90a", (10, 0), "none"),
        ("", "100f", (10, 3), "ptx"),
        ("", "100f", (12, 0), "none"),
    ],
)
def test_nvidias_compatibility_rules(machine_code, ptx, gpu, expected):
    assert route(KernelGroup(1, tuple(machine_code.split()), tuple(ptx.split())), gpu) == expected


@pytest.mark.parametrize(("isa", "cuda"), [((7, 8), (11, 8)), ((8, 5), (12, 5)), ((8, 8), (12, 9)), ((9, 5), (13, 5))])
def test_ptx_versions_beyond_the_table_follow_the_rule(isa, cuda):
    assert cuda_for_ptx(isa) == cuda


def test_a_source_build_for_one_gpu_is_judged_by_its_general_kernels(machine):
    machine.install(MIDDLE, _C={"120": 9, "80 90 ptx80@8.8 ptx90@8.8": 3, "120a": 4})
    assert machine.with_gpus(RTX_5090, "12.9").judge().problems == {}
    assert machine.with_gpus(H100, "12.9").judge().problems == NO_KERNELS


def test_core_kernels_as_ptx_run_only_if_the_driver_knows_it(machine):
    machine.install(MIDDLE, _C={"80 ptx80@8.8": 5})
    assert machine.with_gpus(H100, "12.9").judge().problems == {}
    assert machine.with_gpus(H100, "12.8").judge().problems == PTX_FAILS


def test_cuda_13s_default_target_stub_is_no_fault(machine):
    machine.install(NEW, _C_stable_libtorch={"80 90": 5, "75 ptx75@9.2": 1}).with_toolkit("13.0")
    assert machine.with_gpus(A100, "13.0").judge().problems == {}


def test_a_library_that_only_some_models_call_warns(machine):
    machine.install(MIDDLE, _moe_C={"80": 3}).with_gpus(H100, "12.9")
    assert "mixture-of-experts" in machine.judge()["gpu.arch"]["summary"]
    machine.install(MIDDLE, _vllm_fa2_C={"80": 3})
    assert machine.judge().problems == {"gpu.arch": "warn no-kernels"}
    verdict = machine.with_gpus(RTX_5090, "12.9").judge()
    assert verdict.problems == NO_KERNELS
    assert machine.apply(verdict.commands("gpu.arch")[0]).judge().problems == {"gpu.arch": "warn no-kernels"}


def test_torchs_arch_list_stands_in_for_its_library(machine):
    machine.install(OLD, _C={"120": 3}, _vllm_fa2_C={"120": 3}).with_gpus(RTX_5090, "12.8")
    (machine.site / "torch/lib/libtorch_cuda.so").unlink()
    assert machine.judge()["gpu.arch"]["summary"].startswith("torch has no code")


class TestMixedGpus:
    @pytest.fixture
    def mixed(self, machine):
        machine.install(OLD).with_gpus([GTX_1080, H100], "12.4").env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
        return machine

    def test_the_first_gpu_decides_a_default_start_and_the_fix_picks_the_other(self, mixed):
        verdict = mixed.judge()
        assert verdict.problems == NO_KERNELS
        assert mixed.apply(verdict.commands("gpu.arch")[0]).judge().problems == {}

    def test_a_later_gpu_warns_until_the_launch_uses_it(self, mixed):
        mixed.env["CUDA_VISIBLE_DEVICES"] = "1,0"
        assert mixed.judge().problems == {"gpu.arch": "warn no-kernels"}
        assert mixed.check(tensor_parallel_size=2).problems == NO_KERNELS


class TestPtxAdvice:
    def test_the_warning_names_library_release_and_models(self, machine):
        verdict = machine.install(MIDDLE).with_gpus(H100, "12.8").judge()
        for words in ("_vllm_fa2_C", "CUDA 12.9", "vision", "quantized"):
            assert words in verdict["driver.ptx"]["summary"]
        assert verdict.commands("driver.ptx")[0] == "--mm-encoder-attn-backend TORCH_SDPA"
        assert verdict.exit_status == 0

    def test_encoders_are_not_blamed_where_they_use_fa3(self, machine):
        verdict = machine.install(NEW).with_gpus(H100, "13.0").with_toolkit("13.0").judge()
        assert "vision" not in verdict.text("driver.ptx")

    def test_another_attention_back_end_opens_the_gate(self, machine):
        command = machine.install(MIDDLE).with_gpus(RTX_5090, "12.8").judge().commands("driver.ptx")[0]
        assert machine.apply(command).judge().problems == PTX_WARNS

    def test_a_vllm_that_ignores_the_variable_is_given_the_flag(self, machine):
        machine.install(NEW).with_gpus(RTX_5090, "13.0").with_toolkit("13.0")
        verdict = machine.judge(VLLM_ATTENTION_BACKEND="TRITON_ATTN")
        assert verdict.problems == PTX_FAILS | {"launch.environment": "warn retired-variable"}
        assert verdict.commands("driver.ptx")[0] == "--attention-backend TRITON_ATTN"
        assert machine.check(attention_config={"backend": "TRITON_ATTN"}).problems == PTX_WARNS

    def test_forcing_fa2_on_hopper_makes_it_fatal(self, machine):
        assert machine.install(MIDDLE).with_gpus(H100, "12.8").judge(VLLM_FLASH_ATTN_VERSION="2").problems == PTX_FAILS
