from ...contract import Findings, Snapshot, check
from ...predict.rehearsal import vouched_by


@check("model.kernels", needs="rehearsal", order=214, required_by_name=True)
def kernels(facts: Snapshot) -> Findings:
    """vLLM has a kernel for each layer, on this GPU and at this shape. Only `--rehearse` judges this.

    The rehearsal sees which kernels vLLM picks, and runs none.

    - `no-kernel`: every candidate refuses, or the package that has it is absent.
    """
    return vouched_by(facts, "model", "vLLM found kernels for every layer.")
