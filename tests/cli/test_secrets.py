"""A key that has slipped into another word."""

import pytest

from ..support import installs
from ..support.models import SMALL, write_model

KEY = "Zq7hunter"


@pytest.mark.parametrize(
    "words",
    [
        ["vllm", "serve", f"m --api-key {KEY}"],
        ["vllm", "serve", f"/m --port 1 --hf_token={KEY} --enforce-eager"],
        ["vllm", "serve", f"m --api-key first {KEY}"],
        ["vllm", "serve", f"m--api-key={KEY}"],
        ["vllm", "serve", f"HF_TOKEN={KEY}"],
        *(
            ["vllm", "serve", "m", flag, f"x --api-key {KEY}"]
            for flag in ("--dtype", "-q", "--config", "--chat-template")
        ),
        ["vllm", "serve", "m", "--config", "c.yaml"],
        ["env", f"VLLM_PORT=1 --api-key {KEY}", "vllm", "serve", "m"],
        [f"HF_TOKEN={KEY} absent"],
        [f"HF_TOKEN={KEY}"],
        [f"absent --api-key a/{KEY}", "m"],
    ],
    ids=lambda words: " ".join(words[-2:]),
)
def test_it_reaches_no_output(miniature, words):
    write_model(miniature.cwd / "m", SMALL)
    installs.write(miniature.cwd, {"log": "", "c.yaml": f"revision: main --api-key {KEY}\n"})
    (miniature.bin / "sh").symlink_to("/bin/sh")
    gate = miniature.doctor("run", "-v", "--termination-log", "log", "--", *words)
    saved = miniature.doctor("snapshot", "-o", "-", "--", *words)
    assert "Host" in gate.stderr and '"facts"' in saved.stdout
    assert KEY.lower() not in (gate.stderr + saved.stdout + saved.stderr + (miniature.cwd / "log").read_text()).lower()


@pytest.mark.parametrize("name", ["task-sk-hynix-finetuned-qwen2-v1", "sk-hynix-finetuned-qwen2-v1"])
def test_a_folder_that_only_looks_like_a_key_can_be_pasted(miniature, name):
    write_model(miniature.cwd / "above" / name, SMALL)
    assert miniature.serve("above").commands("model.files") == [f"above/{name}"]
