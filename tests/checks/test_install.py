import shutil

import pytest

from ..support import installs
from ..support.hardware import H100
from ..support.installs import MIDDLE, NEW, add_torch, add_vllm, write
from ..support.libraries import shared_library

NVIDIA_CHECKS = (
    "driver.available driver.init driver.runtime driver.ptx gpu.arch gpu.visible toolchain.cuda_home toolchain.nvcc"
)


def test_a_whole_install_passes(healthy):
    verdict = healthy.judge()
    assert (verdict.problems, verdict.exit_status, verdict.status("install.build")) == ({}, 0, "pass")


def test_without_vllm_the_advice_fits_the_host(machine):
    verdict = machine.with_gpus(H100, "12.9").judge()
    assert (verdict.problems, verdict.exit_status) == ({"install.build": "fail vllm-missing"}, 1)
    assert "H100" in verdict.document["host"]
    assert verdict.commands("install.build")[-1].endswith(" vllm")
    machine.env["STANDIN_GPUS"] = ""
    verdict = machine.judge_edited(driver_files={"pci_gpus": 0})
    assert "CPU build" in verdict.text("install.build")


def test_a_leftover_empty_folder_is_no_vllm(machine):
    (machine.site / "vllm/__pycache__").mkdir(parents=True)
    assert machine.judge()["install.build"]["code"] == "vllm-missing"


@pytest.mark.parametrize("name", ["vllm/__init__.py", "vllm.py"])
def test_source_in_the_working_directory_shadows_the_install(healthy, name):
    write(healthy.cwd, {name: installs.NEVER_IMPORTED})
    for options in ([], ["--python", healthy.python]):
        verdict = healthy.judge(*options)
        assert verdict.problems == {"install.build": "fail shadowed"}
        assert str(healthy.cwd) in verdict["install.build"]["summary"]


def test_a_folder_that_is_only_named_vllm_shadows_nothing(healthy):
    write(healthy.cwd, {"vllm/README.md": ""})
    assert healthy.judge().problems == {}


def test_a_bare_folder_does_shadow_an_editable_install(healthy):
    shutil.move(healthy.site / "vllm", healthy.folder / "vllm")
    hook = f"""
import sys, importlib.machinery as machinery
class Editable:
    def find_spec(name, path=None, target=None):
        return machinery.PathFinder.find_spec(name, [{str(healthy.folder)!r}]) if name == "vllm" else None
sys.meta_path.append(Editable)
"""
    write(healthy.site, {"sitecustomize.py": hook})
    assert healthy.judge().problems == {}
    write(healthy.cwd, {"vllm/README.md": ""})
    assert healthy.judge().problems == {"install.build": "fail shadowed"}


def test_a_built_checkout_in_the_working_directory_is_what_gets_judged(healthy):
    shutil.copytree(healthy.site / "vllm", healthy.cwd / "vllm")
    verdict = healthy.judge()
    assert verdict.problems == {}
    assert f"vLLM: {healthy.cwd}/vllm" in verdict["install.build"]["evidence"]


def test_missing_extension(healthy):
    (healthy.site / "vllm/_C.abi3.so").rename(healthy.site / "vllm/_C.cpython-38-x86_64-linux-gnu.so")
    verdict = healthy.judge()
    assert verdict.problems == {"install.build": "fail extensions-missing"}
    assert "_C.cpython-38" in verdict.text("install.build")


def test_a_pip_install_that_compiled_nothing_is_one_failure(machine):
    add_vllm(machine.site, "0.35.0")
    add_torch(machine.site, "2.14.0+cpu")
    absent = {"load_error": "Could not find module 'nvcuda.dll'"}
    verdict = machine.judge_edited(
        interpreter={"platform": "win32"},
        driver={"nvml": absent, "cuda": absent},
        driver_files={"library_folders": [], "pci_gpus": 0, "module_version": None},
    )
    assert verdict.problems == {"install.build": "fail extensions-missing"}
    assert "WSL" in verdict.text("install.build")


def test_missing_torch(healthy):
    shutil.rmtree(healthy.site / "torch")
    assert healthy.judge().problems == {"install.build": "fail torch-missing"}


@pytest.mark.parametrize("torch", [{"version": "2.9.0+cpu"}, {"version": "2.9.0+rocm6.4", "hip": "6.4"}])
def test_torch_for_another_device_under_a_cuda_vllm(healthy, torch):
    shutil.rmtree(healthy.site / "torch")
    add_torch(healthy.site, **torch)
    verdict = healthy.judge()
    assert verdict.problems == {"install.build": "fail torch-wrong-device"}
    assert verdict.commands("install.build")[0].endswith("torch==2.9.0")


@pytest.mark.parametrize(
    ("library", "keep", "status"),
    [
        ("vllm/_C.abi3.so", 20000, "fail"),
        ("vllm/_C.abi3.so", 30, "fail"),
        ("vllm/_C.abi3.so", 0, "fail"),
        ("torch/lib/libtorch_cuda.so", 20000, "fail"),
        ("vllm/vllm_flash_attn/_vllm_fa2_C.abi3.so", 20000, "fail"),
        ("vllm/vllm_flash_attn/_vllm_fa2_C.abi3.so", 0, "warn"),
        ("vllm/_flashmla_C.abi3.so", 20000, "warn"),
    ],
)
def test_a_truncated_library_is_a_finding(healthy, library, keep, status):
    path = healthy.site / library
    path.write_bytes(path.read_bytes()[:keep])
    verdict = healthy.judge()
    assert verdict.problems == {"install.build": f"{status} library-damaged"}
    assert str(path) in verdict.text("install.build")


def test_a_library_that_lacks_only_its_section_table_loads_so_its_code_is_unknown(healthy):
    path = healthy.site / "vllm/_C.abi3.so"
    path.write_bytes(path.read_bytes()[:-100])
    verdict = healthy.judge()
    assert (verdict.problems, verdict.status("gpu.arch")) == ({}, "skip")


def test_a_library_for_another_cpu(healthy):
    path = healthy.site / "vllm/_C.abi3.so"
    data = bytearray(path.read_bytes())
    data[18] = 183 if data[18] == 62 else 62
    path.write_bytes(data)
    assert healthy.judge().problems == {"install.build": "fail library-damaged"}


@pytest.mark.parametrize(
    ("version", "torch", "extensions"),
    [
        ("0.35.0+cpu", {}, ["_C"]),
        ("0.35.0+cpu", {"cuda": "13.0"}, ["_C"]),
        ("0.1.dev1+gabc1234.cpu", {}, ["_C"]),
        ("0.35.0", {}, ["_C"]),
        ("0.35.0+rocm721", {"hip": "7.2"}, ["_C"]),
        ("0.35.0", {"hip": "7.2"}, ["_C", "_rocm_C"]),
        ("0.35.0+xpu", {"xpu": "20250301"}, []),
        ("0.35.0", {"xpu": "20250301"}, []),
        ("0.35.0+tpu", {}, []),
    ],
)
def test_nvidia_checks_skip_on_other_builds_and_leave_the_driver_alone(machine, version, torch, extensions):
    add_vllm(machine.site, version, {f"{name}.abi3.so": shared_library() for name in extensions})
    add_torch(machine.site, "2.14.0", **torch)
    verdict = machine.with_gpus(H100, "11.8").judge(STANDIN_FAULT="hang:nvmlInit")
    assert verdict.problems == {}
    assert {verdict.status(check_id) for check_id in NVIDIA_CHECKS.split()} == {"skip"}


def test_a_platform_plugin_runs_on_the_cuda_wheel_with_a_cpu_torch(machine):
    machine.install(NEW)
    write(machine.site, {"npu-1.dist-info/entry_points.txt": "[vllm.platform_plugins]\nnpu = npu:register\n"})
    absent = {"load_error": "libcuda.so.1: cannot open shared object file: No such file or directory"}
    verdict = machine.judge_edited(driver={"nvml": absent, "cuda": absent}, driver_files={"library_folders": []})
    assert (verdict.status("driver.available"), verdict.exit_status) == ("warn", 0)
    add_torch(machine.site, "2.14.0+cpu")
    assert machine.judge().problems == {}


def test_the_cpu_target_variable_counts_only_where_vllm_reads_it(machine):
    machine.install(MIDDLE).with_gpus(H100, "11.8")
    assert machine.judge(VLLM_TARGET_DEVICE="cpu").status("driver.runtime") == "fail"
    write(machine.site, {"vllm/platforms/__init__.py": "envs.VLLM_TARGET_DEVICE"})
    assert machine.judge(VLLM_TARGET_DEVICE="cpu").status("driver.runtime") == "skip"
