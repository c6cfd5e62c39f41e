import os
import pty
import subprocess
from types import SimpleNamespace

import pytest
from markdown_it import MarkdownIt

from vllm_doctor import Fix, Report, Result
from vllm_doctor.fixes import shell
from vllm_doctor.render import markdown

from ..support.hardware import H100, RTX_5090
from ..support.installs import MIDDLE, toolkit

HOSTILE = "\x1b[2J\u202e\r\nFIT: \u2603"


@pytest.fixture
def unfit(machine):
    return machine.install(MIDDLE).with_gpus(RTX_5090, "12.8")


def test_the_text_fits_a_screen_with_the_host_first_and_the_verdict_last(unfit):
    text = unfit.doctor().stdout
    lines = text.splitlines()
    assert lines[0].startswith("Host") and "RTX 5090" in lines[0]
    assert lines[-1].startswith("UNFIT: vLLM will not start")
    assert len(lines) <= 24 and max(map(len, lines)) <= 100 and text.isascii()
    assert "PASS" not in text
    assert "PASS  gpu.arch" in unfit.doctor("-v").stdout


@pytest.mark.parametrize(
    ("options", "verdict"),
    [
        (["--fail-on", "never"], "NOT BLOCKED"),
        (["--skip", "driver.ptx"], "FIT"),
        (["--skip", "driver.ptx", "--require", "process.fork"], "UNFIT: blocked by process.fork"),
    ],
)
def test_the_verdict_says_why(unfit, options, verdict):
    assert unfit.doctor(*options).stdout.splitlines()[-1].startswith(verdict)


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)])
def test_colour_only_on_a_terminal(unfit, env, coloured):
    reader, writer = pty.openpty()
    unfit.run(unfit.python, "-m", "vllm_doctor", env=env, capture_output=False, stdout=writer)
    assert (b"\x1b[" in os.read(reader, 2**16)) is coloured
    os.close(reader)
    os.close(writer)
    assert "\x1b" not in unfit.doctor().stdout


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "utf-8"])
@pytest.mark.parametrize("options", [[], ["--markdown"], ["--json"]])
def test_outside_text_stays_text(unfit, encoding, options):
    finished = unfit.doctor(*options, CUDA_VISIBLE_DEVICES=HOSTILE + "\udcff", PYTHONIOENCODING=encoding)
    assert (finished.returncode, finished.stderr) == (1, "")
    assert all(line.isprintable() and not line.startswith("FIT") for line in finished.stdout.split("\n"))


@pytest.mark.parametrize(
    "text",
    [
        "<img src=x> [a](b) ![c](d) *e* `f` ~~g~~ &amp; a|b \\",
        "# h",
        "- i",
        "1. j",
        "> k",
        "===",
        "``` x",
        "@l `http://m`|n",
    ],
)
def test_markdown_renders_outside_text_literally(text):
    failure = Result(id="a.b", status="fail", summary=text, evidence=(text,), fixes=(Fix(text, f"{text} ```"),))
    results = (failure, Result(id="a.c", status="pass", summary=text))
    source = markdown.render(Report(results=results, blocking=("a.b",), exit_status=1, host=text))
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(source)
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} <= {
        "text",
        "code_inline",
        "strong_open",
        "strong_close",
    }
    assert sum("".join(child.content for child in children).endswith(text) for children in inline) == 5
    assert [token.content for token in tokens if token.type == "fence"] == [f"{text} ```\n"]


def test_a_path_stays_a_path_in_a_printed_command(machine):
    root = toolkit(machine.folder / "it's $(touch hit) `touch hit`; x", "12.9")
    machine.install(MIDDLE).with_gpus(H100, "12.9")
    verdict = machine.judge(VLLM_USE_FLASHINFER_SAMPLER="1", CUDA_HOME="/nowhere", CUDA_PATH=str(root))
    assert machine.apply(verdict.commands("toolchain.cuda_home")[0]).env["CUDA_HOME"] == str(root)
    assert not (machine.cwd / "hit").exists()


@pytest.mark.parametrize(
    ("name", "value", "command"),
    [
        ("powershell", "C:\\it's $x", "$env:A = 'C:\\it''s $x'"),
        ("cmd", "C:\\a & b", 'set "A=C:\\a & b"'),
        ("cmd", 'x" & calc', None),
        ("cmd", "%PATH%", None),
    ],
)
def test_windows_shells(name, value, command):
    assert shell.set_variables(SimpleNamespace(host=SimpleNamespace(shell=name)), A=value) == command


def test_a_closed_pipe_and_a_full_disk_keep_the_exit_status(unfit):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as closed, open("/dev/full", "w") as full:
        for sink, complaint in (
            (closed, ""),
            (full, "vllm-doctor: cannot write the output: No space left on device\n"),
        ):
            finished = unfit.run(
                unfit.python, "-m", "vllm_doctor", capture_output=False, stdout=sink, stderr=subprocess.PIPE
            )
            assert (finished.returncode, finished.stderr) == (1, complaint)
