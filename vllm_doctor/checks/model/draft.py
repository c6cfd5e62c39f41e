from ...contract import Findings, Snapshot, check
from ...predict.rehearsal import vouched_by


@check("model.draft", needs="rehearsal", order=217, required_by_name=True)
def draft(facts: Snapshot) -> Findings:
    """The draft for speculative decoding loads, and suits the model. Only `--rehearse` judges this.

    - `draft-unsuited`: it has another vocabulary or is of another kind, or the model has no head for the method.
    """
    return vouched_by(facts, "draft", "vLLM built and loaded the draft.")
