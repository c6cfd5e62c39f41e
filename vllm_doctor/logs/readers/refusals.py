"""An error that was raised on purpose, and says what is not supported."""

import re
from collections.abc import Iterator

from ...base import versions
from ...base.knowledge import known
from ...base.records import replace
from ...base.safe_text import one_line
from ...catalogue.names import with_keyword
from ...contract import Fix, Result
from ...facts import field_of, flag_of
from ...fixes import shell
from ..arguments import as_flag
from ..clues import Clues
from ..messages import Message, features_in, message_in
from ..packages import VLLM, Package, called, innermost, package_at
from ..releases import every_release, is_dependency
from ..remedies import fixes_for
from ..stages import Stage
from ..version_fixes import for_caller_of_vllm, other_releases, upgrade
from .advice import advice
from .bugs import is_in_engine
from .features import features_at, turned_off
from .settings import listing, named_settings

# What workers and pydantic put round the message.
_AROUND = re.compile(
    r"^(?:.{0,120}?validation errors? for \w+\s+)?(?:[\w.]*(?:Error|Exception): |(?:Value error|Assertion failed), "
    r"|Worker failed with error '|\[address=[^\]]*\] )*|(?:', please check the stack| \[type=|\n)[\s\S]*"
)
_PYDANTICS_INPUT = re.compile(r", input_value=ArgsKwargs.*")
_UNSUPPORTED = re.compile(
    r"(?i)\bun(?:supported|implemented)|(?:\bnot|n't|only|no longer)(?: \w+){0,2} (?:support|implement|compatible|work)"
    r"|\bincompatible|(?:supported|implemented) only|supports only|\bonly .{1,80} supported|"
    r"cannot be (?:used|enabled|combined)|mutually excl"
)
_DEMANDS = re.compile(
    r"(?i)\b(?:requires?|required|must|should|needs?|can ?not|can't|only|please|exceeds?|at most"
    r"|not (?:allowed|available|enabled|set|a)|is disabled|deprecated|does not match)\b"
)
# Another program says this of vLLM, whatever the cause.
_FAILED = re.compile(r"(?i)\bfailed to\b")
# These say too little, unless the message names a setting.
_REJECTS = re.compile(r"(?i)\b(?:invalid|unknown|unable|could not)\b")
_OF_ACCIDENT = re.compile(
    r"^(?:Attribute|Key|Index|Name|UnboundLocal|ZeroDivision|Recursion|Connection|Timeout)Error|NVMLError"
    r"|ZMQError|\[Errno |of meta tensor"
    r"|(?:CUDA|HIP|NCCL) error|object does not support"
    r"|not supported between instances|unsupported operand|invalid literal|could not convert"
)
_COMPARED = re.compile(
    r"(\w{1,60}) \((\d{1,9})\) (?:(?P<must>must be|should be)|is) "
    r"(?:(?P<larger>>=|greater|larger|at least)|<=|less|smaller)"
    r"(?: than)?(?: or equal to)? (?P<other>\w{1,60}) \((?P<second>\d{1,9})\)"
)
# An assertion, or the report that something else failed, gives no reason.
_OWN_WORDS = re.compile(r"(?:Value|Runtime|Type)Error: (?!.*(?i:fail|error|died|timed? ?out|unexpected))(?:\S+ ){4}")
_ASSERTED = re.compile(r"AssertionError: (?:\S+ ){3}")
_OF_SETTING_UP = ("while-building", "in-config", "in-quantizer", "in-arguments")
_OF_TENSORS = ("dtype", "block_size", "tensor_parallel_size", "data_parallel_size")
_OF_KERNELS = ("in-kernel", "in-attention")
_IF_UNSUPPORTED = ({"use": "newest"}, {"text": "Or do without what the message names."})
_IF_DEMANDED = ({"text": "Change the setting or the input that the message is about."},)
_IF_EDITED = Fix("If you edited config.json or gave --hf-overrides, correct the setting that the message is about.")
_LONGEST = 300


def read(clues: Clues, result: Result) -> Result | None:
    # What pydantic adds has the names of all the settings.
    clues, stage = clues._replace(message=_PYDANTICS_INPUT.sub("", clues.message)), clues.stage
    said = one_line(_AROUND.sub("", clues.message[:2000]).strip(), _LONGEST)
    if _OF_ACCIDENT.search(clues.message[:2000]) or said.count(" ") < 2:
        return None
    # pydantic raises for the validators that it calls.
    message, raiser = message_in(said), innermost(clues.frames, Package("pydantic"))
    is_validated = "ValidationError" in clues.message[:80] and (raiser == VLLM or bool(stage))
    # vLLM has copied some messages from its dependencies, while a trainer only passes vLLM's on.
    is_library = raiser is not None and raiser != VLLM and is_dependency(raiser.distribution, clues.vllm)
    is_vllms = is_validated or (raiser == VLLM and clues.is_raised) or bool(message and not is_library)
    subject = "".join(re.findall(r"validation errors? for (\w+)Config", clues.message[:200]))
    features = _features(clues, f"{said} {subject}", message if is_vllms else None)
    advised = [*advice(clues)]
    changes, kernels = (
        [*advised, *_changes(clues, features, " ".join(fix.text for fix in advised))],
        [*fixes_for([{"use": "other-kernel"}], clues)],
    )
    is_unsupported = _UNSUPPORTED.search(said) or clues.message.startswith("NotImplementedError")
    is_on_purpose = is_vllms or clues.is_raised
    is_demand = bool(_DEMANDS.search(said) or (is_vllms and _FAILED.search(said)))
    is_of_kernel = bool(kernels or (stage and stage.code in _OF_KERNELS))
    if is_unsupported:
        is_refusal = is_on_purpose or is_of_kernel or bool(changes) or not clues.frames
    elif is_validated:
        is_refusal = "Value error, " in clues.message[:200] or bool(changes)
    elif changes:
        is_of_arguments = stage is not None and stage.code == "in-arguments"
        is_refusal = is_on_purpose and (is_demand or is_of_arguments or bool(advised or _REJECTS.search(said)))
    else:
        is_refusal = is_on_purpose and is_demand and bool(is_vllms or raiser) and _is_of_input(clues, stage)
    # The running engine has checked its settings and its request already.
    is_own_words = is_vllms and _OWN_WORDS.match(clues.message) and (changes or not is_in_engine(clues))
    # While the model is set up, vLLM refuses a config with an assertion as often as with a ValueError.
    is_asserted = is_vllms and _ASSERTED.match(clues.message) and stage is not None and stage.code in _OF_SETTING_UP
    if not (is_refusal or is_own_words or is_asserted):
        return None
    fixes = [*changes, *kernels, *turned_off(clues, [name for name in features_at(clues)[:1] if name not in features])]
    fixes += [*(_later_release(clues, message) if is_vllms and is_unsupported else ())]
    if is_unsupported and raiser and raiser.installed and raiser != VLLM:
        fixes += () if is_dependency(raiser.distribution, clues.vllm) else for_caller_of_vllm(clues, raiser)
    fixes += [_IF_EDITED] if stage and stage.code == "while-building" else []
    fixes += fixes_for(stage.fixes if stage else _IF_UNSUPPORTED if is_unsupported else _IF_DEMANDED, clues)
    fixes += other_releases(clues, "If nothing of yours asks for that") if is_vllms and not advised else ()
    is_of_import = clues.message.startswith(("ImportError", "ModuleNotFoundError"))
    checks = [stage and stage.check != "launch.arguments" and stage.check]
    checks += [known("logs/features")[name].get("check") for name in features[:1]]
    checks += [stage and stage.check, bool(kernels) and "model.kernels"]
    checks += [is_of_import and "install.versions", result.id]
    who = "vLLM" if is_vllms else "A kernel" if is_of_kernel else called(raiser, True) if raiser else "The engine"
    deed = "refuses what it was asked to run" if is_unsupported else "stops for this reason"
    summary = f"{who} {deed}: {said.rstrip('.')}."
    return replace(result, id=str(next(filter(None, checks))), summary=summary, fixes=tuple(fixes))


def _is_of_input(clues: Clues, stage: Stage | None) -> bool:
    """A kernel's demands are on its tensors, and so are most assertions outside the setting up of the model."""
    if stage and stage.check:
        return stage.code not in _OF_KERNELS
    return "AssertionError" not in clues.message[:100] or VLLM not in map(package_at, clues.frames)


def _features(clues: Clues, said: str, message: Message | None) -> list[str]:
    """Those that the launch may have, of the ones that the message or the conditions round it speak of."""
    table, given = known("logs/features"), clues.arguments
    tested = [name for name in message.settings if name in table] if message else []
    names = dict.fromkeys([*features_in(said), *tested])
    if given is None:  # Much code tests the sizes and dtypes, so the message itself has to refuse them.
        refused = features_in(said) if _UNSUPPORTED.search(said) else []
        return [name for name in names if name not in _OF_TENSORS or name in refused]
    return [name for name in names if name in given or "off" in table[name]]


def _changes(clues: Clues, features: list[str], advised: str) -> Iterator[Fix]:
    table, given = known("logs/features"), clues.arguments or {}
    chosen = [name for name in features if "off" not in table[name] or given.get(name) is False]
    flags = [*dict.fromkeys([*(as_flag(name, given.get(name)) for name in chosen)])]
    yield from _enough(clues)
    if flags:
        yield Fix(f"Leave {listing(flags, 'or')} out{'' if given else ', if the launch has that'}.")
    for name in features:
        if name not in chosen and not (name == "enforce_eager" and given.get(name)):
            yield Fix("Turn off the feature that it is about.", shell.flag(table[name]["off"]))
    for name in named_settings(clues)[:2]:
        if f"{name}=" in advised:
            continue
        if name.startswith("VLLM_"):
            yield Fix(f"Change or unset {name}, as the message says.", shell.unset_variable(clues.host, name))
        elif field_of(name) not in features:
            yield Fix(f"Change {name} as the message says, or leave it out.")


def _enough(clues: Clues) -> Iterator[Fix]:
    """Of two numbers that the message compares, the one that is too small is raised, if it is an argument's."""
    if match := _COMPARED.search(clues.message[:2000]):
        is_first_small = bool(match["larger"]) == bool(match["must"])
        name, value = (match[1], match["second"]) if is_first_small else (match["other"], match[2])
        if name.startswith("max_") and with_keyword(name).versions:
            yield Fix(f"Raise {flag_of(name)} to what is needed.", shell.flag(flag_of(name), value))


def _later_release(clues: Clues, message: Message | None) -> Iterator[Fix]:
    newest = every_release().versions[-1]
    if message and message.last != newest and versions.within(clues.vllm, f">{message.last}") is not True:
        yield upgrade(clues, f"No release after {message.last} has this message, so the limit may be gone.", "vllm")
