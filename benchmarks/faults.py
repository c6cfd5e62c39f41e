"""Small launches with one fault each, and their healthy neighbours."""

import json
import subprocess

from tests.support import checkpoints, models, provision
from tests.support.checkpoints import TINY
from tests.support.machine import REPOSITORY
from vllm_doctor.base.knowledge import known

_EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 256}
_ROUTED = _EXPERTS | {"n_routed_experts": 8, "n_shared_experts": 1, "first_k_dense_replace": 1, "n_group": 1}
_ROUTED |= {"topk_group": 1, "routed_scaling_factor": 1.0, "norm_topk_prob": True, "topk_method": "noaux_tc"}
_LATENT = {"kv_lora_rank": 512, "q_lora_rank": 256, "qk_rope_head_dim": 64, "qk_nope_head_dim": 128, "v_head_dim": 128}
_GEMMA = {
    "head_dim": 64,
    "tie_word_embeddings": True,
    **dict.fromkeys(("hidden_activation", "hidden_act"), "gelu_pytorch_tanh"),
}
# By architecture: its model type, and what its config needs beyond a small Llama's.
_FAMILIES = {
    "DeepseekV3": ("deepseek_v3", _ROUTED | _LATENT | {"num_key_value_heads": 4}),
    "Gemma2": ("gemma2", _GEMMA),
    "Gemma3": ("gemma3_text", _GEMMA),
    "Glm4Moe": ("glm4_moe", _ROUTED | {"head_dim": 64}),
    "Mixtral": ("mixtral", {"num_local_experts": 4, "num_experts_per_tok": 2}),
    "Phi3": ("phi3", {"pad_token_id": 0}),
    "Qwen2Moe": ("qwen2_moe", _EXPERTS | {"num_experts": 4, "shared_expert_intermediate_size": 256}),
    "Qwen3": ("qwen3", {"head_dim": 64}),
    "Qwen3Moe": ("qwen3_moe", _EXPERTS | {"num_experts": 4, "head_dim": 64}),
}
_BACKENDS = ("FLASH_ATTN", "FLASHINFER", "TRITON_ATTN", "FLEX_ATTENTION", "FLASHMLA", "TRITON_MLA", "FLASH_ATTN_MLA")
_ADAPTERS = {
    "plain": {},
    "rank": {"rank": 32},
    "dora": {"use_dora": True},
    "rslora": {"use_rslora": True},
    "bias": {"bias": "all"},
    "saves-head": {"modules_to_save": ["lm_head"]},
    "wider": {"config": TINY | {"hidden_size": 512}},
    "narrower": {"config": TINY | {"hidden_size": 128}},
}


def _tensors_in(folder):
    tensors = {}
    for path in folder.glob("*.safetensors"):
        with open(path, "rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        tensors |= {name: (each["dtype"], each["shape"]) for name, each in header.items() if name != "__metadata__"}
    return tensors


def _damaged(config, tensors):
    def without(part):
        return {name: each for name, each in tensors.items() if part not in name}

    def renamed(old, new):
        return {name.replace(old, new, 1): each for name, each in tensors.items()}

    yield "healthy", config, tensors
    yield "compiled", config, renamed("", "_orig_mod.")
    yield "unmerged", config, renamed("o_proj.", "o_proj.base_layer.")
    yield "value head", config, tensors | {"v_head.summary.weight": ("BF16", [1, 256])}
    yield "lost layer", config, without("layers.1.")
    yield "lost norm", config, without("layers.1.post_attention_layernorm")
    yield "lost head", config, without("lm_head")
    yield "extra layer", config | {"num_hidden_layers": 1}, tensors
    yield "other vocabulary", config | {"vocab_size": 1000}, tensors
    yield "wider", config | {"intermediate_size": 1024}, tensors


def _families(folder):
    """With the tensors that Transformers saves for each."""
    configs = {}
    for architecture in known("model")["plain_decoders"]:
        family = architecture.removesuffix("ForCausalLM")
        model_type, settings = _FAMILIES.get(family, (family.lower(), {}))
        configs[family] = TINY | {"architectures": [architecture], "model_type": model_type} | settings
        (folder / family).mkdir()
        (folder / family / "config.json").write_text(json.dumps(configs[family]))
    command = [
        provision.vllm_python("0.35.0"),
        "-m",
        "benchmarks.published_folders",
        *(folder / name for name in configs),
    ]
    subprocess.run(command, cwd=REPOSITORY, check=True, stdout=subprocess.DEVNULL)
    for family, config in configs.items():
        for fault, changed, tensors in _damaged(config, _tensors_in(folder / family)):
            name = f"{family}-{fault.replace(' ', '-')}"
            checkpoints.write(folder / name, changed, tensors)
            yield f"tensors, {family}, {fault}", [name]


def _attention(folder):
    checkpoints.write(folder / "odd-heads", TINY | {"head_dim": 72})
    for backend in _BACKENDS:
        for model, *flags in (["Llama"], ["Llama", "--kv-cache-dtype=fp8"], ["odd-heads"], ["DeepseekV3"]):
            name = ", ".join(["attention", backend, model, *flags])
            yield name, [model, f"--attention-backend={backend}", "--dtype=float16", *flags]
    for cache in ("fp8", "fp8_e5m2", "fp8_ds_mla", "nvfp4", "fp8_inc", "int8_per_token_head"):
        yield f"attention, a cache in {cache}", ["Llama", f"--kv-cache-dtype={cache}", "--dtype=float16"]


def _companions(folder):
    for name, settings in _ADAPTERS.items():
        checkpoints.write_adapter(folder / f"adapter-{name}", **settings)
        yield f"adapter, {name}", ["Llama", "--enable-lora", "--lora-modules", f"a=adapter-{name}"]
    checkpoints.write(folder / "other-words", TINY | {"vocab_size": 2048})
    for method in ("draft_model", "eagle", "eagle3", "mtp", "ngram", "suffix", None):
        for draft in ("Llama", "other-words", "/none", None):
            settings = {"method": method, "model": draft, "num_speculative_tokens": 2}
            text = json.dumps({key: value for key, value in settings.items() if value})
            yield f"draft, {method}, {draft}", ["Llama", f"--speculative-config={text}"]
    yield "draft, ngram without a length", ["Llama", '--speculative-config={"method": "ngram"}']


def _features(folder):
    for load_format in ("runai_streamer", "tensorizer", "fastsafetensors", "sharded_state", "mistral", "dummy"):
        yield f"features, {load_format}", ["Llama", f"--load-format={load_format}"]
    for connector in ("NixlConnector", "LMCacheConnectorV1", "MooncakeConnector", "NIXLConnector", "MultiConnector"):
        settings = {"kv_connector": connector, "kv_role": "kv_both"}
        settings |= {"kv_connector_extra_config": {"connectors": [settings | {"kv_connector": "NixlConnector"}]}}
        yield f"features, {connector}", ["Llama", f"--kv-transfer-config={json.dumps(settings)}"]
    for flag in ("--middleware=acme.Layer", "--logits-processors=acme:Processor", "--scheduler-cls=acme.Scheduler"):
        yield f"features, {flag}", ["Llama", flag]
    yield "features, DeepEP", ["Qwen3Moe", "-dp=2", "--enable-expert-parallel", "--all2all-backend=deepep_low_latency"]
    blocks = {"activation_scheme": "dynamic", "weight_block_size": [128, 128]}
    for name, base in (
        ("dense", TINY | {"intermediate_size": 384}),
        ("experts", checkpoints.TINY_MOE | {"moe_intermediate_size": 384}),
    ):
        checkpoints.write(folder / f"blocks-{name}", models.quantized(base, "fp8", **blocks))
        for size in (1, 2):
            yield f"blocks, {name}, -tp {size}", [f"blocks-{name}", f"-tp={size}", "--load-format=dummy"]


def launches(folder):
    """Each one's name and arguments. Their files are written in the folder."""
    for group in (_families, _attention, _companions, _features):
        yield from group(folder)
