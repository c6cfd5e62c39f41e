"""Small shared libraries, linked by a real compiler, with the table of contents of a large one."""

import functools
import struct
import subprocess
import tempfile
from pathlib import Path


def container(targets):
    """From such as "80 90a ptx80@8.8"."""
    entries = b""
    for word in targets.split():
        target, _, isa = word.removeprefix("ptx").partition("@")
        major, minor = map(int, (isa or "1.7").split("."))
        flags = {"a": 0x100000, "f": 0x200000}.get(target[-1], 0)
        fields = (1 if isa else 2, 0x101, 64, 8, minor, major, int(target.rstrip("af")), flags)
        entries += struct.pack("<HHIQ8xHHI8xQ16x", *fields) + b"payload."
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def fatbin(groups):
    """From a mapping of targets to the number of source files that are built for them."""
    return b"".join(container(targets) * files for targets, files in groups.items())


@functools.cache
def shared_library(gpu_code=b"", text="", needs=None, flags=(), windows=False):
    compiler = "x86_64-w64-mingw32-gcc" if windows else "gcc"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source = f'__attribute__((used)) const char text[] = "{text}"; char filler[40000] = {{1}};\n'
        if gpu_code:
            section = ".nv_fatb" if windows else ".nv_fatbin"
            data = ",".join(map(str, gpu_code))
            source += f'__attribute__((used, aligned(8), section("{section}"))) unsigned char code[] = {{{data}}};\n'
        (folder / "library.c").write_text(source)
        command = [compiler, "-shared", "-fPIC", *flags, "library.c", "-o", "library.out"]
        if needs:
            (folder / "needed.c").write_text("")
            link = [compiler, "-shared", "needed.c", f"-Wl,-soname,{needs}", "-o", "needed.so"]
            subprocess.run(link, cwd=folder, check=True)
            command += ["-Wl,--no-as-needed", "./needed.so"]
        subprocess.run(command, cwd=folder, check=True)
        return (folder / "library.out").read_bytes()
