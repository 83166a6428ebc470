"""Where a computed resource's objects come from."""

import builtins
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from .k8s import LabelSelector
from .request import Request

T = TypeVar("T")


@dataclass(frozen=True)
class Selection:
    """The objects that a client wants, so that a list can ask its source for fewer."""

    labels: LabelSelector = field(default_factory=lambda: LabelSelector(matchExpressions=[]))
    """Every requirement is among its `matchExpressions`."""
    label_selector: str = ""
    """The same as text."""
    fields: dict[str, str] = field(default_factory=dict)
    """The values that fields, such as `metadata.name`, must have."""


@dataclass(frozen=True)
class Cache:
    """Keeps answers this long. With 0, only requests that are in progress together share one."""

    seconds: float
    shared: bool = False
    """All users get one answer, and `get` and `list` are not told who asks."""


class Backend(Generic[T]):
    """Its methods are decorators. The hooks may use `Objects`, `client` and `http`.

    An object that they return may leave out its `apiVersion` and `kind`, and the name and the namespace of the request.
    """

    def __init__(
        self, verbs: Sequence[str] | None, cache: Cache | None, watch_interval: float | None, selects_labels: bool
    ) -> None:
        self.hooks: dict[str, Callable[..., Any]] = {}
        self.settings = {
            "verbs": verbs,
            "cache": cache and vars(cache),
            "watchIntervalSeconds": watch_interval,
            "selectsLabels": selects_labels,
        }

    def get(self, hook: Callable[[Request], T | None]) -> Callable[[Request], T | None]:
        """Gives the object that the request names, or `None`. Without this, the host looks for it in the list."""
        self.hooks["get"] = hook
        return hook

    def list(self, hook: Callable[[Request, Selection], Iterable[T]]) -> Callable[[Request, Selection], Iterable[T]]:
        """Gives the objects of `request.namespace`, or of all if that is empty. The host drops those not selected."""
        self.hooks["list"] = hook
        return hook

    def create(self, hook: Callable[[T, Request], T]) -> Callable[[T, Request], T]:
        """Returns the object as a get would now give it. With no other hook, the resource is a review."""
        self.hooks["create"] = hook
        return hook

    def update(self, hook: Callable[[T, T, Request], T]) -> Callable[[T, T, Request], T]:
        """Gets the new object and the old one, and returns it as a get would now give it. It serves patches too."""
        self.hooks["update"] = hook
        return hook

    def delete(self, hook: Callable[[T, Request], None]) -> Callable[[T, Request], None]:
        """Deletes the object in its source."""
        self.hooks["delete"] = hook
        return hook

    def manifest(self) -> dict[str, Any]:
        return {**self.settings, "hooks": builtins.list(self.hooks)}
