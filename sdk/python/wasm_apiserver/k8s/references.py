from typing import Annotated, NotRequired, TypedDict

from ..field import Field

IntOrString = Annotated[int | str, Field(verbatim={"anyOf": [{"type": "integer"}, {"type": "string"}]})]
"""A number or a name, such as a port's, or a count that may be a percentage."""


def scaled(amount: int | str, total: int, *, round_up: bool) -> int | None:
    """The number itself, or so many percent of `total`. `None` for a string that is not a percentage."""
    if isinstance(amount, int):
        return amount
    if not (amount.endswith("%") and amount[:-1].removeprefix("-").isdecimal()):
        return None
    return (int(amount[:-1]) * total + (99 if round_up else 0)) // 100


class LocalObjectReference(TypedDict):
    """An object in the same namespace, of a kind that the field implies."""

    name: str


class TypedLocalObjectReference(TypedDict):
    """An object of any kind in the same namespace."""

    apiGroup: NotRequired[str]
    kind: str
    name: str


class SecretKeySelector(TypedDict):
    """One key of a Secret in the same namespace."""

    name: str
    key: str
    optional: NotRequired[bool]


class ObjectReference(TypedDict, total=False):
    """Any object, or a part of one."""

    apiVersion: str
    kind: str
    namespace: str
    name: str
    uid: str
    resourceVersion: str
    fieldPath: str


class OwnerReference(TypedDict):
    """An object that owns this one. When all its owners have gone, an object is deleted."""

    apiVersion: str
    kind: str
    name: str
    uid: str
    controller: NotRequired[bool]
    blockOwnerDeletion: NotRequired[bool]
