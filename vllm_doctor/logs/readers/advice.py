"""What an error's own words advise."""

import re
import shlex
from collections.abc import Iterator

from ...base.safe_text import one_line
from ...catalogue.names import with_keyword
from ...contract import Fix
from ...fixes import shell
from ..arguments import as_words
from ..clues import Clues
from ..releases import is_dependency

_ADVISES = re.compile(
    r"(?i)\b(?:is required|requires(?= [\w-]+[<>=]=?\d)|please|try|consider|set(?:ting)?|use|pass|add|run"
    r"|install|export|specify)\b|Set(?= VLLM_)"
)
_PIP = re.compile(
    r"pip3? install((?: (?:-U|--upgrade))?) ['\"]?([A-Za-z][\w-]*(?:\[[\w,-]+\])?(?:[<>=]=?\d[\w.]*\w)?)(?![\w+:/])"
)
_REQUIRED = re.compile(
    r"\b([A-Za-z][\w-]{1,60}[<>=!]=?\d[\w.,<>=!]{0,60}) is required"
    r"|^ModuleNotFoundError: ([a-z][\w-]{1,60}) is required"
)
# This is said of CUDA and of Python too.
_REQUIRES = re.compile(r"requires (([\w-]{1,60})[<>=]=?\d(?:[\w.]{0,40}\w)?)")
_KEYWORD = re.compile(r"\b([a-z]+(?:_[a-z0-9]+)+|dtype)=['\"]?([\w.]{0,40}\w)")
_VARIABLE = re.compile(r"\b([A-Z][A-Z0-9]+(?:_[A-Z0-9]+)+)=['\"]?([\w-]{1,40})")
_FLAG = re.compile(r"(?<![\w-])(--[a-z][a-z0-9-]{2,60})(?:[= ](\d+(?:\.\d+)?|[a-z0-9_]+(?=`)))?")
_WARNS_AGAINST = re.compile(
    r"(?i)\b(?:not|unset|remove|without|drop|debugging|enable device-side)\b|CUDA_LAUNCH|TORCH_?(?:LOGS|DYNAMO)"
)
_MOST_ADVICE = 2


def advice(clues: Clues) -> Iterator[Fix]:
    """The sentences of the message that tell the user to install a package, or to set a variable or a flag."""
    sentences = re.split(r"(?<=[a-z`'\")][.!])\s+(?=[A-Z`])|\n", clues.message[:3000])
    found = (
        Fix(f"The error itself advises: {one_line(sentence.rpartition('Error: ')[2].strip(), 300)}", command)
        for sentence in sentences
        if _ADVISES.search(sentence) and (command := _advised(clues, sentence))
    )
    return iter([*found][:_MOST_ADVICE])


def _advised(clues: Clues, sentence: str) -> str | None:
    if pip := _PIP.search(sentence):
        return shell.pip_install(clues.host, *shlex.split(pip[1]), pip[2])
    if required := _REQUIRED.search(sentence):
        return shell.pip_install(clues.host, required[1] or required[2])
    if (wanted := _REQUIRES.search(sentence)) and is_dependency(wanted[2], None):
        return shell.pip_install(clues.host, wanted[1])
    # Only what follows the verb is advice. What precedes it is most often the complaint.
    verb = _ADVISES.search(sentence)
    rest = sentence[verb.start() :] if verb else ""
    if _WARNS_AGAINST.search(rest) or re.search(r"(?i)(?:not|n't) $", sentence[: len(sentence) - len(rest)]):
        return None
    if (variable := _VARIABLE.search(rest)) and variable[1].startswith(("VLLM_", "NCCL_", "HF_", "FLASHINFER_")):
        return shell.set_variables(clues.host, **{variable[1]: variable[2]})
    if (keyword := _KEYWORD.search(rest)) and with_keyword(keyword[1]).versions and keyword[2] != "None":
        return shell.flag(*as_words(keyword[1], {"True": True, "False": False}.get(keyword[2], keyword[2])))
    flag = _FLAG.search(rest)
    is_whole = flag and (flag[2] or re.match(r"--(?:no|enable|disable|enforce)-", flag[1]))
    return shell.flag(*filter(None, flag.groups())) if flag and is_whole else None
