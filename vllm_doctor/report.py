"""What the public functions return. Pickles name these classes by this module."""

from dataclasses import dataclass

from .contract.results import Fix, Judgement, Result, Unjudged

__all__ = ["Fix", "PreflightError", "Report", "Result", "Unjudged"]


@dataclass(frozen=True, kw_only=True)
class Report(Judgement):
    """Every check's result, failures first, and the verdict drawn from them."""

    def __str__(self) -> str:
        from .render.text import render

        return render(self)

    def raise_for_failures(self) -> None:
        """Raise `PreflightError` unless `ok`."""
        if not self.ok:
            raise PreflightError(self)


class PreflightError(RuntimeError):
    """The host is unfit. `report` has the whole verdict."""

    __module__ = "vllm_doctor.errors"

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report
