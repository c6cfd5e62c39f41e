import subprocess

import pytest

from ..support.installs import PLAIN_ROPE, cpu_install
from ..support.libraries import shared_library

AVX2 = ["avx2", "f16c"]
AVX512 = [*AVX2, "avx512f", "avx512vl", "avx512bw", "avx512dq"]
NEOVERSE_N1 = ["asimd", "atomics", "asimdhp", "asimddp"]
NEOVERSE_V2 = [*NEOVERSE_N1, "sve", "sve2", "i8mm", "bf16"]
AMX_FLAGS = ["-mavx512f", "-mavx512bw", "-mavx512bf16", "-mamx-tile"]
ARM_FLAGS = ["-march=armv8.2-a+bf16+dotprod+fp16"]
VECMASK = {"cpu.inductor": "warn vecmask"}
LATER = {"vllm": "0.28.0+cpu", "rope": PLAIN_ROPE}


def vector_verdict(machine, cpu, features, libraries, sve_bits=None, platform="linux"):
    cpu_install(machine.site, **LATER, files={f"{name}.abi3.so": shared_library() for name in libraries})
    verdict = machine.judge_edited(
        interpreter={"machine": cpu, "cpu_features": features, "sve_bits": sve_bits, "platform": platform},
        binaries={"vllm": [{"name": name, "path": name, "compiler_flags": flags} for name, flags in libraries.items()]},
    )
    assert set(verdict.problems) <= {"cpu.vector"}
    return verdict.problems.get("cpu.vector", verdict.status("cpu.vector"))


@pytest.mark.parametrize(
    ("features", "libraries", "outcome"),
    [
        ([], {"_C": None}, "fail instructions-missing"),
        (AVX2, {"_C": None}, "pass"),
        (AVX2, {"_C": ["-mavx2"]}, "pass"),
        (AVX2, {"_C": AMX_FLAGS}, "fail instructions-missing"),
        (AVX512, {"_C": AMX_FLAGS}, "warn extension-missing"),
        ([*AVX512, "avx512_bf16"], {"_C": AMX_FLAGS}, "pass"),
        (AVX2, {"_C": AMX_FLAGS, "_C_AVX2": ["-mavx2"]}, "pass"),
        (AVX512, {"_C": AMX_FLAGS, "_C_AVX2": ["-mavx2"], "_C_AVX512": ["-mavx512f"]}, "pass"),
        (AVX2, {"_C": AMX_FLAGS, "_C_AVX512": ["-mavx512f"]}, "fail variant-missing"),
        (None, {"_C": AMX_FLAGS}, "skip"),
    ],
)
def test_x86(machine, features, libraries, outcome):
    assert vector_verdict(machine, "x86_64", features, libraries) == outcome


@pytest.mark.parametrize(
    ("features", "flags", "sve_bits", "outcome"),
    [
        (["asimd"], None, None, "fail instructions-missing"),
        (NEOVERSE_N1, None, None, "pass"),
        (NEOVERSE_N1, ARM_FLAGS, None, "warn extension-missing"),
        (NEOVERSE_V2, ARM_FLAGS, 128, "pass"),
        (NEOVERSE_V2, ["-march=armv8.2-a+sve", "-msve-vector-bits=256"], 128, "warn sve-length"),
        (NEOVERSE_V2, ["-march=armv8.2-a+sve", "-msve-vector-bits=256"], 256, "pass"),
    ],
)
def test_arm(machine, features, flags, sve_bits, outcome):
    assert vector_verdict(machine, "aarch64", features, {"_C": flags}, sve_bits) == outcome


def test_on_macos_vllm_avoids_bf16_by_itself(machine):
    assert vector_verdict(machine, "arm64", NEOVERSE_N1, {"_C": ARM_FLAGS}, platform="darwin") == "pass"


def test_sysctl_is_read_through_libc(machine):
    """macOS's call, supplied by a preloaded stand-in for an M1."""
    source = """
        #include <string.h>
        int sysctlbyname(const char *name, int *value, size_t *size, void *new, size_t length) {
            if (strncmp(name, "hw.optional.arm.", 16) && strcmp(name, "hw.optional.neon")) return -1;
            *value = !strstr(name, "BF16") && !strstr(name, "I8MM");
            return 0;
        }
    """
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", machine.bin / "m1.so"], input=source.encode(), check=True
    )
    ask = "from vllm_doctor.probes.in_child import cpu; cpu.sys.platform = 'darwin'; print(*cpu.describe('arm64')[0])"
    finished = machine.run(
        machine.python, "-c", "import ctypes; " + ask, env={"LD_PRELOAD": str(machine.bin / "m1.so")}
    )
    assert finished.stdout.split() == NEOVERSE_N1


def test_compiler_flags_are_read_from_the_library(machine):
    cpu_install(machine.site, files={"_C.abi3.so": shared_library(flags=("-xc++", "-g", "-mcmodel=small"))})
    assert "-mcmodel=small" in machine.snapshot()["facts"]["binaries"]["vllm"][0]["compiler_flags"]


@pytest.mark.parametrize(
    ("install", "problems"),
    [
        ({}, VECMASK),
        ({"mask": "::from({mask})"}, {}),
        ({"torch": "2.13.0+cpu"}, VECMASK),
        (LATER, {}),
        ({"rope": PLAIN_ROPE}, VECMASK),  # This release had the trigger, so it may only be reworded.
        ({"torch": "2.11.0+cpu", "files": {"env_override.py": "_patch_cpp_indirect_assert_if_needed()"}}, {}),
        ({"torch": "2.10.0+cpu", "files": {"env_override.py": "_patch_cpp_indirect_assert_if_needed()"}}, VECMASK),
        ({"mask": None, "rope": None}, VECMASK),
        ({"mask": None, "torch": "2.12.0+cpu"}, {}),
        ({"rope": None, "vllm": "0.28.0+cpu"}, {}),
    ],
)
def test_vecmask_goes_by_source_and_then_by_version(machine, install, problems):
    cpu_install(machine.site, **install)
    assert machine.judge().problems == problems


def test_vecmask_needs_compilation(machine):
    cpu_install(machine.site)
    assert machine.judge(TORCH_COMPILE_DISABLE="1").problems == {}
    assert machine.check(enforce_eager=True).problems == {}
    assert machine.check(compilation_config={"mode": 0}).problems == {}
    assert machine.check(compilation_config={"cudagraph_mode": "NONE"}).problems == VECMASK
