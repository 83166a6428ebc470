from typing import Annotated, Literal, NotRequired, TypedDict

from ..field import Field
from .times import Time

_TYPE = r"^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$"
_REASON = r"^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$"


class Condition(TypedDict):
    """One aspect of an object's state."""

    type: Annotated[str, Field("What it is about, such as Ready.", maxLength=316, pattern=_TYPE)]
    status: Annotated[Literal["True", "False", "Unknown"], Field("Whether it holds.")]
    reason: Annotated[str, Field("Why, in one CamelCase word.", minLength=1, maxLength=1024, pattern=_REASON)]
    message: Annotated[str, Field("Why, for people. It may be empty.", maxLength=32768)]
    lastTransitionTime: Annotated[Time, Field("When the status last changed.")]
    observedGeneration: NotRequired[Annotated[int, Field("The generation of the object that it describes.", minimum=0)]]


Conditions = Annotated[
    list[Condition], Field(verbatim={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]})
]


def find_condition(conditions: list[Condition], kind: str) -> Condition | None:
    """The one of this type."""
    return next((own for own in conditions if own["type"] == kind), None)


def is_condition_true(conditions: list[Condition], kind: str) -> bool:
    """Whether there is one of this type, and it holds."""
    return any(own["type"] == kind and own["status"] == "True" for own in conditions)


def set_condition(
    conditions: list[Condition],
    kind: str,
    holds: bool | None,
    reason: str,
    message: str = "",
    *,
    now: Time,
    observed_generation: int | None = None,
) -> None:
    """Adds or replaces a condition. `None` is `Unknown`. Its time is `now`, unless its status is what it was."""
    status: Literal["True", "False", "Unknown"] = "Unknown" if holds is None else "True" if holds else "False"
    old = find_condition(conditions, kind)
    since = old["lastTransitionTime"] if old and old["status"] == status else now
    new = Condition(type=kind, status=status, reason=reason, message=message, lastTransitionTime=since)
    if observed_generation is not None:
        new["observedGeneration"] = observed_generation
    conditions[:] = [new if own is old else own for own in conditions] if old else [*conditions, new]


def remove_condition(conditions: list[Condition], kind: str) -> None:
    """Removes the one of this type."""
    conditions[:] = [own for own in conditions if own["type"] != kind]
