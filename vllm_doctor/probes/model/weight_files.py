"""Which of a folder's or a repository's files vLLM would load."""

import re
from collections.abc import Callable, Collection

_SHARD = re.compile(r"(.*?)(\d+)(-of-(\d{1,6})\.safetensors)")
_SUFFIXES = {
    "auto": (".safetensors", ".bin", ".pt"),
    "hf": (".safetensors", ".bin", ".pt"),
    "safetensors": (".safetensors",),
    "fastsafetensors": (".safetensors",),
    "instanttensor": (".safetensors",),
    "runai_streamer": (".safetensors",),
    "npcache": (".bin", ".pt"),
    "pt": (".pt",),
    "mistral": (".safetensors",),
    "sharded_state": (".safetensors",),
}
_INDEX, _MISTRAL_INDEX = "model.safetensors.index.json", "consolidated.safetensors.index.json"
_NOT_WEIGHTS = ("training_args.bin", "optimizer.bin", "optimizer.pt", "scheduler.pt", "scaler.pt")


HasSign = Callable[[str], bool]


def reads_files(load_format: str) -> bool:
    return load_format.lower() in _SUFFIXES


def weight_files(names: Collection[str], load_format: str, has_sign: HasSign) -> list[str]:
    """Those at the top of a folder or repository. Mistral's repositories hold every tensor twice."""
    load_format = load_format.lower()
    for suffix in _SUFFIXES[load_format]:
        files = [n for n in names if n.endswith(suffix) and n[0] != "." and "/" not in n and n not in _NOT_WEIGHTS]
        own = [name for name in files if name.startswith("consolidated")]
        if load_format == "sharded_state":
            return [name for name in files if "-rank-" in name]
        if load_format == "mistral":
            return own
        if own and (load_format, suffix) == ("auto", ".safetensors") and has_sign("prefers-consolidated"):
            return own
        if files:
            return [name for name in files if name not in own] or files
    return []


def index_of(names: Collection[str], files: list[str], load_format: str) -> str | None:
    """The index by which vLLM sifts these files, if it is there."""
    load_format = load_format.lower()
    is_mistrals = load_format == "mistral" or any(name.startswith("consolidated") for name in files)
    index = _MISTRAL_INDEX if is_mistrals else _INDEX
    takes_one = ".safetensors" in _SUFFIXES[load_format] and load_format != "sharded_state"
    return index if takes_one and index in names and all(name.endswith(".safetensors") for name in files) else None


def series_of(files: list[str]) -> list[str]:
    """All the names of a set numbered from 1, such as model-00001-of-00004."""
    matches = [match for match in map(_SHARD.fullmatch, files) if match]
    if len({(match[1], match[3]) for match in matches}) != 1 or not all(int(match[2]) for match in matches):
        return []
    prefix, number, suffix, total = matches[0].groups()
    width = len(number) if any(match[2].startswith("0") for match in matches) else 0
    return [f"{prefix}{index:0{width}}{suffix}" for index in range(1, int(total) + 1)]
