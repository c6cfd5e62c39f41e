"""The same crash, as it reaches us from terminals, supervisors and bug trackers."""

import codecs
import gzip
import json
import random
import textwrap

import pytest

from vllm_doctor import UsageError, doctor
from vllm_doctor.formats.log_stream import BLOCK

ERROR = "Total number of attention heads (28) must be divisible by tensor parallel size (8)."
PLAIN = [
    "INFO 01-02 03:04:05 [api_server.py:1] vLLM API server version 0.12.0",
    "WARNING 01-02 03:04:05 [cuda.py:2] ImportError: libcudart.so.13: cannot open shared object file",
    "(Worker_TP0 pid=7) ERROR 01-02 03:04:06 [core.py:3] Traceback (most recent call last):",
    '(Worker_TP0 pid=7) ERROR 01-02 03:04:06 [core.py:3]   File "/env/vllm/config.py", line 9, in verify',
    f"(Worker_TP0 pid=7) ERROR 01-02 03:04:06 [core.py:3] ValueError: {ERROR}",
    "RuntimeError: Engine core initialization failed. See root cause above.",
]
TEXT = "\n".join(PLAIN) + "\n"
FILLER = "INFO 01-02 03:04:05 [loggers.py:9] Engine 000: Running: 3 reqs, Waiting: 0 reqs, GPU KV cache usage: 1.5%\n"


def each_line(change):
    return "\n".join(change(line) for line in PLAIN)


def coloured(escape):
    return TEXT.replace("(Worker", f"{escape}[1;36m(Worker").replace("=7)", f"=7){escape}[0;0m")


def wrapped(width, prefix="", suffix=""):
    parts = (part for line in PLAIN for part in textwrap.wrap(line, width))
    return "\n".join(f"{prefix}{part:<{width}}{suffix}" for part in parts)


SAME_LINES = {
    "plain": TEXT,
    "colour": coloured("\x1b"),
    "colour spelled out": coloured("^["),
    "colour lost": coloured("\ufffd"),
    "colour without escape": coloured(""),
    "docker": each_line(lambda line: json.dumps({"log": f"\x1b[31m{line}\n", "stream": "stderr"})),
    "containerd": each_line(lambda line: f"2026-01-02T03:04:05.123456789Z stderr F {line}"),
    "journald": each_line(lambda line: f"Jan 02 03:04:05 node vllm[77]: {line}"),
    "kubectl": each_line(lambda line: f"[pod/llm-0/vllm] {line}"),
    "compose": each_line(lambda line: f"llm-1  | {line}"),
    "numbered": "\n".join(f"  {number}. {line}" for number, line in enumerate(PLAIN, 1)),
    "box": each_line(lambda line: f"\u2502 {line}    \u2502"),
    "journalctl's bytes": each_line(lambda line: json.dumps({"MESSAGE": [*f"\x1b[31m{line}".encode()], "_PID": "7"})),
    "grep": "\n".join(f"{number}:{line}" for number, line in enumerate(PLAIN, 1)),
    "mpirun": each_line(lambda line: f"[1,0]<stderr>:{line}"),
    "loki": each_line(lambda line: json.dumps({"labels": {"app": "llm"}, "line": line})),
    "elastic": each_line(lambda line: json.dumps({"_index": "logs", "_source": {"message": line}})),
    "splunk": each_line(lambda line: json.dumps({"preview": False, "result": {"_raw": line}})),
    "gcp": each_line(lambda line: json.dumps({"jsonPayload": {"message": line}, "severity": "ERROR"})),
    "json members": each_line(lambda line: f'    "textPayload": {json.dumps(line)},'),
    "quoted": each_line(lambda line: f"> {line}"),
    "rank": each_line(lambda line: f"[rank0]: {line}"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r"),
    "hard spaces": TEXT.replace(" ", "\xa0"),
    "bom": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "utf-16 unmarked": TEXT.encode("utf-16-be"),
    "latin-1": ("\xe9" + TEXT).encode("latin-1"),
    "gzip": gzip.compress(TEXT.encode()),
    "gzip of utf-16": gzip.compress(TEXT.encode("utf-16")),
    "gzip cut off": gzip.compress(TEXT.encode())[:-12],
    "gzip in two parts": gzip.compress(TEXT[:90].encode()) + gzip.compress(TEXT[90:].encode()),
    "rotated": b"\0" * 100_001 + TEXT.encode(),
    "a few zeros first": b"\0" * 3 + TEXT.encode(),
    "docker's frame": b"\1\0\0\0" + len(TEXT).to_bytes(4, "big") + TEXT.encode(),
    "utf-32": codecs.BOM_UTF32_BE + TEXT.encode("utf-32-be"),
    "cut at both ends": TEXT[40:-40],
}
OTHER_LINES = {
    "one line": " ".join(PLAIN),
    "one coloured line": coloured("\ufffd").replace("\n", " "),
    "one line with a prompt": " ".join(["INFO 01-02 03:04:05 Received request 1: prompt: 'Hello'", *PLAIN]),
    "escaped": repr(TEXT),
    "markdown": f"It fails:\n```text\n{TEXT}```\n",
    "wrapped": wrapped(38),
    "wrapped in a box": wrapped(60, "llm-1  | \u2502 ", " \u2502"),
    "wrapped within words": "\n".join(line[at : at + 41] for line in PLAIN for at in range(0, len(line), 41)),
    "progress bars": "\n" + TEXT.replace("\n", "\r"),
}


@pytest.mark.parametrize("form", SAME_LINES)
def test_a_form_changes_nothing(form):
    assert doctor.explain(SAME_LINES[form]).results == doctor.explain(TEXT).results
    assert doctor.explain(SAME_LINES[form])["model.parallel"].evidence == (f"Line 5: ValueError: {ERROR}",)


@pytest.mark.parametrize("form", OTHER_LINES)
def test_other_line_breaks_keep_the_cause(form):
    first = doctor.explain(OTHER_LINES[form]).results[0]
    assert (first.id, first.status) == ("model.parallel", "fail")


HEALTHY = [
    "INFO 01-02 03:04:05 [api_utils.py:2] non-default args: {'allow_deprecated_quantization': True}",
    "(EngineCore pid=7) WARNING 01-02 03:04:05 [x.py:1] Unknown vLLM environment variable detected: VLLM_X",
    "(EngineCore pid=7) WARNING 01-02 03:04:05 [x.py:1] ModuleNotFoundError: No module named 'deep_ep'",
    "INFO 01-02 03:04:05 [x.py:1] Head size 20 is not supported by FlashAttention, so Triton is used.",
]


def test_no_prefix_makes_a_cause_of_a_healthy_line():
    chance = random.Random(3)
    known = ["1767323045000,", '2026-01-02,llm-0,"', "stream/abc 1767323045 ", '{"unknown":"', "crash.log:12:"]
    made_up = ["".join(chance.choices("abXY019 ,;:=|[]<>\"'/\t", k=chance.randrange(1, 60))) for _ in range(150)]
    for prefix in known + made_up:
        healthy = "".join(f"{prefix}{line}\n" for line in HEALTHY)
        assert (doctor.explain(healthy).results, doctor.explain(healthy).notes) == ((), ()), prefix
        assert doctor.explain(healthy + each_line(prefix.__add__)).blocking == ("model.parallel",), prefix


def test_a_message_that_another_worker_cuts_in_two():
    log = "(A pid=1) ValueError: heads must be divisible by\n(B pid=2) Loading weights\n(A pid=1) tensor parallel size"
    assert doctor.explain(log)["model.parallel"].lines == (1,)


@pytest.mark.parametrize("blocks", [1, 40])
def test_a_message_is_found_once_wherever_a_block_ends(blocks):
    for shift in range(-240, 60, 60):
        before = (FILLER * (blocks * BLOCK // len(FILLER) + 2))[: blocks * BLOCK + shift].rpartition("\n")[0] + "\n"
        log = f"{before}ValueError: heads (28) must be divisible\nby tensor parallel size (8).\n{FILLER * 90}"
        assert doctor.explain(log.encode())["model.parallel"].lines == (before.count("\n") + 1,)


def test_a_late_error_is_not_hidden_by_many_harmless_ones_like_it():
    noise = "n:1:1 [0] NCCL INFO NET/Plugin: libnccl-net.so: cannot open shared object file: No such file\n"
    log = noise * 30_000 + "ImportError: libcudnn.so.9: cannot open shared object file: No such file\n"
    assert doctor.explain(log)["install.libraries"].lines == (30_001,)


def test_a_late_unknown_exception_is_shown():
    assert "Line 30001: KeyError: 'x'" in doctor.explain(FILLER * 30_000 + "KeyError: 'x'\n").notes[0]


def test_one_very_long_line_is_quoted_at_the_error():
    (evidence,) = doctor.explain("word " * 600_000 + f"ValueError: {ERROR}" + " word" * 9000)["model.parallel"].evidence
    assert ERROR in evidence and len(evidence) < 450


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (" \n\n", "is empty"),
        (gzip.compress(b""), "is empty"),
        (random.Random(1).randbytes(5000), "is binary"),
        (b"\x7fELF\2\1\1" + b"\0" * 9 + b"\3\0>\0" * 50, "is binary"),
        (b"PK\x03\x04 and so on", "zip archive"),
        (b"\x1f\x8b\x08" + b"\xff" * 50, "damaged gzip"),
        (None, "not a NoneType"),
    ],
    ids=range(8),
)
def test_what_is_no_log_is_refused(data, message):
    with pytest.raises(UsageError, match=message):
        doctor.explain(data)


def test_damaged_logs_give_a_report_or_a_refusal():
    chance, samples = random.Random(5), [each for each in (SAME_LINES | OTHER_LINES).values() if len(each) < 5000]
    causes = set()
    for _ in range(400):
        sample = chance.choice(samples)
        data = bytearray(sample if isinstance(sample, bytes) else sample.encode())
        for _ in range(chance.randrange(1, 12)):
            at = chance.randrange(len(data))
            data[at : at + chance.randrange(9)] = chance.randbytes(chance.randrange(4))
        try:
            report = doctor.explain(bytes(data))
        except UsageError:
            continue
        assert str(report).replace("\n", "").isprintable()
        causes |= set(report.blocking)
    assert "model.parallel" in causes
