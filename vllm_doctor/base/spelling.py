"""Help with words: "did you mean", and plurals."""

from collections.abc import Iterable


def nearest(word: str, choices: Iterable[str], closeness: float = 0.7) -> str | None:
    import difflib

    return next(iter(difflib.get_close_matches(word[:200], list(choices), 1, closeness)), None)


def plural(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
