"""The tokens without which a reasoning or tool parser cannot be built, read from its class."""

import re
from collections.abc import Iterator

from ...formats.python_source import class_and_bases, definition
from ..source.signs import Signs, table

# Its class gets the token from another package. Source: parser/mistral.py in vLLM.
_KNOWN = {"mistral": ["[TOOL_CALLS]"]}
_ADAPTED = "parser/engine/registered_adapters.py"
_MAY_REFUSE = re.compile(r'raise \w+\((?!\s*"The model tokenizer)|[a-z\d](?:Parser|Extractor)\(|vocab\[')
_REFUSAL = re.compile(r"\n +if \(?((?:\s*(?:or )?(?:self\.)?\w+ is None)+)\s*\)?:\n +raise ")


def demanded_tokens(signs: Signs, sign: str, name: str) -> list[str] | None:
    """None if it may demand some that we cannot tell. `sign` lists the parsers of its kind."""
    entry = re.search(rf'\n    "{re.escape(name)}": \((?:\s|#.*)*"(\w+)",(?:\s|#.*)*"(\w+)"', signs.text_of(sign))
    if entry is None:
        return None
    if name in _KNOWN:
        return _KNOWN[name]
    files = (f"{place.removesuffix('__init__.py')}{entry[1]}.py" for place in table()[sign].files)
    bodies = next(filter(None, (class_and_bases(signs.tree.read, "vllm", file, entry[2]) for file in files)), [])
    # Recent ones are made from a class that parses both reasoning and tool calls.
    adapted = re.search(rf"\b{entry[2]},[\s\w,]*\) = make_adapters\((\w+)\)", signs.tree.read(_ADAPTED))
    if adapted and not bodies:
        bodies = class_and_bases(signs.tree.read, "vllm", _ADAPTED, adapted[1])
    constructors = [*_constructors(bodies)]
    tokens = [token for code in constructors for token in _tested(code, bodies)]
    may_refuse = any(map(_MAY_REFUSE.search, constructors))
    return None if not bodies or None in tokens or (may_refuse and not tokens) else [*filter(None, tokens)]


def _constructors(bodies: list[str]) -> Iterator[str]:
    for code in filter(None, (definition(body, "__init__") for body in bodies)):
        yield code
        if "super().__init__(" not in code:
            return


def _tested(constructor: str, bodies: list[str]) -> Iterator[str | None]:
    for variable in re.findall(r"([\w.]+) is None", " ".join(_REFUSAL.findall(constructor))):
        looked_up = re.search(
            rf"{re.escape(variable)}(?:: [^=\n]+)? = self\.vocab\.get\(\s*self\.(\w+)\s*\)", constructor
        )
        if looked_up:
            given = rf'(?:def {looked_up[1]}\(self\)[^:]*:\s+(?:""".*"""\s+)?return |\b{looked_up[1]}(?:: \w+)? = )(.*)'
            text = next((match[1] for body in bodies if (match := re.search(given, body))), "")
            yield text[1:-1] if re.fullmatch(r'"[^"\\]+"', text) else None
