import json
import os

import pytest

from ..support import models
from ..support.hardware import H100
from ..support.installs import write
from ..support.models import SMALL, write_cached, write_model

SHARD = "model-00002-of-00004.safetensors"
INDEX = "model.safetensors.index.json"
LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"
TOO_LONG = ("--max-model-len", "9000")
IS_READ = {"model.context": "fail length-too-long"}


def removed(*patterns):
    return lambda folder: [file.unlink() for pattern in patterns for file in folder.glob(pattern)]


def replaced(name, content):
    return lambda folder: write(folder, {name: content})


def resized(change):
    return lambda folder: os.truncate(folder / SHARD, change((folder / SHARD).stat().st_size))


@pytest.mark.parametrize(
    ("damage", "problem", "words"),
    [
        (removed("*"), "fail config-missing", "empty"),
        (
            replaced("config.json", '{\n "a": 1,\n "b" 2\n}'),
            "fail config-broken",
            "config.json is not valid JSON at line 3",
        ),
        (replaced("config.json", ""), "fail config-broken", "empty"),
        (replaced("config.json", "[]"), "fail config-broken", "no JSON object"),
        (replaced("config.json", b'{\n"\xff": 1}'), "fail config-broken", "line 2"),
        (replaced(INDEX, '{"weight_map": {'), "fail index-broken", "line 1"),
        (replaced("config.json", json.dumps(SMALL | {"hidden_size": "2048"})), "fail config-broken", "hidden_size"),
        (replaced(INDEX, "{}"), "fail index-broken", "weight_map"),
        (removed(SHARD), "fail weights-missing", SHARD),
        (removed(SHARD, INDEX), "warn weights-missing", SHARD),
        (removed("model*"), "fail weights-missing", "no weights"),
        (resized(lambda size: size - 1), "fail weights-damaged", "cut short"),
        (resized(lambda size: size + 1), "fail weights-damaged", "after its last tensor"),
        (resized(lambda size: 100), "fail weights-damaged", "inside its header"),
        (resized(lambda size: 0), "fail weights-damaged", "0 bytes"),
        (replaced(SHARD, LFS), "fail weights-damaged", "lfs pull"),
        (replaced(SHARD, "<html>Not found</html>"), "fail weights-damaged", "not a safetensors file"),
    ],
)
def test_damage(miniature, damage, problem, words):
    damage(write_model(miniature.cwd / "m", SMALL))
    verdict = miniature.serve("m")
    assert verdict.problems == {"model.files": problem}
    assert words in verdict.text("model.files")


@pytest.mark.parametrize("name", ["/no/such/model", "./smal", "a/b/c", "~/small", "", "two words"])
def test_a_name_that_can_only_be_a_path(miniature, name):
    write_model(miniature.cwd / "small", SMALL)
    verdict = miniature.serve(name)
    assert verdict.problems == {"model.files": "fail model-missing"}
    assert ("did you mean ./small" in verdict.text("model.files")) == (name == "./smal")


def test_the_folder_above_a_snapshot_leads_to_it(miniature):
    snapshot = write_cached(miniature.cwd, "a/b", SMALL)
    assert miniature.serve("./models--a--b").commands("model.files") == [f"./{snapshot.relative_to(miniature.cwd)}"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_a_config_in_another_encoding_fails_and_is_read_all_the_same(miniature, encoding):
    text = json.dumps(SMALL, indent=1).replace("\n", "\r\n")
    write(write_model(miniature.cwd / "m", SMALL), {"config.json": text.encode(encoding)})
    verdict = miniature.serve("m", *TOO_LONG)
    assert verdict.problems == IS_READ | {"model.files": "fail wrong-encoding"}
    assert miniature.serve_with_fix(verdict, "model.files", "m").problems == {}


@pytest.mark.parametrize(
    ("cache", "flags", "variables"),
    [("work/d", ["--download-dir", "d"], {}), ("old", [], {"TRANSFORMERS_CACHE": "../old"})],
)
def test_offline_only_the_default_cache_counts(vllm, cache, flags, variables):
    write_cached(vllm.folder / cache, "a/b", SMALL)
    vllm.env |= variables | {"HF_HUB_OFFLINE": "1"}
    assert vllm.serve("a/b", *flags).problems == {"model.files": "fail not-cached"}
    write_cached(vllm.folder / ".cache/huggingface/hub", "a/b", SMALL, shards=0)
    assert vllm.serve("a/b", *flags).problems == {"model.files": "fail weights-missing"}
    vllm.env["HF_HOME"] = "/nowhere"
    assert vllm.serve_with_fix(vllm.serve("a/b", *flags), "model.files", "a/b", *flags).problems == {}


def test_a_reference_that_ends_in_a_newline(miniature):
    reference = write_cached(miniature.folder / ".cache/huggingface/hub", "a/b", SMALL).parents[1] / "refs/main"
    reference.write_text(reference.read_text() + "\n")
    assert miniature.serve("a/b").problems == {}
    miniature.env["HF_HUB_OFFLINE"] = "1"
    verdict = miniature.serve("a/b")
    assert verdict.problems == {"model.files": "fail reference-broken"}
    assert miniature.serve_with_fix(verdict, "model.files", "a/b").problems == {}


def test_consolidated_files_are_judged_where_vllm_loads_them(vllm):
    folder = write_model(vllm.cwd / "m", SMALL)
    assert vllm.serve("m", "--load-format", "pt").problems == {"model.files": "fail weights-missing"}
    models.write_safetensors(folder / "consolidated.safetensors", models.tensors_of(SMALL))
    (folder / SHARD).write_text(LFS)
    assert vllm.serve("m").problems == {}
    write(write_model(folder, SMALL), {"consolidated.safetensors": LFS})
    assert vllm.serve("m").problems == {"model.files": "fail weights-damaged"}


@pytest.mark.wheels
@pytest.mark.parametrize(("version", "problems"), [("0.12.0", {}), ("0.35.0", {"model.files": "fail weights-missing"})])
def test_an_absent_file_that_has_only_a_prediction_head(stock, version, problems):
    machine = stock(version, H100, "13.2")
    index = write_model(machine.cwd / "m", SMALL) / INDEX
    index.write_text(index.read_text().replace('"weight_map": {', '"weight_map": {"mtp.fc.weight": "mtp.safetensors",'))
    assert machine.serve("m").problems == problems


@pytest.mark.parametrize("text", ["[" * 200_000, " " * (2**24 + 1)], ids=["deep", "large"])
def test_a_config_beyond_our_limits_is_not_blamed(miniature, text):
    write(write_model(miniature.cwd / "m", SMALL), {"config.json": text})
    verdict = miniature.serve("m")
    assert (verdict.problems, verdict.status("model.context")) == ({}, "skip")


@pytest.mark.parametrize(
    ("variables", "cache", "arguments"),
    [
        ({}, ".cache/huggingface/hub", []),
        ({"HF_HOME": "~/hf"}, "hf/hub", []),
        ({"HF_HOME": "/nowhere", "HF_HUB_CACHE": "$HOME/hub"}, "hub", []),
        ({"XDG_CACHE_HOME": "../xdg"}, "xdg/huggingface/hub", []),
        ({}, "work/downloads", ["--download-dir", "downloads"]),
    ],
)
def test_the_cache_is_found(miniature, variables, cache, arguments):
    write_cached(miniature.folder / cache, "a/b", SMALL)
    assert miniature.serve("a/b", *arguments, *TOO_LONG, **variables).problems == IS_READ


def test_revisions(miniature):
    cache = miniature.folder / ".cache/huggingface/hub"
    write_cached(cache, "a/b", models.LLAMA_8B)
    write_cached(cache, "a/b", SMALL, "short", "b" * 40)
    assert miniature.serve("a/b", *TOO_LONG).problems == {}
    for revision in ("short", "b" * 40):
        assert miniature.serve("a/b", "--revision", revision, *TOO_LONG).problems == IS_READ
    assert miniature.serve("a/b", "--revision", "other").status("model.files") == "skip"


@pytest.mark.parametrize("variable", ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"])
def test_what_is_not_cached_fails_only_offline(miniature, variable):
    verdict = miniature.serve("a/b", **{variable: "0"})
    assert (verdict.problems, verdict.status("model.files")) == ({}, "skip")
    assert "not in the cache" in verdict.text("model.fit")
    assert "not judged" in verdict.document["notes"][0]
    assert miniature.serve("a/b", **{variable: "true"}).problems == {"model.files": "fail not-cached"}
    snapshot = write_cached(miniature.folder / ".cache/huggingface/hub", "a/b", SMALL)
    assert miniature.serve("a/b", **{variable: "1"}).problems == {}
    (snapshot / SHARD).resolve().unlink()
    assert miniature.serve("a/b", *TOO_LONG).problems == IS_READ
    assert miniature.serve("a/b", **{variable: "1"}).problems == {"model.files": "fail weights-missing"}


@pytest.mark.parametrize(
    ("files", "line"),
    [
        ({"m/params.json": "{}", "m/consolidated.safetensors": None}, ["m"]),
        ({"m/params.json": "{}", "m/consolidated.safetensors": None, "m/config.json": "{}", f"m/{INDEX}": "{"}, ["m"]),
        ({"m.gguf": "GGUF"}, ["m.gguf"]),
        ({"m/q4.gguf": "GGUF"}, ["m"]),
        ({"m/config.json": json.dumps(SMALL), "m/pytorch_model.bin": "PK"}, ["m"]),
        ({"m/config.json": json.dumps(SMALL), "m/model.safetensors": None, "m/._model.safetensors": "junk"}, ["m"]),
        ({"m/config.json": json.dumps(SMALL)}, ["m", "--load-format", "dummy"]),
        (
            {"m/config.json": json.dumps(SMALL), "m/model-rank-0-part-0.safetensors": ""},
            ["m", "--load-format=sharded_state"],
        ),
        ({"m/config.json": json.dumps(SMALL), "m/model.tensors": ""}, ["m", "--load-format", "tensorizer"]),
        *(({}, [f"{scheme}://bucket/m", "--load-format", "runai_streamer"]) for scheme in ("s3", "gs", "az")),
        ({}, ["someone/model-GGUF:Q4_K_M"]),
    ],
)
def test_other_formats_are_not_blamed(vllm, files, line):
    write(vllm.cwd, {name: text or "" for name, text in files.items()})
    for name in [name for name, text in files.items() if text is None]:
        models.write_safetensors(vllm.cwd / name, models.tensors_of(SMALL))
    assert vllm.serve(*line, HF_HUB_OFFLINE="1", PREFLIGHT_SKIP="launch.features,model.tokenizer").problems == {}


def test_modelscope_is_not_blamed(miniature):
    assert miniature.serve("a/b", HF_HUB_OFFLINE="1", VLLM_USE_MODELSCOPE="True").problems == {}


def test_a_cut_shard_is_found_among_hundreds(miniature):
    tensors = {f"model.layers.{n % 16}.mlp.experts.{n}.weight": ("BF16", [512, 512]) for n in range(20_000)}
    folder = write_model(miniature.cwd / "m", SMALL, shards=200, tensors=tensors)
    assert "9.8 GiB" in miniature.serve("m")["model.files"]["summary"]
    shard = folder / "model-00100-of-00200.safetensors"
    os.truncate(shard, shard.stat().st_size - 1)
    assert miniature.serve("m").problems == {"model.files": "fail weights-damaged"}
    shard.unlink()
    assert miniature.serve("m").problems == {"model.files": "fail weights-missing"}
