from ...contract import Findings, Snapshot, check
from ...predict.rehearsal import vouched_by


@check("model.weights", needs="rehearsal", order=216, required_by_name=True)
def weights(facts: Snapshot) -> Findings:
    """The checkpoint's tensors are those of the model that its config names. Only `--rehearse` judges this.

    - `tensor-unknown`: the model has no place for one, as with a prefix from training or an unmerged adapter.
    - `tensor-missing`: the checkpoint lacks one.
    - `tensor-misshapen`: one has another shape than the config gives it.
    - `tensor-refused`: the loader raised an error that does not say why.
    """
    return vouched_by(facts, "weights", "vLLM's loader took the checkpoint's tensors.")
