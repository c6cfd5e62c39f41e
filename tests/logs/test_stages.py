"""Errors that no signature knows, named by where they were raised."""

# ruff: noqa: E501
import json
import shlex

import pytest

from scripts.catalogue.messages import raised_in
from vllm_doctor import doctor
from vllm_doctor.formats.log_stream import BLOCK
from vllm_doctor.logs.messages import messages
from vllm_doctor.logs.stages import stage_of_place, stages

from ..support import provision

ODD = "AttributeError: 'NoneType' object has no attribute 'odd'"
LOADING = "vllm/model_executor/models/llama.py load_weights"
# The check, or the words of a note; the stage; its frames; the error.
CASES = [
    ("model.adapters", "adapter-unsuited", ["vllm/lora/worker_manager.py _load_adapter"], "FileNotFoundError: [Errno 2] No such file or directory: '/a/adapter_config.json'"),
    ("model.draft", "draft-unsuited", ["vllm/config/speculative.py __post_init__", "vllm/transformers_utils/config.py get_config"], "HFValidationError: Repo id must be in the form"),
    ("launch.features", "class-missing", ["vllm/utils/import_utils.py resolve_obj_by_qualname", "importlib/__init__.py import_module"], "ModuleNotFoundError: No module named 'mine'"),
    ("launch.features", "file-missing", ["uvicorn/config.py create_ssl_context"], "FileNotFoundError: [Errno 2]"),
    ("launch.environment", "bad-variable", ["prometheus_client/mmap_dict.py __init__"], "FileNotFoundError: [Errno 2]"),
    ("model.tokenizer", "processor-unloadable", ["vllm/transformers_utils/processor.py get_processor"], ODD),
    ("model.tokenizer", "tokenizer-unloadable", ["vllm/tokenizers/registry.py get_tokenizer", "json/decoder.py decode"], "json.decoder.JSONDecodeError: Expecting value"),
    ("launch.arguments", "bad-value", [], "ValidationError: 1 validation error for LoRAConfig"),
    ("model.draft", "while-drafting", ["vllm/v1/spec_decode/eagle.py load_model", LOADING], ODD),
    ("launch.features", "in-connector", ["vllm/distributed/kv_transfer/kv_connector/factory.py create_connector"], "OSError: odd"),
    ("model.architecture", "in-fallback", ["vllm/multimodal/profiling.py get", "vllm/model_executor/models/transformers/multimodal.py get_max_image_tokens"], ODD),
    ("model.tokenizer", "in-processor", ["vllm/multimodal/processing/context.py call_hf_processor"], ODD),
    ("model.tokenizer", "in-tokenizer", ["transformers/tokenization_utils_base.py __init__"], ODD),
    ("model.weights", "while-loading", [LOADING], ODD),
    ("model.quantization", "in-quantizer", ["vllm/model_executor/layers/quantization/fp8.py create_weights"], ODD),
    ("model.attention", "in-attention", ["vllm/v1/attention/backends/flashinfer.py __init__"], "AssertionError"),
    ("model.kernels", "in-kernel", ["vllm/_custom_ops.py scaled_mm"], ODD),
    ("model.kernels", "in-kernel", [], "cutlass._site.<locals>.OddError: odd"),
    ("model.architecture", "in-config", ["transformers/configuration_utils.py from_dict"], ODD),
    ("model.architecture", "while-building", ["vllm/model_executor/models/llama.py __init__"], ODD),
    ("launch.environment", "in-variable", ["vllm/envs.py <lambda>"], "ValueError: could not convert string to float"),
    ("launch.arguments", "in-arguments", ["vllm/config/parallel.py __post_init__"], "ValueError: odd"),
    ("launch.arguments", "in-arguments", [], "KeyError: Argument odd should be resolved by ModelConfig"),
    ("launch.environment", "bad-logging", ["vllm/logger.py _configure_vllm_root_logger", "logging/__init__.py _checkLevel"], "ValueError: Unknown level: 'LOUD'"),
    ("model.files", "hub-error", ["vllm/tokenizers/registry.py get_tokenizer", "huggingface_hub/utils/_http.py hf_raise_for_status"], "huggingface_hub.errors.HfHubHTTPError: 429 Too Many Requests"),
    ("install.versions", "requirement-unmet", [], "RuntimeError: This needs timm. Run `pip install timm`."),
    ("laying out the KV cache", "in-cache-layout", ["vllm/v1/core/kv_cache_utils.py unify"], "OSError: odd"),
    ("workers were communicating", "while-connecting", ["vllm/distributed/device_communicators/pynccl.py all_reduce"], "RuntimeError: NCCL error: unhandled system error"),
    ("torch.compile", "while-compiling", ["torch/_dynamo/utils.py run"], ODD),
    ("capturing CUDA graphs", "while-capturing", ["vllm/v1/worker/gpu_model_runner.py capture_model"], "OSError: odd"),
    ("first time", "in-trial-run", ["vllm/v1/worker/gpu_model_runner.py profile_run"], "OSError: odd"),
]  # fmt: skip


def traceback(frames, error, prefix=""):
    lines = ["Traceback (most recent call last):"]
    for path, function in map(str.split, frames):
        lines += [f'  File "/env/site-packages/{path}", line 9, in {function}', "    go()"]
    if error.startswith(("ValueError", "NotImplementedError", "AssertionError: The")) and frames:
        lines[-1] = "    raise error"
    return "".join(f"{prefix}{line}\n" for line in (*lines, error))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[1])
def test_an_error_is_named_by_its_stage(case):
    expected, code, frames, error = case
    report = doctor.explain(traceback(frames, error))
    if " " in expected or expected == "torch.compile":
        assert (report.results, report.exit_status) == ((), 0) and expected in report.notes[1]
    else:
        assert [(each.id, each.code, each.status) for each in report.results] == [(expected, code, "fail")]
        assert error in report.results[0].evidence[0] and "--rehearse" in report.results[0].fixes[-1].command


@pytest.mark.parametrize("case", [case for case in CASES if "Repo id" not in case[3]], ids=lambda case: case[1])
def test_an_error_that_the_start_survived_is_none(case):
    served = "INFO:     Application startup complete.\nINFO Avg generation throughput: 1.0\n"
    assert not [each for each in doctor.explain(traceback(*case[2:]) + served).results if each.code == case[1]]


def test_every_stage_has_a_case():
    assert {each.code for each in stages()} - {case[1] for case in CASES} == {"tensor-refused"}


def test_a_guess_is_worded_as_one():
    report = doctor.explain(traceback([LOADING], ODD))
    assert str(report).endswith("LIKELY CAUSE: model.weights, based on where the error at line 4 was raised.")
    assert "does not show the exact cause" in report["model.weights"].summary


def test_an_unknown_error_acquits_nothing():
    assert "host, install or launch may still be at fault" in str(
        doctor.explain(traceback(["mine.py f"], "a.<locals>.OddError: 1"))
    )


def test_one_request_is_no_stage_of_the_start():
    frames = ["starlette/routing.py app", "vllm/multimodal/processing/context.py call_hf_processor"]
    assert doctor.explain(traceback(frames, ODD)).results == ()


def test_a_package_that_a_named_class_imports_is_not_that_class():
    frames = ["vllm/utils/import_utils.py resolve_obj_by_qualname", "vllm/v1/worker/gpu_worker.py <module>"]
    assert doctor.explain(traceback(frames, "ModuleNotFoundError: No module named 'numba'")).blocking == (
        "install.versions",
    )


def test_the_frames_of_a_chained_exception_count():
    chained = "\nDuring handling of the above exception, another exception occurred:\n\n"
    inner, outer = traceback(["mine.py f"], ODD), traceback([LOADING], "RuntimeError: odd")
    assert doctor.explain(inner + chained + outer).blocking == ("model.weights",)
    assert doctor.explain(inner + outer).blocking == ()


def test_another_workers_frames_do_not():
    own, other = traceback(["mine.py f"], ODD, "(A pid=1) "), traceback([LOADING], "", "(B pid=2) ")
    log = "".join(line for pair in zip(other.splitlines(True), own.splitlines(True), strict=True) for line in pair)
    assert doctor.explain(log).blocking == ()


@pytest.mark.parametrize("prefix", ["12:", '2026,"', "[1,0]<stderr>:", "(W pid=1) ERROR 01-02 03:04:05 [x.py:1] "])
@pytest.mark.parametrize("lead", [0, BLOCK - 200])
def test_frames_are_found_behind_a_prefix_and_across_blocks(prefix, lead):
    log = "loading\n" * (lead // 8) + traceback([LOADING, *["mine.py f"] * 9], ODD, prefix) + "ending\n" * 999
    assert doctor.explain(log).blocking == ("model.weights",)


def test_the_rehearsal_is_that_of_the_logged_launch():
    arguments = (
        "{'model_tag': 'my model; ls', 'api_key': ['hunter2x'], 'tensor_parallel_size': 2, 'enable_prefix_caching': False, "
        "'served_model_name': ['a', 'b'], 'limit_mm_per_prompt': {'image': 0}, 'trust_remote_code': True, "
        "'compilation_config': {'mode': <CompilationMode.NONE: 0>}, 'kv_transfer_config': KVTransferConfig(kv_rank=1)}"
    )
    report = doctor.explain(f"INFO 01-02 03:04:05 [x.py:1] non-default args: {arguments}\n{traceback([LOADING], ODD)}")
    fix = report["model.weights"].fixes[-1]
    assert shlex.split(fix.command) == [
        *("vllm-doctor", "--rehearse", "--", "vllm", "serve", "my model; ls", "--tensor-parallel-size", "2"),
        *("--no-enable-prefix-caching", "--served-model-name", "a", "b", "--limit-mm-per-prompt", '{"image": 0}'),
        "--trust-remote-code",
    ]
    assert fix.text.endswith("--compilation-config, --kv-transfer-config.") and "hunter2x" not in json.dumps(
        report.to_dict()
    )


@pytest.mark.parametrize("arguments", ["{'model': 'm", "{" * 999 + "}" * 999, "{**a, 1: 2}", "{'a': 1e999}", "{\0}"])
def test_arguments_that_cannot_be_read_leave_a_placeholder(arguments):
    report = doctor.explain(f"INFO non-default args: {arguments}\n{traceback([LOADING], ODD)}")
    assert "serve MODEL" in report["model.weights"].fixes[-1].command


@pytest.mark.wheels
def test_the_messages_of_a_release_are_recorded():
    anchors = [anchor for place, anchor, _ in raised_in(provision.vllm_site("0.8.5.post1")) if stage_of_place(place)]
    assert len(anchors) > 300 and [each for each in anchors if not messages()[each].stage] == []
