"""A kind's versions, and their hooks."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypedDict, TypeVar, Unpack

from . import schema, values
from .backend import Backend, Cache
from .errors import Errors
from .field import Schema
from .request import Request

T = TypeVar("T")
V = TypeVar("V")

ColumnType = Literal["string", "integer", "number", "boolean", "date"]
Subresource = Callable[[T, Any, Request], Any]


@dataclass(frozen=True)
class Column:
    """A column of `kubectl get`, whose `cell` is a JSONPath such as `.spec.size`, or a function of the object."""

    name: str
    type: ColumnType
    cell: str | Callable[[Any], object]
    wide: bool = False
    description: str = ""

    def manifest(self) -> dict[str, Any]:
        told = {"name": self.name, "type": self.type, "description": self.description}
        return {**told, "jsonPath": "" if callable(self.cell) else self.cell, "priority": int(self.wide)}


class Options(TypedDict, total=False):
    """What a version may have besides its type."""

    status: bool
    """Whether `status` is written through `/status`, and only there."""
    scale: dict[str, str]
    """A CRD's `subresources.scale`."""
    columns: Sequence[Column]
    selectable: Sequence[str]
    """Paths that field selectors may name."""
    deprecated: str
    """The warning to send with every request."""
    served: bool
    schema: Schema
    """Merged into the type's schema."""


@dataclass
class Kind:
    group: str
    scope: str
    names: dict[str, Any]
    stored: str
    versions: "dict[str, Version[Any]]" = field(default_factory=dict)
    backend: Backend[Any] | None = None

    def manifest(self) -> dict[str, Any]:
        versions = [version.manifest() for version in self.versions.values()]
        computed = {"computed": self.backend.manifest()} if self.backend else {}
        return {"group": self.group, "scope": self.scope, "names": self.names, "versions": versions, **computed}


class Version(Generic[T]):
    """One version of a kind. Its methods are decorators, which return the function as it is."""

    def __init__(self, kind: Kind, name: str, shape: type[T], options: Options) -> None:
        if name in kind.versions:
            raise ValueError(f"{kind.names['kind']} already has a version {name}")
        for unknown in options.keys() - Options.__annotations__.keys():
            raise TypeError(f"there is no option {unknown!r}")
        kind.versions[name] = self
        self.kind, self.name, self.options = kind, name, options
        self.shape: Any = shape
        self.hooks_from: str | None = None
        self.to_hub: Callable[[Any], Any] = lambda same: same
        self.from_hub: Callable[[Any], Any] = lambda same: same
        self.hooks: dict[str, list[Callable[..., None]]] = {}
        self.subresources: dict[str, tuple[Sequence[str], Subresource[T]]] = {}
        self.columns = options.get("columns", ())
        self.fields: dict[str, Callable[[T], Iterable[str]]] = {}

    def spoke(
        self,
        name: str,
        shape: type[V],
        *,
        to_hub: Callable[[V], T],
        from_hub: Callable[[T], V],
        stored: bool = False,
        hub_rules: bool = True,
        **options: Unpack[Options],
    ) -> "Version[V]":
        """Serves another version, which converts to and from this one. `stored` stores objects in it.

        A write through it must pass the hub's schema and hooks as well as its own, unless `hub_rules` is false.
        """
        other = self.version(name, shape, to_hub=to_hub, from_hub=from_hub, stored=stored, **options)
        other.hooks_from = next(iter(self.kind.versions)) if hub_rules else name
        return other

    def version(
        self,
        name: str,
        shape: type[V],
        *,
        to_hub: Callable[[V], T],
        from_hub: Callable[[T], V],
        stored: bool = False,
        **options: Unpack[Options],
    ) -> "Version[V]":
        """Serves another version that has only its own hooks. Prefer `spoke`."""
        other = Version(self.kind, name, shape, options)
        other.to_hub = lambda own: self.to_hub(to_hub(own))
        other.from_hub = lambda hub: from_hub(self.from_hub(hub))
        if stored:
            self.kind.stored = name
        return other

    def computed(
        self,
        *,
        verbs: Sequence[str] | None = None,
        cache: Cache | None = None,
        watch_interval_seconds: float | None = None,
        selects_labels: bool = False,
    ) -> Backend[T]:
        """Stores nothing: the objects come, in this version, from the hooks of what this returns.

        By default it has every verb that its hooks can serve. With `selects_labels`, `list` applies the label selector
        in a way of its own, and the host drops nothing for its labels.
        """
        self.kind.stored = self.name
        self.kind.backend = Backend[T](verbs, cache, watch_interval_seconds, selects_labels)
        return self.kind.backend

    def defaults(self, hook: Callable[[T], None]) -> Callable[[T], None]:
        """Fills in defaults, in requests and in stored objects as they are read. It cannot read other objects."""
        self.hooks.setdefault("defaults", []).append(hook)
        return hook

    def prepare(self, hook: Callable[[T, T | None, Request], None]) -> Callable[[T, T | None, Request], None]:
        """Sets what the server, not the client, decides. The old object is `None` on a create."""
        self.hooks.setdefault("prepare", []).append(hook)
        return hook

    def validate(
        self, hook: Callable[[T, T | None, Request, Errors], None]
    ) -> Callable[[T, T | None, Request, Errors], None]:
        """Checks a create or an update. Everything added to the errors goes to the client together."""
        self.hooks.setdefault("validate", []).append(hook)
        return hook

    def validate_delete(self, hook: Callable[[T, Request], None]) -> Callable[[T, Request], None]:
        """May refuse a delete, by raising `Denied`."""
        self.hooks.setdefault("validate-delete", []).append(hook)
        return hook

    def subresource(self, name: str, *verbs: Literal["get", "create", "update"]) -> Callable[[Subresource[T]], Any]:
        """Serves `/name`, by default for `create`. The hook gets the object, the body and the request.

        A change to the object is validated and stored. If the hook returns `None`, the client gets the object.
        """

        def register(hook: Subresource[T]) -> Subresource[T]:
            self.subresources[name] = (verbs or ("create",), hook)
            return hook

        return register

    def selectable(self, name: str) -> Callable[[Callable[[T], Iterable[str]]], Any]:
        """Computes the values of a field that selectors may name. The host indexes them."""

        def register(hook: Callable[[T], Iterable[str]]) -> Callable[[T], Iterable[str]]:
            self.fields[name] = hook
            return hook

        return register

    def computed_fields(self, own: T) -> dict[str, list[str]]:
        def text(value: object) -> str:
            return value if isinstance(value, str) else values.dumps(value).strip('"')

        computed = {name: compute(own) for name, compute in self.fields.items()}
        return {name: [all] if isinstance(all, str) else [*map(text, all)] for name, all in computed.items()}

    def manifest(self) -> dict[str, Any]:
        options = self.options
        custom = [
            {"name": name, "verbs": verbs, "description": inspect.getdoc(hook) or ""}
            for name, (verbs, hook) in self.subresources.items()
        ]
        by_path = [{"jsonPath": path} for path in options.get("selectable", ())]
        return {
            "name": self.name,
            "served": options.get("served", True),
            "storage": self.name == self.kind.stored,
            "deprecated": "deprecated" in options,
            "deprecationWarning": options.get("deprecated"),
            "schema": {"openAPIV3Schema": schema.merge(schema.of_resource(self.shape), options.get("schema", {}))},
            "subresources": {
                "status": {} if options.get("status") else None,
                "scale": options.get("scale"),
                "custom": custom,
            },
            "additionalPrinterColumns": [column.manifest() for column in self.columns],
            "selectableFields": by_path + [{"name": name} for name in self.fields],
            "hooks": list(self.hooks),
            "hooksFrom": self.hooks_from,
            "checksType": values.prepare(self.shape) is not None,
        }
