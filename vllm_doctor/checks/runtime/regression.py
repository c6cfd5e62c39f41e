from ...contract import Findings, Snapshot, check, passed, warn
from ...fixes.regressions import ways_around
from ...predict.build import cuda_vllm
from ...predict.issues import evidence_of, regressions
from ...predict.model import read_config


@check(
    "runtime.regression",
    needs=("driver", "model", "draft"),
    after=("model.architecture",),
    flags=("--linear-backend", "--attention-backend", "--limit-mm-per-prompt"),
    order=375,
    advises="start",
    required_by_name=True,
)
def regression(facts: Snapshot) -> Findings:
    """This release of vLLM is not known to be broken for this GPU and this model.

    Some crashes belong to one release, and only a real start shows them. This check compares the launch with the
    regressions in `checks/issues.toml`, and names a release that works. They come from vLLM's tracker and have not
    been reproduced on a GPU here, so it never fails. The table has nothing on releases after 0.34.0.

    - `deepseek-v4-on-hopper` (a warning): vLLM 0.27, DeepSeek V4, Hopper.
    - `deepseek-v4-on-sm120` (a warning): vLLM 0.27, DeepSeek V4, RTX Blackwell or GB10.
    - `block-fp8-on-sm120` (a warning): vLLM 0.24 or 0.27, block-scaled FP8 weights, RTX Blackwell or GB10.
    - `fp8-before-ada` (a warning): vLLM 0.29 or 0.30, FP8 weights that are not block-scaled, Ampere or Turing.
    - `sparse-attention-with-dcp` (a warning): vLLM 0.28, GLM-5 or DeepSeek V3.2, decode context parallelism.
    - `gemma-4-mtp` (a warning): vLLM 0.25 or 0.26, a Gemma 4 mixture of experts with its MTP draft model.
    - `llama-4-eagle` (a warning): vLLM 0.28 to 0.31, Llama 4 with its EAGLE draft model, unless images are turned off.
    - `dense-draft-with-expert-parallel` (a warning): vLLM 0.30, expert parallelism, a draft model without experts.
    - `draft-with-other-vocabulary` (a warning): vLLM 0.31, a draft model with `use_heterogeneous_vocab`.
    - `flashinfer-plan-race` (a warning): vLLM 0.31 to 0.34, FlashInfer's attention on Ampere, Ada, RTX Blackwell or
      GB10, with pipeline parallelism or a KV cache that is offloaded to RAM, and without speculative decoding.
    """
    cuda_vllm(facts)
    read_config(facts)
    matching = regressions(facts)
    for each in matching:
        yield warn(
            each["code"], each["summary"], scope="install", evidence=evidence_of(each), fixes=ways_around(facts, each)
        )
    if not matching:
        yield passed("No known regression matches this release, GPU and model.")
