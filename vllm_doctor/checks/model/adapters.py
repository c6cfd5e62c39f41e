from ...contract import Findings, Snapshot, check
from ...predict.rehearsal import vouched_by


@check("model.adapters", needs="rehearsal", order=218, required_by_name=True)
def adapters(facts: Snapshot) -> Findings:
    """The model takes LoRA adapters, and each of `--lora-modules` loads. Only `--rehearse` judges this.

    - `rank-too-high`: its rank is above `--max-lora-rank`.
    - `adapter-missing`: its folder or one of its files is not there.
    - `adapter-unsuited`: it is for another model, or has parts that vLLM does not serve.
    - `lora-unavailable`: the model does not support LoRA, or `--enable-lora` is not given.
    """
    return vouched_by(facts, "adapters", "vLLM loaded the adapters.")
