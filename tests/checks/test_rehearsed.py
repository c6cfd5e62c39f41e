"""What is made of a rehearsal's outcome. tests/real/test_rehearsal.py has real ones."""

import json

import pytest

from ..support import checkpoints, models
from ..support.hardware import L4

GIB = 2**30
EVERY_STEP = [
    "imports",
    "arguments",
    "config",
    "tokenizer",
    "worker",
    "model",
    "weights",
    "cache",
    "features",
    "server",
]


@pytest.fixture
def judge(miniature):
    def run(rehearsal, *options, config=checkpoints.TINY, arguments=()):
        models.write_model(miniature.cwd / "model", config)
        document = miniature.snapshot("--", "vllm", "serve", "model", *arguments)
        del document["unknown"]["rehearsal"]
        document["facts"]["rehearsal"] = rehearsal
        (miniature.cwd / "saved.json").write_text(json.dumps(document))
        return miniature.judge("--snapshot", "saved.json", *options)

    return run


def refusal(step, error, frame="/env/vllm/any.py:f"):
    file, function = frame.split(":")
    trace = f'Traceback (most recent call last):\n  File "{file}", line 1, in {function}\n    f()\n{error}\n'
    return {"refusal": {"step": step, "error": error, "trace": trace}}


@pytest.mark.parametrize(
    ("problem", "outcome"),
    [
        ("model.weights tensor-missing", refusal("weights", "ValueError: Following weights were not initialized from")),
        ("model.weights tensor-refused", refusal("weights", "AssertionError")),
        ("model.files weights-damaged", refusal("weights", "RuntimeError: Cannot find any model weights with `m`")),
        ("model.draft draft-unsuited", refusal("draft", "ValueError: There is no module or parameter named 'a'")),
        ("model.adapters adapter-unsuited", refusal("adapters", "KeyError: 'r'")),
        (
            "model.tokenizer tokenizer-unloadable",
            refusal("tokenizer", "KeyError: 'a'", "/vllm/tokenizers/hf.py:from_pretrained"),
        ),
        (
            "model.tokenizer processor-unloadable",
            refusal("tokenizer", "OSError: a", "/transformers_utils/processor.py:f"),
        ),
        (
            "launch.features class-missing",
            refusal("features", "ModuleNotFoundError: No module named 'a'", "/a.py:import_from_path"),
        ),
        ("launch.features file-missing", refusal("server", "FileNotFoundError: [Errno 2]", "/a.py:create_ssl_context")),
        (
            "launch.environment bad-variable",
            refusal("server", "FileNotFoundError: a", "/prometheus_client/mmap_dict.py:f"),
        ),
        ("launch.arguments bad-value", refusal("config", "ValidationError: 1 validation error for SchedulerConfig")),
        ("launch.rehearsal refused", refusal("model", "ValueError: a message of next year's")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_is_one_failure_under_its_cause(judge, problem, outcome):
    check_id, code = problem.split()
    verdict = judge(outcome)
    assert verdict.problems == {check_id: f"fail {code}"}
    assert outcome["refusal"]["error"] in verdict[check_id]["evidence"] and verdict[check_id]["fixes"]


def test_choosing_checks_neither_hides_a_refusal_nor_keeps_a_waived_one(judge):
    outcome = refusal("weights", "AssertionError")
    assert list(judge(outcome, "--only", "launch.rehearsal").problems) == ["launch.rehearsal"]
    assert list(judge(outcome, "--only", "model").problems) == ["model.weights"]
    assert judge(outcome, "--skip", "model.weights").problems == {}


def test_a_fault_of_this_machine_only_warns_for_another(judge):
    outcome = refusal("config", "OSError: [Errno 30] Read-only file system: '/cache'")
    assert judge(outcome).problems == {"host.disk": "fail folder-unwritable"}
    assert judge(outcome, "--assume-gpu", "H100", "--assume-driver", "575").problems == {
        "launch.rehearsal": "warn refused"
    }


def test_a_predicted_failure_keeps_its_own_fix_and_stays_the_only_one(judge):
    verdict = judge(refusal("config", "ValueError: too long"), arguments=["--max-model-len", "9999"])
    assert verdict.problems == {"model.context": "fail length-too-long"}


def test_only_a_rehearsal_that_went_through_overrides_a_prediction(judge):
    too_long = {"arguments": ["--max-model-len", "9999"]}
    verdict = judge({"played": EVERY_STEP}, **too_long)
    assert verdict.problems == {} and "Predicted" in verdict.text("model.context")
    assert {verdict.status(f"model.{name}") for name in ("weights", "tokenizer", "attention", "kernels")} == {"pass"}
    partial = judge({"played": EVERY_STEP[:2], "unplayed": [{"step": "config", "why": "A gap."}]}, **too_long)
    assert list(partial.problems) == ["model.context"] and "vLLM's loader" not in partial.text("model.weights")


def test_memory_is_judged_by_the_rehearsals_figures(judge, miniature):
    miniature.with_gpus(L4, "12.9")
    group = {"kind": "FullAttentionSpec", "block_tokens": 16, "page_bytes": 2**16, "window": None, "layers": 32}

    def with_rank(weights, *arguments):
        rank = {"number": 0, "weights_bytes": weights, "cache": [group], "request_bytes": 16 * GIB, "tokens": 2**17}
        return judge({"played": EVERY_STEP, "ranks": [rank]}, config=models.LLAMA_8B, arguments=arguments)

    assert with_rank(GIB).problems == {}
    assert with_rank(30 * GIB).problems == {"model.fit": "fail weights-too-large"}
    short_of_cache = with_rank(10 * GIB)
    assert short_of_cache.problems == {"model.fit": "fail cache-too-small"}
    assert with_rank(10 * GIB, *short_of_cache.commands("model.fit")[0].split()).problems == {}
