"""The variables that vLLM has, and what its code for each needs."""

import ast
import re

from ...base.records import Record
from ...formats.python_source import expression, strings
from .signs import Signs, Table, table

_CONVERTERS = ("port-variable", "optional-number", "optional-switch", "variable-choices")
_WORDS = {"int": "a whole number", "float": "a number", "switch": "0 or 1"}


class Variable(Record):
    """`number` is `int`, `float` or `switch`, if it has to be one."""

    number: str = ""
    choices: tuple[str, ...] = ()
    any_case: bool = False

    def expects(self, value: str) -> str | None:
        """What the value would have to be, if vLLM's code would raise."""
        try:
            {"": str, "float": float}.get(self.number, int)(value)
        except ValueError:
            return _WORDS[self.number]
        folded = str.lower if self.any_case else str
        return (
            "one of " + ", ".join(self.choices)
            if self.choices and folded(value) not in map(folded, self.choices)
            else None
        )


class Variables(Table[Variable]):
    topic, kind = "variables", Variable

    def __init__(self, signs: Signs) -> None:
        super().__init__(signs)
        signs.has("variable-table")
        pieces = re.split(table()["variable-table"].pattern, signs.text_of("variable-table").rpartition("}")[0])
        self._code = dict(zip(pieces[1::2], pieces[2::2], strict=True))

    def read_names(self) -> list[str]:
        return [*self._code]

    def read(self, name: str) -> Variable:
        entry, signs = self._code[name], self.signs
        port, number_or_none, switch_or_none, with_choices = map(signs.word, _CONVERTERS)
        if not any(word in entry for word in ("int(", "float(", "bool(", port, with_choices)):
            return Variable()
        tuple_of_one = expression(entry)
        code = ast.unparse(tuple_of_one.elts[0]) if isinstance(tuple_of_one, ast.Tuple) else ""
        code = code.replace("lambda :", "lambda:")  # Python 3.10 writes a space there.
        reads = rf"os\.(?:(?:getenv|environ\.get)\('{name}'(?:, (?:[^()]|\([^()]*\))*)?\)|environ\['{name}'\])"
        converted = re.fullmatch(
            rf"lambda: (?:bool\()?(int|float|{number_or_none}|{switch_or_none})\({reads}\)\)?"
            rf"(?: if '{name}' in os\.environ else \w+)?",
            code,
        )
        if converted or code == port:
            return Variable(
                "switch" if "bool(" in code else "float" if converted and converted[1] == "float" else "int"
            )
        if not code.startswith(with_choices):
            return Variable()
        listed = re.search(r", (\['.*'\])", code)
        choices = strings(listed[1]) if listed and "lambda" not in code else []
        if "AttentionBackendEnum" in code:
            choices = [*signs.found("attention-backends")]
        return Variable("", tuple(choices), signs.word("choices-in-any-case") in code)
