from ...base import versions
from ...contract import Findings, Fix, Skip, Snapshot, check, fail, passed, problem
from ...facts import Config, Refusal
from ...fixes.shell import flag, unset_variable
from ...predict.build import installed_vllm, may_run_on_cuda
from ...predict.flashinfer import SAMPLER_VARIABLE
from ...predict.generations import HOPPER
from ...predict.gpus import VisibleGpu, gpus_that_count, used_gpus
from ...predict.model import has_sparse_attention, is_plain_decoder, is_pooling, read_config
from ...predict.quantization import number
from ...predict.rehearsal import refusal_evidence, rehearsal_if_any, vouched_by
from ...predict.scope import given_launch

_PACKED_OUTPUT = ("down_proj.weight_packed", "down_proj.qweight")
_OTHER_CHECKPOINT = Fix("Serve a checkpoint in another quantization.")


@check(
    "model.kernels",
    needs=("driver", "model", "support"),
    after=("launch.arguments", "model.architecture", "model.quantization", "model.attention"),
    order=214,
    required_by_name=True,
    rehearsal_refutes="no-kernel",
    judges="kernels",
)
def kernels(facts: Snapshot) -> Findings:
    """vLLM has a kernel for each layer, on this GPU and at this shape.

    - `needs-deep-gemm`: the sparse attention of DeepSeek V3.2 and V4 and of GLM-5 runs only on DeepGEMM, which is
      absent or has no code for GPUs before Hopper. Before 0.19 its absence only warns: the server may start, and
      crash on its first request.
    - `no-kernel`: compressed-tensors' packed weights (W4A16, W8A16) need a newer GPU or a layer size that is a
      multiple of the group size, or AWQ has other than 4 bits.
      `--rehearse` finds any layer that none of vLLM's kernels supports.
    - `shared-memory-too-small`: in a rehearsal, a Triton kernel that the launch runs needs more shared memory than
      the GPU has. An autotuned kernel fails only if all of its configurations do.
    - `kernel-uncompilable`: in a rehearsal, Triton cannot compile such a kernel for the GPU.
    - `sampler-unsupported`: `VLLM_USE_FLASHINFER_SAMPLER=1` on a GPU that is too old for this vLLM's FlashInfer.
    """
    given_launch(facts)
    rehearsal = rehearsal_if_any(facts)
    if rehearsal.refusal and rehearsal.refusal.kernel:
        return _triton_fault(facts, rehearsal.refusal)
    compiled = sum(each.kind == "triton" for each in rehearsal.kernels)
    ending = f", and the Triton kernels that it reached compile for this GPU ({compiled} in all)." if compiled else "."
    return vouched_by(facts, "model", f"vLLM found kernels for every layer{ending}", _predicted(facts))


def _triton_fault(facts: Snapshot, refusal: Refusal) -> Findings:
    assert refusal.kernel
    (name, needed, limit), gpu = refusal.kernel, gpus_that_count(facts)[0]
    code, fault = "kernel-uncompilable", f"does not compile for the {gpu}"
    if needed and limit:
        code, fault = "shared-memory-too-small", f"needs {needed:,} bytes of shared memory, and the {gpu} has {limit:,}"
    fixes = [Fix("Use a newer GPU, or try another release of vLLM and rehearse again.")]
    if refusal.passes_with:
        fixes.insert(0, Fix("The rehearsal passes with this flag.", flag(*refusal.passes_with.split("=", 1))))
    summary = f"The Triton kernel {name} {fault}."
    yield fail(code, summary, scope="launch", evidence=refusal_evidence(refusal), fixes=fixes)


def _predicted(facts: Snapshot) -> Findings:
    gpus = used_gpus(facts) if may_run_on_cuda(installed_vllm(facts)) else []
    if problems := [each for gpu in gpus[:1] for each in _sampler(facts, gpu)]:
        yield from problems
        return
    config = read_config(facts)
    for gpu in gpus[:1] if facts.support.route == "native" else ():
        yield from _sparse_attention(facts, config, gpu)
        yield from _packed_weights(facts, config, gpu)
    yield passed("No problem is known with this model's kernels here.")


def _sampler(facts: Snapshot, gpu: VisibleGpu) -> Findings:
    if (
        "sampler" in facts.support.refusals
        and gpu.capability < facts.source.flashinfer_min_capability
        and not is_pooling(facts)
    ):
        yield fail(
            "sampler-unsupported",
            f"{SAMPLER_VARIABLE} asks for FlashInfer's sampler, which needs "
            f"{versions.sm(facts.source.flashinfer_min_capability)} or later, and the launch runs on the {gpu}.",
            scope="launch",
            fixes=[Fix("Let vLLM choose the sampler.", unset_variable(facts, SAMPLER_VARIABLE))],
        )


def _sparse_attention(facts: Snapshot, config: Config, gpu: VisibleGpu) -> Findings:
    if not has_sparse_attention(config) or facts.support.plugins:
        return
    needs = f"The sparse attention of {facts.support.architecture} runs on DeepGEMM, which"
    if "deep-gemm" not in facts.support.refusals or gpu.capability[0] > 10:
        raise Skip(f"We cannot tell whether this vLLM has kernels for sparse attention on the {gpu}.")
    if gpu.capability < HOPPER:
        fix = Fix("Use a Hopper or a data-centre Blackwell GPU.")
        yield fail("needs-deep-gemm", f"{needs} has no code for the {gpu}.", scope="node", fixes=[fix])
    elif facts.support.has_deep_gemm is False:
        fix = Fix(
            "Build it with tools/install_deepgemm.sh from vLLM's repository, or use the newest vLLM, which has it. "
            "vLLM 0.20 has it only for Python 3.12."
        )
        certain = "deep-gemm-at-start" in facts.support.refusals
        ending = (
            "" if certain else " vLLM will crash when it first runs that layer, at the latest on the first request."
        )
        summary = f"{needs} is not installed.{ending}"
        yield problem("needs-deep-gemm", summary, certain=certain, scope="install", fixes=[fix])


def _packed_weights(facts: Snapshot, config: Config, gpu: VisibleGpu) -> Findings:
    stored, floor = config.quantization, facts.support.packed_floor
    if stored is None or config.has_experts:  # Experts have kernels of their own.
        return
    if floor and stored.weights_only and stored.weight_type == "int" and number(gpu.capability) < floor:
        summary = (
            f"The kernels for W{stored.bits}A16 weights need sm_{floor} or later, and the launch runs on the {gpu}."
        )
        yield fail("no-kernel", summary, scope="node", fixes=[_OTHER_CHECKPOINT, Fix("Or use a newer GPU.")])
    group, width = stored.block_size or stored.group_size, config.intermediate_size
    if group and width and width % group:
        summary = f"The intermediate size of {width:,} is not a multiple of the quantization group size, {group}."
        tensors = facts.model.tensors
        is_packed = tensors and any(name.endswith(_PACKED_OUTPUT) for name in tensors.shapes)
        if not (is_packed and is_plain_decoder(facts) and stored.method != "gptq"):
            raise Skip(f"{summary} We cannot tell whether a kernel takes that.")
        yield fail("no-kernel", summary, scope="launch", fixes=[_OTHER_CHECKPOINT])
    if stored.bits and "awq-bits" in facts.support.refusals:
        summary = f"This vLLM has AWQ kernels only for 4 bits, and the checkpoint has {stored.bits}."
        yield fail("no-kernel", summary, scope="launch", fixes=[_OTHER_CHECKPOINT])
