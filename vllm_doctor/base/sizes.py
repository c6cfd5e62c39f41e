"""Sizes in bytes, and in words."""

MIB, GIB = 2**20, 2**30


def gib(size: float) -> str:
    return f"{size / GIB:,.1f} GiB" if size >= GIB else f"{size / MIB:,.0f} MiB"
