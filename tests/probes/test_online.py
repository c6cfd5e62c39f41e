"""`--online`, through the real huggingface_hub, against a hub of our own on the loopback."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ..support.hardware import L4
from ..support.models import LLAMA_8B

TOKEN = "letmein"
# Of each of four shards. The doctor compares them with the free space on the real disk, so they are small.
SIZES = {"a/open": 10**8, "a/gated": 10**8, "a/huge": 10**17, "a/empty": 0, "a/no-api": 1}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        path = self.path.partition("?")[0].removeprefix("/api/models").split("/")
        name = "/".join(path[1:3])
        if name == "a/slow":
            self.server.released.wait()
        elif name == "a/out-of-scope" or (name == "a/no-api" and self.path.startswith("/api/")):
            self.answer(403, {})
        elif name == "a/disabled":
            self.answer(403, {}, message="Access to this resource is disabled.")
        elif name == "a/busy":
            self.answer(418, {})
        elif name not in SIZES:
            self.answer(404, {}, "RepoNotFound")
        elif path[3:4] == ["revision"] and path[4] != "main":
            self.answer(404, {}, "RevisionNotFound")
        elif self.path.startswith("/api/"):
            files = {"config.json": 900} | {f"model-0000{n}-of-00004.safetensors": SIZES[name] for n in range(1, 5)}
            self.answer(
                200, {"id": name, "siblings": [{"rfilename": n, "size": size} for n, size in files.items() if size]}
            )
        elif name == "a/gated" and self.headers["Authorization"] != f"Bearer {TOKEN}":
            self.answer(403, {}, "GatedRepo")
        else:
            self.answer(200, LLAMA_8B)

    do_HEAD = do_GET

    def answer(self, status, document, code="", message=""):
        self.send_response(status)
        self.send_header("X-Error-Message", message)
        self.send_header("X-Error-Code", code)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(vllm):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.paths, server.released = [], threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        vllm.with_gpus(L4, "12.9").env["HF_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
        yield server
        server.released.set()
        server.shutdown()


def test_config_and_sizes_are_enough_to_judge_by(vllm, hub):
    assert vllm.serve("a/open").problems == {}
    assert vllm.serve("a/open", PREFLIGHT_ONLINE="1", HF_HUB_OFFLINE="1").problems == {"model.files": "fail not-cached"}
    assert hub.paths == []
    # Half of an L4 has room for the hub's shards, but not for the cache of the config's whole context.
    launch = ["--online", "--", "vllm", "serve", "a/open", "--gpu-memory-utilization", "0.5"]
    assert vllm.judge(*launch).problems == {"model.fit": "fail cache-too-small"}
    assert len(hub.paths) == 2
    assert vllm.judge(*launch, "--max-model-len", "4096").status("model.fit") == "pass"
    assert not list(vllm.folder.glob(".cache/huggingface/hub/*"))


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("a/gated", "fail gated"),
        ("a/gated --hf-token wrong", "fail gated"),
        (f"a/gated --hf-token {TOKEN}", None),
        ("a/absent", "fail not-on-hub"),
        ("a/open --revision absent", "fail not-on-hub"),
        ("a/huge", "fail disk-too-small"),
        (f"a/out-of-scope --hf-token {TOKEN}", "fail hub-refuses"),
        ("a/no-api", None),
        ("a/disabled", "fail disabled-on-hub"),
        ("a/empty", "fail weights-missing"),
        ("a/empty --load-format dummy", None),
    ],
)
def test_a_download_that_would_fail(vllm, hub, line, problem):
    verdict = vllm.serve(*line.split(), "--max-model-len", "4096", PREFLIGHT_ONLINE="1")
    assert verdict.problems == ({"model.files": problem} if problem else {})
    assert TOKEN not in str(verdict.document)


def test_a_hub_that_does_not_answer_is_no_fault(vllm, hub):
    verdict = vllm.serve("a/slow", PREFLIGHT_ONLINE="1", PREFLIGHT_TIMEOUT="4")
    assert (verdict.exit_status, verdict.status("model.files")) == (0, "skip")
    assert "could not be asked" in verdict.text("model.files")


def test_an_answer_that_proves_nothing_is_shown_with_its_status(vllm, hub):
    verdict = vllm.serve("a/busy", PREFLIGHT_ONLINE="1")
    assert (verdict.status("model.files"), "HTTP 418" in verdict.text("model.files")) == ("skip", True)


@pytest.mark.system
def test_a_real_model_on_the_hub_and_then_in_the_cache(miniature):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    wanted = ("HF_HUB_", "HF_ENDPOINT", "SSL_", "REQUESTS_", "HTTPS_PROXY", "https_proxy")
    miniature.env |= {key: value for key, value in os.environ.items() if key.startswith(wanted) and "CACHE" not in key}
    too_long = {"model.context": "fail length-too-long"}
    assert miniature.serve(name, "--max-model-len", "300", PREFLIGHT_ONLINE="1").problems == too_long
    assert "87 MiB" in miniature.serve(name, PREFLIGHT_ONLINE="1")["model.files"]["summary"]
    fetch = (
        f"import huggingface_hub as h; h.snapshot_download({name!r}, allow_patterns=['*.json', 'model.safetensors'])"
    )
    assert miniature.run(miniature.python, "-c", fetch).returncode == 0
    assert miniature.serve(name, "--max-model-len", "300", HF_HUB_OFFLINE="1").problems == too_long
    assert "87 MiB" in miniature.serve(name, HF_HUB_OFFLINE="1")["model.files"]["summary"]
