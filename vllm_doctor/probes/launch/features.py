"""The packages, modules and files that a launch's flags need."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ...base.knowledge import known
from ...contract import Skip, if_known
from ...facts import Features, Lack, flag_of
from ..context import Context
from ..modules import absent_modules, is_module_in
from .reading import given_values
from .settings import as_data, connectors, field_in
from .speculation import speculation

_CLASS_ARGUMENTS = ("logits_processors", "scheduler_cls", "worker_cls", "worker_extension_cls", "middleware")
_TLS_FILES = ("ssl_keyfile", "ssl_certfile", "ssl_ca_certs")
_QUALIFIED_NAME = re.compile(r"([A-Za-z_]\w{0,99})(?:\.\w+){0,20}[.:][\w.]{1,200}")


def read(context: Context) -> Features:
    values = given_values(context)
    return Features((*_packages(context, values), *_modules(context, values), *_files(context, values)))


def _absent(context: Context, modules: Collection[str]) -> set[str]:
    if modules and not context.vllm_signs.tree.folder:
        raise Skip(f"The flags need {', '.join(sorted(modules))}, and what is installed is not known.")
    return {*absent_modules(context, modules)}


def _asked(context: Context, values: Mapping[str, Any]) -> Iterator[tuple[str, object, str]]:
    """An `argument` of checks/launch.toml, its value, and how to name the two."""
    settings, config = context.facts.launch.settings, if_known(lambda: context.facts.model.config)
    yield "load_format", settings.load_format.lower(), "--load-format {}"
    yield "quantization", settings.quantization, "--quantization {}"
    yield "quantization", config and config.quantization and config.quantization.method, "A checkpoint made with {}"
    yield "speculative_method", speculation(values).get("method"), "Speculation by {}"
    for transfer in connectors(as_data(values.get("kv_transfer_config"))):
        if not field_in(transfer, "kv_connector_module_path"):
            yield "kv_connector", field_in(transfer, "kv_connector"), "{}"
    if settings.data_parallel_size > 1 and settings.enable_expert_parallel:
        yield "all2all_backend", values.get("all2all_backend"), "--all2all-backend {}"


def _packages(context: Context, values: Mapping[str, Any]) -> list[Lack]:
    needed = [
        (package, words.format(value[:60]))
        for argument, value, words in _asked(context, values)
        for package in known("launch")["package"]
        if package["argument"] == argument and isinstance(value, str) and value.startswith(tuple(package["values"]))
    ]
    needed = [(package, asker) for package, asker in needed if context.vllm_signs.has(package["sign"])]
    absent = _absent(context, {name for package, _ in needed for name in package["modules"]})
    lacking = (
        Lack("package", asker, package["modules"][0], package.get("install"))
        for package, asker in needed
        if absent >= set(package["modules"])
    )
    return [*{lack.name: lack for lack in lacking}.values()]


def _modules(context: Context, values: Mapping[str, Any]) -> Iterator[Lack]:
    named = {}
    for field in _CLASS_ARGUMENTS:
        given = values.get(field) if field != "middleware" or not values.get("headless") else None
        for text in given[:16] if isinstance(given, list) else [given]:
            if isinstance(text, str) and (match := _QUALIFIED_NAME.fullmatch(text)):
                named[match[1]] = flag_of(field)
    for transfer in connectors(as_data(values.get("kv_transfer_config"))):
        if match := _QUALIFIED_NAME.fullmatch(f"{field_in(transfer, 'kv_connector_module_path') or ''}.Connector"):
            named[match[1]] = "kv_connector_module_path"
    command, here = context.subject.command, os.path.abspath(context.cwd)
    for name in sorted(_absent(context, named)):
        is_here = is_module_in(here, name)
        if not (is_here and (command is None or command.is_python)):  # `python -m` searches there; `vllm` does not.
            yield Lack("module", named[name], name, here if is_here else None)


def _files(context: Context, values: Mapping[str, Any]) -> Iterator[Lack]:
    has_tls = any(map(values.get, _TLS_FILES[:2])) and not any(map(values.get, ("headless", "grpc")))
    for field in _TLS_FILES if has_tls and context.subject.command else ():
        path = values.get(field)
        if path and isinstance(path, str) and not os.access(os.path.join(context.cwd, path), os.R_OK):
            # People paste the key itself.
            yield Lack(
                "file",
                flag_of(field),
                path if re.fullmatch(r"[^\n]{1,300}", path) and "-----" not in path else "its file",
            )
