"""The figures of model.fit, on the catalogue's releases. benchmarks/memory.py holds them against real starts."""

import json
import shlex

import pytest

from vllm_doctor import doctor

from ..support import checkpoints
from ..support import models as m
from ..support import published as p

GIB = 2**30


@pytest.fixture
def fit(tmp_path):
    def judge(config, line="", gpu="H100", release="0.19.0", env=""):
        (tmp_path / "config.json").write_text(json.dumps(config))
        command = [*env.split(), "vllm", "serve", tmp_path, "--load-format=dummy", *shlex.split(line)]
        report = doctor.check(command=command, assume_gpu=gpu, assume_vllm=release)
        assert not [each for each in report.results if each.status == "error"]
        return report["model.fit"]

    return judge


def gib(result, name):
    return result.figures[f"{name}_bytes"] / GIB


def one_request(result):
    return float(result.evidence[-1].partition("K cache ")[2].split()[0].replace(",", ""))


# Logged in llm-d's starts (llm-d-incubation/llm-d-planner), at 0.95 of an H100 and a length of 8,192.
@pytest.mark.parametrize(
    ("name", "line", "weights", "cache", "tokens"),
    [
        ("Llama-3.1-8B-Instruct", "", 14.99, 58.11, 476016),
        ("Qwen2.5-72B-Instruct", "-tp 2", 67.8, 3.04, 19920),
        ("gemma-3-12b-it", "", 23.31, 47.72, 130304),
    ],
)
def test_published_starts(fit, name, line, weights, cache, tokens):
    result = fit(p.BY_NAME[name], f"{line} --max-model-len 8192 --gpu-memory-utilization 0.95")
    assert result.status == "pass" and f"{result.figures['cache_tokens']:,} tokens" in result.summary
    assert (gib(result, "weights"), gib(result, "cache")) == pytest.approx((weights, cache), rel=0.005)
    assert result.figures["cache_tokens"] == pytest.approx(tokens, rel=0.005)


@pytest.mark.parametrize(("release", "graphs_count"), [("0.19.0", False), ("0.26.0", True), ("0.35.0", True)])
def test_the_figures_add_up(fit, release, graphs_count):
    result = fit(m.LLAMA_8B, release=release)
    taken = sum(gib(result, name) for name in ("weights", "activation", "overhead", "cache"))
    assert gib(result, "budget") == pytest.approx(taken + gib(result, "graph") * graphs_count)
    assert result.to_dict()["figures"]["longest_request"] == 131072
    assert fit(m.LLAMA_8B, "--enforce-eager", release=release).figures["graph_bytes"] == 0


def test_r1_cannot_load_on_eight_h100s(fit):
    result = fit(p.R1, "-tp 8", "8xH100", "0.12.0")
    assert (result.status, result.code) == ("fail", "weights-too-large")
    assert gib(result, "weights") == pytest.approx(79.5, abs=0.3) and result.figures["cache_tokens"] == 0


def test_chunked_layers_slide_only_from_0_14(fit):
    assert one_request(fit(p.SCOUT, "-tp 8", release="0.12.0")) == 240
    assert one_request(fit(p.SCOUT, "-tp 8", release="0.19.0")) == pytest.approx(60.3, abs=0.1)
    asked = "VLLM_ALLOW_CHUNKED_LOCAL_ATTN_WITH_HYBRID_KV_CACHE=0"
    assert one_request(fit(p.SCOUT, "-tp 8", release="0.19.0", env=asked)) == 240


def test_glm_5_gets_an_fp8_cache_on_b200(fit):
    chosen, refused = (fit(p.GLM_5, f"-tp 8 {line}", "8xB200", "0.35.0") for line in ("", "--kv-cache-dtype bfloat16"))
    # 43.9 GiB of latents, and the indexers' keys.
    assert (chosen.status, one_request(chosen)) == ("pass", 46.6)
    assert refused.status != "pass" and one_request(refused) == 90.5


def test_replicas_each_have_the_whole_attention(fit):
    split, replicas = (fit(p.R1, line, "8xH200", "0.35.0") for line in ("-tp 8", "-dp 8 --enable-expert-parallel"))
    assert gib(replicas, "weights") - gib(split, "weights") == pytest.approx(16.6, abs=0.5)
    assert (split.status, replicas.status) == ("pass", "pass")


def test_dummy_weights_take_room_too(fit):
    assert fit(p.LLAMA_405B, gpu="1xH100", release="0.35.0").code == "weights-too-large"


@pytest.mark.parametrize("release", ["0.12.0", "0.35.0"])
def test_expert_parallelism_is_offered_and_offload_is_not(fit, release):
    commands = [fix.command for fix in fit(p.QWEN3_CODER, release=release).fixes]
    assert commands[0].startswith("--tensor-parallel-size 8 --enable-expert-parallel") and "offload" not in str(
        commands
    )
    assert {fit(p.QWEN3_CODER, command, release=release).status for command in commands} == {"pass"}


def test_the_last_stage_of_a_pipeline_is_the_fullest(fit):
    even = fit(m.LLAMA_8B, "-pp 4")
    assert gib(even, "weights") == pytest.approx(4.26, abs=0.01)
    uneven = fit(m.LLAMA_8B, "-pp 4", env="VLLM_PP_LAYER_PARTITION=4,20,4,4")
    assert gib(uneven, "weights") == pytest.approx(8.16, abs=0.01)


def test_adapters_slots_count(fit):
    plain, slots = (fit(m.LLAMA_8B, line) for line in ("", "--enable-lora --max-loras 8 --max-lora-rank 64"))
    # An adapter of rank 64 on every matrix of this model has 167,772,160 numbers.
    assert slots.figures["weights_bytes"] - plain.figures["weights_bytes"] == 8 * 2 * 167_772_160


def test_a_draft_counts(fit, tmp_path_factory):
    config = checkpoints.TINY | {
        "vocab_size": 128256,
        "hidden_size": 2048,
        "num_hidden_layers": 16,
        "hidden_act": "silu",
    }
    draft = checkpoints.write(tmp_path_factory.mktemp("draft"), config)
    asked = json.dumps({"method": "draft_model", "model": str(draft), "num_speculative_tokens": 2})
    plain, drafted = (fit(m.LLAMA_8B, line) for line in ("", f"--speculative-config '{asked}'"))
    size = sum(file.stat().st_size for file in draft.glob("*.safetensors"))
    assert drafted.figures["weights_bytes"] - plain.figures["weights_bytes"] == pytest.approx(size, rel=0.001)
    assert one_request(drafted) == 16 + 8


def test_the_predictor_counts_only_where_it_is_used(fit):
    asked = """--speculative-config '{"method": "mtp", "num_speculative_tokens": 1}'"""
    plain, predicting = (fit(p.R1, f"-tp 8 {line}", "8xH200", "0.35.0") for line in ("", asked))
    assert gib(predicting, "weights") - gib(plain, "weights") == pytest.approx(1.34, abs=0.02)


def test_each_sequence_needs_a_block_for_its_state(fit):
    line = "-tp 4 --max-model-len 4096 --max-num-seqs 32768 --max-num-batched-tokens 32768"
    config = p.QWEN3_NEXT | {"vocab_size": 1024}
    result = fit(config, line, release="0.26.0")
    assert (result.status, result.code) == ("fail", "too-many-sequences")
    for release, more in (("0.26.0", result.fixes[0].command), ("0.26.0", "--enforce-eager"), ("0.19.0", "")):
        assert fit(config, f"{line} {more}", release=release).status == "pass"


def test_graphs_need_room_beside_the_share_before_0_20(fit):
    result = fit(m.LLAMA_8B, "--gpu-memory-utilization 0.99")
    assert (result.status, result.code) == ("warn", "no-room-for-graphs")
    assert {fit(m.LLAMA_8B, f"--gpu-memory-utilization 0.99 {fix.command}").status for fix in result.fixes} == {"pass"}
    assert fit(m.LLAMA_8B, "--gpu-memory-utilization 0.99", release="0.26.0").status == "pass"


@pytest.mark.parametrize("release", ["0.12.0", "0.19.0", "0.35.0"])
def test_an_offered_length_has_a_margin_and_a_failure_has_one_too(fit, release):
    failed = fit(m.LLAMA_8B, gpu="1xL4", release=release)
    offered, longest = int(failed.fixes[0].command.split()[1]), failed.figures["longest_request"]
    statuses = [
        fit(m.LLAMA_8B, f"--max-model-len {n}", "1xL4", release).status for n in (offered, longest, 2 * longest)
    ]
    assert statuses == ["pass", "warn", "fail"] and 0.7 * longest < offered < longest


@pytest.mark.parametrize(("gpu", "usable"), [("H100", 79.19), ("L4", 22.03), ("GB200", 184.31)])
def test_the_driver_keeps_a_share(fit, gpu, usable):
    """As vLLM logs these GPUs."""
    assert gib(fit(m.SMALL, "--gpu-memory-utilization 0.5", gpu, "0.26.0"), "budget") == pytest.approx(
        usable / 2, abs=0.01
    )
