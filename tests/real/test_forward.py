"""The rehearsal's forward passes, kernels and requests on real builds. No driver is present."""

import json
import os

import pytest

from benchmarks.published_folders import write_processor

from ..support import checkpoints, drawn_launches, hardware, installs, models, provision, rehearsing
from ..support.rehearsing import failed, went_through

pytestmark = pytest.mark.wheels

DUMMY = ("--load-format", "dummy", "--max-num-seqs", "8")
# The published sizes of GLM-4.5V, which has GLM-4.6V's architecture. The other sizes are Transformers' defaults.
GLM_45V = models.multimodal(
    "Glm4vMoeForConditionalGeneration",
    "glm4v_moe",
    models.decoder(None, "glm4v_moe_text", 46, 4096, 96, 8, 10944, 151552, 65536, head_dim=128)
    | {"partial_rotary_factor": 0.5, "rope_scaling": {"rope_type": "default", "mrope_section": [8, 12, 12]}}
    | {"n_routed_experts": 128, "moe_intermediate_size": 1408, "use_qk_norm": False},
    hidden_size=1536,
    intermediate_size=10944,
    num_heads=12,
    depth=24,
    temporal_patch_size=2,
    spatial_merge_size=2,
) | {
    f"{role}_token_id": number
    for role, number in (
        *(("image_start", 151339), ("image_end", 151340), ("video_start", 151341), ("video_end", 151342)),
        *(("image", 151363), ("video", 151364)),
    )
}
# The first three layers of DeepSeek V4 Flash.
DEEPSEEK_V4 = models.quantized(
    models.decoder("DeepseekV4ForCausalLM", "deepseek_v4", 3, 4096, 64, 1, 2048, 1024, 4096, head_dim=512)
    | {"hc_eps": 1e-6, "hc_mult": 4, "hc_sinkhorn_iters": 20, "hidden_act": "silu", "rms_norm_eps": 1e-6}
    | {"index_head_dim": 128, "index_n_heads": 64, "index_topk": 512, "sliding_window": 128}
    | {"n_routed_experts": 256, "n_shared_experts": 1, "num_experts_per_tok": 6, "num_hash_layers": 1}
    | {"moe_intermediate_size": 2048, "expert_dtype": "fp4", "norm_topk_prob": True, "swiglu_limit": 10.0}
    | {"scoring_func": "sqrtsoftplus", "topk_method": "noaux_tc", "routed_scaling_factor": 1.5}
    | {"o_groups": 8, "o_lora_rank": 1024, "q_lora_rank": 1024, "qk_rope_head_dim": 64, "compress_ratios": [0, 0, 4]}
    | {"rope_theta": 10000, "compress_rope_theta": 160000, "rope_scaling": models.YARN},
    "fp8",
    activation_scheme="dynamic",
    scale_fmt="ue8m0",
    weight_block_size=[128, 128],
)
# Two kernels that are too large for any GPU. One is an autotuner's first choice, and the other has a fallback.
WORKER = """
import torch, triton, triton.language as tl
from vllm.v1.worker import gpu_worker

@triton.jit
def square(x, K: tl.constexpr):
    at = x + tl.arange(0, 16)[:, None] * K + tl.arange(0, K)[None, :]
    tl.store(x + tl.arange(0, 16), tl.sum(tl.dot(tl.load(at), tl.trans(tl.load(at + 16 * K))), 0))

tuned = triton.autotune([triton.Config({"K": size}) for size in (4096, 32)], key=[])(square)

class Worker(gpu_worker.Worker):
    def initialize_from_config(self, config):
        x = torch.empty(2**20, dtype=torch.float16, device="cuda")
        tuned[(1,)](x)
        try:
            square[(1,)](x, 4096)
        except triton.OutOfResources:
            square[(1,)](x, 64)
        super().initialize_from_config(config)
"""
# vLLM asserts that a batch is no larger than its limit.
OVERSIZED_WARM_UP = """
import torch
from vllm.v1.worker import gpu_worker

class Worker(gpu_worker.Worker):
    def compile_or_warm_up_model(self):
        {before}
        self.model_runner._dummy_run(10**6)
"""


def rehearse(version, gpu, folder, *arguments, env=None, options=()):
    options = ("--rehearse", "--assume-gpu", gpu, "--skip", "toolchain", *options)
    return rehearsing.judge(provision.vllm_python(version), folder, ["model", *arguments], env, options)


def write_config(folder, config):
    """A model for dummy weights."""
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    write_processor(folder, config)


def kernels(verdict):
    return {each["name"]: each for each in verdict.document["rehearsal"]["kernels"]}


def test_the_shared_memory_of_a_public_crash(tmp_path):
    """vllm-project/vllm issue 36802: Gemma 3 4B on T4s, "Required: 81920, Hardware limit: 65536"."""
    names = {"architectures": ["Gemma3ForCausalLM"], "model_type": "gemma3_text", "torch_dtype": "bfloat16"}
    config = models.GEMMA3_4B["text_config"] | names | {"num_hidden_layers": 6, "vocab_size": 1024}
    write_config(tmp_path / "model", config)
    verdict = rehearse("0.26.0", "T4", tmp_path, *DUMMY, "--max-model-len", "4096")
    assert failed(verdict) == ["model.kernels shared-memory-too-small"], verdict.document
    assert kernels(verdict)["kernel_unified_attention"]["shared_bytes"] == 81920
    assert "65,536" in verdict["model.kernels"]["summary"]


def test_a_kernel_that_does_not_compile_and_the_flag_that_avoids_it(tmp_path):
    checkpoints.write(tmp_path / "model")
    env = {"VLLM_ATTENTION_BACKEND": "TRITON_ATTN"}
    verdict = rehearse("0.12.0", "A100", tmp_path, "--kv-cache-dtype", "fp8", env=env)
    assert failed(verdict) == ["model.kernels kernel-uncompilable"], verdict.document
    assert "fp8e4nv not supported" in verdict.text("model.kernels")
    assert verdict.commands("model.kernels")[0] == "--kv-cache-dtype auto"


def test_a_kernel_that_the_start_gets_round_is_no_failure(tmp_path):
    checkpoints.write(tmp_path / "model")
    (tmp_path / "own_worker.py").write_text(WORKER)
    env = {"PYTHONPATH": f"{rehearsing.REPOSITORY}:{tmp_path}"}
    verdict = rehearse("0.12.0", "L4", tmp_path, "--worker-cls", "own_worker.Worker", env=env)
    assert (verdict.failures, verdict.document["rehearsal"]["steps"][-3]) == ([], "warm-up")
    assert 0 < kernels(verdict)["square"]["shared_bytes"] <= 2**13


@pytest.mark.parametrize(("before", "failures"), [("pass", 1), ("torch.empty(1, device='cuda').item()", 0)])
def test_an_error_in_the_warm_up_counts_unless_a_value_was_made_up(tmp_path, before, failures):
    checkpoints.write(tmp_path / "model")
    (tmp_path / "own_worker.py").write_text(OVERSIZED_WARM_UP.format(before=before))
    env = {"PYTHONPATH": f"{rehearsing.REPOSITORY}:{tmp_path}"}
    verdict = rehearse("0.12.0", "L4", tmp_path, "--worker-cls", "own_worker.Worker", env=env)
    assert len(verdict.failures) == failures, (verdict.failures, verdict.document["unjudged"])
    assert verdict.document["rehearsal"]["steps"].count("forward") == 1 and "AssertionError" in str(verdict.document)


def test_an_encoder_reaches_ptx_that_a_text_model_does_not(stock):
    """A reported crash: GLM-4.6V on four Hopper GPUs with a CUDA 12.8 driver, in this op of this library."""
    machine, flags = stock("0.12.0", [hardware.H100] * 4, "12.8"), ("-tp", "4", "--load-format", "dummy")
    machine.with_mounts("ip link set lo up").options.append("--rehearse")
    machine.env["PYTHONPYCACHEPREFIX"] = str(provision.ROOT / "bytecode")
    write_config(machine.cwd / "vision", GLM_45V)
    verdict = machine.serve("vision", *flags, "--trust-remote-code", "--max-model-len", "16384")
    assert failed(verdict) == ["driver.ptx ptx-too-new"], verdict.document
    assert "reached _vllm_fa2_C::varlen_fwd in _vllm_fa2_C" in verdict.text("driver.ptx")

    write_config(machine.cwd / "text", checkpoints.TINY)
    verdict = machine.serve("text", *flags)
    assert went_through(verdict) and verdict.status("driver.ptx") == "pass", verdict.document
    assert kernels(verdict)["_vllm_fa3_C::fwd"]["library"] == "_vllm_fa3_C"


@pytest.mark.parametrize("version", ["0.12.0", "0.35.0"])
def test_experts_on_data_parallel_ranks_with_asynchronous_scheduling(tmp_path, version):
    checkpoints.write(tmp_path / "model", checkpoints.TINY_MOE)
    flags = ("--data-parallel-size", "2", "--enable-expert-parallel", "--async-scheduling", "--enforce-eager")
    verdict = rehearse(version, "2xH200", tmp_path, *flags)
    assert went_through(verdict), verdict.document["unjudged"]


def test_the_first_pipeline_stage_runs_its_attention(tmp_path):
    checkpoints.write(tmp_path / "model")
    verdict = rehearse("0.35.0", "2xH200", tmp_path, "-pp", "2", "--enforce-eager")
    (reason,) = rehearsing.unjudged(verdict)
    assert verdict.failures == [] and "the first token would come from the last stage" in reason
    assert "_vllm_fa3_C::fwd" in kernels(verdict)


def test_the_kernels_of_tilelang_and_humming_are_noted(tmp_path):
    write_config(tmp_path / "model", DEEPSEEK_V4)
    verdict = rehearse("0.35.0", "H200", tmp_path, *DUMMY, "--kv-cache-dtype", "fp8", "--enforce-eager")
    assert went_through(verdict), (verdict.failures, verdict.document["unjudged"])
    assert {"tilelang", "humming"} <= {each["library"] for each in kernels(verdict).values()}


def test_nvfp4_experts_on_blackwell_download_nothing(tmp_path):
    sizes = {"hidden_size": 1024, "head_dim": 128, "num_experts": 16, "moe_intermediate_size": 512}
    config = models.quantized(
        checkpoints.TINY_MOE | sizes, "modelopt", quant_algo="NVFP4", group_size=16, ignore=["lm_head"]
    )
    write_config(tmp_path / "model", config)
    toolkit = installs.toolkit(tmp_path / "cuda", "13.0")  # Without nvcc, vLLM does not choose FlashInfer.
    env = {"CUDA_HOME": str(toolkit), "PATH": f"{toolkit}/bin:{os.defpath}:/usr/sbin"}
    verdict = rehearse("0.26.0", "B200", tmp_path, *DUMMY, "--enforce-eager", env=env)
    assert went_through(verdict), (verdict.failures, verdict.document["unjudged"])
    assert any("fused_moe_trtllm" in name for name in kernels(verdict)), [*kernels(verdict)]


def test_sources_that_flashinfer_generates_stay_out_of_its_install(tmp_path):
    sizes = {"hidden_size": 1024, "head_dim": 128, "num_experts": 16, "moe_intermediate_size": 512}
    blocks = {"activation_scheme": "dynamic", "weight_block_size": [128, 128]}
    write_config(tmp_path / "model", models.quantized(checkpoints.TINY_MOE | sizes, "fp8", **blocks))
    toolkit = installs.toolkit(tmp_path / "cuda", "12.9")
    env = {"CUDA_HOME": str(toolkit), "PATH": f"{toolkit}/bin:{os.defpath}:/usr/sbin"}
    verdict = rehearse(
        "0.12.0", "H200", tmp_path, *DUMMY, "--enforce-eager", env=env | {"VLLM_USE_FLASHINFER_MOE_FP8": "1"}
    )
    assert went_through(verdict), (verdict.failures, verdict.document["unjudged"])
    assert "fused_moe_90" in kernels(verdict)
    assert not [*provision.vllm_site("0.12.0").glob("flashinfer/data/csrc/**/cutlass_instantiations")]


def test_flash_attention_4_is_set_up_for_the_assumed_gpu(tmp_path):
    checkpoints.write(tmp_path / "model")
    verdict = rehearse("0.35.0", "H200", tmp_path, "--attention-config.flash_attn_version", "4", "--enforce-eager")
    assert went_through(verdict), (verdict.failures, verdict.document["unjudged"])
    assert any("Sm90" in name for name in kernels(verdict)), [*kernels(verdict)]


def test_an_encoder_decoder_model_generates_tokens(tmp_path):
    """Transformers' defaults are the sizes of Whisper tiny."""
    write_config(
        folder := tmp_path / "model", {"architectures": ["WhisperForConditionalGeneration"], "model_type": "whisper"}
    )
    checkpoints.write_tokenizer(folder, tokenizer_class="WhisperTokenizer")
    (folder / "preprocessor_config.json").write_text(json.dumps({"feature_extractor_type": "WhisperFeatureExtractor"}))
    verdict = rehearse("0.35.0", "H100", tmp_path, *DUMMY, "--enforce-eager")
    assert went_through(verdict) and "warm-up" in verdict.document["rehearsal"]["steps"], verdict.document


def test_a_tool_parser_of_another_model(tmp_path):
    """A real start of this CPU engine answers with 501."""
    checkpoints.write(tmp_path / "model")
    arguments = ["model", *drawn_launches.SMALL_ENGINE, "--enable-auto-tool-choice", "--tool-call-parser", "openai"]
    verdict = rehearsing.judge(provision.cpu_engine_python(), tmp_path, arguments)
    assert verdict.failures == [] and verdict["launch.requests"]["code"] == "request-fails", verdict.document
    assert "501" in verdict["launch.requests"]["summary"]
