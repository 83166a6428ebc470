import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from . import host
from .fake import Action
from .k8s import Time, parse_time

T = TypeVar("T")


@dataclass(kw_only=True)
class Request:
    """The request that a hook is serving. In a test, set only what matters."""

    user: str = ""
    user_uid: str = ""
    groups: list[str] = field(default_factory=list)
    extra: dict[str, list[str]] = field(default_factory=dict)
    verb: str = ""
    """The verb that was authorized, such as `patch`."""
    operation: str = "CREATE"
    """`CREATE`, `UPDATE`, `DELETE`, or `CONNECT` in a subresource's handler."""
    group: str = ""
    version: str = ""
    plural: str = ""
    kind: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""
    dry_run: bool = False
    time: str = ""
    """When the request arrived, in RFC 3339."""
    warnings: list[str] = field(default_factory=list)

    def now(self) -> Time:
        """When the request arrived. In a test that has set no time, it is the start of 1970."""
        return parse_time(self.time or "1970-01-01T00:00:00Z")

    def guard(self, name: str) -> None:
        """Makes a rule over several objects hold. `siblings` and `is_taken` name guards of their own.

        Of two writes that name the same guard, one is stored, and then the other's hooks run again.
        """
        host.guard(name)

    def siblings(self, shape: type[T]) -> list[T]:
        """The other objects of the request's resource in its namespace, under a guard. A quota adds these up."""
        return self.others(shape, namespace=self.namespace)

    def is_taken(self, field: str, value: str) -> bool:
        """Whether another object of the request's resource, in any namespace, has this value in a selectable field.

        It asks under a guard, so two writes cannot both be told that the value is free.
        """
        return bool(self.others(dict, fields={field.lstrip("."): value}))

    def others(
        self, shape: type[T], *, namespace: str = "", labels: str = "", fields: Mapping[str, str] | None = None
    ) -> list[T]:
        """The other objects of the request's resource that match, under a guard that is the query's own."""
        self.guard(json.dumps([self.group, self.plural, namespace, labels, sorted((fields or {}).items())]))
        found = host.Objects[Any](self.group, self.version, self.plural).find(namespace, labels, fields)
        itself = (self.namespace, self.name)
        others = (own for own in found if (own["metadata"].get("namespace", ""), own["metadata"]["name"]) != itself)
        return [host.typed(shape, own) for own in others]

    def can(self, verb: str, group: str, resource: str, namespace: str = "", name: str = "") -> bool:
        """Whether the request's user may do this. If there is no answer, it raises `ReadError`."""
        return self.can_each([Action(verb, group, resource, namespace, name)])[0]

    def can_each(self, actions: Iterable[Action]) -> list[bool]:
        """As `can`, for many actions at once, which is far quicker behind a cluster."""
        return host.check_access([*actions])

    def warn(self, message: str) -> None:
        """Sends the client a warning, whether or not the request succeeds."""
        self.warnings.append(message)
