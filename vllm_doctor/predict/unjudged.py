"""What we were given, and did not judge."""

from collections.abc import Iterator, Mapping

from ..contract import Snapshot, if_known
from ..contract.results import Unjudged
from ..facts import Launch
from .build import may_run_on_cuda
from .model import config_if_known, is_pooling
from .rehearsal import rehearsal_if_any
from .scope import ELSEWHERE

MEMORY = "memory"
_NAMED_FLAGS = 6


def unjudged(facts: Snapshot, skipped: Mapping[str, str | None]) -> Iterator[Unjudged]:
    """`skipped` has the subject of each check that ran, and its reason if it skipped."""
    launch, model = if_known(lambda: facts.launch), if_known(lambda: facts.model)
    rehearsal = rehearsal_if_any(facts)
    if launch and launch.kind in ("elsewhere", "unknown") and not launch.faults:
        why = ELSEWHERE if launch.kind == "elsewhere" else "It does not show vLLM's arguments."
        yield Unjudged("launch", why, "vllm-doctor run -- vllm serve ...")
        return
    is_rehearsed = bool(rehearsal.played or rehearsal.unplayed or rehearsal.refusal)
    if launch and launch.given and "config" not in rehearsal.played:
        yield from _flags(launch, None if is_rehearsed else "--rehearse")
    if model and model.config is None and not model.faults and "weights" not in rehearsal.played:
        can_ask = model.pending and "could not be asked" not in model.pending
        why = f"{model.pending}." if model.pending else model.unread or ""
        yield Unjudged("model", why, "--online" if can_ask else None if model.pending or is_rehearsed else "--rehearse")
    elif launch and launch.given and model is None and not is_rehearsed:
        yield Unjudged("model", "It was not read." if launch.settings.model else "The launch names none.")
    elif launch and launch.given:
        yield from _subjects(facts, skipped, None if is_rehearsed else "--rehearse")
    for each in rehearsal.unplayed:
        yield Unjudged("rehearsal" if each.step == "launch" else f"rehearsal of the {each.step}", each.why, each.how)


def _flags(launch: Launch, how: str | None) -> Iterator[Unjudged]:
    if not launch.arguments_checked:
        yield Unjudged("flags", "They were not held against vLLM's own list.")
    for name in launch.unjudged[:_NAMED_FLAGS]:
        yield Unjudged(f"flag {name}", f"vLLM has {name}, and may refuse it for reasons that we do not read.", how)
    if rest := launch.unjudged[_NAMED_FLAGS:]:
        yield Unjudged("further flags", f"The same holds for {', '.join(rest)}.", how)


def _subjects(facts: Snapshot, skipped: Mapping[str, str | None], how: str | None) -> Iterator[Unjudged]:
    yield from (Unjudged(what, why, how) for what, why in skipped.items() if why and what != MEMORY and how)
    vllm, config = if_known(lambda: facts.install.vllm), config_if_known(facts)
    if MEMORY not in skipped or not vllm or not may_run_on_cuda(vllm):
        return
    is_laid_out = any(rank.request_bytes is not None for rank in rehearsal_if_any(facts).ranks)
    if why := skipped[MEMORY]:
        yield Unjudged(MEMORY, why)
    elif config and not config.cache and not is_pooling(facts) and not is_laid_out:
        yield Unjudged(MEMORY, "The cache of this model's layers is not counted.", how)
