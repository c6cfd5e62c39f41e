"""What a launch's words are taken to start, and in which interpreter."""

import json
import os
import random
import shlex
import subprocess
import sys

import pytest

from vllm_doctor import UsageError, doctor
from vllm_doctor.formats.shell_line import NotSimple, simple_commands
from vllm_doctor.probes.launch.arguments import Arguments
from vllm_doctor.probes.launch.command import read_command
from vllm_doctor.probes.launch.flags import FlagTable
from vllm_doctor.probes.source.signs import Signs
from vllm_doctor.probes.source.tree import SourceTree

from ..support import installs
from ..support.hardware import H100, RTX_5090
from ..support.models import SMALL, write_model


@pytest.mark.parametrize(
    "line",
    [
        "vllm serve m -tp 2",
        "/opt/env/bin/vllm serve m -tp 2",
        r"'C:\env\Scripts\vllm.exe' serve m -tp 2",
        "python3.12 -u -m vllm.entrypoints.cli.main serve m -tp 2",
        "python /opt/env/bin/vllm serve m -tp 2",
        "python -m vllm.entrypoints.openai.api_server m -tp 2",
        "env -u A B=1 vllm serve m -tp 2",
        "exec nohup nice -n 5 tini -g -- vllm serve m -tp 2",
        "timeout -s INT --foreground 1.5h taskset -c 0-3,8 vllm serve m -tp 2",
        "taskset 0xff chrt -f 10 ionice -c 2 -n7 vllm serve m -tp 2",
        "uv run --frozen --project p vllm serve m -tp 2",
        "uv run -m vllm.entrypoints.openai.api_server m -tp 2",
        "sh -c 'exec vllm serve m -tp 2 2>&1 | tee log'",
        """bash -euo pipefail -c 'export N=2; cd /tmp && A=1 vllm serve "m" \\\n -tp ${N} $UNSET > log\n'""",
        """sh -c 'vllm serve "$@"' sh m -tp 2""",
        "bash -lc 'vllm serve m -tp 2'",
        "'vllm serve m -tp ${UNSET:-2}'",
    ],
)
def test_wrappers_come_off(line):
    command = read_command(shlex.split(line))
    assert (command.kind, command.server, command.arguments) == ("command", True, ("m", "-tp", "2"))


@pytest.mark.parametrize(
    ("kind", "lines"),
    [
        ("client", ["vllm", "vllm --version", "vllm chat --url u", "vllm bench serve", "vllm serve --help=all"]),
        ("command", ["vllm bench latency --model m", "vllm run-batch -i a -o b"]),
        (
            "elsewhere",
            ["srun -n 2 vllm serve m", "sudo -E docker run i", "sh -c 'ssh h vllm serve m'", "ray job submit"],
        ),
        (
            "unknown",
            [
                *("bash start.sh", "python serve.py", "torchrun a.py", "sudo vllm serve m", "vllm serve m --omni"),
                *("sh -c 'hf download m && vllm serve m'", "sh -c '. env.sh; vllm serve m'", "env -S 'vllm serve m'"),
                *("sh -c 'vllm serve $(cat m)'", "sh -c 'vllm serve m*'", "sh -c 'vllm serve a || vllm serve b'"),
                *("sh -c 'echo a > c.yaml; vllm serve --config c.yaml'", "bash -lc 'vllm serve $M'", "sh -c '\"'"),
                *("uv run --env-file e vllm serve m", "env " * 100 + "vllm serve m", "sudo " * 2000),
            ],
        ),
    ],
)
def test_kinds(kind, lines):
    assert [line for line in lines if read_command(shlex.split(line)).kind != kind] == []


def test_words_are_split_as_sh_splits_them():
    chance, variables, compared = random.Random(3), {"A": "x  y", "E": "", "HOME": "/h"}, 0
    pieces = [
        "a",
        " ",
        " ",
        "'b c'",
        '"',
        '"d $A"',
        "$A",
        "${E:-z}",
        "$E",
        '"$@"',
        "$1",
        "\\ ",
        '"\\$"',
        "''",
        "~",
        "#",
        "=",
    ]
    for _ in range(300):
        line = "printf '%s\\0' start " + "".join(chance.choices(pieces, k=chance.randint(1, 6)))
        parameters = ["sh", *chance.choice([[], ["p q"], ["p", "q r"]])]
        try:
            [ours] = simple_commands(line, variables, parameters)
        except NotSimple:
            continue
        real = subprocess.run(["/bin/bash", "-c", line, *parameters], env=variables, capture_output=True, text=True)
        assert ours.words[2:] == real.stdout.split("\0")[:-1], line
        compared += 1
    assert compared > 150


@pytest.mark.parametrize("command", [[], "", [None], 5, ["a\0"], ["a" * 300_000]], ids=lambda value: repr(value)[:20])
def test_what_is_no_command_is_a_usage_error(command):
    with pytest.raises(UsageError):
        doctor.check(command=command)


def test_the_launchs_own_variables_and_folder_count(miniature):
    write_model(miniature.cwd / "deep/m", SMALL)
    miniature.with_gpus([H100] * 2, "12.9")
    assert miniature.judge("--", "sh", "-c", "cd deep && exec vllm serve ./m -tp 2").problems == {}
    masked = miniature.judge("--", "env", "-C", "deep", "CUDA_VISIBLE_DEVICES=1", "vllm", "serve", "./m", "-tp", "2")
    assert masked.problems == {"gpu.count": "fail too-few-gpus"}
    assert miniature.judge("--", "env", "-u", "VLLM_PORT", "vllm", "serve", "a/b", VLLM_PORT="x").problems == {}


def test_a_command_from_python_leaves_the_calling_process_out(miniature):
    verdict = miniature.script("report(command=['vllm', 'serve', 'a/b', '-tp', 2])")
    assert verdict.problems == {"gpu.count": "fail too-few-gpus"}
    assert verdict.status("process.main_guard") == "skip"


@pytest.fixture
def other_environment(machine):
    """A virtual environment with the only vLLM on the machine."""
    folder = machine.cwd / "project/.venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    installs.cuda_install(next(folder.glob("lib/*/site-packages")), installs.MIDDLE)
    installs.write(folder.parent, {"pyproject.toml": "[project]\n"})
    machine.with_gpus(H100, "12.9")
    return folder


@pytest.mark.parametrize(
    "head",
    [
        "#!{python}",
        "#!/usr/bin/env python",
        '#!/bin/sh\n\'\'\'exec\' "{python}" "$0" "$@"',
        "#!/bin/sh\n'''exec' $(dirname)",
    ],
)
def test_the_interpreter_of_the_vllm_script_is_examined(machine, other_environment, head):
    script = installs.program(other_environment / "bin/vllm", "")
    script.write_text(head.format(python=other_environment / "bin/python") + "\n")
    assert machine.serve("a/b", PATH=str(script.parent)).status("install.build") == "pass"
    assert machine.serve("a/b").problems == {"install.build": "fail vllm-missing"}


def test_uv_runs_the_projects_environment(machine, other_environment):
    launch = ["python", "-m", "vllm.entrypoints.openai.api_server"]
    assert machine.judge("--", "uv", "run", "--project", "project", *launch).status("install.build") == "pass"
    verdict = machine.judge("--", "uv", "run", "--with", "vllm", "vllm", "serve", "a/b")
    assert (verdict.exit_status, verdict.status("install.build")) == (0, "skip")


def test_an_unknown_launch_may_bring_its_own_vllm(machine):
    machine.with_gpus(H100, "12.9")
    verdict = machine.judge("--", "bash", "start.sh")
    assert (verdict.exit_status, verdict.status("install.build")) == (0, "skip")
    assert machine.judge("--python", sys.executable, "--", "bash", "start.sh").exit_status == 1


def test_an_unknown_launch_is_blocked_only_by_what_no_setting_avoids(miniature):
    script = ["--", "bash", "start.sh"]
    assert miniature.judge(*script, VLLM_PORT="tcp://a:1").problems == {"launch.environment": "warn bad-variable"}
    assert miniature.judge(*script, STANDIN_USED_MIB="40000").problems == {"gpu.memory": "warn memory-taken"}
    assert miniature.judge(*script, CUDA_VISIBLE_DEVICES="").exit_status == 0
    assert miniature.with_gpus(RTX_5090, "12.8").judge(*script).problems == {"driver.ptx": "warn ptx-too-new"}
    assert miniature.with_gpus(H100, "11.8").judge(*script).problems == {"driver.runtime": "fail driver-too-old"}


def test_a_launch_that_runs_elsewhere_is_never_blocked(machine):
    verdict = machine.judge("--fail-on", "warn", "--require", "gpu", "--", "srun", "vllm", "serve", "m")
    assert (verdict.exit_status, verdict.problems) == (0, {})
    assert "inside it" in verdict.document["notes"][0]


def test_a_subcommand_without_an_engine_needs_no_gpu(miniature):
    del miniature.env["LD_LIBRARY_PATH"]
    assert miniature.judge("--", "vllm", "chat").problems == {}
    assert list(miniature.judge("--", "vllm", "bench", "latency").problems) == ["driver.available"]


SECRET = "hunter2"


@pytest.mark.parametrize(
    "line",
    [
        "vllm serve m --api-key hunter2 --hf-token=hunter2 --bad",
        "vllm serve --api-keys hunter2 m",
        "vllm serve m --api-key a -hunter2",
        "vllm serve m '--api-key hunter2'",
        "vllm serve m --api-key=a hunter2",
        "vllm serve m --api hunter2 --config c.yaml",
        """vllm serve m --hf-overrides '{"token": hunter2}'""",
        "vllm serve s3://user:hunter2/a@bucket/m?signature=hunter2 --tokenizer https://hunter2@h/t",
        "vllm serve m --chat-template https://h/t?key=hunter2 --download-dir s3://u:hunter2/@b",
        "env HF_TOKEN=hunter2 VLLM_API_KEY=hunter2 VLLM_PORT=tcp://u:hunter2@h vllm serve a/b",
        "sh -c 'sign-in hunter2 && vllm serve m --api-key hunter2'",
        "'/no/such --api-key hunter2' a",
        "docker run -e KEY=hunter2 image",
    ],
)
def test_no_secret_is_shown_or_saved(miniature, line):
    write_model(miniature.cwd / "m", SMALL)
    installs.write(miniature.cwd, {"c.yaml": "api_kee: hunter2\nport: 1\n"})
    for command in (["-v"], ["snapshot", "-o", "-"], ["run", "--json"]):
        finished = miniature.doctor(*command, "--", *shlex.split(line))
        assert "Traceback" not in finished.stderr
        assert SECRET not in finished.stdout + finished.stderr


def test_a_snapshot_keeps_its_launch_and_takes_another(miniature):
    write_model(miniature.cwd / "m", SMALL)
    launch = ["--", "vllm", "serve", "m", "--max-model-len", "9k", "--gpu-memory-utilization", "0.5"]
    live = miniature.judge(*launch)
    (miniature.cwd / "s.json").write_text(json.dumps(miniature.snapshot(*launch)))
    os.rename(miniature.cwd / "m", miniature.cwd / "gone")
    assert miniature.judge("--snapshot", "s.json").document == live.document
    assert miniature.judge("--snapshot", "s.json", *launch[:4], "-tp", "2").problems == {
        "gpu.count": "fail too-few-gpus"
    }
    assert miniature.judge("--snapshot", "s.json", *launch[:4]).status("model.fit") == "pass"
    assert miniature.judge("--snapshot", "s.json", *launch[:3], "other").status("model.fit") == "skip"


def test_no_line_breaks_the_parser(miniature):
    tree, chance = Signs("vllm", SourceTree(str(miniature.site / "vllm")), "0.12.0"), random.Random(4)
    odd = ["", "-", "--", "-O", "-O.", "--a.b", "--hf-overrides.a+", "-1", "1e400", "[" * 3000, "{}", "--=", "x y", "m"]
    pool = [*FlagTable(tree).names, *odd * 3]
    for _ in range(500):
        command = read_command(["vllm", "serve", *chance.choices(pool, k=chance.randint(0, 6))])
        assert all(fault.detail and fault.advice for fault in Arguments(command, FlagTable(tree)).faults)


def test_an_environment_that_the_line_activates(tmp_path):
    line = f"cd {tmp_path}; source env/bin/activate; exec vllm serve a"
    assert read_command(line).kind == "unknown"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    command = read_command(line)
    real = subprocess.run(
        ["bash", "-c", line.replace("vllm serve a", "printenv PATH")], capture_output=True, text=True, check=True
    )
    assert (command.kind, command.environ["PATH"]) == ("command", real.stdout.strip())
