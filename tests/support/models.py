"""Model folders with the dimensions of public models. Their safetensors files have real headers and sparse bodies."""

import json
import math

WIDTHS = {"F32": 4, "I32": 4, "BF16": 2, "F16": 2, "F8_E4M3": 1, "U8": 1, "I64": 8}


def decoder(architecture, model_type, layers, hidden, heads, kv_heads, intermediate, vocabulary, length, **others):
    return {
        **({"architectures": [architecture]} if architecture else {}),
        "model_type": model_type,
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "intermediate_size": intermediate,
        "vocab_size": vocabulary,
        "max_position_embeddings": length,
        "torch_dtype": "bfloat16",
        "tie_word_embeddings": False,
    } | others


def multimodal(architecture, model_type, text, /, **vision):
    top = {"architectures": [architecture], "model_type": model_type, "torch_dtype": "bfloat16"}
    return top | {"text_config": text, "vision_config": vision}


def quantized(config, method, **settings):
    return config | {"quantization_config": {"quant_method": method, **settings}}


def compressed(config, weights, activations=None):
    group = {"targets": ["Linear"], "weights": weights | {"symmetric": True}, "input_activations": activations}
    layout = "float-quantized" if activations else "pack-quantized"
    return quantized(config, "compressed-tensors", format=layout, config_groups={"group_0": group}, ignore=["lm_head"])


LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}

LLAMA_8B = decoder("LlamaForCausalLM", "llama", 32, 4096, 32, 8, 14336, 128256, 131072, rope_scaling=LLAMA3_ROPE)
LLAMA_70B = decoder("LlamaForCausalLM", "llama", 80, 8192, 64, 8, 28672, 128256, 131072, rope_scaling=LLAMA3_ROPE)
VICUNA_16K = decoder(
    "LlamaForCausalLM",
    "llama",
    32,
    4096,
    32,
    32,
    11008,
    32000,
    4096,
    torch_dtype="float16",
    rope_scaling={"type": "linear", "factor": 4.0},
)
SMALL = decoder("LlamaForCausalLM", "llama", 16, 2048, 32, 8, 8192, 128256, 8192, tie_word_embeddings=True)
QWEN_7B = decoder(
    "Qwen2ForCausalLM", "qwen2", 28, 3584, 28, 4, 18944, 152064, 32768, sliding_window=131072, use_sliding_window=False
)
QWEN3_YARN = decoder(
    "Qwen3ForCausalLM", "qwen3", 36, 4096, 32, 8, 12288, 151936, 40960, head_dim=128, rope_scaling=YARN
)
QWEN3_MOE = decoder(
    "Qwen3MoeForCausalLM",
    "qwen3_moe",
    48,
    2048,
    32,
    4,
    6144,
    151936,
    40960,
    head_dim=128,
    num_experts=128,
    num_experts_per_tok=8,
    moe_intermediate_size=768,
)
QWEN3_NEXT = decoder(
    "Qwen3NextForCausalLM",
    "qwen3_next",
    48,
    2048,
    16,
    2,
    5120,
    151936,
    262144,
    head_dim=256,
    num_experts=512,
    moe_intermediate_size=512,
    full_attention_interval=4,
    linear_num_key_heads=16,
    linear_num_value_heads=32,
)
MISTRAL_7B = decoder("MistralForCausalLM", "mistral", 32, 4096, 32, 8, 14336, 32000, 32768, sliding_window=4096)
MIXTRAL = decoder(
    "MixtralForCausalLM", "mixtral", 32, 4096, 32, 8, 14336, 32000, 32768, num_local_experts=8, sliding_window=None
)
GEMMA2_9B = decoder(
    "Gemma2ForCausalLM",
    "gemma2",
    42,
    3584,
    16,
    8,
    14336,
    256000,
    8192,
    head_dim=256,
    sliding_window=4096,
    tie_word_embeddings=True,
)
GEMMA3_4B = multimodal(
    "Gemma3ForConditionalGeneration",
    "gemma3",
    {
        "model_type": "gemma3_text",
        "hidden_size": 2560,
        "intermediate_size": 10240,
        "num_hidden_layers": 34,
        "sliding_window": 1024,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    },
    model_type="siglip_vision_model",
    hidden_size=1152,
    num_attention_heads=16,
)
PHI3_LONG = decoder(
    "Phi3ForCausalLM",
    "phi3",
    32,
    3072,
    32,
    32,
    8192,
    32064,
    131072,
    original_max_position_embeddings=4096,
    rope_scaling={"type": "longrope", "short_factor": [1.0] * 48, "long_factor": [1.0] * 48},
)
DEEPSEEK_LITE = decoder(
    "DeepseekV2ForCausalLM",
    "deepseek_v2",
    27,
    2048,
    16,
    16,
    10944,
    102400,
    163840,
    kv_lora_rank=512,
    qk_rope_head_dim=64,
    qk_nope_head_dim=128,
    v_head_dim=128,
    n_routed_experts=64,
    num_experts_per_tok=6,
    moe_intermediate_size=1408,
    rope_scaling={"type": "yarn", "factor": 40.0, "original_max_position_embeddings": 4096},
)
GLM_MOE = decoder(
    "Glm4MoeForCausalLM",
    "glm4_moe",
    46,
    4096,
    96,
    8,
    10944,
    151552,
    131072,
    head_dim=128,
    n_routed_experts=128,
    moe_intermediate_size=1408,
)
GLM_46V = multimodal(
    "Glm4vMoeForConditionalGeneration",
    "glm4v_moe",
    {key: value for key, value in GLM_MOE.items() if key != "architectures"}
    | {"model_type": "glm4v_moe_text", "rope_scaling": {"rope_type": "default", "mrope_section": [8, 12, 12]}},
    hidden_size=1536,
    num_heads=12,
    depth=24,
)
QWEN3_VL = multimodal(
    "Qwen3VLForConditionalGeneration",
    "qwen3_vl",
    decoder(
        None,
        "qwen3_vl_text",
        36,
        4096,
        32,
        8,
        12288,
        151936,
        262144,
        head_dim=128,
        rope_scaling={"rope_type": "default", "mrope_interleaved": True, "mrope_section": [24, 20, 20]},
    ),
    hidden_size=1152,
    num_heads=16,
    depth=27,
)
GPT_OSS = quantized(
    decoder(
        "GptOssForCausalLM",
        "gpt_oss",
        24,
        2880,
        64,
        8,
        2880,
        201088,
        131072,
        head_dim=64,
        num_local_experts=32,
        sliding_window=128,
        layer_types=["sliding_attention", "full_attention"] * 12,
        rope_scaling={"rope_type": "yarn", "factor": 32.0, "original_max_position_embeddings": 4096},
    ),
    "mxfp4",
)
GPT2 = {
    "architectures": ["GPT2LMHeadModel"],
    "model_type": "gpt2",
    "n_layer": 12,
    "n_embd": 768,
    "n_head": 12,
    "n_positions": 1024,
    "vocab_size": 50257,
}
BERT = {
    "architectures": ["BertModel"],
    "model_type": "bert",
    "num_hidden_layers": 6,
    "hidden_size": 384,
    "num_attention_heads": 12,
    "intermediate_size": 1536,
    "max_position_embeddings": 512,
    "vocab_size": 30522,
    "torch_dtype": "float32",
}
MAMBA = {
    "architectures": ["MambaForCausalLM"],
    "model_type": "mamba",
    "num_hidden_layers": 24,
    "hidden_size": 768,
    "state_size": 16,
    "vocab_size": 50280,
    "torch_dtype": "float32",
}
FALLBACK = decoder("HeliumForCausalLM", "helium", 24, 2560, 20, 20, 7040, 48000, 4096, head_dim=128)
UNKNOWN_TYPE = SMALL | {"architectures": ["TomorrowForCausalLM"], "model_type": "tomorrow"}
REMOTE_CODE = UNKNOWN_TYPE | {
    "auto_map": {"AutoConfig": "configuration.Config", "AutoModelForCausalLM": "modeling.Model"}
}

QWEN_AWQ = quantized(
    QWEN_7B | {"torch_dtype": "float16"}, "awq", bits=4, group_size=128, zero_point=True, version="gemm"
)
LLAMA_GPTQ = quantized(LLAMA_8B, "gptq", bits=4, group_size=128, sym=True, desc_act=False)
LLAMA_FP8 = quantized(LLAMA_8B, "fp8", activation_scheme="dynamic")
FP8 = {"num_bits": 8, "type": "float", "strategy": "channel"}
FP8_ACTIVATIONS = FP8 | {"strategy": "token", "dynamic": True}
LLAMA_W4A16 = compressed(LLAMA_8B, {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 128})
GLM_MOE_FP8 = compressed(GLM_MOE, FP8, FP8_ACTIVATIONS)


SMALLEST_TOKENIZER = {
    "version": "1.0",
    "added_tokens": [],
    "model": {"type": "WordLevel", "vocab": {"?": 0, "<think>": 1, "</think>": 2}, "unk_token": "?"},
}


def tensors_of(config):
    """Names, dtypes and shapes. Experts are stored fused, so that the headers stay small."""
    text = config.get("text_config", config)
    hidden, layers = text.get("hidden_size") or text["n_embd"], text.get("num_hidden_layers") or text["n_layer"]
    heads = text.get("num_attention_heads", 8)
    head = text.get("head_dim", hidden // heads)
    dtype = {"float16": "F16", "bfloat16": "BF16"}.get(config.get("torch_dtype"), "F32")
    method = config.get("quantization_config", {}).get("quant_method")
    stored, packing = (
        (dtype, 1)
        if not method
        else ("F8_E4M3", 1)
        if "8" in json.dumps(config["quantization_config"]).replace("128", "")
        else ("I32", 8)
    )
    experts = text.get("num_experts") or text.get("n_routed_experts") or text.get("num_local_experts")
    inner = (experts or 1) * text.get("moe_intermediate_size", text.get("intermediate_size", 4 * hidden))
    rows = {
        "self_attn.qo_proj": 2 * heads * head,
        "self_attn.kv_proj": 2 * text.get("num_key_value_heads", heads) * head,
        "mlp.proj": 3 * inner,
    }
    table = (dtype, [text.get("vocab_size", 262208), hidden])
    tensors = {"model.embed_tokens.weight": table}
    tensors |= {
        f"model.layers.{layer}.{name}.weight": (stored, [size, hidden // packing])
        for layer in range(layers)
        for name, size in rows.items()
    }
    if "vision_config" in config:
        tensors["model.visual.blocks.0.weight"] = (dtype, [400_000, 1024])
    return tensors | ({"lm_head.weight": table} if text.get("tie_word_embeddings") is False else {})


def write_safetensors(path, tensors):
    header, end = {"__metadata__": {"format": "pt"}}, 0
    for name, (dtype, shape) in tensors.items():
        start, end = end, end + WIDTHS[dtype] * math.prod(shape)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header, separators=(",", ":")).encode()
    with open(path, "wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(8 + len(text) + end)


def write_model(folder, config, shards=4, tensors=None):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    (folder / "tokenizer.json").write_text(json.dumps(SMALLEST_TOKENIZER))
    if "vision_config" in config and tensors is None:
        (folder / "preprocessor_config.json").write_text("{}")
    items, weight_map = list((tensors or tensors_of(config)).items()), {}
    for index in range(shards):
        name = f"model-{index + 1:05}-of-{shards:05}.safetensors"
        part = dict(items[index * len(items) // shards : (index + 1) * len(items) // shards])
        write_safetensors(folder / name, part)
        weight_map |= dict.fromkeys(part, name)
    if shards:
        (folder / "model.safetensors.index.json").write_text(
            json.dumps({"metadata": {}, "weight_map": weight_map}, indent=2)
        )
    return folder


def write_cached(cache, name, config, revision="main", commit="a" * 40, **options):
    """As huggingface_hub lays it out: a snapshot of links to blobs."""
    root = cache / ("models--" + name.replace("/", "--"))
    snapshot = write_model(root / "snapshots" / commit, config, **options)
    for folder in ("refs", "blobs"):
        (root / folder).mkdir(exist_ok=True)
    (root / "refs" / revision).write_text(commit)
    for number, file in enumerate(sorted(snapshot.iterdir())):
        file.rename(root / "blobs" / f"{commit}{number}")
        file.symlink_to(f"../../blobs/{commit}{number}")
    return snapshot
