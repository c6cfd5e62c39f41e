"""Triton compiles from a function's source, and looks for `tl` among its globals."""

import triton
import triton.language as tl


@triton.jit
def double(pointer):  # type: ignore[no-untyped-def]
    places = pointer + tl.arange(0, 64)
    tl.store(places, tl.load(places) * 2)
