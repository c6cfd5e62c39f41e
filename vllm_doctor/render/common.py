"""What the text and Markdown reports have in common."""

from collections import Counter

from ..contract.results import NO_VERDICT, Judgement, Result
from . import cluster


def shown(report: Judgement, verbose: bool) -> list[Result]:
    """The problems, and any skipped check that was required."""
    if report.nodes:
        # An id that blocks for one node's fault is no reason to show it for the others.
        required = set(report.blocking) - {r.id for r in report.results if r.status not in ("pass", "skip")}
        quiet = (r.status == "pass" or (r.status == "skip" and r.id not in required) for r in report.results)
        return cluster.grouped(
            report, (r for r, hidden in zip(report.results, quiet, strict=True) if verbose or not hidden)
        )
    return [r for r in report.results if verbose or r.status not in ("pass", "skip") or r.id in report.blocking]


def verdict(report: Judgement) -> tuple[str, str]:
    """A word, and a sentence with the counts."""
    if report.conclusion:
        return report.conclusion
    counts = Counter[str](result.status for result in report.results)
    names = {"fail": "failed", "error": "broke", "warn": "warned", "pass": "passed", "skip": "skipped"}
    tally = ", ".join(f"{counts[status]} {name}" for status, name in names.items() if status in counts)
    tally = cluster.tally(report) if report.nodes else tally
    if report.blocking:
        reason = "vLLM will not start" if "fail" in counts else f"blocked by {', '.join(report.blocking)}"
        return "UNFIT", f"{reason} ({tally})."
    if "fail" in counts:
        return "NOT BLOCKED", f"vLLM will not start, but --fail-on is never ({tally})."
    if report.exit_status == NO_VERDICT or "error" in counts:
        return "NO VERDICT", f"no check failed, but not all could run ({tally})."
    if report.unjudged:
        hint = " Try --rehearse." * any(each.how == "--rehearse" for each in report.unjudged)
        left = ", the ".join(each.what for each in report.unjudged)
        return "FIT SO FAR", f"no check failed ({tally}). Not judged: the {left}.{hint}"
    return "FIT", f"no check failed ({tally})."
