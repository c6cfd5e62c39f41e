"""Tracebacks as reports shorten them, and errors that one process passes on for another."""

import pytest

from vllm_doctor import doctor
from vllm_doctor.logs.packages import completed

from .test_stages import traceback

ERROR = "IndexError: list index out of range"
FRAME = '  File "{}", line 9, in propose\n    go()\n'
EAGLE = "vllm/v1/spec_decode/eagle.py"
WAITING = ["vllm/v1/engine/core.py run_busy_loop", "vllm/v1/executor/multiproc_executor.py get_response"]
DRAFTING = ["vllm/v1/worker/gpu_model_runner.py execute_model", f"{EAGLE} propose"]


def ids(log):
    return [each.id for each in doctor.explain(log).results]


@pytest.mark.parametrize(
    ("path", "whole"),
    [
        (".../spec_decode/eagle.py", EAGLE),
        ("/home/a/\u2026/gpu_model_runner.py", "vllm/v1/worker/gpu_model_runner.py"),
        (".../flashinfer/jit/core.py", "site-packages/flashinfer/jit/core.py"),
        ("transformers/configuration_utils.py", "site-packages/transformers/configuration_utils.py"),
        (".../openai/serving_chat.py", "vllm/entrypoints/openai/serving_chat.py"),
        (".../utils.py", ".../utils.py"),
        (".../my_trainer/run.py", ".../my_trainer/run.py"),
        ("worker/worker.py", "worker/worker.py"),
        ("/torch/a.py", "/torch/a.py"),
    ],
)
def test_a_shortened_path_gets_its_package_only_if_that_is_certain(path, whole):
    assert completed(path) == whole


@pytest.mark.parametrize(
    "log",
    [
        FRAME.format(".../spec_decode/eagle.py") + ERROR,
        f'  File "{EAGLE}", line 9\n{ERROR}',
        f"{ERROR}\n{FRAME.format(EAGLE)}",
        f"{ERROR}\n{FRAME.format(EAGLE)}RuntimeError: Engine core initialization failed.",
    ],
    ids=["elided", "no function", "frames below", "frames below, then the wrapper"],
)
def test_a_shortened_traceback_reads_like_the_whole(log):
    assert ids(log) == ids(traceback(DRAFTING, ERROR)) == ["model.draft"]


def test_the_frames_of_a_later_error_are_not_taken():
    assert ids(f"{ERROR}\n{FRAME.format(EAGLE)}KeyError: 1\n") == []


def test_a_wrapped_message_is_one_sentence():
    log = "NotImplementedError: Odd layers are not supported\nwith prefix caching.\nresult = go()\n"
    (result,) = doctor.explain(log).results
    assert result.summary.endswith("with prefix caching.") and result.fixes[0].command == "--no-enable-prefix-caching"


@pytest.mark.parametrize("copy", [ERROR, "RuntimeError: Worker failed with error 'list index out of range', please"])
def test_the_workers_own_traceback_counts_though_the_engines_copy_came_first(copy):
    engine = traceback(WAITING, copy, "(EngineCore pid=1) ")
    assert ids(engine + traceback(DRAFTING, ERROR, "(Worker pid=2) ")) == ["model.draft"]
    assert ids(engine + traceback(DRAFTING, "KeyError: 'later'", "(Worker pid=2) ")) == []


def test_an_error_that_was_first_only_logged_counts_with_its_frames():
    assert ids(f"ERROR {ERROR}, retrying 1 of 2\n" + traceback(DRAFTING, ERROR)) == ["model.draft"]


def test_a_timeout_is_not_taken_for_a_workers_error():
    assert ids(traceback(WAITING, "TimeoutError")) == ["runtime.hang"]
