"""Holds --assume-vllm against the real install of that release, on the launches of benchmarks/agreement.py."""

import argparse
import contextlib
import tempfile
import types
from pathlib import Path

from tests.support import launches


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", nargs="*", default=["0.12.0", "0.26.0", "0.35.0"])
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--seed", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        launches.prepare(types.SimpleNamespace(cwd=Path(folder)))
        for version in options.versions:
            pairs = [*launches.real_and_assumed(version, options.count, options.seed)]
            differing = [(words, real, assumed) for words, real, assumed in pairs if real != assumed]
            print(
                *(f"  {words}: installed {real}, assumed {assumed}\n" for words, real, assumed in differing),
                sep="",
                end="",
            )
            verdicts = sum(bool(real) == bool(assumed) for _, real, assumed in pairs)
            print(
                f"{version}: of {len(pairs)}, {verdicts} with the same verdict, "
                f"{len(pairs) - len(differing)} with the same failures"
            )


if __name__ == "__main__":
    main()
