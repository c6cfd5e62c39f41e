import json
import re

import pytest

from ..support.installs import write
from ..support.machine import REPOSITORY

IMPORTS = "import os, sys, time\nfrom vllm_doctor.plugin import *\n"
HEALTHY = '@check("good.check")\ndef good(facts):\n    yield passed("fine")\n'


def add_plugin(machine, name, source):
    entry_points = f"[console_scripts]\nx = y:z\n\n[vllm_doctor.plugins]\n{name} = {name}\n"
    write(machine.site, {f"{name}.py": source, f"{name}-1.0.dist-info/entry_points.txt": entry_points})


def test_the_example_in_the_docs(healthy):
    add_plugin(
        healthy, "acme", re.search(r"```python\n(.*?)```", (REPOSITORY / "docs/plugins.md").read_text(), re.S)[1]
    )
    assert healthy.judge().status("acme.models") == "skip"
    healthy.env["ACME_MODELS"] = str(healthy.folder / "models")
    assert healthy.judge("--only", "acme").problems == {"acme.models": "fail store-missing"}
    assert "acme.models" in healthy.doctor("list").stdout
    assert "model store" in healthy.doctor("describe", "acme.models").stdout
    healthy.doctor("snapshot", "-o", "before.json")
    (healthy.folder / "models").mkdir()
    assert healthy.judge().problems == {}
    assert healthy.judge("--snapshot", "before.json").exit_status == 1
    (healthy.site / "acme-1.0.dist-info/entry_points.txt").unlink()
    assert healthy.judge("--snapshot", "before.json").exit_status == 0


FLAGS = """
@check("acme.flags", flags="--chat-template")
def flags(facts):
    yield passed(repr([facts.flag(name) for name in os.environ["ASKED"].split()]))
"""


def test_a_plugin_reads_flags_and_no_secret_is_kept(miniature):
    add_plugin(miniature, "acme", IMPORTS + FLAGS)
    launch = [
        *("--", "vllm", "serve", "m", "--max-num-seqs", "17", "--no-enforce-eager", "--api-key", "hush-1"),
        *("--chat-template", "{https://me:hush-2@a.b/t}", "--served-model-name", "hush-3", "--hf-token", "12345"),
    ]
    asked = "--max-num-seqs enforce_eager --port --api-key --chat-template"
    expected = [17, False, None, "[hidden]", "{https://[hidden]@a.b/t}"]
    assert miniature.judge(*launch, ASKED=asked)["acme.flags"]["summary"] == repr(expected)
    assert miniature.judge(*launch, ASKED="--served-model-name").status("acme.flags") == "skip"
    assert miniature.judge(ASKED=asked).status("acme.flags") == "skip"
    miniature.doctor("snapshot", "-o", "saved.json", *launch)
    assert not re.search('hush|"12345"', (miniature.cwd / "saved.json").read_text())
    assert miniature.judge("--snapshot", "saved.json", ASKED=asked)["acme.flags"]["summary"] == repr(expected)


def test_a_plugins_check_has_traits_too(healthy):
    source = '@check("acme.now", live=True, required_by_name=True)\ndef now(facts):\n    raise Skip("not today")\n'
    add_plugin(healthy, "acme", IMPORTS + source)
    assert [healthy.judge("--require", name).exit_status for name in ("acme", "acme.now")] == [0, 1]
    assert healthy.judge("--assume-gpu", "H100")["acme.now"]["summary"] == "Left out by --assume-gpu."


def checking(body, options=""):
    return f'@check("bad.check"{options})\ndef bad(facts):\n    {body}\n'


def probing(body):
    return f'@probe("bad")\ndef fact(context):\n    {body}\n' + checking('yield passed(facts["bad"])', ', needs="bad"')


@pytest.mark.parametrize(
    ("source", "result", "words"),
    [
        ("import nothing_of_this_name", "plugin.bad", "nothing_of_this_name"),
        ("def (", "plugin.bad", "SyntaxError"),
        ("sys.exit(9)", "plugin.bad", "SystemExit"),
        ("time.sleep(600)", "plugin.bad", "in time"),
        ("", "plugin.bad", "no check"),
        ('@check("gpu.arch")\ndef mine(facts): return []', "plugin.bad", "already defined"),
        ('@check("Bad Name")\ndef mine(facts): return []', "plugin.bad", "area.name"),
        (checking("1 / 0"), "bad.check", "ZeroDivisionError"),
        (checking("sys.exit(9)"), "bad.check", "SystemExit"),
        (checking("time.sleep(600)"), "bad.check", "in time"),
        (checking("yield 'text'"), "bad.check", "yields what"),
        (checking("yield fail('c', 's', scope='node', fixes=[])"), "bad.check", "Fix"),
        (checking("yield Finding('fail', 's', fixes=('text',))"), "bad.check", "No verdict"),
        (checking("yield Finding('fine', 's')"), "bad.check", "No verdict"),
        (checking("return []", ', after="no.such"'), "bad.check", "no.such"),
        (probing("raise OSError('disk')"), "bad.check", "disk"),
        (probing("return {1, 2}"), "bad.check", "not JSON"),
        (probing("time.sleep(600)"), "bad.check", "had not finished"),
    ],
)
def test_a_broken_plugin_costs_only_its_own_result(healthy, source, result, words):
    add_plugin(healthy, "bad", IMPORTS + source)
    add_plugin(healthy, "good", IMPORTS + HEALTHY)
    verdict = healthy.judge("--timeout", "3")
    assert (verdict.problems, verdict.exit_status) == ({result: "error None"}, 3)
    assert words in verdict[result]["summary"]
    assert verdict.status("good.check") == verdict.status("driver.ptx") == "pass"


def test_what_an_error_does_to_the_verdict(healthy):
    add_plugin(healthy, "bad", "1 / 0")
    statuses = [
        healthy.judge(*o.split()).exit_status for o in ("--fail-on warn", "--fail-on never", "--skip plugin.bad")
    ]
    assert statuses == [1, 0, 0]
    assert healthy.judge(STANDIN_CU_INIT="999").exit_status == 1


def test_a_plugin_cannot_spoil_the_json_or_leak_a_secret(healthy):
    body = 'print("noise"); os.system("echo noise"); return {"api_key": "short", "all": os.environ["MY_TOKEN"]}'
    add_plugin(healthy, "bad", IMPORTS + probing(body).replace('facts["bad"]', 'facts["bad"]["all"]'))
    healthy.env["MY_TOKEN"] = "hush-hush-hush"
    assert healthy.judge()["bad.check"]["summary"] == "[hidden]"
    assert json.dumps(healthy.snapshot()["facts"]["bad"]) == '{"api_key": "[hidden]", "all": "[hidden]"}'


def test_a_plugin_reads_built_in_facts_as_json(healthy):
    add_plugin(
        healthy,
        "reader",
        IMPORTS + checking('yield passed(facts["driver"]["nvml"]["gpus"][0]["name"])', ', needs="driver"'),
    )
    assert healthy.judge("--only", "bad")["bad.check"]["summary"] == "NVIDIA H100 80GB HBM3"


def test_a_thread_left_behind_cannot_change_the_exit_status(healthy):
    """Python may crash as it shuts down beside such a thread. Here it is made to."""
    crash = "import atexit, ctypes; ctypes.pythonapi.Py_AtExit(ctypes.CDLL(None).abort)\n"
    tidy = "atexit.register(print, 'tidied', end='')\n"
    add_plugin(healthy, "bad", IMPORTS + crash + tidy + checking("time.sleep(600)"))
    finished = healthy.doctor("--timeout", "3")
    assert finished.returncode == 3 and finished.stdout.endswith("tidied")
