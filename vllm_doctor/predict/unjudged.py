"""What we were given, and did not judge."""

from collections.abc import Iterator

from ..contract import Snapshot, if_known
from ..contract.results import Unjudged
from .rehearsal import rehearsal_if_any
from .scope import ELSEWHERE


def unjudged(facts: Snapshot) -> Iterator[Unjudged]:
    launch, model = if_known(lambda: facts.launch), if_known(lambda: facts.model)
    rehearsal = rehearsal_if_any(facts)
    if launch and launch.kind in ("elsewhere", "unknown") and not launch.faults:
        why = ELSEWHERE if launch.kind == "elsewhere" else "It does not show vLLM's arguments."
        yield Unjudged("launch", why, "vllm-doctor run -- vllm serve ...")
        return
    if model and model.config is None and not model.faults and "weights" not in rehearsal.played:
        can_ask = model.pending and "could not be asked" not in model.pending
        yield Unjudged(
            "model", f"{model.pending}." if model.pending else model.unread or "", "--online" if can_ask else None
        )
    for each in rehearsal.unplayed:
        yield Unjudged("rehearsal" if each.step == "launch" else f"rehearsal of the {each.step}", each.why, each.how)
