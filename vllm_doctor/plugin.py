"""Everything a plug-in needs. See docs/plugins.md."""

from .contract import Finding, Fix, Skip, Snapshot, check, fail, passed, probe, warn
from .probes.context import Context

__all__ = ["Context", "Finding", "Fix", "Skip", "Snapshot", "check", "fail", "passed", "probe", "warn"]
