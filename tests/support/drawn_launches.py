"""Launches that nobody chose: a healthy one, and then changes drawn by lot, whose outcome only a real start knows."""

import json
import random
import re
import subprocess
from typing import NamedTuple

from . import checkpoints, models, rehearsing

SMALL_ENGINE = (
    *("--gpu-memory-utilization=0.1", "--kv-cache-memory-bytes=200M", "--enforce-eager"),
    *("--max-num-seqs=16", "--max-num-batched-tokens=512"),
)
# With these a healthy server would not answer at /health on port 8000, or would need more cores than a test has.
_UNOBSERVABLE = re.compile(
    r"help|--port|--uds|--host|ssl|headless|grpc|parallel-(size|rank)|nnodes|count$|enforce-eager"
)
_LIST_FLAGS = """
import argparse, json
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.utils.argparse_utils import FlexibleArgumentParser
actions = ServeSubcommand().subparser_init(FlexibleArgumentParser().add_subparsers())._actions
flags = {}
for action in (each for each in actions if each.option_strings):
    if action.nargs == 0:
        flags[action.option_strings[0]] = [name for name in action.option_strings if name.startswith("--")]
        continue
    is_number = action.type in (int, float) or type(action.default) in (int, float)
    listed = action.choices or (str(action.metavar)[1:-1].split(",") if str(action.metavar)[0] == "{" else None)
    values = listed or ((0, 1, 3, 64, 4096) if is_number else ("none-such", "1", '{"enabled": true}'))
    flags[action.option_strings[0]] = [f"{action.option_strings[0]}={value}" for value in values]
print("answer:", json.dumps(flags))
"""


class Drawn(NamedTuple):
    arguments: list[str]
    changes: list[str]


def flags_of(python, folder):
    """For each flag of that vLLM's own parser, some ways to give it."""
    env = rehearsing.environment(python, folder, {})
    output = subprocess.run(
        ["unshare", "-n", python, "-c", _LIST_FLAGS], env=env, capture_output=True, text=True, check=True
    )
    flags = json.loads(output.stdout.partition("answer:")[2].splitlines()[0])
    return [ways for name, ways in sorted(flags.items()) if not _UNOBSERVABLE.search(name)]


class _Draw:
    def __init__(self, lot, folder, flags):
        self.lot, self.folder, self.flags = lot, folder, flags
        self.base = lot.choice([checkpoints.TINY, checkpoints.TINY_QWEN3, checkpoints.TINY_MOE])
        self.config, self.tensors = dict(self.base), checkpoints.tensors_of(self.base)
        self.arguments, self.damage = [], []

    def flag(self):
        self.arguments.append(self.lot.choice(self.lot.choice(self.flags)))
        return self.arguments[-1]

    def setting(self):
        key = self.lot.choice(sorted(self.base))
        value = self.base[key]
        others = (
            [value * 2, value // 2, value + 1]
            if type(value) is int
            else [not value]
            if type(value) is bool
            else ["float16"]
        )
        self.config[key] = self.lot.choice([*others, None])
        self.config = {name: each for name, each in self.config.items() if each is not None}
        return f"config.json has {key}: {self.config.get(key)}"

    def tensor(self):
        name, how = (
            self.lot.choice(sorted(self.tensors)),
            self.lot.choice(["lost", "prefixed", "grown", "shrunk", "float32", "biased"]),
        )
        kind, shape = self.tensors.pop(name)
        self.tensors |= {
            "lost": {},
            "prefixed": {f"module.{name}": (kind, shape)},
            "grown": {name: (kind, [shape[0] + 8, *shape[1:]])},
            "shrunk": {name: (kind, [shape[0] // 2, *shape[1:]])},
            "float32": {name: ("F32", shape)},
            "biased": {name: (kind, shape), name.replace("weight", "bias"): (kind, shape[:1])},
        }[how]
        return f"{name} is {how}"

    def file(self):
        self.damage.append(
            (self.lot.choice(["token*r.json", "*r_config.json", "*index.json", "*1-of*"]), self.lot.random() < 0.5)
        )
        return f"{self.damage[-1][0]} is {'lost' if self.damage[-1][1] else 'cut short'}"

    def adapter(self):
        name, rank = f"adapter-{len(self.arguments)}", self.lot.choice([4, 16, 32])
        settings = self.lot.choice(
            [{}, {}, {"use_dora": True}, {"use_rslora": True}, {"modules_to_save": ["embed_tokens"]}]
        )
        checkpoints.write_adapter(self.folder / name, self.base, rank, **settings)
        self.arguments += ["--enable-lora", f"--lora-modules=a={name}"]
        return f"an adapter of rank {rank} {settings}"

    def draft(self):
        name, vocabulary = f"draft-{len(self.arguments)}", self.lot.choice([1024, 1024, 2048])
        checkpoints.write(self.folder / name, checkpoints.TINY | {"vocab_size": vocabulary})
        method = self.lot.choice(["draft_model", "ngram", "eagle", "mtp", "medusa"])
        config = {"method": method, "num_speculative_tokens": 2} | (
            {} if method in ("ngram", "mtp") else {"model": name}
        )
        self.arguments.append(f"--speculative-config={json.dumps(config)}")
        return f"{method} drafts, with {vocabulary} tokens"

    def write(self):
        model = models.write_model(self.folder / "model", self.config, 2, self.tensors)
        checkpoints.write_tokenizer(model)
        for pattern, is_lost in self.damage:
            for path in model.glob(pattern):
                path.unlink() if is_lost else path.write_bytes(path.read_bytes()[:50])


def draw(seed, number, folder, flags):
    """Writes the launch's files in the folder."""
    lot = random.Random(f"{seed} {number}")
    drawing = _Draw(lot, folder, flags)
    kinds = [drawing.flag, drawing.setting, drawing.tensor, drawing.file, drawing.adapter, drawing.draft]
    changes = [change() for change in lot.choices(kinds, [10, 2, 2, 1, 1, 1], k=lot.choice([1, 2, 2, 3]))]
    drawing.write()
    return Drawn(["model", *SMALL_ENGINE, *drawing.arguments], [drawing.base["model_type"], *changes])
