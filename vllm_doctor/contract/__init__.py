"""What a probe and a check are, and all that one needs to be written."""

from ..base.errors import ProbeBroke, Skip, if_known
from ..facts.snapshot import Snapshot
from .definitions import Check, Probe, check, probe
from .findings import Finding, Findings, Setting, fail, passed, problem, warn
from .results import Fix, Result

__all__ = [
    "Check", "Finding", "Findings", "Fix", "Probe", "ProbeBroke", "Result", "Setting", "Skip", "Snapshot",
    "check", "fail", "if_known", "passed", "probe", "problem", "warn",
]  # fmt: skip
