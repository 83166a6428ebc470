"""Admission for any resource."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from .request import Request

T = TypeVar("T")

Operation = Literal["CREATE", "UPDATE", "DELETE"]
OnWrite = Callable[[T, T | None, Request], None]


@dataclass(frozen=True)
class Rule:
    """Writes that a policy sees. `*` stands for all, the core group is `""`, and a subresource is `plural/name`."""

    group: str
    resource: str
    operations: Sequence[Operation] = ()
    """By default, all that the policy has hooks for."""
    version: str = "*"
    """The host converts objects to this version, whichever the client wrote in."""
    without_scale: bool = False
    """Does not count a write to `/scale` as an update of its object."""


class Policy(Generic[T]):
    """Its methods are decorators. A hook refuses by raising `Denied` or `Invalid`."""

    def __init__(self, rules: Sequence[Rule], shape: Any = Any, includes_scale: bool | None = None) -> None:
        self.rules, self.shape, self.includes_scale = rules, shape, includes_scale
        self.mutators: list[OnWrite[T]] = []
        self.validators: list[OnWrite[T]] = []
        self.delete_validators: list[Callable[[T, Request], None]] = []

    def mutate(self, hook: OnWrite[T]) -> OnWrite[T]:
        """May change or refuse a create or an update. The old object is `None` on a create."""
        self.mutators.append(hook)
        return hook

    def validate(self, hook: OnWrite[T]) -> OnWrite[T]:
        """May refuse a create or an update, which nothing will change afterwards."""
        self.validators.append(hook)
        return hook

    def validate_delete(self, hook: Callable[[T, Request], None]) -> Callable[[T, Request], None]:
        """May refuse a delete."""
        self.delete_validators.append(hook)
        return hook

    def manifest(self, index: int = 0) -> list[dict[str, Any]]:
        writes = ("CREATE", "UPDATE")
        uses = [
            ("mutate", writes, bool(self.mutators)),
            ("validate", writes, bool(self.validators)),
            ("validate", ("DELETE",), bool(self.delete_validators)),
        ]
        covered = {operation for _, handled, is_used in uses if is_used for operation in handled}
        for missing in {operation for rule in self.rules for operation in rule.operations} - covered:
            raise ValueError(f"a rule names {missing}, and the policy has no hook for that")
        return [
            {
                "phase": phase,
                "operations": operations,
                "apiGroups": [rule.group],
                "apiVersions": [rule.version],
                "resources": [rule.resource],
                "policy": index,
                "includesScale": False if rule.without_scale else self.includes_scale,
            }
            for phase, handled, is_used in uses
            for rule in self.rules
            if is_used
            and (operations := [operation for operation in rule.operations or handled if operation in handled])
        ]
