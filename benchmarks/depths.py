"""The default depth against the rehearsal's own code, on every fault below for every plain decoder. Needs root.

    .venv/bin/python -m benchmarks.depths [--release VERSION] [--gpu NAME] [WORD...]

vLLM is imported once, and each launch is played in a copy of that process. Words choose among the launches.
"""

import argparse
import ast
import json
import pickle
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from tests.support import provision, rehearsing
from vllm_doctor.base.knowledge import PACKAGE
from vllm_doctor.probes.in_child.channel import MARKER
from vllm_doctor.whatif.hardware_names import read_gpu

from .faults import launches

_PLAY_EACH = """
import json, sys
package = sys.modules["_preflight"] = type(sys)("_preflight")
package.__path__ = [sys.argv[1]]
from _preflight import channel
from _preflight.rehearsal import confinement, entry, ledger
play, every = entry.play, json.load(open(sys.argv[3]))
def play_each(launch):
    for name, arguments in every.items():
        ledger.tell("launch", name=name)
        confinement.wait_for(confinement.fork(lambda: play(launch | {"arguments": ["serve", *arguments]})))
entry.play = play_each
channel.serve("rehearsal.main", sys.argv[2])
"""


def rehearsed(python, gpu, folder, every):
    """For each launch: `loads`, `crashes` or `unjudged`, and the error."""
    scratch, card = folder / "scratch", read_gpu(gpu).gpu
    scratch.mkdir()
    plan = {
        "launch": {"module": "vllm.entrypoints.cli.main", "arguments": ["serve"]},
        "first_on_path": [],
        "token": None,
    }
    plan |= {"gpu": (card.name, card.capability, card.memory, 132, 13020, "595"), "gpus": 8}
    (scratch / "plan").write_bytes(pickle.dumps(plan | {"is_assumed": True, "online": False}))
    (scratch / "launches").write_text(json.dumps(every))
    command = ["unshare", "-n", python, "-c", _PLAY_EACH, f"{PACKAGE}/probes/in_child", scratch, scratch / "launches"]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": folder}
    outcomes, name = {}, None
    with subprocess.Popen(command, env=rehearsing.environment(python, folder, {}), **options) as child:
        for event in (ast.literal_eval(line[len(MARKER) :]) for line in child.stdout if line.startswith(MARKER)):
            name = event["name"] if event.get("kind") == "launch" else name
            word = {"refused": "crashes", "unjudged": "unjudged", "died": "unjudged"}.get(event.get("kind"))
            if word or (event.get("kind"), event.get("step")) == ("played", "server"):
                outcomes.setdefault(name, (word or "loads", " ".join(event.get("error", "").split())[:160]))
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", metavar="WORD", nargs="*")
    parser.add_argument("--release", default="0.35.0")
    parser.add_argument("--gpu", default="H100")
    options = parser.parse_args()
    python, counts = provision.vllm_python(options.release), Counter()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        every = {name: each for name, each in launches(folder) if any(word in name for word in options.words or [""])}
        outcomes = rehearsed(python, options.gpu, folder, every)
        for name, arguments in every.items():
            verdict = rehearsing.judge(
                python, folder, arguments, options=["--assume-gpu", options.gpu, "--skip", "toolchain"]
            )
            ours = "failed" if verdict.failures else "not judged" if verdict.document["unjudged"] else "passed"
            theirs, error = outcomes.get(name, ("unjudged", ""))
            counts[theirs, ours] += 1
            if theirs == "unjudged" or (theirs == "crashes") != (ours == "failed"):
                print(f"{name}: it {theirs}, and we {ours}.", error, *rehearsing.failed(verdict), flush=True)
    columns = ("failed", "not judged", "passed")
    print(f"\n| {options.release}, {options.gpu} | {' | '.join(columns)} |\n|---|---|---|---|")
    for theirs in ("crashes", "loads", "unjudged"):
        print(f"| {theirs} |", " | ".join(str(counts[theirs, ours]) for ours in columns), "|")


if __name__ == "__main__":
    main()
