"""The packages, modules and files that a launch's flags need."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ...base.knowledge import known
from ...base.records import Record
from ...contract import Skip, if_known
from ...facts import BrokenExtension, Features, Lack, field_of, flag_of
from ..context import Context
from ..modules import absent_modules, place_in
from .kv_transfer import connectors
from .reading import given_values
from .speculation import speculation
from .values import as_data, field_in

_CLASS_ARGUMENTS = ("logits_processors", "scheduler_cls", "worker_cls", "worker_extension_cls", "middleware")
_TLS_FILES = ("ssl_keyfile", "ssl_certfile", "ssl_ca_certs")
_QUALIFIED_NAME = r"([A-Za-z_]\w{0,99}(?:\.\w{1,99}){0,20})(?:\.\w{1,200}|:[\w.]{1,200})"


class _Need(Record):
    """A `package` of checks/launch.toml, and the modules that vLLM is sure to import for `asker`."""

    package: Mapping[str, Any]
    asker: str
    imports: list[str]


def read(context: Context) -> Features:
    values = given_values(context)
    needed, named = _needed_packages(context, values), _named_modules(values)
    lacking = (*_packages(context, needed), *_modules(context, named), *_files(context, values))
    return Features(lacking, _broken_extensions(context, values, needed, named))


def _broken_extensions(
    context: Context, values: Mapping[str, Any], needed: list[_Need], named: Mapping[str, str]
) -> tuple[BrokenExtension, ...]:
    # vLLM logs a plug-in that it cannot import, and goes on without it.
    allowed = context.environ.get("VLLM_PLUGINS")
    installed = context.vllm_plugins("vllm.general_plugins") if context.vllm_signs.tree.folder else {}
    plugins = {
        re.split("[.:]", target)[0]: name
        for name, target in installed.items()
        if allowed is None or name in allowed.split(",")
    }
    if not (needed or named or plugins):
        return ()
    from ..package_links import Use, broken_extensions

    uses = [
        Use(name, asker, imports, package.get("install"))
        for package, asker, imports in needed
        for name in package["modules"]
    ]
    uses += [Use(module.partition(".")[0], asker, [module]) for module, asker in named.items()]
    uses += [Use(package, f"The plug-in {name}") for package, name in plugins.items()]
    return tuple(broken_extensions(context, [use for use in uses if use.package not in ("vllm", "torch")]))


def _transfer(values: Mapping[str, Any]) -> object:
    return as_data(values.get("kv_transfer_config"))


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
    yield "speculative_method", speculation(values).get("method"), "Speculative decoding with {}"
    for transfer in connectors(_transfer(values)):
        if not field_in(transfer, "kv_connector_module_path"):
            yield "kv_connector", field_in(transfer, "kv_connector"), "{}"
    if values.get("kv_offloading_size") is not None and values.get("kv_offloading_backend") == "lmcache":
        for connector in context.vllm_signs.found("lmcache-offloader"):
            yield "kv_connector", connector, "--kv-offloading-backend lmcache"
    if settings.data_parallel_size > 1 and settings.enable_expert_parallel:
        yield "all2all_backend", values.get("all2all_backend"), "--all2all-backend {}"


def _needed_packages(context: Context, values: Mapping[str, Any]) -> list[_Need]:
    needed = [
        _Need(package, words.format(value[:60]), _sure_imports(values, package, value))
        for argument, value, words in _asked(context, values)
        for package in known("launch")["package"]
        if package["argument"] == argument and isinstance(value, str) and value.startswith(tuple(package["values"]))
    ]
    return [need for need in needed if context.vllm_signs.has(need.package["sign"])]


def _sure_imports(values: Mapping[str, Any], package: Mapping[str, Any], value: str) -> list[str]:
    extras = (field_in(each, "kv_connector_extra_config") for each in connectors(_transfer(values)))
    if any(field_in(extra, key) for extra in extras for key in package.get("other_imports_with", ())):
        return []
    return [module for start, module in package.get("imports", {}).items() if value.startswith(start)]


def _packages(context: Context, needed: list[_Need]) -> list[Lack]:
    absent = _absent(context, {name for need in needed for name in need.package["modules"]})
    lacking = (
        Lack("package", asker, package["modules"][0], package.get("install"), _argument_of(package))
        for package, asker, _ in needed
        if absent >= set(package["modules"])
    )
    return [*{lack.name: lack for lack in lacking}.values()]


def _argument_of(package: Mapping[str, Any]) -> str:
    name: str = package["argument"]
    return {"kv_connector": "kv_transfer_config", "speculative_method": "speculative_config"}.get(name, name)


def _named_modules(values: Mapping[str, Any]) -> dict[str, str]:
    """With the argument that names each."""
    named = {}
    for field in _CLASS_ARGUMENTS:
        given = values.get(field) if field != "middleware" or not values.get("headless") else None
        for text in given[:16] if isinstance(given, list) else [given]:
            if isinstance(text, str) and (match := re.fullmatch(_QUALIFIED_NAME, text)):
                named[match[1]] = flag_of(field)
    for transfer in connectors(_transfer(values)):
        if match := re.fullmatch(_QUALIFIED_NAME, f"{field_in(transfer, 'kv_connector_module_path') or ''}.Connector"):
            named[match[1]] = "kv_connector_module_path"
    return named


def _modules(context: Context, modules: Mapping[str, str]) -> Iterator[Lack]:
    named = {module.partition(".")[0]: asker for module, asker in modules.items()}
    command, here = context.subject.command, os.path.abspath(context.cwd)
    for name in sorted(_absent(context, named)):
        is_here = place_in(here, name)
        if not (is_here and (command is None or command.is_python)):  # `python -m` searches there; `vllm` does not.
            yield Lack("module", named[name], name, here if is_here else None, field_of(named[name]))


def _files(context: Context, values: Mapping[str, Any]) -> Iterator[Lack]:
    has_tls = any(map(values.get, _TLS_FILES[:2])) and not any(map(values.get, ("headless", "grpc")))
    for field in _TLS_FILES if has_tls and context.subject.command else ():
        path = values.get(field)
        if path and isinstance(path, str) and not os.access(os.path.join(context.cwd, path), os.R_OK):
            # People paste the key itself.
            shown = path if re.fullmatch(r"[^\n]{1,300}", path) and "-----" not in path else "its file"
            yield Lack("file", flag_of(field), shown, argument=field)
