"""launch.arguments and launch.environment."""

import re
import shlex

import pytest

from vllm_doctor.checks.launch._conflicts import _OF_FLAGS, _OF_WORKERS
from vllm_doctor.facts import Settings

from ..support import models
from ..support.hardware import H100
from ..support.installs import write
from ..support.models import SMALL


def settings_of(machine, *words):
    launch = machine.snapshot("--", "vllm", "serve", *words)["facts"]["launch"]
    assert launch["faults"] == []
    return launch | launch["settings"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("m --max_model_len 8 --tensor-par 2", {"max_model_len": 8, "tensor_parallel_size": 2}),
        ("m --max-model-len=32k -tp=2 -tp 4", {"max_model_len": 32000, "tensor_parallel_size": 4}),
        ("--max-model-len 32K m -qawq", {"max_model_len": 32768, "model": "m", "quantization": "awq"}),
        ("--port 1 --model a_b/c.d", {"model": "a_b/c.d"}),
        ("m --enforce-eager --no-enforce-eager", {"eager": False}),
        ("m -O0", {"eager": True}),
        ("m -O 0", {"eager": True}),
        ("m -cc.mode=0", {"eager": True}),
        ("m -O3", {"eager": False}),
        ("m --limit-mm-per-prompt.image 0", {"encoders_off": True}),
        ("""m --limit-mm-per-prompt.image 1 --limit-mm-per-prompt '{"image": 0}'""", {"encoders_off": False}),
        ("m --served-model-name a b --api-key c d --headless", {"model": "m"}),
    ],
)
def test_spellings(vllm, line, expected):
    settings = settings_of(vllm, *shlex.split(line))
    assert {name: settings[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("--max-model-length 8", "unknown-flag", "did you mean --max-model-len?"),
        ("--enable-reasoning", "unknown-flag", "--enable-reasoning"),
        ("-tp2", "unknown-flag", "did you mean -tp 2?"),
        ("--no-port", "unknown-flag", "--no-port"),
        ("--max-num 4", "ambiguous-flag", "--max-num-seqs"),
        ("--port", "missing-value", "--port"),
        ("--port --enforce-eager", "missing-value", "--port"),
        ("-tp two", "bad-value", "whole number"),
        ("--max-model-len 1.5K", "bad-value", "32k"),
        ("--gpu-memory-utilization 90", "bad-value", "at most 1"),
        ("--kv-cache-dtype FP8", "bad-value", "--kv-cache-dtype fp8"),
        ("--dtype bf16", "bad-value", "takes one of"),
        ("--enforce-eager=true", "bad-value", "takes no value"),
        ("--limit-mm-per-prompt image=5", "bad-value", r"{\"image\": 5}"),
        ("--chat-template absent.jinja", "bad-value", "absent.jinja"),
        ("--enforce-eager true", "stray-word", "after --enforce-eager"),
        ("'--port 8000'", "stray-word", "--port=VALUE"),
        ("--reasoning-parser deepseek-r1", "unknown-name", "did you mean deepseek_r1?"),
        ("--enable-auto-tool-choice", "conflict", "--tool-call-parser"),
        ("--max-model-len -1", "bad-value", "in this release"),
        ("--max-model-len 0", "conflict", "below 1"),
        ("-tp 0", "conflict", "below 1: -tp 0, -pp 1, -dp 1"),
        ("--dtype fp16", "bad-value", '"--dtype float16"'),
        ("--gpu-memory-utilization 85%", "bad-value", '"--gpu-memory-utilization 0.85"'),
    ],
)
def test_a_refused_argument_is_the_only_failure(vllm, line, code, words):
    verdict = vllm.serve(models.LLAMA_70B, *shlex.split(line))
    assert verdict.problems == {"launch.arguments": f"fail {code}"}
    assert words in verdict.text("launch.arguments")


def test_a_plugin_of_vllms_may_add_a_flag(vllm):
    write(vllm.site, {"extra-1.dist-info/entry_points.txt": "[vllm.general_plugins]\nextra = extra:register\n"})
    assert vllm.serve(SMALL, "--extra-flag").problems == {"launch.arguments": "warn unknown-flag"}


def test_a_flag_that_may_be_declared_out_of_sight_only_warns(miniature):
    source = miniature.site / "vllm/engine/arg_utils.py"
    stock = source.read_text()
    assert miniature.serve(SMALL, "--new-flag", "1").problems == {"launch.arguments": "fail unknown-flag"}
    for changed in (
        stock.replace("class EngineArgs:\n", "class EngineArgs:\n    new_flag: int\n"),
        stock + '        parser.add_argument(f"--{name}")\n',
    ):
        source.write_text(changed)
        assert miniature.serve(SMALL, "--new-flag", "1").problems == {"launch.arguments": "warn unknown-flag"}
        assert miniature.serve(SMALL, "--port", "x").problems == {"launch.arguments": "fail bad-value"}


def test_subcommands(vllm):
    verdict = vllm.judge("--", "vllm", "server", "m")
    assert verdict.problems == {"launch.arguments": "fail unknown-subcommand"}
    assert verdict.commands("launch.arguments") == ["vllm serve"]


def test_the_module_takes_its_model_by_flag(vllm):
    models.write_model(vllm.cwd / "m", SMALL)
    module = ["--", "python", "-m", "vllm.entrypoints.openai.api_server"]
    assert vllm.judge(*module, "m").problems == {"launch.arguments": "warn misplaced-model"}
    assert vllm.judge(*module, "--model", "m", "--max-model-len", "9k").problems == {
        "model.context": "fail length-too-long"
    }


def test_a_config_file_in_utf_16_fails_until_it_is_saved_again(vllm):
    (vllm.cwd / "c.yml").write_bytes("max-model-len: 9000\r\n".encode("utf-16"))
    verdict = vllm.serve(SMALL, "--config", "c.yml")
    assert verdict.problems == {"launch.arguments": "fail config-encoding"}
    assert vllm.serve_with_fix(verdict, "launch.arguments", SMALL, "--config", "c.yml").problems == {
        "model.context": "fail length-too-long"
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_command_line_wins_over_a_config_file(vllm, encoding):
    text = "model: m\r\ntensor_parallel_size: 2\r\nmax-model-len: 1k\r\nenforce-eager: true\r\napi-key: [a, b]\r\n"
    (vllm.cwd / "c.yml").write_bytes(text.encode(encoding))
    settings = settings_of(vllm, "-tp", "4", "--config", "c.yml")
    assert [settings[name] for name in ("model", "workers", "max_model_len", "eager")] == ["m", 4, 1000, True]


def test_a_config_file_joined_to_its_flag_is_not_read(vllm):
    write(vllm.cwd, {"c.yaml": "tensor-parallel-size: 64\n"})
    assert vllm.serve(SMALL, "--config=c.yaml").problems == {"launch.arguments": "warn config-ignored"}
    assert "gpu.count" in vllm.serve(SMALL, "--config", "c.yaml").problems


@pytest.mark.parametrize(
    ("text", "problem", "words"),
    [
        ("port: 1\nhost: a: b\n", "fail config-broken", "c.yaml, line 2"),
        ("port: 1\n\thost: a\n", "fail config-broken", "c.yaml, line 2"),
        ("port: 1\napi-key: *hunter2hunter2\n", "fail config-broken", "c.yaml, line 2"),
        ("a: 1\nb: \x07\n", "fail config-broken", "c.yaml, line 2"),
        ("- port\n", "fail config-broken", "c.yaml, line 1"),
        ("", "fail config-broken", "is empty"),
        (None, "fail config-broken", "does not exist"),
        ("port: 1\n\nmax-model-length: 5\n", "fail unknown-flag", "c.yaml, line 3"),
        ("compilation-config:\n  mode: 0\n", "fail bad-value", "c.yaml, line 1"),
        ("a: " + "[" * 5000, "warn config-broken", "too deep"),
        ("a: &a [*a]\n", "warn config-broken", "too deep"),
        ("# comment\n" * 20_000, "warn config-broken", "128 KiB"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_broken_config_file(vllm, text, problem, words):
    write(vllm.cwd, {} if text is None else {"c.yaml": text})
    verdict = vllm.serve(SMALL, "--config", "c.yaml")
    assert verdict.problems == {"launch.arguments": problem}
    assert words in verdict.text("launch.arguments")
    assert "hunter2" not in str(verdict.document)


def test_a_scripts_arguments(vllm):
    models.write_model(vllm.cwd / "m", SMALL)
    vllm.with_gpus([H100] * 2, "12.9")
    assert vllm.check(model="m", tensor_parallel_size=2, swap_space=1, dtype="half").problems == {}
    assert vllm.check(model="m", max_model_len=9000).problems == {"model.context": "fail length-too-long"}
    assert vllm.check(model="m", gpu_memory_utilization=90).problems == {"launch.arguments": "fail bad-value"}
    assert vllm.check(model="m", tensor_parallel=2).commands("launch.arguments") == ["tensor_parallel_size"]


@pytest.mark.parametrize(
    ("variables", "problem"),
    [
        ({"VLLM_PORT": "tcp://10.0.0.5:8000"}, "fail bad-variable"),
        ({"VLLM_ENABLE_V1_MULTIPROCESSING": "true"}, "fail bad-variable"),
        ({"VLLM_FLASH_ATTN_VERSION": ""}, "fail bad-variable"),
        ({"VLLM_WORKER_MULTIPROC_METHOD": "Spawn"}, "fail bad-variable"),
        ({"VLLM_ATTENTON_BACKEND": "FLASH_ATTN"}, "warn unknown-variable"),
        ({"VLLM_PORT": "8001", "VLLM_WORKER_MULTIPROC_METHOD": "spawn", "VLLM_ALLOW_LONG_MAX_MODEL_LEN": "no"}, None),
        ({"VLLM_SERVICE_HOST": "10.0.0.5", "VLLM_PORT_8000_TCP": "tcp://a:1", "VLLM_BUILD_COMMIT": "a"}, None),
    ],
)
def test_variables(vllm, variables, problem):
    verdict = vllm.serve(SMALL, **variables)
    assert verdict.problems == ({"launch.environment": problem} if problem else {})
    if problem == "fail bad-variable":
        vllm.env |= variables
        assert vllm.serve_with_fix(verdict, "launch.environment", SMALL).problems == {}


def test_a_misspelled_variable_is_renamed_without_showing_its_value(miniature):
    miniature.env["VLLM_ATTENTON_BACKEND"] = "FLASH_ATTN"
    (rename, _) = miniature.judge().commands("launch.environment")
    assert "FLASH_ATTN" not in rename and miniature.apply(rename).judge().problems == {}
    assert miniature.env["VLLM_ATTENTION_BACKEND"] == "FLASH_ATTN"


def test_a_name_that_no_shell_takes_gets_no_command(miniature):
    assert miniature.judge(**{"VLLM_ATTENTION_BACKEND;w": "1"}).commands("launch.environment") == [None, None]


def test_a_variable_that_an_early_release_may_never_read(miniature):
    source = miniature.site / "vllm/envs.py"
    source.write_text(source.read_text().replace("enable_envs_cache", "other"))
    assert miniature.judge(VLLM_FLASH_ATTN_VERSION="two").problems == {"launch.environment": "warn bad-variable"}
    assert miniature.judge(VLLM_PORT="tcp://a:1").problems == {"launch.environment": "fail bad-variable"}


def test_each_conflict_names_numbers_that_exist():
    known = {*Settings._fields, "workers", "max_num_seqs", "max_cpu_loras", "max_loras", "node_rank"}
    named = {name for conflict in (*_OF_FLAGS, *_OF_WORKERS) for name in re.findall(r"{(\w+)}", conflict.detail)}
    assert named and named <= known
