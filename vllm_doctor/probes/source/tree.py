"""An installed package's source files, each read once."""

from ..formats.text_file import list_folder, read_text

# The files of vLLM that several probes read. Of a tuple, a release has one.
ENGINE_ARGUMENTS = "engine/arg_utils.py"
CONFIG_LOADER = "transformers_utils/config.py"
MODEL_REGISTRY = "model_executor/models/registry.py"
GPU_WORKER = "v1/worker/gpu_worker.py"
OPENAI_SERVER = "entrypoints/openai/api_server.py"
SERVER_ARGUMENTS = tuple(f"entrypoints/{folder}/cli_args.py" for folder in ("common", "launchers", "openai"))


def config_files(topic: str) -> tuple[str, ...]:
    """vLLM's configuration classes were once all in one file."""
    return f"config/{topic}.py", "config/__init__.py", "config.py"


class SourceTree:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._texts: dict[str, str] = {}

    def read(self, *names: str) -> str:
        """The first of these files that exists, as files move between releases; empty if none does."""
        for name in names:
            if name not in self._texts:
                self._texts[name] = read_text(self.folder, *name.split("/"))
            if self._texts[name]:
                return self._texts[name]
        return ""

    def modules(self, folder: str) -> list[str]:
        return [f"{folder}/{name}" for name in list_folder(self.folder, *folder.split("/")) if name.endswith(".py")]

    def config(self, topic: str) -> str:
        return self.read(*config_files(topic))
