"""Adds vLLM's releases to checks/catalogue.json and checks/releases.json, and writes docs/gpus.md again.

python -m scripts.catalogue            the releases that are missing
python -m scripts.catalogue 0.12.0     that one, again
python -m scripts.catalogue --all      every one, again
"""

import argparse
import datetime
from pathlib import Path

from packaging.version import Version

from vllm_doctor.base.knowledge import data_file
from vllm_doctor.probes.source import recorded
from vllm_doctor.whatif.catalogue import builds

from . import record
from .index import wheels
from .measure import measure
from .page import page
from .signs import LostSigns

FIRST = Version("0.8.0")
MACHINES = ("x86_64", "aarch64")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("versions", metavar="VERSION", type=Version, nargs="*")
    parser.add_argument("--all", action="store_true")
    options = parser.parse_args()
    path = Path(data_file(builds.FILE))
    kept = builds.loads(path.read_text()).builds if path.exists() and not options.all else []
    found = {(Version(build.vllm), MACHINES.index(build.machine)): build for build in kept}
    released = [wheel for wheel in wheels("vllm") if wheel.version >= FIRST and not wheel.version.is_prerelease]
    if unknown := set(options.versions) - {wheel.version for wheel in released}:
        parser.error(f"the index has no wheel of vLLM {min(unknown)} from {FIRST} on")
    best = {(w.version, number): w for w in released for number, machine in enumerate(MACHINES) if w.suits(machine)}
    for (version, number), wheel in best.items():
        if version in options.versions if options.versions else (version, number) not in found:
            print(f"vLLM {version} for {MACHINES[number]}", flush=True)
            try:
                found[version, number], own = measure(wheel, MACHINES[number])
            except LostSigns as lost:
                parser.exit(1, f"{lost}\n")
            if number == 0:  # Both wheels have the same source.
                recorded.records()[str(version)] = own
                in_turn = sorted(recorded.records().items(), key=lambda item: Version(item[0]))
                Path(data_file(recorded.FILE)).write_text(record.dumps(dict(in_turn)))
            in_order = sorted(found, key=lambda key: key[::-1])
            # Saved after each, so that a run that was cut off can go on.
            path.write_text(builds.dumps(str(datetime.date.today()), (found[key] for key in in_order)))
    (Path(__file__).parents[2] / "docs/gpus.md").write_text(page())


if __name__ == "__main__":
    main()
