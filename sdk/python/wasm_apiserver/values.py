"""Turns the text of quantities, times and durations into values that a hook can compute with, and back."""

import functools
import json
import types
import typing
from collections.abc import Callable
from typing import Any

from .k8s import Duration, Quantity, Time, times

Reader = Callable[[Any, str], Any]
"""It takes a value and its path."""

_PARSERS: dict[object, Callable[[Any], Any]] = {
    Quantity: Quantity,
    Time: times.parse_time,
    Duration: times.parse_duration,
}


class Unreadable(ValueError):
    """A field that its type cannot hold."""

    def __init__(self, path: str, value: object, why: str) -> None:
        super().__init__(f"{path}: {value!r}: {why}")
        self.path, self.value, self.why = path, value, why


def _written(value: object) -> object:
    if isinstance(value, Quantity):
        return value.written
    if isinstance(value, Time):
        return times.format_time(value)
    if isinstance(value, Duration):
        return times.format_duration(value)
    raise TypeError(f"{value!r} cannot be written as JSON")


dumps = json.JSONEncoder(default=_written).encode
compact = json.JSONEncoder(default=_written, separators=(",", ":")).encode


def read(shape: Any, value: Any) -> Any:
    """Changes `value` in place. What `shape` does not describe stays as it is."""
    reader = prepare(shape)
    return reader(value, "") if reader and value is not None else value


@functools.cache
def prepare(shape: Any) -> Reader | None:
    try:
        return _reader(shape, ())
    except NameError:
        # A policy's type may name what only a type checker can see.
        return None


def _reader(hint: Any, within: tuple[type, ...]) -> Reader | None:
    """None if there is nothing to do, as for most types."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        members = [member for member in arguments if member is not types.NoneType]
        return _reader(members[0], within) if len(members) == 1 else None
    if aliased := getattr(hint, "__supertype__", None) or getattr(hint, "__value__", None):
        return _reader(aliased, within)
    if origin in (typing.Annotated, typing.Required, typing.NotRequired):
        return _reader(arguments[0], within)
    if origin in (list, dict) and arguments:
        each = _reader(arguments[-1], within)
        return each and functools.partial(_read_parts, lambda _: each)
    if typing.is_typeddict(hint) and hint not in within:
        fields = {name: _reader(own, (*within, hint)) for name, own in typing.get_type_hints(hint).items()}
        return functools.partial(_read_parts, fields.get) if any(fields.values()) else None
    return functools.partial(_parse, _PARSERS[hint]) if isinstance(hint, type) and hint in _PARSERS else None


def _read_parts(reader_of: Callable[[Any], Reader | None], value: Any, path: str) -> Any:
    keys = range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
    for key in keys:
        if value[key] is not None and (reader := reader_of(key)):
            value[key] = reader(value[key], f"{path}[{key}]" if isinstance(key, int) else f"{path}.{key}".lstrip("."))
    return value


def _parse(parse: Callable[[Any], Any], value: Any, path: str) -> Any:
    try:
        return parse(value)
    except (ValueError, TypeError, AttributeError) as error:
        raise Unreadable(path, value, str(error)) from None
