"""Everything a plug-in needs. See docs/plugins.md."""

from .definitions import check, probe
from .errors import Skip
from .findings import Finding, fail, passed, warn
from .probes.context import Context
from .report import Fix
from .snapshot import Snapshot

__all__ = ["Context", "Finding", "Fix", "Skip", "Snapshot", "check", "fail", "passed", "probe", "warn"]
