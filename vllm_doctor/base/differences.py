"""JSON data kept as what differs from the version before."""

from typing import Any

_GONE = "(gone)"


def changed(old: Any, change: Any) -> Any:
    """Shares with `old` what has not changed."""
    if not (isinstance(old, dict) and isinstance(change, dict)):
        return change
    new = old | {name: changed(old.get(name), value) for name, value in change.items()}
    for name in (name for name, value in change.items() if value == _GONE):
        del new[name]
    return new


def change_between(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    differing = {
        name: change_between(old.get(name), value) for name, value in new.items() if old.get(name, _GONE) != value
    }
    return differing | {name: _GONE for name in old if name not in new}


def lean(value: Any) -> Any:
    """As JSON data, without the fields that have their default."""
    if hasattr(value, "_field_defaults"):
        fields = value._asdict().items()
        return {name: lean(item) for name, item in fields if value._field_defaults.get(name, _GONE) != item}
    if isinstance(value, dict):
        return {name: lean(item) for name, item in sorted(value.items())}
    return [*map(lean, value)] if isinstance(value, tuple | list) else value
