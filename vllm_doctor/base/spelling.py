"""Help with words: "did you mean", and plurals."""

import re
from collections.abc import Iterable


def nearest(word: str, choices: Iterable[str], closeness: float = 0.7) -> str | None:
    import difflib

    return next(iter(difflib.get_close_matches(word[:200], list(choices), 1, closeness)), None)


def meant(word: str, choices: Iterable[str]) -> str | None:
    """Only for a slip of the pen. `--guided-decoding-backend` is near `--kda-decode-backend`, and does not mean it."""
    import difflib

    def likeness(one: str, other: str) -> float:
        return difflib.SequenceMatcher(None, one, other).ratio()

    def is_short_for(short: str, long: str) -> bool:
        letters = iter(long)
        return long.startswith(short[:3]) and all(letter in letters for letter in short)

    def is_slip(choice: str) -> bool:
        ours, theirs = (re.findall(r"[a-z]+|\d+", text) for text in (word, choice))
        if [*filter(str.isdigit, ours)] != [*filter(str.isdigit, theirs)]:
            return "".join(ours) == "".join(theirs)
        if len(ours) != len(theirs):
            lacks_a_word = any(ours == theirs[:at] + theirs[at + 1 :] for at in range(len(theirs)))
            return lacks_a_word or likeness("".join(ours), "".join(theirs)) >= 0.9
        return all(
            is_short_for(a, b) or is_short_for(b, a) or likeness(a, b) >= 0.66
            for a, b in zip(ours, theirs, strict=True)
        )

    word, by_lower = word[:200].lower(), {choice.lower(): choice for choice in choices}
    return next((by_lower[each] for each in difflib.get_close_matches(word, by_lower, 5, 0.7) if is_slip(each)), None)


def plural(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
