"""vLLM's code failed on a setting of the model's config, which the failed statement names."""

import re

from ...base.records import replace
from ...base.safe_text import one_line
from ...contract import Result
from ..clues import Clues
from ..packages import VLLM, innermost

_OF_MODEL = r"(?:hf_(?:text_)?config|(?:text|vision|audio|quantization)_config|rope_(?:parameters|scaling))"
# Only in a model's own file is the plain word that of config.json.
_IN_MODEL_FILE = re.compile(r"/models/.* in (?:__init__|__new__|verify_\w+)$")
_KEY = re.compile(r"KeyError: '(\w{1,80})'")


def read(clues: Clues, result: Result) -> Result | None:
    if innermost(clues.frames) != VLLM:
        return None
    config = rf"(?:{_OF_MODEL}|\bconfig)" if _IN_MODEL_FILE.search(clues.frames[-1]) else _OF_MODEL
    settings = re.findall(rf"{config}\.(?!get\b|{_OF_MODEL}\.)(\w{{1,80}})", clues.statement)
    key = _KEY.match(clues.message)
    if key and re.search(rf"(?:{config}|{config}\.\w+)\[['\"]{key[1]}['\"]\]", clues.statement):
        summary = f"vLLM needs the setting {key[1]}, which the model's config lacks."
    elif "NoneType" in clues.message[:200] and len({*settings}) == 1 and _is_the_null(clues, settings[0]):
        summary = f"vLLM needs a value for {settings[0]}, which is null in the model's config."
    elif settings and clues.statement.startswith("assert ") and not re.match(r"AssertionError: \w", clues.message):
        summary = f"The model's config fails this test in vLLM's code: {one_line(clues.statement, 160)}"
    else:
        return None
    return replace(result, summary=summary)


def _is_the_null(clues: Clues, setting: str) -> bool:
    """The error says what was done with the null, and the statement does that with this setting."""
    uses = {
        "subscript|item assignment": rf"\.{setting}\[",
        "iterable": rf"\bin [\w.]+\.{setting}\b",
        "has no attribute": rf"\.{setting}\.\w",
        "has no len": rf"len\([\w.]+\.{setting}\)",
        "operand|not supported between": rf"\.{setting} [-+*/%<>]|[-+*/%<>] [\w.]+\.{setting}\b",
    }
    return any(re.search(error, clues.message[:200]) and re.search(use, clues.statement) for error, use in uses.items())
