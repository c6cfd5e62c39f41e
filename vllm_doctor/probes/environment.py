"""The launch's variables, held against the way in which the installed vLLM reads each of them."""

import ast
import os
import re

from ..definitions import probe
from ..errors import Skip
from ..facts import BadVariable, Environment
from ..formats.python_source import assignment, expression, strings
from ..safe_text import HIDDEN, is_secret_name
from ..spelling import nearest
from .context import Context
from .source_tree import OPENAI_SERVER

_ENTRY = re.compile(r"""\n    ["'](\w+)["']:""")
_CONVERTERS = ("int(", "float(", "bool(", "get_vllm_port", "env_with_choices(")
_RAY_CLUSTER_FILE = "ray/ray_current_cluster"
# Closer than for flags, since Kubernetes and images set many harmless VLLM_* names.
_TYPO_CLOSENESS = 0.9


@probe("environment")
def environment(context: Context) -> Environment:
    tree, environ = context.vllm_source, context.environ
    source = tree.read("envs.py")
    pieces = _ENTRY.split(assignment(source, "environment_variables").rpartition("}")[0])
    entries = dict(zip(pieces[1::2], pieces[2::2], strict=True))
    if not entries:
        raise Skip("This vLLM's list of variables could not be read.")
    removed = assignment(source, "removed_environment_variables")
    bad, unknown = [], {}
    for name, value in sorted(environ.items()):
        shown = HIDDEN if is_secret_name(name) else value[:200]
        if name in entries:
            if expected := _expected(context, name, value, entries[name]):
                bad.append(BadVariable(name, shown, expected, read_at_every_start=name == "VLLM_PORT"))
        elif name.startswith("VLLM_") and f'"{name}":' in removed:
            bad.append(BadVariable(name, "", None, True))
        elif name.startswith("VLLM_") and f'env == "{name}"' in tree.read("platforms/interface.py"):
            if value != "1":
                bad.append(BadVariable(name, shown, "1", True))
        elif name.startswith("VLLM_"):
            unknown[name] = nearest(name, entries, _TYPO_CLOSENESS) or ""
    server = tree.read(OPENAI_SERVER) if environ.get("VLLM_USE_V1") == "0" else ""
    if "\n    assert envs.VLLM_USE_V1\n" in server:
        bad.append(BadVariable("VLLM_USE_V1", "0", "1", True))
    temporary = environ.get("RAY_TMPDIR") or environ.get("TMPDIR") or "/tmp"
    return Environment(
        tuple(bad),
        unknown,
        engine_reads_all="def enable_envs_cache" in source,
        ray_cluster="RAY_ADDRESS" in environ or os.path.exists(os.path.join(temporary, _RAY_CLUSTER_FILE)),
    )


def _expected(context: Context, name: str, value: str, entry: str) -> str | None:
    """What the value would have to be, if vLLM's code for it would raise."""
    if not any(word in entry for word in _CONVERTERS):
        return None
    tuple_of_one = expression(entry)
    code = ast.unparse(tuple_of_one.elts[0]) if isinstance(tuple_of_one, ast.Tuple) else ""
    code = code.replace("lambda :", "lambda:")  # Python 3.10 writes a space there.
    reads = rf"os\.(?:(?:getenv|environ\.get)\('{name}'(?:, (?:[^()]|\([^()]*\))*)?\)|environ\['{name}'\])"
    converted = re.fullmatch(
        rf"lambda: (?:bool\()?(int|float|maybe_convert_int|maybe_convert_bool)\({reads}\)\)?"
        rf"(?: if '{name}' in os\.environ else \w+)?",
        code,
    )
    if converted or code == "get_vllm_port":
        number, words = (float, "a number") if converted and converted[1] == "float" else (int, "a whole number")
        try:
            number(value)
        except ValueError:
            return "0 or 1" if "bool(" in code else words
    if code.startswith("env_with_choices("):
        listed = re.search(r", (\['.*'\])", code)
        choices = strings(listed[1]) if listed and "lambda" not in code else []
        if "AttentionBackendEnum" in code:
            from .launch.names import attention_backends

            choices = attention_backends(context.vllm_source)
        folded = str.lower if "case_sensitive=False" in code else str
        if choices and folded(value) not in map(folded, choices):
            return "one of " + ", ".join(choices)
    return None
