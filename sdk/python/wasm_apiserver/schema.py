"""A type's schema, in the structural form that Kubernetes wants."""

import inspect
import types
import typing
from typing import Annotated, Any, Literal, NotRequired, Required, TypedDict

from . import k8s
from .field import Field, Schema
from .k8s import quantity, times

_SCALARS: dict[object, Schema] = {
    str: {"type": "string"},
    int: {"type": "integer"},
    float: {"type": "number"},
    bool: {"type": "boolean"},
    k8s.Time: {"type": "string", "format": "date-time"},
    k8s.Duration: {"type": "string", "format": "duration", "pattern": times.DURATION_PATTERN},
    k8s.Quantity: {
        "x-kubernetes-int-or-string": True,
        "anyOf": [{"type": "integer"}, {"type": "string"}],
        "pattern": quantity.PATTERN,
    },
}
_ATOMIC = (
    k8s.LabelSelector,
    k8s.LocalObjectReference,
    k8s.ObjectReference,
    k8s.OwnerReference,
    k8s.SecretKeySelector,
    k8s.TypedLocalObjectReference,
)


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
    generateName: str
    resourceVersion: str
    deletionGracePeriodSeconds: int
    ownerReferences: list[k8s.OwnerReference]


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


def with_defaults(schema: Schema, value: Any) -> Any:
    if isinstance(value, list):
        return [with_defaults(schema.get("items", {}), item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = schema.get("properties", {})
    filled = {name: field["default"] for name, field in fields.items() if "default" in field} | value
    other = schema.get("additionalProperties", {})
    return {name: with_defaults(fields.get(name, other), inner) for name, inner in filled.items()}


def of_resource(kind: type) -> Schema:
    """The host has its own schema for the fields that every object has."""
    return _of_class(kind, (kind,), frozenset(Object.__annotations__))


def of(hint: Any, within: tuple[type, ...] = ()) -> Schema:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        schema = of(arguments[0], within)
        for note in arguments[1:]:
            if isinstance(note, Field):
                schema = merge(schema, note.keywords)
            elif type(note).__module__.startswith(("annotated_types", "pydantic")):
                raise TypeError(f"{note!r} would be ignored: say it with wasm_apiserver's Field")
        return schema
    if origin in (Required, NotRequired):
        return of(arguments[0], within)
    if origin in (typing.Union, types.UnionType):
        return _of_union([of(member, within) for member in arguments if member is not types.NoneType], len(arguments))
    if origin is Literal:
        choices = [{**of(type(choice)), "enum": [choice]} for choice in arguments if choice is not None]
        return _of_union(choices, len(arguments))
    # A `NewType`, or an alias from a `type` statement.
    if aliased := getattr(hint, "__supertype__", None) or getattr(hint, "__value__", None):
        return of(aliased, within)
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
        return dict(_SCALARS[hint])
    raise TypeError(f"{hint!r} has no schema: use str, int, float, bool, Literal, list, dict, Any or a TypedDict")


def _of_union(members: list[Schema], count_with_none: int) -> Schema:
    nullable = {"nullable": True} if len(members) < count_with_none else {}
    kinds = {member.get("type") for member in members}
    if len(members) == 1:
        return members[0] | nullable
    if len(kinds) == 1 and all("enum" in member for member in members):
        return members[0] | {"enum": [choice for member in members for choice in member["enum"]]} | nullable
    if kinds == {"integer", "string"}:
        return {"x-kubernetes-int-or-string": True} | nullable
    raise TypeError("a Kubernetes schema has no unions but of literals, `int | str` and `T | None`")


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
    map_type = "atomic" if kind in _ATOMIC else None
    optional = {"required": required or None, "description": description, "x-kubernetes-map-type": map_type}
    return merge({"type": "object", "properties": properties}, optional)


def _is_required(hint: Any, by_class: bool) -> bool:
    """`__required_keys__` overlooks a marker in an annotation that is a string."""
    while typing.get_origin(hint) is Annotated:
        hint = typing.get_args(hint)[0]
    origin = typing.get_origin(hint)
    return origin is Required or (by_class and origin is not NotRequired)
