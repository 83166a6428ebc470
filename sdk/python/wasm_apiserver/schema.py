"""A type's schema, in the structural form that Kubernetes wants."""

import inspect
import types
import typing
from typing import Annotated, Any, Literal, NotRequired, Required, TypedDict

Schema = dict[str, Any]

_SCALARS: dict[object, str] = {str: "string", int: "integer", float: "number", bool: "boolean"}


class Field:
    """Describes a field in `Annotated`: `Field("How big it is.", minimum=0)`.

    Keywords that Python cannot spell go in a dictionary, which is merged into the schema. `None` removes a keyword.
    """

    def __init__(self, description: str = "", verbatim: Schema | None = None, **keywords: Any) -> None:
        self.keywords: Schema = {**(verbatim or {}), **keywords}
        if description:
            self.keywords["description"] = description


class Metadata(TypedDict, total=False):
    name: Required[str]
    namespace: str
    uid: str
    generation: int
    creationTimestamp: str
    deletionTimestamp: str
    labels: dict[str, str]
    annotations: dict[str, str]
    finalizers: list[str]


class Object(TypedDict):
    """An object of any kind. A kind's own type inherits from it."""

    apiVersion: str
    kind: str
    metadata: Metadata


def merge(schema: Schema, patch: Schema) -> Schema:
    merged = dict(schema)
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = merge(merged[key], value)
        else:
            merged[key] = value
    return merged


def of_resource(kind: type) -> Schema:
    """The host has its own schema for the fields that every object has."""
    return _of_class(kind, (kind,), frozenset(Object.__annotations__))


def of(hint: Any, within: tuple[type, ...] = ()) -> Schema:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        schema = of(arguments[0], within)
        for note in (note for note in arguments[1:] if isinstance(note, Field)):
            schema = merge(schema, note.keywords)
        return schema
    if origin in (Required, NotRequired):
        return of(arguments[0], within)
    if origin in (typing.Union, types.UnionType):
        return _of_union(set(arguments), within)
    if origin is Literal:
        return {**of(type(arguments[0])), "enum": list(arguments)}
    if origin is list:
        return {"type": "array", "items": of(arguments[0], within)}
    if origin is dict and arguments[1] is not Any:
        return {"type": "object", "additionalProperties": of(arguments[1], within)}
    if origin is dict:
        return {"type": "object", **of(Any)}
    if hint is Any:
        return {"x-kubernetes-preserve-unknown-fields": True}
    if hint in within:
        raise TypeError(f"{hint.__name__} contains itself: use dict[str, Any] where it recurs")
    if typing.is_typeddict(hint):
        return _of_class(hint, (*within, hint), frozenset())
    if hint in _SCALARS:
        return {"type": _SCALARS[hint]}
    raise TypeError(f"{hint!r} has no schema: use str, int, float, bool, Literal, list, dict, Any or a TypedDict")


def _of_union(members: set[Any], within: tuple[type, ...]) -> Schema:
    if types.NoneType in members and len(members) == 2:
        return {**of((members - {types.NoneType}).pop(), within), "nullable": True}
    if members == {int, str}:
        return {"x-kubernetes-int-or-string": True}
    raise TypeError("a Kubernetes schema has no unions but `int | str` and `T | None`")


def _of_class(kind: Any, within: tuple[type, ...], left_out: frozenset[str]) -> Schema:
    properties, required = {}, []
    for name, hint in typing.get_type_hints(kind, include_extras=True).items():
        if name in left_out:
            continue
        try:
            properties[name] = of(hint, within)
        except TypeError as error:
            raise TypeError(f"{kind.__name__}.{name}: {error}") from None
        if _is_required(hint, name in kind.__required_keys__) and "default" not in properties[name]:
            required.append(name)
    description = inspect.cleandoc(kind.__dict__.get("__doc__") or "") or None
    return merge(
        {"type": "object", "properties": properties}, {"required": required or None, "description": description}
    )


def _is_required(hint: Any, by_class: bool) -> bool:
    """`__required_keys__` overlooks a marker in an annotation that is a string."""
    while typing.get_origin(hint) is Annotated:
        hint = typing.get_args(hint)[0]
    origin = typing.get_origin(hint)
    return origin is Required or (by_class and origin is not NotRequired)
