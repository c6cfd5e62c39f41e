"""The kernels that FlashInfer, DeepGEMM, TileLang and the CuTe DSL would build. Each is noted, and nothing is built."""

from __future__ import annotations

import os
import traceback
from typing import Any
from unittest import mock

from . import blame, compiled, humming_kernels
from .patching import around, on_import

_FLASHINFER_JIT = os.path.join("flashinfer", "jit", "")
_FLASHINFER_DOWNLOADS = (
    *("get_artifact", "get_cubin", "get_file", "get_meta_hash", "download_trtllm_headers"),
    *("setup_cubin_loader", "ensure_symlink", "verify_symlinked_headers"),
)

_is_running = False


class _Unbuilt:
    """A module that we did not build, one of its functions, or a result such as a plan. It cannot be looked into."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> _Unbuilt:
        if name.startswith("_"):
            raise AttributeError(name)
        return _Unbuilt(f"{self._name}.{name}")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        import torch

        from .tensors import overwritten

        with torch._C.DisableTorchFunction():
            overwritten([*args, *kwargs.values()])
        return 0 if "workspace_size" in self._name else self

    def _use(self, *_: Any) -> Any:
        raise blame.refuse(f"it needs the result of {self._name}, which a real start builds first")

    def __getitem__(self, key: Any) -> Any:
        """A module's functions can also be had by name."""
        return getattr(self, key) if isinstance(key, str) else self._use()

    __iter__ = __len__ = __bool__ = __index__ = __float__ = __lt__ = __gt__ = _use


def install() -> None:
    def download(original: Any, *args: Any, **kwargs: Any) -> Any:
        return b"\0" if _is_running else original(*args, **kwargs)

    def no_downloads(loader: Any) -> None:
        """Only the build would read them."""
        for name in _FLASHINFER_DOWNLOADS:
            around(loader, name, download)

    def hand_over(original: Any, *args: Any, **kwargs: Any) -> Any:
        return _Unbuilt("from_dlpack") if _is_running else original(*args, **kwargs)

    humming_kernels.install()
    on_import("flashinfer.jit.cubin_loader", no_downloads)
    on_import("cutlass.cute.runtime", lambda module: around(module, "from_dlpack", hand_over))


def begin_running() -> None:
    global _is_running
    _is_running = True

    def explain(step: str, chain: list[BaseException]) -> str | None:
        files = (frame.filename for error in chain for frame in traceback.extract_tb(error.__traceback__))
        is_in_a_build = any(_FLASHINFER_JIT in file for file in files)
        return "FlashInfer could not prepare a build, which the toolchain checks judge" if is_in_a_build else None

    blame.gap_explainers.append(explain)
    humming_kernels.begin_running()
    on_import("flashinfer.jit.core", lambda module: around(module.JitSpec, "build_and_load", _flashinfer_module))
    on_import("flashinfer.jit.fused_moe", lambda module: around(module, "gen_cutlass_fused_moe_module", _in_scratch))
    on_import("vllm.utils.deep_gemm", _replace_deep_gemm)
    on_import("cutlass.cute", _replace_cute)
    on_import("tilelang.jit", lambda module: around(module.JITImpl, "__call__", _tilelang_kernel))


def _in_scratch(original: Any, *args: Any, **kwargs: Any) -> Any:
    """FlashInfer 0.5 generates the sources of this module inside its install, which we may not change."""
    if "FLASHINFER_GEN_SRC_DIR" in original.__code__.co_names:
        return original(*args, **kwargs)
    folders = original.__globals__["jit_env"]
    with mock.patch.object(folders, "FLASHINFER_CSRC_DIR", folders.FLASHINFER_GEN_SRC_DIR):
        return original(*args, **kwargs)


def _tilelang_kernel(_: Any, kernel: Any, *args: Any, **kwargs: Any) -> Any:
    """A call with tensors runs the kernel. One with sizes alone returns it."""
    name = kernel.func.__name__
    blame.reached(name, "jit", compiled.is_surely_reached(), library="tilelang")
    return _Unbuilt(name)(*args, **kwargs)


def _replace_cute(cute: Any) -> None:
    """NVIDIA's CuTe DSL, in which FlashAttention 4 and some of FlashInfer's kernels are written. It needs no nvcc."""

    class Compile:
        def __getitem__(self, options: Any) -> Compile:
            return self

        def __call__(self, function: Any, *_: Any, **__: Any) -> _Unbuilt:
            name = getattr(function, "__name__", type(function).__name__)
            blame.reached(name, "jit", compiled.is_surely_reached(), library="cute_dsl")
            return _Unbuilt(name)

    cute.compile = Compile()


def _replace_deep_gemm(module: Any) -> None:
    """vLLM keeps each of DeepGEMM's functions in a variable, which it sets on first use."""

    def replace_all(original: Any) -> None:
        original()
        for name, function in [*vars(module).items()]:
            if name.endswith("_impl") and function is not None and not hasattr(function, "is_replaced"):
                around(module, name, _deep_gemm_function)
                getattr(module, name).is_replaced = True

    around(module, "_lazy_init", replace_all)


def _deep_gemm_function(original: Any, *args: Any, **kwargs: Any) -> Any:
    import torch

    from .op_results import of_deep_gemm
    from .tensors import on_gpu

    name, values = original.__name__, [*args, *kwargs.values()]
    if not any(torch.is_tensor(each) or isinstance(each, tuple) for each in values):
        return original(*args, **kwargs)
    if name.startswith(("transform_", "get_mn_major_")):
        blame.doubt("it did not lay out the scales for DeepGEMM")
        return next(filter(torch.is_tensor, values))
    blame.reached(name, "jit", compiled.is_surely_reached(), library="deep_gemm", files=1)
    with torch._C.DisableTorchFunction():
        result = on_gpu(of_deep_gemm(name, values))
    return _Unbuilt(name)(*args, **kwargs) if result is None else result


def _flashinfer_module(_: Any, spec: Any) -> _Unbuilt:
    kind, files = "library" if getattr(spec, "is_aot", False) else "jit", len(getattr(spec, "sources", ()))
    library = "flashinfer" if files else "cute_dsl"
    blame.reached(spec.name, kind, compiled.is_surely_reached(), library=library, files=files)
    return _Unbuilt(spec.name)
