"""Code uses an attribute that an object lacks, or passes what a function does not take. Whose are the two?"""

import re
from collections.abc import Iterator

from ...base import versions
from ...base.records import replace
from ...catalogue.builds import builds_for
from ...contract import Fix, Result
from ..clues import Clues
from ..packages import MODEL_CODE, VLLM, Package, called, innermost, package_at
from ..releases import homes_of, is_dependency, is_used_from_outside, published, those, with_member
from ..remedies import fixes_for
from ..version_fixes import as_released, for_caller_of_vllm, install_one_of, other_releases
from .bugs import UNPROVED, addition, as_bug, blame_versions, in_vllm
from .features import features_at, turned_off
from .settings import without_flags
from .tensors import OF_DRAFT, of_draft

# The one result of a kind that no stand-in of a rehearsal can bring about.
LACKS_ATTRIBUTE = "vllm-lacks-attribute"
_LACKS = re.compile(r"(?<!module )(?<![\w.'])'?(\w{1,80})'? (?:object )?has no attribute '?(\w{1,100})", re.A)
_CALLEE = re.compile(r"([\w.<>]{1,160})\(\) (?:got|missing|takes)|abstract class (\w{1,80})", re.A)
_KEYWORD = re.compile(r"keyword argument '(\w{1,80})'|required [\w-]+ arguments?: '(\w{1,80})'", re.A)
_OF_TRANSFORMERS = re.compile(
    r"(?:Config|Processor|Extractor|Tokenizer)(?:Fast|Mixin|Base)?$|[rn]s?Backend$|^PreTrained"
)
# vLLM has its own classes of many names that Transformers and the models' code use too, such as LlamaForCausalLM.
_SHARES_NAMES = re.compile(r"vllm\.(?:(?:model_executor\.)?models|transformers_utils\.(?:config|processor)s)\b")
_OF_A_MODEL = re.compile(r"(?:Model|For[A-Z]\w+|Layer|Block|Attention|MLP|Mo[Ee]\w*|Impl|Method|Builder|Runner|Info)$")
_IN_CONFIG_JSON = re.compile(r"^(?:num|rope|vocab|hidden|head|tie|layer)_|_(?:config|token_id|token_index|embeddings)$")
_TRANSFORMERS = Package("transformers")
_OR_BUG = "Either the versions of two packages do not go together, or one of them has a bug."


def read_attribute(clues: Clues, result: Result) -> Result | None:
    match, caller = _LACKS.search(clues.message), innermost(clues.frames)
    if match is None or match[1][0].islower() or match[1] == "NoneType":
        return None
    owner, name = match.groups()
    if _OF_TRANSFORMERS.search(owner) and hasattr(str, name):
        return None  # The object was given where its name belongs.
    if caller == VLLM and re.search(rf"\bself\.{name}\b", clues.statement) and not _OF_TRANSFORMERS.search(owner):
        return in_vllm(clues, result, f"uses the attribute {name}, which its own {owner} lacks", addition(clues))
    if _is_vllms(owner):
        return _of_vllm(clues, result, f"uses the attribute {name}, which vLLM's {owner} lacks", owner, name)
    if _is_models(clues, owner, name):
        return _of_model(clues, result, owner, name)
    if caller == VLLM and (homes_of(owner) or addition(clues)):
        return in_vllm(clues, result, f"uses the attribute {name}, which {owner} lacks", addition(clues))
    is_module = homes_of(owner) or any(frame.endswith(" in __getattr__") for frame in clues.frames[-1:])
    if caller is None or not caller.installed or caller == VLLM or is_module:
        return None  # The object may as well be of another class than was meant.
    summary = f"{caller.name} uses the attribute {name}, which {owner} lacks. {_OR_BUG}"
    return replace(result, code=UNPROVED, summary=summary, fixes=(*_to_agree(clues, caller), *other_releases(clues)))


def read_call(clues: Clues, result: Result) -> Result | None:
    """Python names the function, and not its package."""
    match, keyword, caller = _CALLEE.search(clues.message), _KEYWORD.search(clues.message), innermost(clues.frames)
    name = (keyword[1] or keyword[2]) if keyword else ""
    # msgspec names no class.
    unnamed = (each for each in ("SamplingParams", "PoolingParams", "LoRARequest") if with_member(each, name).versions)
    callee = (match[1] or match[2]).removesuffix(".__init__") if match else next(unnamed, None)
    if callee is None:
        return None
    wrong = f"with the keyword {name}" if keyword and keyword[1] else f"without {name}" if name else ""
    call = f"calls {callee} {wrong or 'with other arguments than it takes'}"
    owner = callee.partition(".")[0]
    if _is_vllms(owner):
        return _of_vllm(
            clues, replace(result, code="vllm-lacks-keyword"), call.replace("s ", "s vLLM's ", 1), callee, name
        )
    is_own = homes_of(owner) or addition(clues) or (_OF_A_MODEL.search(owner) and "fallback" not in clues.values)
    if caller == VLLM and is_own and not _OF_TRANSFORMERS.search(owner):
        return in_vllm(clues, result, call, addition(clues))
    if caller and not caller.name.isidentifier() and VLLM not in map(package_at, clues.frames):
        return None  # A script may as well have called a function of its own wrongly.
    blamed = [_TRANSFORMERS] if _OF_TRANSFORMERS.search(owner) else []
    result = replace(result, summary=f"{called(caller, True)} {call}.", fixes=tuple(_to_agree(clues, caller, *blamed)))
    return blame_versions(clues, result, next(iter(blamed), None), _OR_BUG)


def read_name(clues: Clues, result: Result) -> Result | None:
    name = re.search(r"(?:name|variable) '(\w{1,100})'", clues.message)
    is_vllms = name and innermost(clues.frames) == VLLM
    return as_bug(clues, result, f"uses {name[1]} where that is not defined") if name and is_vllms else None


def _is_vllms(name: str) -> bool:
    homes = homes_of(name)
    return bool(homes) and not any(map(_SHARES_NAMES.match, homes))


def _is_models(clues: Clues, owner: str, name: str) -> bool:
    """A trainer has classes named Config too."""
    if not owner.endswith("Config"):
        return _OF_TRANSFORMERS.search(owner) is not None
    caller = innermost(clues.frames)
    is_read_as_one = caller in (VLLM, _TRANSFORMERS) or "/configuration_utils.py" in clues.place
    return is_read_as_one or _IN_CONFIG_JSON.search(name) is not None


def _of_vllm(clues: Clues, result: Result, deed: str, owner: str, name: str) -> Result | None:
    caller, releases = innermost(clues.frames), with_member(owner, name)
    is_other_release = releases.versions and published(clues.vllm) not in releases.versions
    if caller == VLLM or (caller and is_dependency(caller.distribution, clues.vllm)):
        return in_vllm(clues, result, deed if caller == VLLM else f"calls {caller.name}, which {deed}", addition(clues))
    if caller is None and not is_other_release and not (deed.startswith("calls") and is_used_from_outside(owner)):
        summary = f"Some code {deed}. That is a bug in vLLM, or else a package was written for another release."
        fixes = [*turned_off(clues, features_at(clues)), *other_releases(clues), *for_caller_of_vllm(clues, None)]
        return replace(result, id="runtime.crash", code=UNPROVED, summary=summary, fixes=tuple(fixes))
    summary = f"{called(caller, True)} {deed}. The usual reason is that it was written for another release."
    moves = for_caller_of_vllm(clues, caller)
    if releases.versions and " without " in deed:
        earlier = those(lambda release: versions.within(release, f"<{releases.versions[0]}"))
        moves = for_caller_of_vllm(clues, caller, earlier, f"does not need {name}")
    elif is_other_release:
        summary += f" {name} is in vLLM {releases.words}."
        moves = for_caller_of_vllm(clues, caller, releases, f"has {name}")
    fixes = [*moves, Fix(f"Or install the vLLM that the requirements of {called(caller)} name.")]
    code = LACKS_ATTRIBUTE if result.code == "attribute-missing" else result.code
    return replace(result, code=code, summary=summary, fixes=tuple(fixes))


def _of_model(clues: Clues, result: Result, owner: str, name: str) -> Result:
    caller, is_config = innermost(clues.frames), owner.endswith("Config")
    stem = owner.removesuffix("Config").removesuffix("Text") + "For"
    having = {
        build.vllm for build in builds_for("x86_64") if any(each.startswith(stem) for each in build.architectures)
    }
    releases, fact = those(having.__contains__), f"has no {name}, which {called(caller) if caller else 'vLLM'} reads"
    result = replace(result, id="model.architecture" if is_config else "install.versions")
    if is_config and any(map(OF_DRAFT.search, clues.frames)):
        summary = f"The {owner} {fact}. The usual reason is that this method is for another model."
        fixes = [*turned_off(clues, ["speculative_config"]), *other_releases(clues, "If the draft is this model's")]
        return of_draft(replace(result, summary=summary, fixes=tuple(fixes)))
    if having and published(clues.vllm) and published(clues.vllm) not in having:
        summary = f"vLLM {clues.vllm} does not support this model, whose {owner} {fact}."
        return replace(result, summary=summary, fixes=(install_one_of(clues, releases, "has this model"),))
    fixes, summary = list(_to_agree(clues, caller, _TRANSFORMERS)), f"The model's {owner} {fact}."
    apart = "the installed Transformers does not go with that code"
    if not is_config:
        return replace(result, summary=f"{summary} The usual reason is that {apart}.", fixes=tuple(fixes))
    fixes[:0] = without_flags(clues, ["hf_overrides"]) if clues.arguments else ()
    fixes.append(Fix(f"If the checkpoint was converted or fine-tuned, take {name} from the original's config.json."))
    doubt = f"Either {apart}, or config.json is not that of a model which this vLLM supports."
    return blame_versions(clues, replace(result, summary=summary, fixes=tuple(fixes)), _TRANSFORMERS, doubt)


def _to_agree(clues: Clues, caller: Package | None, *blamed: Package) -> Iterator[Fix]:
    if caller and caller.name == MODEL_CODE:
        yield from fixes_for([{"use": "model-code"}], clues)
        return
    if caller and caller.installed and caller != VLLM and not is_dependency(caller.distribution, clues.vllm):
        yield from for_caller_of_vllm(clues, caller)
    yield from as_released(clues, *blamed)
