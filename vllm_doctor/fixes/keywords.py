"""A result in the words of a script, which gives vLLM keywords where a command gives flags."""

import itertools
import json
import re
import shlex

from ..base.knowledge import known
from ..base.records import replace
from ..contract import Fix, Result, Setting, Snapshot, if_known
from ..facts import Launch, Settings, field_of

_SHORT_FLAGS = {"-tp": "--tensor-parallel-size", "-pp": "--pipeline-parallel-size", "-dp": "--data-parallel-size"}
# One after a backtick is quoted from vLLM.
_FLAG = r"(?<![\w`-])(--[a-z][a-z0-9-]*[a-z0-9]|-[tpd]p\b)(?: (\d+(?:\.\d+)?)\b)?"


def in_launch_syntax(facts: Snapshot, result: Result) -> Result:
    launch = if_known(lambda: facts.launch)
    return with_keywords(result, launch) if launch and launch.kind == "script" else result


def with_keywords(result: Result, launch: Launch) -> Result:
    if result.status not in ("fail", "warn"):
        return result
    # Other flags are Docker's, pip's or our own.
    names = {*known("launch")["judged"], *Settings._fields, *(launch.arguments or ()), *launch.withheld}
    names -= {"host", "port"}

    def keyword(match: re.Match[str]) -> str:
        name = field_of(_SHORT_FLAGS.get(match[1], match[1]))
        if name.startswith("no_") and name[3:] in names:
            return f"{name[3:]}=False"
        return match[0] if name not in names else f"{name}={match[2]}" if match[2] else name

    def fix_of(fix: Fix) -> Fix:
        command = fix.command
        first = re.match(r"--(?:no-)?([\w-]+)", command or "")
        if command and first and (isinstance(command, Setting) or field_of(first[1]) in names):
            command = Setting(_as_keywords(command))
        return replace(fix, text=re.sub(_FLAG, keyword, fix.text), command=command)

    # The rest of the evidence may quote vLLM, and stays as it is.
    return replace(result, summary=re.sub(_FLAG, keyword, result.summary), fixes=tuple(map(fix_of, result.fixes)))


def _as_keywords(flags: str) -> str:
    """`--max-model-len 4096 --enforce-eager` becomes `max_model_len=4096, enforce_eager=True`."""
    values: dict[str, object] = {}
    for word in shlex.split(flags):
        if word.startswith("--"):
            name = field_of(word.replace("--no-", "--", 1))
            values[name] = not word.startswith("--no-")
        else:
            values[name] = -1 if (name, word) == ("max_model_len", "auto") else _value(word)
    return ", ".join(itertools.starmap(_assignment, values.items()))


def _value(word: str) -> object:
    try:
        return json.loads("null" if word == "None" else word)
    except ValueError:
        return word


def _assignment(path: str, value: object) -> str:
    name, *keys = path.split(".")
    for key in reversed(keys):
        value = {key: value}
    return f"{name}={value!r}"
