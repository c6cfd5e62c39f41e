"""A rehearsal's time and memory, beside those of importing the same vLLM's server. Needs root."""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.support import checkpoints, hardware, models, provision, rehearsing

_IMPORT = "import vllm.entrypoints.cli.serve"


def measured(command, env, folder):
    """Seconds, and the peak in GiB of the processes' proportional sizes: a forked copy shares most of its pages."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen(
        ["unshare", "-n", *command], env=env, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(
                    peak, sum(each.memory_full_info().pss for each in (process, *process.children(recursive=True)))
                )
            time.sleep(0.5)
    if process.returncode:
        raise SystemExit(f"{command} exited with {process.returncode}")
    return time.perf_counter() - start, peak / 2**30


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", nargs="*", default=["0.12.0", "0.26.0", "0.35.0"])
    parser.add_argument("--model", type=Path, help="a folder to serve on eight H200s; default: Llama 3.1 70B")
    options = parser.parse_args()
    print("| vLLM | import, s | rehearsal, s | ratio | GiB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = options.model or checkpoints.write(folder / "model", models.LLAMA_70B, shards=30)
        driver = hardware.variables(hardware.H100, "13.0") | {"LD_LIBRARY_PATH": str(hardware.build_driver(folder))}
        for version in options.versions:
            python = provision.vllm_python(version)
            env = rehearsing.environment(python, folder, {})
            # The first warms the page cache and the bytecode.
            imports, _ = min(measured([python, "-c", _IMPORT], env | driver, folder) for _ in range(2))
            doctor = [sys.executable, "-m", "vllm_doctor", "--python", python, "--rehearse", "--assume-gpu", "H200"]
            doctor += ["--only", "launch,model", "--require", "launch.rehearsal"]
            seconds, memory = measured([*doctor, "--", "vllm", "serve", model, "-tp", "8"], env, folder)
            print(f"| {version} | {imports:.1f} | {seconds:.1f} | {seconds / imports:.1f} | {memory:.1f} |", flush=True)


if __name__ == "__main__":
    main()
