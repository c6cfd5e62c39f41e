"""model.architecture, model.context, model.parallel, model.dtype and model.quantization."""

import json
import shlex

import pytest

from ..support import models as m
from ..support.hardware import A100, H100, T4, V100
from ..support.installs import write

SHORT = "--max-model-len 1024"
SMALL_AWQ = m.quantized(m.SMALL, "awq", bits=4, group_size=128, zero_point=True)
YARN = json.dumps(m.YARN | {"rope_theta": 1e6})

# Each faulty launch is followed by the nearest healthy one.
CASES = [
    (H100, m.UNKNOWN_TYPE, "", "model.architecture fail unknown-model-type"),
    (H100, m.REMOTE_CODE, "", "model.architecture fail needs-remote-code"),
    (H100, m.REMOTE_CODE, "--trust-remote-code", None),
    (H100, m.SMALL | {"architectures": ["NoSuchForCausalLM"]}, "", "model.architecture fail unsupported-architecture"),
    (H100, m.SMALL, "--hf-overrides.architectures+ Phi3SmallForCausalLM",
     "model.architecture fail unsupported-architecture"),
    (H100, m.SMALL | {"architectures": ["LlamaModel"]}, "", None),
    (H100, m.FALLBACK, "--model-impl vllm", "model.architecture fail unsupported-architecture"),
    (H100, m.FALLBACK, "", None),
    (H100, m.BERT, "--runner generate", "model.architecture fail wrong-runner"),
    (H100, m.BERT, "--runner pooling", None),
    (H100, m.QWEN_7B, "--max-model-len 32769", "model.context fail length-too-long"),
    (H100, m.QWEN_7B, "--max-model-len 32K", None),
    (H100, m.QWEN_7B, f"""--max-model-len 128K --hf-overrides '{{"rope_scaling": {YARN}}}'""",
     "model.context fail length-too-long"),
    (H100, m.QWEN_7B, f"""--max-model-len 128K --hf-overrides '{{"rope_parameters": {YARN}}}'""", None),
    (H100, m.LLAMA_8B, "--max-model-len 131073", "model.context fail length-too-long"),
    (H100, m.VICUNA_16K, "--max-model-len 16K", None),
    (H100, m.MISTRAL_7B, "--max-model-len 8K --disable-sliding-window", "model.context fail length-too-long"),
    (H100, m.MISTRAL_7B, "--max-model-len 8K", None),
    (H100, m.SMALL, "--no-enable-chunked-prefill --max-num-batched-tokens 2048", "model.context fail batch-too-small"),
    (H100, m.SMALL, "--max-num-batched-tokens 2048", None),
    (A100, m.QWEN_7B, "-tp 8", "model.parallel fail heads-indivisible"),
    (A100, m.QWEN_7B, "-tp 7", "model.parallel fail heads-indivisible"),
    (A100, m.QWEN_7B, "-tp 4 -pp 2", None),
    (A100, m.QWEN3_MOE, "-tp 8", None),
    (A100, m.SMALL | {"num_attention_heads": 24, "num_key_value_heads": 24, "vocab_size": 32768}, "-tp 3",
     "model.parallel fail size-indivisible"),
    (A100, SMALL_AWQ | {"intermediate_size": 13696}, "-tp 2", "model.parallel fail groups-split"),
    (A100, SMALL_AWQ, "-tp 2", None),
    (H100, m.quantized(m.QWEN3_MOE, "fp8", weight_block_size=[128, 128]), "-tp 4", "model.parallel fail groups-split"),
    (H100, m.quantized(m.QWEN3_MOE, "fp8", weight_block_size=[128, 128]), "-tp 2", None),
    (A100, m.BERT, "-pp 2", "model.parallel fail no-pipeline"),
    (A100, m.SMALL, "--enable-expert-parallel", "model.parallel fail no-experts"),
    (A100, m.QWEN3_MOE, "-tp 2 --enable-expert-parallel", None),
    (A100, m.SMALL, "-tp 8 -dcp 2", "model.parallel fail context-parallel"),
    (A100, m.QWEN3_MOE, "-tp 8 -dcp 2", None),
    (T4, m.SMALL, "--dtype bfloat16", "model.dtype fail bfloat16-unsupported"),
    (T4, m.SMALL, "", None),
    (H100, m.GEMMA2_9B, "--dtype half", "model.dtype fail float16-refused"),
    (H100, m.GEMMA2_9B, "", None),
    (H100, m.SMALL, "-q int4", "model.quantization fail unknown-method"),
    (H100, m.quantized(m.SMALL, "tomorrow"), "", "model.quantization fail unknown-method"),
    (H100, SMALL_AWQ, "-q gptq", "model.quantization fail method-mismatch"),
    (H100, m.SMALL, "-q awq", "model.quantization fail not-quantized"),
    (H100, m.SMALL, "-q FP8", None),
    (H100, SMALL_AWQ, "-q awq", "model.quantization fail dtype-mismatch"),
    (H100, SMALL_AWQ, "", None),
    (V100, SMALL_AWQ, "", "model.quantization fail gpu-too-old"),
    (T4, SMALL_AWQ, "", None),
    (T4, m.LLAMA_FP8, SHORT, "model.quantization fail gpu-too-old"),
    (A100, m.LLAMA_FP8, SHORT, None),
]  # fmt: skip


pytestmark = pytest.mark.usefixtures("any_amount_of_ram")


@pytest.mark.parametrize(("gpu", "config", "line", "problem"), CASES, ids=lambda value: str(value)[:40])
def test_verdict_and_first_flag(vllm, gpu, config, line, problem):
    vllm.with_gpus([gpu] * 8, "12.9")
    verdict = vllm.serve(config, *shlex.split(line))
    assert verdict.problems == dict([problem.split(" ", 1)] if problem else [])
    check_id = problem and problem.split()[0]
    if problem and (verdict.commands(check_id)[0] or "").startswith("--"):
        assert vllm.serve_with_fix(verdict, check_id, config, *shlex.split(line)).problems == {}


def test_a_longer_length_can_be_allowed(vllm):
    assert vllm.serve(m.SMALL, "--max-model-len", "16K", VLLM_ALLOW_LONG_MAX_MODEL_LEN="1").problems == {}


def test_a_sentence_transformer_has_its_own_length(vllm):
    write(m.write_model(vllm.cwd / "m", m.BERT), {"sentence_bert_config.json": '{"max_seq_length": 256}'})
    assert vllm.serve("m", "--max-model-len", "256").problems == {}
    assert vllm.serve("m", "--max-model-len", "257").problems == {"model.context": "fail length-too-long"}


def test_a_plugin_may_add_an_architecture(vllm):
    write(vllm.site, {"extra-1.dist-info/entry_points.txt": "[vllm.general_plugins]\nextra = extra:register\n"})
    assert vllm.serve(m.UNKNOWN_TYPE).status("model.architecture") == "skip"


def test_a_script_may_register_an_architecture(miniature):
    m.write_model(miniature.cwd / "m", m.UNKNOWN_TYPE)
    verdict = miniature.script("""
        from types import SimpleNamespace as Stub
        sys.modules["vllm.model_executor.models.registry"] = Stub(ModelRegistry=Stub(models={"TomorrowForCausalLM": 1}))
        if __name__ == "__main__": report(engine_args={"model": "m"})
    """)
    assert verdict.status("model.architecture") == "pass"


def test_an_asked_for_dtype_is_judged_without_the_model(vllm):
    verdict = vllm.with_gpus(T4, "12.9").serve("someone/not-cached", "--dtype", "bfloat16")
    assert verdict.problems == {"model.dtype": "fail bfloat16-unsupported"}


@pytest.mark.parametrize("value", [None, -1, 0, "many", [8], {"a": 1}, True, 1e999, 10**40, 0.5])
def test_settings_of_the_wrong_type_break_no_check(miniature, value):
    folder = m.write_model(miniature.cwd / "m", m.SMALL)
    names = {*m.QWEN3_NEXT, *m.DEEPSEEK_LITE, *m.GPT_OSS, *m.GLM_46V, "auto_map", "sliding_window_pattern"}
    for config in (dict.fromkeys(names, value), m.GPT_OSS | dict.fromkeys(sorted(names)[::2], value)):
        (folder / "config.json").write_text(json.dumps(config))
        assert not [problem for problem in miniature.serve("m", "-tp", "2").problems.values() if "error" in problem]
