"""The paths that variables name, where a start cannot do with them."""

import os
import sys
from collections.abc import Iterator

from ..base.named_secrets import without_inner_secrets
from ..facts import UnusablePath
from .context import Context

# A socket's path has 107 bytes, or 103 on macOS. vLLM adds a slash and a UUID.
_LONGEST_SOCKET_FOLDER = (103 if sys.platform == "darwin" else 107) - 37


def unusable_paths(context: Context) -> Iterator[UnusablePath]:
    def shown(name: str) -> str:
        return without_inner_secrets(context.environ[name])[:300]

    def path_of(name: str) -> str:
        return os.path.join(context.cwd, context.environ[name]) if context.environ.get(name) else ""

    def can_write(name: str) -> bool:
        return os.path.isdir(path_of(name)) and os.access(path_of(name), os.W_OK | os.X_OK)

    if path_of("VLLM_LOGGING_CONFIG_PATH") and not os.path.isfile(path_of("VLLM_LOGGING_CONFIG_PATH")):
        yield UnusablePath("VLLM_LOGGING_CONFIG_PATH", shown("VLLM_LOGGING_CONFIG_PATH"), "no-file")
    for name in ("VLLM_RPC_BASE_PATH", "PROMETHEUS_MULTIPROC_DIR"):
        if path_of(name) and not can_write(name):
            yield UnusablePath(name, shown(name), "unwritable" if os.path.lexists(path_of(name)) else "no-folder")
    # Python passes over a temporary folder that it cannot write.
    name = next(filter(can_write, ("VLLM_RPC_BASE_PATH", "TMPDIR", "TEMP", "TMP")), "")
    if name and sys.platform != "win32":
        as_used = context.environ[name] if name == "VLLM_RPC_BASE_PATH" else os.path.abspath(path_of(name))
        if len(os.fsencode(as_used)) > _LONGEST_SOCKET_FOLDER:
            yield UnusablePath(name, shown(name), "too-long")
