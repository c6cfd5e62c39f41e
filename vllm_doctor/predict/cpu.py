"""CPU features under the names that people know."""

from collections.abc import Iterable

from ..base.knowledge import known
from ..facts import Interpreter


def feature_words(features: Iterable[str]) -> str:
    return ", ".join(known("cpu")["display_names"].get(feature, feature) for feature in features)


def vector_summary(python: Interpreter) -> str:
    words = feature_words(python.cpu_features or ()) or "none of the vector extensions that vLLM uses"
    return f"{words} ({python.sve_bits}-bit SVE)" if python.sve_bits else words
