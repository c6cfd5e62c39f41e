from ...contract import Findings, Snapshot, check
from ...predict.rehearsal import vouched_by


@check("model.attention", needs="rehearsal", order=212, required_by_name=True)
def attention(facts: Snapshot) -> Findings:
    """An attention back end takes this GPU, model and cache. Only `--rehearse` judges this.

    - `backend-refuses`: the one that the launch chose does not.
    - `no-backend`: none does.
    """
    return vouched_by(facts, "model", "vLLM found an attention back end.")
