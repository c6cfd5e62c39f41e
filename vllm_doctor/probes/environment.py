"""The launch's variables, held against the way in which the installed vLLM reads each of them."""

import ast
import os
import re

from ..base.named_secrets import without_inner_secrets
from ..base.safe_text import HIDDEN, is_secret_name
from ..base.spelling import meant, nearest
from ..contract import Skip, probe
from ..facts import BadVariable, Environment
from ..formats.python_source import expression, strings
from .context import Context
from .named_paths import unusable_paths
from .source.signs import Signs, table

_CONVERTERS = ("port-variable", "optional-number", "optional-switch", "variable-choices")
_LOG_LEVELS = ("NOTSET", "DEBUG", "INFO", "WARN", "WARNING", "ERROR", "CRITICAL", "FATAL")
_RAY_CLUSTER_FILE = "ray/ray_current_cluster"
# Closer than for flags, since Kubernetes and images set many harmless VLLM_* names.
_TYPO_CLOSENESS = 0.9


@probe("environment")
def environment(context: Context) -> Environment:
    signs, environ = context.vllm_signs, context.environ
    signs.has("variable-table")
    pieces = re.split(table()["variable-table"].pattern, signs.peek("variable-table").source.rpartition("}")[0])
    entries = dict(zip(pieces[1::2], pieces[2::2], strict=True))
    if not entries:
        raise Skip("This vLLM's list of variables could not be read.")
    bad, unknown = [], {}
    for name, value in sorted(environ.items()):
        shown = HIDDEN if is_secret_name(name) else without_inner_secrets(value)[:200]
        if name in entries:
            if expected := _expected(signs, name, value, entries[name]):
                bad.append(BadVariable(name, shown, expected, read_at_every_start=name == "VLLM_PORT"))
        elif name.startswith("VLLM_") and name in signs.found("removed-variables"):
            bad.append(BadVariable(name, "", None, True))
        elif name.startswith("VLLM_") and name in signs.found("variables-fixed-at-one"):
            if value != "1":
                bad.append(BadVariable(name, shown, "1", True))
        elif name.startswith("VLLM_"):
            unknown[name] = meant(name, [nearest(name, entries, _TYPO_CLOSENESS) or ""]) or ""
    if environ.get("VLLM_USE_V1") == "0" and signs.has("needs-v1"):
        bad.append(BadVariable("VLLM_USE_V1", "0", "1", True))
    if (level := environ.get("VLLM_LOGGING_LEVEL")) is not None and environ.get("VLLM_CONFIGURE_LOGGING", "1") == "1":
        is_refused = level.upper() not in _LOG_LEVELS and not environ.get("VLLM_LOGGING_CONFIG_PATH")
        bad += [
            BadVariable("VLLM_LOGGING_LEVEL", without_inner_secrets(level)[:40], "DEBUG, INFO, WARNING or ERROR", True)
        ] * is_refused
    temporary = environ.get("RAY_TMPDIR") or environ.get("TMPDIR") or "/tmp"
    return Environment(
        tuple(bad),
        unknown,
        engine_reads_all=signs.has("reads-all-variables"),
        ray_cluster="RAY_ADDRESS" in environ or os.path.exists(os.path.join(temporary, _RAY_CLUSTER_FILE)),
        unusable=tuple(unusable_paths(context)),
    )


def _expected(signs: Signs, name: str, value: str, entry: str) -> str | None:
    """What the value would have to be, if vLLM's code for it would raise."""
    port, number_or_none, switch_or_none, with_choices = map(signs.word, _CONVERTERS)
    if not any(word in entry for word in ("int(", "float(", "bool(", port, with_choices)):
        return None
    tuple_of_one = expression(entry)
    code = ast.unparse(tuple_of_one.elts[0]) if isinstance(tuple_of_one, ast.Tuple) else ""
    code = code.replace("lambda :", "lambda:")  # Python 3.10 writes a space there.
    reads = rf"os\.(?:(?:getenv|environ\.get)\('{name}'(?:, (?:[^()]|\([^()]*\))*)?\)|environ\['{name}'\])"
    converted = re.fullmatch(
        rf"lambda: (?:bool\()?(int|float|{number_or_none}|{switch_or_none})\({reads}\)\)?"
        rf"(?: if '{name}' in os\.environ else \w+)?",
        code,
    )
    if converted or code == port:
        number, words = (float, "a number") if converted and converted[1] == "float" else (int, "a whole number")
        try:
            number(value)
        except ValueError:
            return "0 or 1" if "bool(" in code else words
    if code.startswith(with_choices):
        listed = re.search(r", (\['.*'\])", code)
        choices = strings(listed[1]) if listed and "lambda" not in code else []
        if "AttentionBackendEnum" in code:
            choices = [*signs.found("attention-backends")]
        folded = str.lower if signs.word("choices-in-any-case") in code else str
        if choices and folded(value) not in map(folded, choices):
            return "one of " + ", ".join(choices)
    return None
