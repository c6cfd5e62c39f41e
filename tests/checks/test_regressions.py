"""The regressions of checks/issues.toml, in a check and in a log."""

import json
import shlex

import pytest

from vllm_doctor import doctor
from vllm_doctor.base import versions
from vllm_doctor.base.knowledge import known
from vllm_doctor.probes.source.recorded import records

from ..support import models as m

BLOCKS = {"activation_scheme": "dynamic", "weight_block_size": [128, 128]}
BLOCK_FP8 = m.quantized(m.LLAMA_8B, "fp8", **BLOCKS)
MIXED = m.quantized(m.LLAMA_8B, "modelopt", quant_algo="MIXED_PRECISION", quantized_layers={"a": {"quant_algo": "FP8"}})
MTP = """--speculative-config '{"method": "mtp", "model": "a/assistant", "num_speculative_tokens": 2}'"""
ILLEGAL = "RuntimeError: CUDA driver error: 700 (CUDA_ERROR_ILLEGAL_ADDRESS)"
NO_DECODE = "AttributeError: 'FlashMLASparseMetadata' object has no attribute 'decode'"


def named(config, architecture, model_type):
    return config | {"architectures": [architecture], "model_type": model_type}


V4 = named(BLOCK_FP8, "DeepseekV4ForCausalLM", "deepseek_v4")
GLM_5 = named(m.DEEPSEEK_LITE, "GlmMoeDsaForCausalLM", "glm_moe_dsa")
GEMMA_MOE, GEMMA = (named(each, "Gemma4ForConditionalGeneration", "gemma4") for each in (m.QWEN3_MOE, m.SMALL))
LLAMA_4 = named(m.QWEN3_VL, "Llama4ForConditionalGeneration", "llama4")
DRAFTS = {
    "llama-4": named(m.SMALL, "Llama4ForCausalLM", "llama4_text"),
    "llama-4-eagle": named(m.SMALL, "EagleLlama4ForCausalLM", "llama4_text"),
    "dense": m.SMALL,
    "experts": m.QWEN3_MOE,
}
FP8_CACHE, OFFLOADED = "--kv-cache-dtype fp8", "--kv-offloading-size 20"
NGRAM = """--speculative-config '{"method": "ngram", "num_speculative_tokens": 2}'"""
NO_EXPERTS = "ValueError: Number of experts in the model must be greater than 0 when expert parallelism is enabled."
NO_EMBEDDING = "AttributeError: 'EagleLlama4ForCausalLM' object has no attribute '_embed_text_input_ids'"


def drafted(name, method, **more):
    """`judge` writes the draft, and puts its folder in the place of <name>."""
    asked = {"method": method, "model": f"<{name}>", "num_speculative_tokens": 2, **more}
    return f"--speculative-config '{json.dumps(asked)}'"


MAPPED = drafted("dense", "draft_model", use_heterogeneous_vocab=True)
BROKEN = [
    ("deepseek-v4-on-hopper", "0.27.1", "H200", V4, ""),
    ("deepseek-v4-on-sm120", "0.27.0", "RTX 5090", V4, ""),
    ("block-fp8-on-sm120", "0.27.1", "RTX 5090", BLOCK_FP8, ""),
    ("block-fp8-on-sm120", "0.24.0", "RTX 5090", BLOCK_FP8, ""),
    ("fp8-before-ada", "0.29.0", "A100", MIXED, ""),
    ("fp8-before-ada", "0.30.0", "A10", m.LLAMA_FP8, ""),
    ("sparse-attention-with-dcp", "0.28.0", "B200", GLM_5, "-tp 4 -dcp 4"),
    ("gemma-4-mtp", "0.26.0", "H100", GEMMA_MOE, MTP),
    ("llama-4-eagle", "0.28.0", "H100", LLAMA_4, drafted("llama-4", "eagle")),
    ("llama-4-eagle", "0.31.0", "H100", LLAMA_4, drafted("llama-4-eagle", "eagle")),
    ("dense-draft-with-expert-parallel", "0.30.0", "H100", m.QWEN3_MOE, f"-ep {drafted('dense', 'eagle3')}"),
    ("draft-with-other-vocabulary", "0.31.0", "H100", m.QWEN_7B, MAPPED),
    ("flashinfer-plan-race", "0.31.0", "A10", m.LLAMA_8B, f"-pp 3 {FP8_CACHE}"),
    ("flashinfer-plan-race", "0.34.0", "L4", m.LLAMA_8B, "-pp 2 --attention-backend FLASHINFER"),
    ("flashinfer-plan-race", "0.32.0", "RTX 5090", m.LLAMA_8B, f"{OFFLOADED} {FP8_CACHE}"),
]


def judge(folder, release, gpu, config, flags, before=""):
    for name, draft in DRAFTS.items():
        if f"<{name}>" in flags:
            flags = flags.replace(f"<{name}>", str(m.write_model(folder / name, draft, shards=0)))
    command = f"{before} vllm serve {m.write_model(folder, config, shards=0)} {flags}"
    report = doctor.check(command=command, assume_vllm=release, assume_gpu=gpu, only="runtime.regression")
    return report["runtime.regression"]


@pytest.mark.parametrize(("code", "release", "gpu", "config", "flags"), BROKEN, ids=range(len(BROKEN)))
def test_it_warns_and_each_fix_ends_the_warning(tmp_path, code, release, gpu, config, flags):
    result = judge(tmp_path, release, gpu, config, flags)
    assert (result.status, result.code) == ("warn", code) and "github.com/vllm-project" in result.evidence[-1]
    for command in (fix.command for fix in result.fixes):
        if command.startswith("--"):
            fixed = judge(tmp_path, release, gpu, config, f"{flags} {command}")
        elif command.startswith("export "):
            fixed = judge(tmp_path, release, gpu, config, flags, command.removeprefix("export "))
        else:
            fixed = judge(tmp_path, shlex.split(command)[-1], gpu, config, flags)
        assert fixed.status == "pass", command


@pytest.mark.parametrize(
    ("release", "gpu", "config", "flags"),
    [
        ("0.27.1", "B200", V4, ""),
        ("0.27.1", "H100", BLOCK_FP8, ""),
        ("0.27.1", "RTX 5090", m.LLAMA_FP8, ""),
        ("0.27.1", "RTX 5090", named(BLOCK_FP8, "Qwen3_5ForConditionalGeneration", "qwen3_5"), ""),
        ("0.29.0", "L4", m.LLAMA_FP8, ""),
        ("0.29.0", "A100", BLOCK_FP8, ""),
        ("0.28.0", "B200", GLM_5, "-tp 4"),
        ("0.26.0", "H100", GEMMA_MOE, ""),
        ("0.26.0", "H100", GEMMA, MTP),
        ("0.31.0", "H100", LLAMA_4, drafted("dense", "eagle3")),
        ("0.31.0", "H100", LLAMA_4, drafted("llama-4", "draft_model")),
        ("0.31.0", "H100", LLAMA_4, f"--language-model-only {drafted('llama-4', 'eagle')}"),
        ("0.30.0", "H100", m.QWEN3_MOE, drafted("dense", "eagle3")),
        ("0.30.0", "H100", m.QWEN3_MOE, f"-ep {drafted('experts', 'eagle')}"),
        ("0.30.0", "H100", m.QWEN3_MOE, f"-ep {NGRAM}"),
        ("0.31.0", "H100", m.LLAMA_8B, MAPPED),
        ("0.31.0", "H100", m.QWEN_7B, drafted("dense", "draft_model")),
        ("0.31.0", "H100", m.QWEN_7B, drafted("dense", "eagle3")),
        ("0.32.0", "A10", m.LLAMA_8B, FP8_CACHE),
        ("0.32.0", "A10", m.LLAMA_8B, f"-pp 3 {OFFLOADED}"),
        ("0.32.0", "A10", m.LLAMA_8B, f"-pp 3 {FP8_CACHE} --enforce-eager"),
        ("0.32.0", "A10", m.LLAMA_8B, f"{OFFLOADED} {FP8_CACHE} {NGRAM}"),
        ("0.32.0", "A10", m.LLAMA_8B, f"{OFFLOADED} {FP8_CACHE} --no-async-scheduling"),
        ("0.32.0", "H100", m.LLAMA_8B, f"-pp 3 {OFFLOADED} {FP8_CACHE}"),
        ("0.32.0", "B200", m.LLAMA_8B, f"-pp 3 {OFFLOADED} {FP8_CACHE}"),
    ],
    ids=range(25),
)
def test_the_nearest_launch_that_works_passes(tmp_path, release, gpu, config, flags):
    assert judge(tmp_path, release, gpu, config, flags).status == "pass"


def test_the_table_names_real_releases_outside_each_range():
    for each in known("issues")["regression"]:
        assert each["code"] in {row[0] for row in BROKEN} and any(versions.within(v, each["vllm"]) for v in records())
        for version in filter(None, (each["works"], each.get("fixed_in"))):
            assert version in records() and not versions.within(version, each["vllm"])


@pytest.mark.parametrize(
    ("release", "architecture", "error", "install"),
    [
        ("0.27.1", "DeepseekV4ForCausalLM", ILLEGAL, "0.26.0"),
        ("0.27.1", "LlamaForCausalLM", ILLEGAL, None),
        ("0.35.0", "DeepseekV4ForCausalLM", ILLEGAL, None),
        ("0.27.1", "DeepseekV4ForCausalLM", "torch.OutOfMemoryError: CUDA out of memory.", None),
        ("0.27.0", "DeepseekV4ForCausalLM", "RuntimeError: Unknown SF transformation", "0.26.0"),
        ("0.24.0", "Qwen3_5ForConditionalGeneration", "RuntimeError: Unknown recipe", "0.23.0"),
        ("0.29.0", "LlamaForCausalLM", "RuntimeError: cutlass_scaled_mm_sm80_epilogue, scaled_mm_c2x.cu:89", "0.28.0"),
        ("0.28.0", "GlmMoeDsaForCausalLM", NO_DECODE, "0.27.0"),
        ("0.25.1", "Gemma4ForConditionalGeneration", "RuntimeError: a and b must have same reduction dim", "0.24.0"),
        ("0.31.0", "Llama4ForConditionalGeneration", NO_EMBEDDING, "0.27.1"),
        ("0.30.0", "LlamaForCausalLM", NO_EXPERTS, None),
        ("0.32.0", "LlamaForCausalLM", ILLEGAL, None),
    ],
    ids=range(12),
)
def test_explain_names_it_only_for_its_release_model_and_error(release, architecture, error, install):
    log = f"""INFO Resolved architecture: {architecture}
INFO Initializing a V1 LLM engine (v{release}) with config: model='m',
Traceback (most recent call last):
  File "/env/site-packages/vllm/v1/worker/gpu_worker.py", line 9, in determine_available_memory
  File "/env/site-packages/vllm/v1/worker/gpu_model_runner.py", line 9, in profile_run
{error}
"""
    text = str(doctor.explain(log).to_dict())
    assert text.count("A known issue") == bool(install)
    assert not install or (f"Go back to vLLM {install}," in text and f"pip install vllm=={install}" in text)
