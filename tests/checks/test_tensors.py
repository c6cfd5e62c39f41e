"""model.weights and model.tokenizer. benchmarks/depths.py holds such faults against vLLM's own loader."""

import json

import pytest

from ..support import checkpoints, models
from ..support.checkpoints import TINY, TINY_QWEN3
from ..support.hardware import H100
from ..support.installs import write

TENSORS = checkpoints.tensors_of(TINY)
LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"
OWN_CLASS = json.dumps(
    {"tokenizer_class": "AcmeTokenizer", "auto_map": {"AutoTokenizer": ["acme.AcmeTokenizer", None]}}
)


def renamed(old, new):
    return {name.replace(old, new, 1): each for name, each in TENSORS.items()}


def without(part):
    return {name: each for name, each in TENSORS.items() if part not in name}


TENSOR_CASES = {
    "healthy": (TINY, TENSORS, None),
    "compiled": (TINY, renamed("", "_orig_mod."), "fail tensor-unknown"),
    "saved by PEFT": (TINY, renamed("", "base_model.model."), "fail tensor-unknown"),
    "unmerged": (TINY, renamed("q_proj.", "q_proj.base_layer."), "fail tensor-unknown"),
    "a prefix on a rarer model": (models.GPT_OSS, renamed("", "_orig_mod."), "warn tensor-unknown"),
    "a value head": (TINY, TENSORS | {"v_head.weight": ("BF16", [1, 256])}, "fail tensor-unknown"),
    "old buffers": (TINY, TENSORS | {"model.layers.0.self_attn.rotary_emb.inv_freq": ("F32", [32])}, None),
    "Qwen3 called Llama": (TINY, checkpoints.tensors_of(TINY_QWEN3), "fail tensor-unknown"),
    "undeclared AWQ": (TINY, renamed("o_proj.weight", "o_proj.qweight"), "fail tensor-unknown"),
    "a layer too many": (TINY | {"num_hidden_layers": 1}, TENSORS, "fail tensor-unknown"),
    "a lost layer": (TINY, without("layers.1."), "fail tensor-missing"),
    "a lost norm": (TINY, without("model.norm"), "fail tensor-missing"),
    "a lost head": (TINY | {"tie_word_embeddings": False}, without("lm_head"), "fail tensor-missing"),
    "a tied head": (TINY | {"tie_word_embeddings": True}, without("lm_head"), None),
    "tokens were added": (TINY | {"vocab_size": 1000}, TENSORS, "fail tensor-misshapen"),
    "too narrow": (TINY | {"intermediate_size": 1024}, TENSORS, "fail tensor-misshapen"),
}


@pytest.mark.parametrize("name", TENSOR_CASES)
def test_tensors(vllm, name):
    config, tensors, problem = TENSOR_CASES[name]
    checkpoints.write(vllm.cwd / "m", config, tensors, shards=2)
    assert vllm.serve("m").problems == ({"model.weights": problem} if problem else {})


def test_no_tensor_counts_where_none_is_loaded(miniature):
    checkpoints.write(miniature.cwd / "m", TINY, without("layers.1."))
    assert miniature.serve("m", "--load-format", "dummy").problems == {}


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"tokenizer_config.json": None}, None),
        ({"tokenizer.json": None, "tokenizer.model": "pieces"}, None),
        ({"tokenizer.json": None, "tokenizer_config.json": None}, "fail tokenizer-missing"),
        ({"tokenizer.json": LFS}, "fail tokenizer-unloadable"),
        ({"tokenizer.model": LFS}, None),
        ({"tokenizer.json": None, "tokenizer.model": LFS}, "fail tokenizer-unloadable"),
        ({"tokenizer.json": '{"version": "1.'}, "fail tokenizer-unloadable"),
        ({"tokenizer.json": ""}, "fail tokenizer-unloadable"),
        ({"tokenizer_config.json": "{,}"}, "fail tokenizer-unloadable"),
        ({"tokenizer_config.json": "{}".encode("utf-8-sig")}, "fail wrong-encoding"),
        ({"tokenizer_config.json": OWN_CLASS}, "fail needs-remote-code"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_the_tokenizers_files(vllm, files, problem):
    folder = checkpoints.write(vllm.cwd / "m")
    write(folder, {name: text or "" for name, text in files.items()})
    for name in (name for name, text in files.items() if text is None):
        (folder / name).unlink()
    verdict = vllm.serve("m")
    assert verdict.problems == ({"model.tokenizer": problem} if problem else {})
    if problem in ("fail wrong-encoding", "fail needs-remote-code"):
        assert vllm.serve_with_fix(verdict, "model.tokenizer", "m").problems == {}


@pytest.mark.wheels
def test_a_multimodal_model_without_its_processor(stock):
    machine = stock("0.12.0", H100, "13.2")
    (models.write_model(machine.cwd / "m", models.QWEN3_VL) / "preprocessor_config.json").unlink()
    assert machine.serve("m", "--max-model-len=8k").problems == {"model.tokenizer": "fail processor-unloadable"}
    assert machine.serve("m", "--max-model-len=8k", "--limit-mm-per-prompt.image=0").problems == {}


@pytest.mark.wheels
def test_transformers_5_builds_an_empty_tokenizer_for_some_models(stock):
    machine = stock("0.35.0", H100, "13.2")
    for config, status in ((TINY, "fail"), (TINY_QWEN3, "warn")):
        for file in checkpoints.write(machine.cwd / "m", config).glob("tokenizer*"):
            file.unlink()
        assert machine.serve("m").problems == {"model.tokenizer": f"{status} tokenizer-missing"}
    checkpoints.write(machine.cwd / "other")
    assert machine.serve("m", "--tokenizer", "other").problems == {}
    assert machine.serve("m", "--skip-tokenizer-init").problems == {}
    assert machine.serve("other", "--tokenizer", "/none").problems == {"model.tokenizer": "fail tokenizer-missing"}
