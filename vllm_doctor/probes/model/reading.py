"""From the launch's name for a model to the `model` fact."""

import os
import re
from collections.abc import Mapping
from typing import Any

from ...facts import FileFault, Model
from ...formats.text_file import list_folder
from ...formats.user_file import TooLarge, Unreadable, read_json_object
from ...predict.build import says_yes
from ..context import Context
from ..launch.reading import given_value
from ..launch.values import as_data, field_in
from . import hub_cache
from .damage import cause_of, encoding_faults
from .effective_config import CONFIG, MAX_CONFIG_BYTES, Configured, lacks_mistral_config, other_format, with_config
from .places import no_such_path
from .weight_files import reads_files
from .weights import Checkpoint, read_checkpoint

# Such as org/name-GGUF:UD-Q4_K_XL, or org/name-GGUF/name-Q4_K_M.gguf. Source: gguf_utils.py in vllm-gguf-plugin.
_HUB_GGUF = r"\w[\w.-]*/\w[\w.-]*(?::[\w+-]+|/[\w./+-]+\.gguf)"


def read(context: Context, name: str) -> Model:
    path = os.path.join(context.cwd, name)
    if reason := _out_of_sight(context, name, path):
        return Model("elsewhere", unread=reason)
    if not os.path.exists(path) and re.fullmatch(_HUB_GGUF, name):
        return Model("elsewhere", unread="The model is a GGUF file on the hub, which is not read.", is_gguf=True)
    if name and os.path.isdir(path):
        return _from_folders(context, Model("folder", os.path.abspath(path)), [path])
    if name and os.path.isfile(path):
        reason = "The model is a single file, such as GGUF, which is not read."
        return Model("folder", os.path.abspath(path), unread=reason, is_gguf=name.endswith(".gguf"))
    if not hub_cache.is_repository_id(name) or name.endswith(".gguf"):
        return Model("folder", faults=(no_such_path("model", name, path),))
    return _from_cache(context, name)


def _out_of_sight(context: Context, name: str, path: str) -> str | None:
    if "://" in name:
        return f"The model is at {name}, which is not read."
    if context.environ.get("VLLM_MODEL_REDIRECT_PATH"):
        return "VLLM_MODEL_REDIRECT_PATH may lead to another model, so none is read."
    if os.path.exists(path):
        return None
    if says_yes(context.environ, "VLLM_USE_MODELSCOPE"):
        return "The model comes from ModelScope, which is not read."
    return None


def _from_cache(context: Context, name: str) -> Model:
    settings, caches = context.facts.launch.settings, hub_cache.caches(context)
    offline, found = hub_cache.offline_variable(context), hub_cache.snapshots(context, name, settings.revision)
    cache, download_dir = caches[hub_cache.DEFAULT], caches.get(hub_cache.DOWNLOAD_DIR)
    # Offline, vLLM puts the path of the default cache's snapshot in the name's place.
    searched = [hub_cache.DEFAULT] if offline and context.vllm_has("offline-takes-snapshot") else caches
    folders = list(dict.fromkeys(found[setting] for setting in searched if setting in found))
    revision = f" at revision {settings.revision}" if settings.revision else ""
    if folders:
        model = _from_folders(context, Model("cache", folders[0]), folders, may_download=not offline)
    else:
        model = Model("cache", pending=f"{name}{revision} is not in the cache at {download_dir or cache}")
    if offline and hub_cache.DEFAULT not in found and folders in ([], [found.get(hub_cache.DOWNLOAD_DIR)]):
        where = f"only in {next(iter(found))}, where vLLM does not look for it then" if found else f"not in {cache}"
        detail = f"{offline} forbids a download, and {name}{revision} is {where}"
        fault = FileFault("not-cached", detail, tuple(caches[setting] for setting in found))
        return model._replace(pending=None, faults=(fault,))
    if offline and (reference := hub_cache.padded_reference(cache, name, settings.revision)):
        detail = f"{reference} has a newline after the commit hash, so huggingface_hub does not find the snapshot"
        return model._replace(faults=(FileFault("reference-broken", detail, (reference,)),))
    if model.pending and context.subject.online:
        from .online import ask_hub

        return ask_hub(context, name, model, download_dir or cache)
    return model


def _from_folders(context: Context, model: Model, folders: list[str], may_download: bool = False) -> Model:
    settings = context.facts.launch.settings
    if settings.hf_config_path:
        homes = [os.path.join(context.cwd, settings.hf_config_path)]
        if not os.path.isdir(homes[0]):
            return model._replace(unread="--hf-config-path names no folder, so the configuration is not read.")
    else:
        homes = [folder for folder in folders if os.path.lexists(os.path.join(folder, CONFIG))] or folders
    names = list_folder(homes[0])
    model = model._replace(json_files=tuple(name for name in names if name.endswith(".json"))[:64])
    model, layout, derive = Configured(model)
    if reason := other_format(context, names):
        model = model._replace(unread=reason)
    elif lacks_mistral_config(context, names):
        detail = f"{homes[0]} has no params.json, which --config-format mistral reads"
        fault = FileFault("config-missing", detail, cause="config-format")
        return model._replace(pending=detail) if may_download else model._replace(faults=(fault,))
    elif may_download and not os.path.exists(os.path.join(homes[0], CONFIG)):
        return model._replace(pending=f"The cache at {homes[0]} has no {CONFIG} yet")
    else:
        path = os.path.join(homes[0], CONFIG)
        try:
            values, encoding = read_json_object(path, MAX_CONFIG_BYTES)
        except TooLarge as error:
            return model._replace(unread=f"{path} {error}.")
        except Unreadable as error:
            return model._replace(faults=(_config_fault(homes[0], names, f"{path} {error}"),))
        model, layout, derive = with_config(context, model, values, lambda name: _side_file(homes[0], name), names)
        model = model._replace(faults=model.faults + encoding_faults(path, encoding))
    if (
        not reads_files(settings.load_format)
        or field_in(as_data(given_value(context, "model_loader_extra_config")), "pattern")
        or model.names_another
        or any(n.endswith(".gguf") for n in names)
    ):
        return model._replace(footprint=derive())
    found = [read_checkpoint(folder, settings.load_format, layout, context.vllm_has) for folder in folders]
    checkpoint = next((each for each in found if not each.missing), found[0])
    return _with_weights(model._replace(footprint=checkpoint.footprint or derive()), checkpoint, may_download)


def _config_fault(folder: str, names: list[str], detail: str) -> FileFault:
    if CONFIG in names or not os.access(folder, os.R_OK | os.X_OK):
        return FileFault("config-broken", detail, cause=cause_of(os.path.join(folder, CONFIG)))
    # A cache's own folder for a model, or the folder above the model, is a common slip.
    inner = [os.path.join(folder, "snapshots", name) for name in list_folder(folder, "snapshots")]
    inner += [os.path.join(folder, name) for name in names[:200]]
    models = tuple(path for path in inner if os.path.isfile(os.path.join(path, CONFIG)))
    kind = ", as it holds a LoRA adapter" if "adapter_config.json" in names else "" if names else ", as it is empty"
    return FileFault("config-missing", f"{folder} has no {CONFIG}{kind}", models[:3])


def _side_file(folder: str, name: str) -> Mapping[str, Any]:
    try:
        return read_json_object(os.path.join(folder, name), MAX_CONFIG_BYTES)[0]
    except Unreadable:
        return {}


def _with_weights(model: Model, checkpoint: Checkpoint, may_download: bool) -> Model:
    model = model._replace(
        weights=checkpoint.weights, tensors=checkpoint.tensors, faults=model.faults + checkpoint.faults
    )
    if checkpoint.missing is None:
        return model
    if may_download:
        return model._replace(pending=f"The cache at {model.folder} lacks weights")
    return model._replace(faults=(*model.faults, checkpoint.missing))
