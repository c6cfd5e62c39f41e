"""Miniature installs for the quick tests. tests/real holds the same verdicts against the real wheels."""

from .hardware import cuda_number
from .libraries import fatbin, shared_library
from .needles import paste_signs

NEVER_IMPORTED = "raise SystemExit('the doctor imported the package that it examines')\n"

SPAWN_RULES = "def _maybe_force_spawn():\n    return cuda_is_initialized() or is_in_ray_actor(){}\n"
CAPABILITY = "class B:\n    def supports_compute_capability(cls, c):\n        return c >= DeviceCapability({})\n"
STRIDED_ROPE = "def apply_interleaved_rope(x, s):\n    y[..., 1 : s[1] * 3 : 3] = x[1, ..., 1 : s[1] * 3 : 3]\n"
PLAIN_ROPE = "def apply_interleaved_rope(x, s):\n    return torch.where(x, x[1], x[0])\n"

# Three generations, shaped like vLLM 0.8.5, 0.12 and 0.35.
OLD = {
    "vllm": "0.8.5",
    "torch": ("2.6.0+cu124", "12.4", "50 60 70 75 80 86 90"),
    "extensions": {
        "_C": {"70 75 80 86 89 90": 5, "90a": 3, "52 ptx52@8.4": 1},
        "_moe_C": {"80 86 89 90": 7, "70 75 80 86 89 90": 3},
        "_flashmla_C": {"90a": 1},
        "_vllm_fa2_C": {"80 90": 4},
        "_vllm_fa3_C": {"80 90a": 4},
    },
    "source": {
        "envs.py": '"VLLM_ATTENTION_BACKEND", "VLLM_USE_V1"\n',
        "platforms/cuda.py": "\nimport vllm._C\n",
        "platforms/interface.py": "TRITON_ATTN_VLLM_V1 = 1\n",
        "utils.py": SPAWN_RULES.format(""),
    },
}
MIDDLE = {
    "vllm": "0.12.0",
    "torch": ("2.9.0+cu128", "12.8", "70 75 80 86 90 100 120"),
    "flashinfer": "0.5.3",
    "extensions": {
        "_C": {"70 75 80 89 90 100 120": 5, "90a": 6, "80 ptx80@8.8": 3, "52 ptx52@8.8": 1},
        "_moe_C": {"80 ptx80@8.8": 5, "70 75 80 89 90 100 120": 2},
        "_flashmla_C": {"90a 100a": 1},
        "_vllm_fa2_C": {"80 ptx80@8.8": 4},
        "_vllm_fa3_C": {"90a": 4},
    },
    "source": {
        "envs.py": '"VLLM_ATTENTION_BACKEND", "VLLM_FLASH_ATTN_VERSION"\n',
        "engine/arg_utils.py": '"--mm-encoder-attn-backend"\n',
        "platforms/cuda.py": "\nimport vllm._C\ndef _get_backend_priorities(): ...\n",
        "utils/system_utils.py": SPAWN_RULES.format(""),
        "v1/attention/backends/flashinfer.py": CAPABILITY.format("7, 5"),
    },
}
NEW = {
    "vllm": "0.35.0",
    "torch": ("2.14.0+cu130", "13.0", "75 80 86 90 100 120"),
    "flashinfer": "0.7.6",
    "floors": 'raise E("SM 120 requires CUDA >= 12.8"); raise E("SM 12.1+ requires CUDA >= 12.9")',
    "extensions": {
        "_C_stable_libtorch": {"75 80 86 89 90 100 120": 5, "100f": 3, "80 ptx80@9.2": 2},
        "_vllm_fa2_C": {"80 ptx80@9.2": 4},
        "_vllm_fa3_C": {"90a": 4},
    },
    "source": {
        "envs.py": "    VLLM_USE_FLASHINFER_SAMPLER: bool = True\n",
        "env_override.py": '"VLLM_ENABLE_CUDA_COMPATIBILITY"\n',
        "engine/arg_utils.py": '"--attention-backend", "--mm-encoder-attn-backend"\n',
        "platforms/__init__.py": "VLLM_TARGET_DEVICE\n",
        "platforms/cuda.py": "\nimport vllm._C_stable_libtorch\n_get_backend_priorities, nvmlDeviceGetHandleByUUID\n",
        "utils/system_utils.py": SPAWN_RULES.format(" or in_wsl() or cuda_is_in_bad_fork() or '--numa-bind'"),
        "v1/attention/backends/flashinfer.py": CAPABILITY.format("8, 0"),
        "v1/attention/backends/fa_utils.py": "is_fa_version_supported(4)\n",
        "v1/attention/ops/vit_attn_wrappers.py": "fa_version\n",
        "v1/sample/ops/topk_topp_sampler.py": "has_flashinfer(), check_cuda_arch, num_compute_units\n",
        "v1/worker/gpu_worker.py": "logical_device_id_to_visible_device_id\n",
    },
}


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def add_vllm(site, version, files=None):
    write(site, {f"vllm-{version}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: vllm\nVersion: {version}\n"})
    own = {"__init__.py": NEVER_IMPORTED, "_version.py": f"__version__ = version = '{version}'\n"}
    return write(site / "vllm", own | (files or {}))


def call_it(site, version):
    """Gives the installed vLLM another version, in which the signs that it lacks may not be expected."""
    (metadata,) = site.glob("vllm-*.dist-info/METADATA")
    metadata.write_text(f"Name: vllm\nVersion: {version}\n")


def add_torch(site, version, cuda=None, files=None, **others):
    values = {"cuda": cuda, "hip": None} | others
    lines = "".join(f"{name}: Optional[str] = {value!r}\n" for name, value in values.items())
    own = {"__init__.py": NEVER_IMPORTED, "version.py": f"__version__ = '{version}'\n{lines}"}
    return write(site / "torch", own | (files or {}))


def add_flashinfer(site, version, floors="pass", files=None):
    own = {
        "__init__.py": NEVER_IMPORTED,
        "_build_meta.py": f'__version__ = "{version}"\n',
        "compilation_context.py": f"def _normalize_cuda_arch(major, minor):\n    {floors}\n",
    }
    return write(site / "flashinfer", own | (files or {}))


def cuda_install(site, shape, windows=False, **extensions):
    version, cuda, archs = shape["torch"]
    library = "lib/{}.dll" if windows else "lib/lib{}.so"
    torch_files = {
        library.format("torch_cuda"): shared_library(fatbin({archs: 3}), windows=windows),
        library.format("torch_python"): shared_library(text="sm_" + archs.replace(" ", " sm_"), windows=windows),
    }
    add_torch(site, version, cuda, torch_files)
    files = dict(shape["source"])
    runtime = None if windows else f"libcudart.so.{cuda[:2]}"
    for name, groups in (shape["extensions"] | extensions).items():
        path = "vllm_flash_attn/" * name.startswith("_vllm_fa") + name + (".pyd" if windows else ".abi3.so")
        files[path] = shared_library(fatbin(groups), needs=runtime, windows=windows)
    paste_signs(add_vllm(site, shape["vllm"], files), shape["vllm"])
    if "flashinfer" in shape:
        add_flashinfer(site, shape["flashinfer"], shape.get("floors", "pass"))


def cpu_install(site, vllm="0.17.1+cpu", torch="2.10.0+cpu", mask="({mask})", rope=STRIDED_ROPE, files=None):
    generator = (
        "class CppKernel:\n    def indirect_assert(self): ...\n\n\n"
        "class CppVecKernel(CppKernel):\n    def indirect_assert(self, var, mask=None):\n"
        f'        mask = f"{{self._get_mask_type(var.dtype)}}{mask}"\n'
        '        cond = f"{self._get_mask_type(var.dtype)}::from(1)"\n'
    )
    add_torch(site, torch, files={"_inductor/codegen/cpp.py": generator} if mask else {})
    rope_file = {"model_executor/layers/rotary_embedding/mrope.py": rope} if rope else {}
    files = {"_C.abi3.so": shared_library(), "utils.py": SPAWN_RULES.format("")} | rope_file | (files or {})
    paste_signs(add_vllm(site, vllm, files), vllm)


def program(path, script):
    write(path.parent, {path.name: f"#!/bin/sh\n{script}\n"})
    path.chmod(0o755)
    return path


def cuda_tool(path, version):
    return program(path, f"echo 'Cuda compilation tools, release {version}, V{version}.0'")


def toolkit(root, version, curand=True):
    cuda_tool(root / "bin/nvcc", version)
    headers = {"include/cuda.h": f"#define CUDA_VERSION {cuda_number(version)}\n"}
    return write(root, headers | ({"include/curand_kernel.h": ""} if curand else {}))
