"""The CPU's vector features, under the names that Linux gives them."""

from __future__ import annotations

import sys

_X86 = (
    "avx2", "f16c", "avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512_bf16", "avx512_vnni", "amx_tile", "amx_bf16",
)  # fmt: skip

# Bits of the kernel's arch/arm64/include/uapi/asm/hwcap.h. Unlike /proc/cpuinfo, they are true under emulation too.
_AT_HWCAP, _AT_HWCAP2 = 16, 26
_HWCAP = {"asimd": 1, "atomics": 8, "asimdhp": 10, "asimddp": 20, "sve": 22}
_HWCAP2 = {"sve2": 1, "i8mm": 13, "bf16": 14}
_PR_SVE_GET_VL, _PR_SVE_VL_LEN_MASK = 51, 0xFFFF

_SYSCTLS = {
    "asimd": "neon",
    "atomics": "arm.FEAT_LSE",
    "asimdhp": "arm.FEAT_FP16",
    "asimddp": "arm.FEAT_DotProd",
    "i8mm": "arm.FEAT_I8MM",
    "bf16": "arm.FEAT_BF16",
    "avx2": "avx2_0",
    "f16c": "f16c",
    "avx512f": "avx512f",
    "avx512vl": "avx512vl",
    "avx512bw": "avx512bw",
    "avx512dq": "avx512dq",
}


def describe(machine: str) -> tuple[tuple[str, ...] | None, int | None]:
    """The features, or None if they cannot be read; and the length of SVE's vectors in bits."""
    try:
        if sys.platform == "darwin":
            return _from_sysctl() or None, None
        if sys.platform == "linux" and machine == "aarch64":
            return _from_hwcaps()
        if sys.platform == "linux" and machine == "x86_64":
            return _from_cpuinfo(), None
    except (OSError, ImportError, AttributeError):
        pass
    return None, None


def _from_cpuinfo() -> tuple[str, ...] | None:
    with open("/proc/cpuinfo", encoding="latin-1") as cpuinfo:
        for line in cpuinfo:
            if line.startswith("flags"):
                flags = line.split()
                return tuple(name for name in _X86 if name in flags)
    return None


def _from_hwcaps() -> tuple[tuple[str, ...], int | None]:
    import ctypes

    libc = ctypes.CDLL(None)
    libc.getauxval.restype = ctypes.c_ulong
    features = tuple(
        name
        for key, bits in ((_AT_HWCAP, _HWCAP), (_AT_HWCAP2, _HWCAP2))
        for name, bit in bits.items()
        if libc.getauxval(ctypes.c_ulong(key)) >> bit & 1
    )
    length = libc.prctl(_PR_SVE_GET_VL, 0, 0, 0, 0) if "sve" in features else -1
    return features, (length & _PR_SVE_VL_LEN_MASK) * 8 if length > 0 else None


def _from_sysctl() -> tuple[str, ...]:
    import ctypes

    libc = ctypes.CDLL(None)

    def is_on(name: str) -> bool:
        value = ctypes.c_int64()
        size = ctypes.c_size_t(ctypes.sizeof(value))
        key = f"hw.optional.{name}".encode()
        return libc.sysctlbyname(key, ctypes.byref(value), ctypes.byref(size), None, None) == 0 and value.value > 0

    return tuple(feature for feature, name in _SYSCTLS.items() if is_on(name))
