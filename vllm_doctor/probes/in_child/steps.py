"""The steps of --deep. Each runs real code, in a child of its own, and says what it answered or what it raised."""

from __future__ import annotations

import ctypes
import os

from .channel import say

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def main(kind: str, *arguments: str) -> None:
    try:
        import torch

        say(answer=str(globals()[f"_{kind}"](torch, *arguments) or ""))
    except BaseException as error:
        lines = f"{type(error).__name__}: {error}".splitlines()
        # A compiler's complaint comes after pages of its command line.
        say(error=" ".join([lines[0], *[line.strip() for line in lines[1:] if "error" in line][:2]])[:1500])


def _torch(torch: Any) -> str:
    # torch.cuda.get_arch_list() gives this, but only where there is a GPU.
    return str(getattr(torch._C, "_cuda_getArchFlags", str)() or "")


def _extension(torch: Any, path: str) -> None:
    ctypes.CDLL(path, mode=getattr(os, "RTLD_NOW", 0))


def _ones(torch: Any, gpu: str, *shape: int) -> Any:
    torch.cuda.set_device(int(gpu))
    return torch.ones(shape, dtype=torch.float16, device="cuda")


def _expect(result: Any, value: float) -> None:
    if not (result.float().cpu() - value).abs().max().item() < 0.01:
        raise ArithmeticError("the result is wrong")


def _matmul(torch: Any, gpu: str) -> None:
    matrix = _ones(torch, gpu, 64, 64)
    _expect(matrix @ matrix, 64)


def _kernel(torch: Any, gpu: str) -> None:
    from vllm import _custom_ops

    rows = _ones(torch, gpu, 4, 64)
    result = torch.zeros_like(rows)
    _custom_ops.rms_norm(result, rows, rows[0].clone(), 1e-6)
    _expect(result, 1)


def _attention(torch: Any, gpu: str, version: str) -> None:
    from vllm.vllm_flash_attn import flash_attn_varlen_func

    heads = _ones(torch, gpu, 16, 2, 64)
    ends = torch.tensor([0, 16], dtype=torch.int32, device="cuda")
    lengths = {"max_seqlen_q": 16, "cu_seqlens_q": ends, "max_seqlen_k": 16, "cu_seqlens_k": ends}
    _expect(flash_attn_varlen_func(heads, heads, heads, fa_version=int(version), **lengths), 1)


def _triton(torch: Any, gpu: str) -> None:
    from .triton_kernel import double

    numbers = _ones(torch, gpu, 64)
    double[(1,)](numbers)
    _expect(numbers, 2)


def _nccl(torch: Any, *gpus: str) -> None:
    from torch.cuda import nccl

    shares = [_ones(torch, gpu, 1024) for gpu in gpus]
    nccl.all_reduce(shares)
    for share in shares:
        _expect(share, len(gpus))


def _canary(torch: Any) -> None:
    """The strided assignment of interleaved M-RoPE, on rows that were gathered from a table."""

    def rotate(table: Any, positions: Any) -> list[Any]:
        outputs = []
        for half in table[positions].chunk(2, dim=-1):
            mixed = half[0].clone()
            mixed[..., 1:60:3] = half[1, ..., 1:60:3]
            mixed[..., 2:60:3] = half[2, ..., 2:60:3]
            outputs.append(mixed)
        return outputs

    torch.compile(rotate, dynamic=True)(torch.rand(512, 128), torch.randint(512, (3, 40)))
