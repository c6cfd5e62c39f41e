from ...contract import Findings, Snapshot, check, passed
from ...predict.build import cuda_vllm
from ...predict.model import read_config


@check("runtime.illegal_access", needs=("driver", "model"), order=380, advises="start")
def illegal_access(facts: Snapshot) -> Findings:
    """This combination is not known for illegal memory accesses.

    Such a crash comes while serving, and nothing before the start predicts it. So this check only compares the
    release, the GPU and the model with the known issues in `checks/issues.toml`, and never fails.

    - `glm-moe-compressed-tensors` (a warning): vLLM 0.11.0, a GLM mixture of experts with compressed-tensors, Hopper.
    """
    cuda_vllm(facts)
    read_config(facts)
    # The judge adds the known issues that match, as it does for every check.
    yield passed("No known issue matches this release, GPU and model.")
