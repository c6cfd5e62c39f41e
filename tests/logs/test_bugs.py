"""Whose fault an error is, and the feature that a launch can do without."""

# ruff: noqa: E501
import pytest

from vllm_doctor import doctor
from vllm_doctor.base import versions
from vllm_doctor.base.knowledge import known
from vllm_doctor.probes.source.recorded import records

from .test_kinds import MODEL, PIP, first_command, log_of, logged
from .test_stages import ODD, traceback

LOOP, RUNNER = "vllm/v1/engine/core.py run_busy_loop", "vllm/v1/worker/gpu_model_runner.py execute_model"
DRAFTING = [LOOP, RUNNER, "vllm/v1/spec_decode/eagle.py propose", MODEL, "torch/functional.py split"]


def first_of(log):
    report = doctor.explain(log)
    return report.conclusion[0], report.results[0]


@pytest.mark.parametrize(
    ("frames", "check", "part", "fix"),
    [
        (DRAFTING, "model.draft", "speculative decoding", "leave --speculative-config out"),
        ([LOOP, MODEL, "vllm/lora/layers/base.py apply"], "model.adapters", "LoRA", "leave --enable-lora out"),
        (["vllm/v1/metrics/loggers.py record", "prometheus_client/metrics.py inc"], "runtime.crash", "the metrics", "--disable-log-stats"),
        ([LOOP, "vllm/v1/core/block_pool.py cache_full_blocks"], "runtime.crash", "prefix caching", "--no-enable-prefix-caching"),
        ([LOOP, "vllm/v1/worker/gpu/model_runner.py execute_model"], "launch.features", "the V2 model runner", "VLLM_USE_V2_MODEL_RUNNER=0"),
        ([LOOP, "vllm/v1/worker/gpu/model_runner.py execute_model", MODEL], "runtime.crash", "this model", "vllm==0.36.0"),
        ([LOOP, "vllm/v1/attention/backends/flash_attn.py build"], "runtime.crash", "the attention backend", "TRITON_ATTN"),
    ],
)  # fmt: skip
def test_a_bug_is_named_with_the_feature_that_has_it(frames, check, part, fix):
    verdict, result = first_of(log_of("0.26.0", frames, "IndexError: odd"))
    assert (verdict, result.id, result.code) == ("CAUSE", check, "vllm-bug")
    assert f"code for {part} fails with an IndexError" in result.summary
    assert fix in f"{result.fixes[0].text} {result.fixes[0].command}"


def test_only_features_that_the_launch_has_are_turned_off():
    _, result = first_of(logged("non-default args: {'enable_dbo': True}") + traceback(DRAFTING, ODD))
    assert "--enable-dbo" in result.fixes[0].text and "speculative" not in str(result)


def test_the_engines_config_shows_a_feature_too():
    config = logged("Dumping input data for V1 LLM engine (v0.26.0) with config: model='m', speculative_config=Spec()")
    _, result = first_of(config + "RuntimeError: CUDA error: an illegal memory access was encountered\n")
    assert "--speculative-config" in result.fixes[0].text


def test_the_lines_after_an_error_do_not_change_whose_it_is():
    assert first_of(traceback(DRAFTING, ODD) + "host:1:1 [0] NCCL INFO comm closed\n")[1].code == "vllm-bug"


def test_every_way_to_turn_a_feature_off_is_in_its_releases():
    for feature in known("logs/features").values():
        spans = feature.get("vllm", ">=0")
        usable = [record for release, record in records().items() if versions.within(release, spans)][-1]
        flag = feature.get("off", "--model").split()[0]
        assert {flag, flag.replace("--no-", "--")} & usable["flags"].keys()
        assert feature.get("set", {}).keys() <= usable["variables"].keys()


@pytest.mark.parametrize(
    ("frames", "words"),
    [
        ([LOOP, "vllm/distributed/kv_transfer/odd.py save", "lmcache/a.py f"], "lmcache, which vLLM uses for the KV connector"),
        ([LOOP, "vllm_odd/worker.py run"], "The plug-in vllm_odd"),
        ([LOOP, "my_trainer/patch.py run", MODEL], "Either my_trainer"),
        (["my_trainer/a.py train", LOOP, MODEL], "vLLM's own code"),
    ],
)  # fmt: skip
def test_the_frames_tell_whose_fault_it_is(frames, words):
    assert words in first_of(traceback(frames, ODD))[1].summary


def test_an_error_without_frames_names_both_possibilities():
    verdict, result = first_of("AttributeError: 'EagleProposer' object has no attribute 'odd'\n")
    assert verdict == "LIKELY CAUSE" and "a bug in vLLM, or else a package" in result.summary
    assert "--speculative-config" in result.fixes[0].text


@pytest.mark.parametrize(("statement", "code"), [("self.group.odd()", "vllm-bug"), ("dist.odd()", "fault-unproved")])
def test_a_module_that_stands_for_an_object_is_no_fault_of_its_package(statement, code):
    log = traceback([MODEL], "AttributeError: module 'torch.distributed' has no attribute 'odd'")
    assert first_of(log.replace("go()", statement))[1].code == code


def test_an_error_that_is_only_raised_again_is_no_refusal():
    log = traceback(["vllm/v1/worker/odd.py set_up"], "ValueError: too many odd values to unpack")
    assert [first_of(log.replace("raise error", each))[1].code for each in ("raise result", "raise ValueError(text)")] == ["vllm-bug", "refused"]  # fmt: skip


def test_the_running_engines_own_words_are_not_about_a_setting():
    log = traceback([LOOP, MODEL], "ValueError: The data has shapes that differ")
    assert first_of(log)[1].code == "vllm-bug"
    assert first_of(log.replace("The data has", "Prefix caching cannot take"))[1].code == "refused"


@pytest.mark.parametrize(
    ("frame", "error", "verdict", "code"),
    [
        ("vllm/v1/worker/odd.py collect", "OverflowError: odd", "CAUSE", "vllm-bug"),
        ("vllm/v1/core/sched/scheduler.py update", "AssertionError: odd", "CAUSE", "vllm-bug"),
        ("vllm/v1/worker/utils.py check", "AssertionError: odd", "LIKELY CAUSE", "fault-unproved"),
        ("vllm/model_executor/models/llama.py __init__", "IndexError: odd", "LIKELY CAUSE", "while-building"),
    ],
)
def test_a_last_frame_alone_shows_a_bug_only_in_inner_code(frame, error, verdict, code):
    said, result = first_of(traceback([frame], error))
    assert (said, result.code) == (verdict, code) and "request" not in result.summary


def test_a_features_package_needs_no_frame_of_vllm():
    _, result = first_of(traceback(["xgrammar/grammar.py from_ebnf"], "RuntimeError: odd"))
    assert result.summary.startswith("xgrammar, which vLLM uses for structured output")


def test_a_gpu_that_a_features_package_asks_for_is_not_missing_from_the_launch():
    error = "RuntimeError: CUDA error: invalid device ordinal"
    assert first_of(traceback([LOOP, "lmcache/a.py f", "torch/cuda/a.py f"], error))[1].summary.startswith(
        "lmcache asks"
    )
    assert first_of(traceback(["my_trainer/a.py f", RUNNER, "torch/cuda/a.py f"], error))[1].id == "gpu.count"


def test_too_few_images_for_a_prompt_are_not_called_a_bug():
    verdict, result = first_of(traceback([RUNNER, "vllm/a.py get_mrope_input_positions"], "IndexError: odd"))
    assert verdict == "LIKELY CAUSE" and "more placeholders than inputs" in result.summary


def test_a_dependency_is_named_as_the_one_that_uses_vllms_object():
    log = traceback([MODEL, "transformers/a.py f"], "AttributeError: 'SamplingParams' object has no attribute 'odd'")
    assert "calls transformers, which uses the attribute odd" in first_of(log)[1].summary


def test_source_that_a_report_quotes_was_not_raised():
    assert first_of('    "Please install bitsandbytes first."\n' + traceback([MODEL], ODD))[1].code == "vllm-bug"


def test_an_engine_is_dead_though_the_server_still_logs_its_throughput():
    end = "ERROR vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue.\n"
    idle = logged("Avg generation throughput: 0.0")
    assert doctor.explain(idle + traceback([LOOP], ODD) + end + idle).blocking == ("runtime.crash",)


def test_rays_guess_does_not_outweigh_a_crash():
    lost = "Worker exit detail: (1) The process is killed by SIGKILL by OOM killer due to high memory usage.\n"
    assert doctor.explain(lost).blocking == ("host.memory",)
    assert doctor.explain("Fatal Python error: Segmentation fault\n" + lost).blocking == ()


def test_a_value_of_a_later_release_gives_that_release():
    launch = logged("non-default args: {'tool_call_parser': 'deepseek_v32'}")
    error = "KeyError: 'invalid tool call parser: deepseek_v32 (chose from { deepseek_v3,hermes })'"
    assert first_command(first_of(launch + log_of("0.12.0", [], error))[1]) == PIP + "vllm==0.13.0"


@pytest.mark.parametrize(
    ("error", "words"),
    [
        ("ImportError: /env/vllm/_C.abi3.so: undefined symbol: _Z3oddv", "a function of its own"),
        ("ImportError: dlopen(/env/vllm/_C.abi3.so, 0x0002): symbol not found in flat namespace '__Z3oddv'", "a function of its own"),
        ("ImportError: /env/vllm/_C.abi3.so: undefined symbol: _ZN3c103oddEv", "another torch"),
        ("ValueError: Following weights were not initialized from checkpoint: {\n  'model.eh_proj.weight'}", "no MTP head"),
        ("HFValidationError: Repo id must be in the form 'repo_name': 's3://a/b'", "object storage"),
        ("RuntimeError: /a/.cache/flashinfer/b.so: libcudart.so.13: cannot open shared object file", "FlashInfer compiled"),
        ("ValidationError: 1 validation error for SpeculativeConfig\n  Value error, The odd part has no heads.", "odd part has no heads"),
    ],
)  # fmt: skip
def test_the_message_tells_two_causes_apart(error, words):
    assert words in first_of(error + "\n")[1].summary
