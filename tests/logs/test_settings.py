"""Errors that are about the launch's own settings."""

import shlex

import pytest

from vllm_doctor import doctor

from .test_stages import LOADING, ODD, traceback

NARROW = (
    "ValueError: Failed to find a kernel that can implement the WNA16 linear layer. Reasons:\n"
    " MarlinLinearKernel cannot implement due to: Weight output_size_per_partition = {} is not divisible by "
    "min_thread_n = 64."
)


def first(arguments, frames, error):
    logged = f"INFO 01-02 03:04:05 [a.py:1] non-default args: {arguments!r}\n" if arguments is not None else ""
    return doctor.explain(logged + traceback(frames, error)).results[0]


@pytest.mark.parametrize(
    ("arguments", "error", "command"),
    [
        ({"scheduling_policy": "prio"}, "KeyError: 'prio'", None),
        ({"moe_backend": "tritn"}, "ValueError: Unknown kernel: tritn. Valid: triton, cutlass", "--moe-backend triton"),
        (
            None,
            "KeyError: \"Reasoning parser 'qwen_3' not found. Available: glm45, qwen3\"",
            "--reasoning-parser qwen3",
        ),
        (None, "error: argument --dtype: invalid choice: 'Half' (choose from 'auto', 'half')", "--dtype half"),
    ],
)
def test_a_refused_value_is_traced_to_its_flag(arguments, error, command):
    result = first(arguments, ["vllm/a.py f"], error)
    assert (result.id, result.code, result.fixes[0].command) == ("launch.arguments", "bad-value", command)


@pytest.mark.parametrize("error", ["KeyError: 'mine'", "ValueError: Unknown layer 'other'", "OSError: 'fcfs' is odd"])
def test_a_value_that_no_flag_chose_is_not(error):
    logged = "INFO non-default args: {'model': 'mine', 'scheduling_policy': 'fcfs'}\n"
    assert doctor.explain(logged + traceback(["vllm/a.py f"], error)).results == ()


def test_a_refusal_names_the_settings_that_the_launch_has():
    error = "ValueError: Async scheduling does not work with pipeline_parallel_size > 1 or with enable_lora."
    result = first({"async_scheduling": True, "pipeline_parallel_size": 2, "seed": 1}, ["vllm/a.py f"], error)
    assert [(fix.text, fix.command) for fix in result.fixes[:2]] == [
        ("Leave --pipeline-parallel-size out.", None),
        ("Turn off the feature that it is about.", "--no-async-scheduling"),
    ]


@pytest.mark.parametrize(
    ("sentence", "command"),
    [
        ("Please set VLLM_USE_ODD=0 to go on.", "export VLLM_USE_ODD=0"),
        ("Try --block-size 64.", "--block-size 64"),
        ("Run `pip install -U 'timm>=1.0'`.", "python -m pip install -U 'timm>=1.0'"),
        ("Please unset VLLM_USE_ODD=1.", None),
        ("Do not set VLLM_USE_ODD=1.", None),
        ("Cannot use --enable-lora here.", None),
        ("Run pip install git+https://example.com/a.git", None),
        ("For debugging consider passing CUDA_LAUNCH_BLOCKING=1", None),
    ],
)
def test_what_the_error_itself_advises(sentence, command):
    fixes = first(None, [LOADING], f"RuntimeError: That is odd.\n{sentence}").fixes
    assert [fix.command for fix in fixes if "itself advises" in fix.text] == ([command] if command else [])


def test_a_stage_names_only_the_flags_that_the_launch_has():
    fixes = first({"kv_cache_dtype": "fp8", "seed": 1}, ["vllm/v1/attention/backends/a.py __init__"], ODD).fixes
    assert fixes[0].text == "Start once without --kv-cache-dtype, which chooses this code."


@pytest.mark.parametrize(
    ("size", "share", "check", "command"),
    [
        (4, 32, "model.parallel", "--tensor-parallel-size 2 --pipeline-parallel-size 2"),
        (8, 176, "model.parallel", "--tensor-parallel-size 2 --pipeline-parallel-size 4"),
        (2, 48, "model.quantization", None),
        (1, 32, "model.quantization", None),
    ],
)
def test_the_split_is_blamed_only_where_another_one_works(size, share, check, command):
    result = first({"tensor_parallel_size": size}, [], NARROW.format(share))
    assert (result.id, result.fixes[0].command) == (check, command)


@pytest.mark.parametrize(
    ("rest", "is_command"),
    [("serve org/m", True), ("-f /dev/null", True), ("-m vllm.entrypoints.api_server", True), ("shuffle", False)],
)
def test_a_command_after_the_entry_point(rest, is_command):
    result = doctor.explain(f"vllm: error: unrecognized arguments: {rest}")["launch.arguments"]
    assert ("--entrypoint" in result.fixes[0].command) == is_command


def test_a_shell_that_was_taken_for_the_model():
    error = "OSError: bash is not a local folder and is not a valid model identifier"
    assert first({"model_tag": "bash"}, [], error).code == "command-as-arguments"
    assert first({"model_tag": "org/bash"}, [], error).code == "model-missing"


def test_a_script_gets_keywords():
    error = "ValueError: Bfloat16 is only supported on GPUs with compute capability of at least 8.0."
    assert first(None, ["vllm/entrypoints/llm.py __init__"], error).fixes[0].command == "dtype='float16'"


def test_a_hip_error_gets_a_build_for_that_gpu():
    log = "Device: gfx1151\nRuntimeError: HIP error: invalid device function"
    assert "PYTORCH_ROCM_ARCH=gfx1151" in doctor.explain(log)["gpu.arch"].fixes[0].text


def test_lists_and_a_template_with_line_ends_keep_the_other_flags():
    arguments = {
        "model": "m",
        "chat_template": "{{ 'a' }}\n\"b\"",
        "allowed_origins": ["a"],
        "middleware": ["a.A", "b.B"],
    }
    fix = first(arguments, [LOADING], ODD).fixes[-1]
    assert shlex.split(fix.command)[5:] == [
        "m",
        "--allowed-origins",
        '["a"]',
        "--middleware",
        "a.A",
        "--middleware",
        "b.B",
    ]
    assert fix.text.endswith("--chat-template.")


@pytest.mark.parametrize(
    ("error", "words"),
    [
        ("KeyError: 'base_model.model.lm_head.weight'", "LoRA adapter still attached"),
        ("ValueError: There is no module or parameter named '_orig_mod' in Llama", "trainer's wrapper"),
        ("KeyError: 'layers.0.mlp.down_proj.qweight'", "quantized tensor"),
        ("KeyError: 'layers.0.mlp.down_proj.weight'", "has no such parameter"),
    ],
)
def test_a_tensors_name_tells_where_it_came_from(error, words):
    assert words in first(None, [LOADING], error).summary
