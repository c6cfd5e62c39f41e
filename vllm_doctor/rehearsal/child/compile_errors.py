"""Which errors of torch.compile a real start would raise too. Only the kinds that are named here count."""

from __future__ import annotations

import os
import re
import traceback
from typing import Any

from . import blame

_FOLDER_OF_STAND_INS = os.path.dirname(__file__)
# Dynamo's own verdicts on the code that it traces, as opposed to its internal errors.
_UNTRACEABLE = ("Unsupported", "UserError", "TorchRuntimeError", "ConstraintViolationError")
_WRAPPERS = ("BackendCompilerFailed", "InductorError", "InternalTorchDynamoError")
_ABOUT_STAND_INS = re.compile(
    r"_preflight|stream|\bevent|generator|cuda|accelerator|device|\bmeta\b|storage|data_ptr|driver|nvml|triton|unbuilt"
    r"|distributed|c10d|process.?group|torch.?function|flashinfer|deep_gemm|cutlass",
    re.I,
)
# What says nothing about an error's cause: advice, paths, links, and the place of a tensor.
_BESIDE_THE_POINT = re.compile(r"^ *(Hint:|File \").*|https://\S+|device='[\w:]+'", re.M)


class TracedFiles(set[object]):
    """In the place of vLLM's set of the files that Dynamo has read, which vLLM empties as it compiles."""

    has_stand_in = False

    def add(self, path: object) -> None:
        self.has_stand_in |= str(path).startswith(_FOLDER_OF_STAND_INS)
        super().add(path)


def weigh(error: BaseException, part: Any) -> None:
    """Marks it as genuine, or notes why it is no proof."""
    chain, settings = blame.chain_of(error), part.vllm_config.compilation_config
    forward = type(part).forward.__code__
    ran = {(each.filename, each.name) for each in traceback.extract_tb(error.__traceback__)}
    cause = next((each for each in chain if type(each).__name__ not in _WRAPPERS), error)
    if (forward.co_filename, forward.co_name) in ran:
        blame.guess("torch.compile fell back on running the model eagerly")
    elif blame.kernel_of(chain) or _is_proof(cause, settings):
        for each in chain:
            blame.genuine(each)
    else:
        blame.guess("this error may come from compiling without a GPU")


def _is_proof(cause: BaseException, settings: Any) -> bool:
    text, kind = _BESIDE_THE_POINT.sub("", str(cause)), type(cause).__name__
    if kind == "SkipFrame":
        return "BF16 is not supported" in text
    if kind == "AttributeError" and any(f".{name} does not exist" in text for name in settings.inductor_compile_config):
        return True
    return (kind in _UNTRACEABLE or blame.is_explicit(cause)) and not _ABOUT_STAND_INS.search(text)
