"""Whether the DeepGEMM in vLLM's wheel can be imported."""

import pytest

from vllm_doctor.probes.model.refusals import bundles_deep_gemm

from ..support import installs, provision

SUFFIXES = (".cpython-311-x86_64-linux-gnu.so", ".abi3.so", ".so")


@pytest.mark.parametrize(
    ("name", "is_bundled"),
    [
        ("_C.cpython-311-x86_64-linux-gnu.so", True),
        ("_C_extension.abi3.so", True),
        ("_C.cpython-312-x86_64-linux-gnu.so", False),
    ],
)
def test_an_extension_for_another_python_does_not_count(tmp_path, name, is_bundled):
    installs.write(tmp_path, {"third_party/deep_gemm/__init__.py": "", f"third_party/deep_gemm/{name}": ""})
    assert bundles_deep_gemm(str(tmp_path), SUFFIXES) is is_bundled


@pytest.mark.wheels
def test_real_wheels():
    bundled = [
        bundles_deep_gemm(str(provision.vllm_site(each) / "vllm"), SUFFIXES) for each in ("0.12.0", "0.26.0", "0.35.0")
    ]
    assert bundled == [False, True, True]
