"""Finding hundreds of phrases in text at once, however the text was wrapped, quoted or escaped.

Both are reduced to their letters and digits, in lower case. In a phrase, `*` stands for a stretch of other text.
"""

import string
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator

_MAX_GAP = 200

_LOWER = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_DROPPED = bytes(code for code in range(256) if not bytes([code]).isalnum())
_GRAM = 8
_STRIDE = 4
# Wherever this many letters lie, one of the grams that are sampled lies wholly within them.
_SHORTEST_INDEXED = _GRAM + _STRIDE - 1


def squeeze(text: str) -> bytes:
    return text.encode("ascii", "ignore").translate(_LOWER, _DROPPED)


def offset_in(text: str, squeezed_offset: int) -> int:
    """Where the letter of that number stands in the text."""
    low, high = 0, len(text)
    while low < high:
        middle = (low + high) // 2
        letters = len(squeeze(text[low : middle + 1]))
        if letters > squeezed_offset:
            high = middle
        else:
            low, squeezed_offset = middle + 1, squeezed_offset - letters
    return low


class Phrase:
    def __init__(self, words: str) -> None:
        self.pieces = [squeeze(piece) for piece in words.split("*")]
        self.anchor = max(self.pieces, key=len)

    def spans(self, letters: bytes) -> Iterator[tuple[int, int]]:
        """Each piece is taken where it first stands, so nothing is tried twice."""
        first, *rest = self.pieces
        start = letters.find(first) if all(piece in letters for piece in rest) else -1
        while start >= 0:
            end = start + len(first)
            for piece in rest:
                found = letters.find(piece, end, end + _MAX_GAP + len(piece))
                if found < 0:
                    break
                end = found + len(piece)
            else:
                yield start, end
            start = letters.find(first, end)


class PhraseIndex:
    """Samples the text at a fixed stride, which costs the same for any number of phrases."""

    def __init__(self, phrases: Iterable[Phrase]) -> None:
        self._short: list[Phrase] = []
        self._by_gram: dict[int, list[Phrase]] = defaultdict(list)
        for phrase in phrases:
            if len(phrase.anchor) < _SHORTEST_INDEXED:
                self._short.append(phrase)
                continue
            middle = (len(phrase.anchor) - _SHORTEST_INDEXED) // 2
            for offset in range(middle, middle + _STRIDE):
                self._by_gram[int.from_bytes(phrase.anchor[offset : offset + _GRAM], sys.byteorder)].append(phrase)
        self._grams = set(self._by_gram)

    def candidates(self, letters: bytes) -> set[Phrase]:
        """Includes every phrase that is there."""
        found = set(self._short)
        for shift in range(0, _GRAM, _STRIDE):
            view = memoryview(letters)[shift:]
            for gram in self._grams.intersection(view[: len(view) - len(view) % _GRAM].cast("Q")):
                found.update(self._by_gram[gram])
        return found
