"""What is known about one error."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..base.records import Record
from ..contract import Snapshot, if_known
from .arguments import UNREAD, read_arguments
from .stages import Stage

_NEAR_FRAMES = 16


class Clues(Record):
    """`message` is the error with the lines that continue it, and has no secrets. `values` are the facts of the log
    and of the message. `host` has enough to write a command. `chained` has the errors that this one led to,
    and it `is_raised` if it was raised on purpose. `statement` is the source that raised it. One that
    `is_relayed` has the frames of the process that waited for it.
    """

    message: str
    frames: Sequence[str]
    values: Mapping[str, str]
    host: Snapshot
    chained: Sequence[str] = ()
    is_raised: bool = False
    statement: str = ""
    is_relayed: bool = False
    stage: Stage | None = None

    @property
    def errors(self) -> str:
        return "\n".join([self.message, *self.chained])

    @property
    def place(self) -> str:
        """The last frames, one to a line, and then the error."""
        return "\n".join([*self.frames[-_NEAR_FRAMES:], self.errors])

    @property
    def vllm(self) -> str | None:
        return self.values.get("vllm") or None

    @property
    def build(self) -> str | None:
        return build_of(self.values, self.host)

    @property
    def arguments(self) -> Mapping[str, Any] | None:
        """Those that the launch gives, or None if they are not known."""
        launch = if_known(lambda: self.host.launch)
        logged = read_arguments(self.values.get("arguments", ""))
        if logged is None and launch and launch.given and launch.arguments is not None:
            return {**dict.fromkeys(launch.withheld, UNREAD), **launch.arguments}
        return logged


def build_of(values: Mapping[str, str], host: Snapshot | None = None) -> str | None:
    """The device that vLLM is built for: by the install, else by what the log states, else by what it has traces of."""
    if vllm := host and if_known(lambda: host.install.vllm):
        return vllm.target
    tag = re.search("rocm|xpu|tpu|cpu", values.get("vllm", "").partition("+")[2])
    traced = (target for target in ("rocm", "xpu", "tpu", "plugin", "cpu") if f"on_{target}" in values)
    return values.get("platform") or (tag[0] if tag else next(traced, None))
