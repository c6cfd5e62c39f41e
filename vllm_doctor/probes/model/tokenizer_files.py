"""The files of the tokenizer and the processor. A vocabulary is searched, and never parsed."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...contract import if_known
from ...facts import Config, FileFault, Support
from ...formats.binary import LFS_POINTER, BinaryFile, FormatError
from ...formats.text_file import list_folder
from ...formats.user_file import TooLarge, Unreadable, read_json_object, read_user_file
from ...predict.model import is_plain_decoder
from ..context import Context
from ..launch.reading import given_values
from .architectures import registry_of
from .damage import cause_of, encoding_faults, is_lfs_pointer
from .transformers_source import Transformers, transformers_of

_SETTINGS, _VOCABULARY = "tokenizer_config.json", "tokenizer.json"
_SIDE_FILES = (_SETTINGS, "special_tokens_map.json", "added_tokens.json")
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json")
_VOCABULARY_NAME = re.compile(r"token|vocab|piece|tekken|merges|\.model|\.spm")
_MISTRALS = re.compile(r"tekken\.json|tokenizer\.model\.v\w+|params\.json")
_MAX_SETTINGS_BYTES, _MAX_VOCABULARY_BYTES, _EDGE_BYTES = 2**24, 2**27, 64


class TokenizerFiles:
    def __init__(self, context: Context, folder: str, config: Config | None) -> None:
        self._context, self._folder, self._config = context, folder, config or Config()
        self._names = list_folder(folder)
        self._support = if_known(lambda: context.facts.support) or Support()
        self._settings: Mapping[str, Any] = {}

    @property
    def _transformers(self) -> Transformers:
        return self._context.once(transformers_of)

    def are_vllms_to_read(self, mode: object) -> bool:
        if mode not in (None, "auto", "hf", "slow") or (
            mode in (None, "auto") and any(map(_MISTRALS.fullmatch, self._names))
        ):
            return True
        return _VOCABULARY not in self._names and self._may_have_own_reader()

    def _may_have_own_reader(self) -> bool:
        """vLLM picks such a reader by the architecture, for models that come without Transformers' files."""
        source = self._context.vllm_signs.text_of("model-config")
        return any(f'"{name}"' in source for name in self._config.architectures)

    def damage(self) -> Iterator[FileFault]:
        if _SETTINGS in self._names:
            path = os.path.join(self._folder, _SETTINGS)
            try:
                self._settings, encoding = read_json_object(path, _MAX_SETTINGS_BYTES)
                yield from encoding_faults(path, encoding)
            except Unreadable as error:
                yield _unloadable(path, str(error), certain=not isinstance(error, TooLarge))
        # A class of the model's own may never open it.
        is_opened = not self._settings.get("auto_map") and given_values(self._context).get("tokenizer_mode") != "slow"
        path = os.path.join(self._folder, _VOCABULARY if _VOCABULARY in self._names else "tokenizer.model")
        if _VOCABULARY in self._names and os.path.isfile(path) and (fault := _fault_at_edges(path)):
            yield _unloadable(path, fault, certain=is_opened)
        elif is_lfs_pointer(path):
            yield _unloadable(path, "is a Git LFS pointer", certain=is_opened and "vocab.json" not in self._names)

    def lacks_class(self) -> Iterator[FileFault]:
        remote, name = self._settings.get("auto_map"), self._settings.get("tokenizer_class")
        is_remote = isinstance(remote, list) or (isinstance(remote, dict) and remote.get("AutoTokenizer"))
        is_trusted = self._context.facts.launch.settings.trust_remote_code
        if not isinstance(name, str) or (is_remote and is_trusted):
            return
        transformers = self._transformers
        # Transformers 5 falls back on the model type's own class, or on its general one.
        if not transformers.readable or not (is_remote or transformers.is_before_5) or transformers.has_tokenizer(name):
            return
        if is_remote:
            certain = transformers.is_before_5 or transformers.tokenizer_for(self._config.model_type) is None
            detail = f"The tokenizer is a {name[:60]}, which only the model's own code defines, and that is not trusted"
            yield FileFault("needs-remote-code", detail, (), certain and self._config.model_type is not None)
            return
        if transformers.tokenizer_for("llama") is None:  # Its table is not where we know it.
            return
        may_be_added = self._support.plugins or (is_trusted and self._config.remote_code) or self._may_have_own_reader()
        detail = f"{_SETTINGS} names the class {name[:60]}, which Transformers {transformers.version} does not have"
        yield FileFault("tokenizer-too-new", detail, (), not may_be_added)

    def lacks_vocabulary(self) -> Iterator[FileFault]:
        if self._settings.get("auto_map") or "AutoTokenizer" in self._config.remote_code:
            return
        if any(
            _VOCABULARY_NAME.search(name)
            and name not in _SIDE_FILES
            and os.path.exists(os.path.join(self._folder, name))
            for name in self._names
        ):
            return
        transformers = self._transformers
        # Transformers 5 builds a model's own class without files, as a tokenizer that knows no word.
        is_generic = "TokenizersBackend" in (transformers.tokenizer_for(self._config.model_type) or "TokenizersBackend")
        raises = transformers.is_before_5 or (is_generic and not self._settings)
        has_usual_one = is_plain_decoder(self._context.facts) or (
            not self._settings and self._support.route == "native"
        )
        certain = raises and has_usual_one and transformers.readable
        ending = "" if certain else "; the start will crash, or serve with an empty vocabulary"
        yield FileFault(
            "tokenizer-missing", f"{self._folder} has no {_VOCABULARY} or other vocabulary{ending}", (), certain
        )

    def lacks_processor(self) -> Iterator[FileFault]:
        config, support, context = self._config, self._support, self._context
        is_built = config.multimodal and support.multimodal and not context.facts.launch.settings.encoders_off
        if not is_built or config.remote_code or any(name in self._names for name in _PROCESSOR_FILES):
            return
        source = context.once(registry_of).source_of(support.architecture or "")
        if (
            source
            and "transformers_utils.processors" not in source
            and self._transformers.has_processor(config.model_type)
        ):
            yield FileFault(
                "processor-unloadable", f"{self._folder} has no {_PROCESSOR_FILES[0]}, which a multimodal model needs"
            )

    def absent(self, tokens: list[str]) -> list[str] | None:
        """None unless all the tokens of this tokenizer are in files that we can search."""
        if _VOCABULARY not in self._names or self._settings.get("auto_map"):
            return None
        left = tokens
        for name in (name for name in (*_SIDE_FILES, _VOCABULARY) if name in self._names):
            try:
                data = read_user_file(os.path.join(self._folder, name), _MAX_VOCABULARY_BYTES) if left else b""
            except Unreadable:
                return None
            left = [token for token in left if not any(spelling in data for spelling in _in_json(token))]
        return left


def _unloadable(path: str, fault: str, certain: bool) -> FileFault:
    return FileFault("tokenizer-unloadable", f"{path} {fault}", (), certain, cause_of(path))


def _in_json(token: str) -> set[bytes]:
    """As Python, PHP and Go write it."""
    plain = {json.dumps(token, ensure_ascii=escapes) for escapes in (False, True)}
    escaped = ({text.replace("/", "\\/"), text.replace("<", "\\u003c").replace(">", "\\u003e")} for text in plain)
    return {text.encode() for text in plain.union(*escaped)}


def _fault_at_edges(path: str) -> str | None:
    try:
        with BinaryFile(path) as file:
            length = min(file.size, _EDGE_BYTES)
            start, end = file.read(0, length), file.read(file.size - length, length)
    except (OSError, FormatError) as error:
        return f"cannot be read ({getattr(error, 'strerror', error)})"
    if start.startswith(LFS_POINTER.encode()):
        return "is a Git LFS pointer"
    if start.strip()[:1] not in (b"{", b"") or b"\0" in start:
        return "is not JSON in plain UTF-8"
    return None if end.rstrip().endswith(b"}") or (end and not end.strip()) else "is cut short"
