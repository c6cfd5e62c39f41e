"""Rewords each of three real releases in every way that we have, and counts what the doctor then gets wrong."""

import sys
import tempfile
from pathlib import Path

from tests.support import hardware, rewording
from tests.support.machine import Machine


def main():
    print(
        "| vLLM | healthy launches | broken ones | signs reworded | other changes | faults |\n|---|---|---|---|---|---|"
    )
    for version in sys.argv[1:] or ("0.8.5.post1", "0.12.0", "0.35.0"):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            release = rewording.Release(Machine(folder, hardware.build_driver(folder), folder / "bytecode"), version)
            signs, others = [*map(rewording.sign_reworded, release.present)], [*rewording.blind_changes(release)]
            faults = 0
            for fault in (fault for change in (*signs, *others) for fault in release.faults(change)):
                faults += 1
                print(fault, file=sys.stderr, flush=True)
            healthy = sum(report.ok for report in release.stock)
            print(
                f"| {version} | {healthy} | {len(release.stock) - healthy} | {len(signs)} | {len(others)} | {faults} |"
            )


if __name__ == "__main__":
    main()
