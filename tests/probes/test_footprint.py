"""The weights by part: from a checkpoint's headers, and from its configuration alone."""

import json
import math

import pytest

from vllm_doctor.probes.model.config import read_config
from vllm_doctor.probes.model.parameters import derived_footprint
from vllm_doctor.probes.model.parts import Layout
from vllm_doctor.probes.model.section import Section
from vllm_doctor.probes.model.weights import read_checkpoint

from ..support import checkpoints, models
from ..support import published as p

MANY_EXPERTS = checkpoints.TINY_MOE | {"num_hidden_layers": 40, "num_experts": 128}


def sizes(footprint):
    return {part: sum(portion) for part, portion in footprint.parts.items()}


def derived(values):
    text = Section(values)
    return derived_footprint(text, text, read_config(text, text, (), {}), values.get("quantization_config", {}))


@pytest.mark.parametrize("is_compact", [True, False])
def test_160_shards_are_weighed_exactly(tmp_path, monkeypatch, is_compact):
    tensors = checkpoints.tensors_of(MANY_EXPERTS)
    if not is_compact:
        monkeypatch.setattr(json, "dumps", lambda value, dumps=json.dumps, **_: dumps(value))
    models.write_model(tmp_path, MANY_EXPERTS, 160, tensors)
    # The last two layers predict tokens, and fill more shards than are parsed whole.
    found = read_checkpoint(str(tmp_path), "auto", Layout(34, tied_head=False), lambda sign: True)

    def total(*words):
        chosen = (shape for name, (_, shape) in tensors.items() if any(word in name for word in words))
        return 2 * sum(map(math.prod, chosen))

    parts = sizes(found.footprint)
    assert not found.tensors.complete and found.weights.unread == 0 and sum(parts.values()) == total("")
    assert parts["predictor"] == total(*(f"layers.{layer}." for layer in range(34, 40)))
    assert (parts["experts"], parts["keys"]) == (total(".experts.") * 34 // 40, total("k_proj", "v_proj") * 34 // 40)


@pytest.mark.parametrize("config", [checkpoints.TINY, checkpoints.TINY_QWEN3, checkpoints.TINY_MOE], ids=range(3))
def test_the_configuration_gives_the_checkpoints_parts(tmp_path, config):
    checkpoints.write(tmp_path, config)
    listed = sizes(read_checkpoint(str(tmp_path), "auto", Layout(2, tied_head=False), lambda sign: True).footprint)
    assert sizes(derived(config)) == pytest.approx(listed, abs=1024)


@pytest.mark.parametrize(
    ("name", "numbers"),
    [("Llama-3.1-8B-Instruct", 8.03e9), ("phi-2", 2.78e9), ("gemma-2-9b-it", 9.24e9), ("Qwen1.5-MoE-A2.7B", 14.32e9)],
)
def test_published_counts_of_parameters(name, numbers):
    assert sum(sizes(derived(p.BY_NAME[name])).values()) / 2 == pytest.approx(numbers, rel=0.002)


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({"quant_method": "fp8"}, (1, 1)),
        ({"quant_method": "fp8", "modules_to_not_convert": ["mlp.gate", "lm_head", "visual.self_attn"]}, (1, 1)),
        ({"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn"]}, (2, 17 / 32)),
        ({"quant_algo": "NVFP4", "exclude_modules": ["model.layers.0.self_attn*"]}, ((2 + 9 / 16) / 2, 9 / 16)),
        ({"quant_method": "awq", "bits": 4, "group_size": 64}, (0.5 + 2.5 / 64,) * 2),
        ({"quantized_layers": {"model.layers.1.mlp.experts.3.down_proj": {"quant_algo": "FP8"}}}, (2, 1.5)),
        (
            {"config_groups": {"a": {"targets": ["Linear"], "weights": models.FP8}}, "ignore": ["re:.*self_attn.*"]},
            (2, 1),
        ),
    ],
    ids=range(7),
)
def test_bytes_for_each_number_of_attention_and_of_experts(settings, shares):
    plain, packed = (sizes(derived(checkpoints.TINY_MOE | more)) for more in ({}, {"quantization_config": settings}))
    assert tuple(2 * packed[part] / plain[part] for part in ("keys", "experts")) == pytest.approx(shares)
    assert packed["head"] == plain["head"]


def test_an_unknown_quantization_gives_no_guess():
    assert derived(models.quantized(checkpoints.TINY, "tomorrow")) is None
