"""A controller, which brings the world into line with each object of one resource."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from . import k8s
from .host import Objects

T = TypeVar("T")


@dataclass(kw_only=True)
class Context:
    """The reconcile that a controller is running. In a test, set only what matters."""

    controller: str = ""
    namespace: str = ""
    name: str = ""
    generation: int = 0
    """The object's, or 0 if it has none."""
    time: str = ""
    """When the reconcile began, in RFC 3339."""
    dry_run: bool = False
    """The plugin is only being tried, and nothing that it writes is stored."""

    def now(self) -> k8s.Time:
        """When the reconcile began. In a test that has set no time, it is the start of 1970."""
        return k8s.parse_time(self.time or "1970-01-01T00:00:00Z")

    def set_condition(
        self, conditions: list[k8s.Condition], kind: str, holds: bool | None, reason: str, message: str = ""
    ) -> None:
        """Sets a condition for this generation.

        Start from the object's own conditions: one whose status stays the same then keeps its time, and the reconcile
        writes nothing.
        """
        if isinstance(holds, str):
            raise TypeError(f"whether {kind} holds is True, False or None, and not a string")
        k8s.set_condition(conditions, kind, holds, reason, message, now=self.now(), observed_generation=self.generation)


@dataclass(frozen=True)
class Event:
    """Something to record on the object. `reason` is one CamelCase word."""

    reason: str
    message: str = ""
    type: Literal["Normal", "Warning"] = "Normal"


@dataclass(kw_only=True)
class Outcome:
    """What a reconcile asks the host to do. `Outcome()` asks for nothing, and so does returning `None`."""

    children: Sequence[Any] | None = None
    """All the children that the object should have. The host deletes the others that it made. `None` leaves them."""
    status: Any = None
    """It is written after the children, if it differs."""
    events: Sequence[Event] = ()
    requeue_after_seconds: float | None = None
    """Runs again then, even if nothing has changed. From `finalize`, it also keeps the object."""
    error: str | None = None
    """Fails as an exception does, but writes the status and the events first. The children are left as they are."""

    def told(self) -> dict[str, Any]:
        rest = {"children": self.children, "status": self.status, "error": self.error}
        events = [vars(event) for event in self.events]
        return {**rest, "events": events, "requeueAfterSeconds": self.requeue_after_seconds}


OnObject = Callable[[T, Context], Outcome | None]


def _reference(resource: Objects[Any]) -> dict[str, str]:
    return {"group": resource.group, "version": resource.version, "resource": resource.plural}


class Controller(Generic[T]):
    """Its methods are decorators, which return the function as it is."""

    def __init__(
        self, name: str, subject: Objects[Any], shape: Any, owns: Iterable[Objects[Any]], settings: dict[str, Any]
    ) -> None:
        self.name, self.subject, self.shape, self.owns, self.settings = name, subject, shape, [*owns], settings
        self.hooks: dict[str, Callable[..., Outcome | None]] = {}

    def _add(self, name: str, hook: Callable[..., Outcome | None]) -> None:
        if self.hooks.setdefault(name, hook) is not hook:
            raise ValueError(f"the controller {self.name} already has a {name} hook")

    def reconcile(self, hook: OnObject[T]) -> OnObject[T]:
        """Runs whenever an object changes, or one of its children, or anything that its last run read."""
        self._add("reconcile", hook)
        return hook

    def finalize(self, hook: OnObject[T]) -> OnObject[T]:
        """Has the host hold each object that is deleted until this has succeeded on it. Children need none of this."""
        self._add("finalize", hook)
        return hook

    def gone(self, hook: Callable[[Context], None]) -> Callable[[Context], None]:
        """Runs once an object has gone, unless no controller was running then. What must be done needs `finalize`."""
        self._add("gone", hook)
        return hook

    def manifest(self) -> dict[str, Any]:
        if "reconcile" not in self.hooks:
            raise ValueError(f"the controller {self.name} has no reconcile hook")
        resources = {"for": _reference(self.subject), "owns": [_reference(owned) for owned in self.owns]}
        return {"name": self.name, "finalizes": "finalize" in self.hooks, **resources, **self.settings}
