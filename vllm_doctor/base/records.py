"""Immutable objects with named fields. To a type checker, `Record` is a NamedTuple and `Value` a frozen dataclass.

The standard library compiles source code for each such class. A check defines 150 of them and uses most just once, and
that took an eighth of its time.
"""

import operator
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

__all__ = ["Record", "Value", "replace"]


class _WithFields:
    """Each annotation of a subclass is a field, and what is assigned to it is its default."""

    _fields: ClassVar[tuple[str, ...]] = ()
    _field_defaults: ClassVar[dict[str, Any]] = {}
    _in_order: ClassVar[dict[str, Any]]
    _defaults: ClassVar[tuple[Any, ...]]
    _required: ClassVar[set[str]]

    def __init_subclass__(cls) -> None:
        own = cls.__annotations__
        cls._fields += tuple(own)
        cls._field_defaults = cls._field_defaults | {name: vars(cls)[name] for name in own if name in vars(cls)}
        cls._in_order = dict.fromkeys(cls._fields) | cls._field_defaults
        cls._defaults = (*cls._in_order.values(),)
        cls._required = {*cls._fields} - cls._field_defaults.keys()

    @classmethod
    def _with_defaults(cls, values: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        given = dict(zip(cls._fields, values, strict=False), **named) if values else named
        every = cls._in_order | given
        if len(given) < len(values) + len(named) or len(every) > len(cls._fields) or not cls._required <= given.keys():
            got = [f"{len(values)} by position", *named]
            raise TypeError(f"{cls.__name__}() takes {', '.join(cls._fields)}, and was given {', '.join(got)}")
        return every

    def _asdict(self) -> dict[str, Any]:
        raise NotImplementedError

    def _replace(self, /, **changes: Any) -> Any:
        return type(self)(**self._asdict() | changes)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self._asdict().items())})"

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} cannot be changed")

    __delattr__ = __setattr__


class _Record(_WithFields, tuple[Any, ...]):
    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for index, name in enumerate(cls.__annotations__):
            setattr(cls, name, property(operator.itemgetter(index)))

    def __new__(cls, /, *values: Any, **named: Any) -> "_Record":
        if named or not len(cls._required) <= len(values) <= len(cls._fields):
            return tuple.__new__(cls, cls._with_defaults(values, named).values())
        return tuple.__new__(cls, values + cls._defaults[len(values) :])

    def __getnewargs__(self) -> tuple[Any, ...]:
        return (*self,)

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))


class _Value(_WithFields):
    """For what a user gets: it is no tuple, and it can be hashed even if a field is a dict."""

    def __init__(self, /, *values: Any, **named: Any) -> None:
        vars(self).update(self._with_defaults(values, named))

    def _asdict(self) -> dict[str, Any]:
        return vars(self)

    def __eq__(self, other: object) -> bool:
        return vars(self) == vars(other) if type(other) is type(self) else NotImplemented

    def __hash__(self) -> int:
        return hash(tuple(value for value in vars(self).values() if not isinstance(value, dict)))


if TYPE_CHECKING:
    from dataclasses import replace
    from typing import NamedTuple as Record

    from typing_extensions import dataclass_transform

    @dataclass_transform(frozen_default=True)
    class Value: ...

else:
    Record, Value, replace = _Record, _Value, _WithFields._replace
