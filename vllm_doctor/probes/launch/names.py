"""Arguments that name something which vLLM has to have: a parser, a back end, a loader, a file."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...facts import ArgumentFault, Launch
from ...formats.python_source import assignment, definition, strings
from ...spelling import nearest
from ..source_tree import ENGINE_ARGUMENTS, SourceTree


def unknown_names(values: Mapping[str, Any], launch: Launch, tree: SourceTree, cwd: str) -> Iterator[ArgumentFault]:
    declared = tree.read(ENGINE_ARGUMENTS)
    if launch.attention_backend and '"--attention-backend"' in declared:
        yield from _among("--attention-backend", launch.attention_backend, attention_backends(tree))
    if launch.encoder_backend and '"--mm-encoder-attn-backend"' in declared:
        for fault in _among("--mm-encoder-attn-backend", launch.encoder_backend, attention_backends(tree)):
            yield fault._replace(needs_encoder=True)
    if launch.kind != "command":  # A script may register more of the others.
        return
    if values.get("enable_auto_tool_choice") and not values.get("tool_parser_plugin"):
        parsers = tree.read("tool_parsers/__init__.py", "entrypoints/openai/tool_parsers/__init__.py")
        yield from _among("--tool-call-parser", values.get("tool_call_parser"), _parsers(parsers, "TOOL"))
    if not values.get("reasoning_parser_plugin") and str(values.get("reasoning_parser")).lower() != "none":
        names = _parsers(tree.read("reasoning/__init__.py"), "REASONING")
        yield from _among("--reasoning-parser", values.get("reasoning_parser"), names)
    if "kv_cache_dtype" in values and "Invalid kv_cache_dtype" in tree.config("cache"):
        names = strings(assignment(tree.config("cache"), "CacheDType"))
        yield from _among("--kv-cache-dtype", values["kv_cache_dtype"], names)
    if "load_format" in values:
        loaders = assignment(tree.read("model_executor/model_loader/__init__.py"), "_LOAD_FORMAT_TO_MODEL_LOADER")
        yield from _among("--load-format", launch.settings.load_format.lower(), strings(loaders))
    if "can only be ray or mp" in declared:
        yield from _among("--data-parallel-backend", values.get("data_parallel_backend"), ["mp", "ray"])
    template = values.get("chat_template")
    if isinstance(template, str) and re.fullmatch(r"[^{}\n]{1,300}", template):
        folders = (cwd, os.path.join(tree.folder, "transformers_utils", "chat_templates"))
        if not any(os.path.exists(os.path.join(folder, template)) for folder in folders):
            detail = f"The --chat-template file {template} does not exist."
            yield ArgumentFault("bad-value", detail, "Correct the path, or mount the file.")


def attention_backends(tree: SourceTree) -> list[str]:
    registry = tree.read("v1/attention/backends/registry.py", "attention/backends/registry.py")
    return re.findall(r"^    ([A-Z]\w*) = ", definition(registry, "AttentionBackendEnum"), re.M)


def _parsers(source: str, kind: str) -> list[str]:
    table = assignment(source, f"_{kind}_PARSERS_TO_REGISTER")
    return [name for name in strings(table) if f'"{name}":' in table]


def _among(flag: str, value: object, names: list[str]) -> Iterator[ArgumentFault]:
    if value and names and value not in names:
        near = nearest(str(value), names)
        detail = f"This vLLM has no {flag} '{str(value)[:40]}'" + (f"; did you mean {near}?" if near else ".")
        yield ArgumentFault(
            "unknown-name", detail, f"Name one of {', '.join(sorted(names))}.", near and f"{flag} {near}"
        )
