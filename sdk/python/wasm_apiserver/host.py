"""Calls to the host. The bindings exist only inside a component, so they are imported where they are used."""

import builtins
import json
import sys
import typing
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from . import client, values
from .errors import ApiError, ReadError, ReadProblem
from .fake import IN_COMPONENT, Action, fake

T = TypeVar("T")

_PROBLEMS: dict[str, ReadProblem] = {
    "ReadError_NotServed": "not-served",
    "ReadError_Forbidden": "forbidden",
    "ReadError_Invalid": "invalid",
}


def log(message: str, level: Literal["debug", "info", "warn", "error"] = "info") -> None:
    """Writes a line to the server's log. So does `print`."""
    if not IN_COMPONENT:
        print(message, file=sys.stderr)
        return
    from wit_world.imports import log as host

    host.write(host.Level[level.upper()], message)


def config() -> Any:
    if not IN_COMPONENT:
        return fake.config
    from wit_world.imports import config as host

    return json.loads(host.get())


def guard(name: str) -> None:
    if not IN_COMPONENT:
        fake.guards.append(name)
        return
    from wit_world.imports import guards as host

    host.guard(name)


def check_access(actions: list[Action]) -> list[bool]:
    if not IN_COMPONENT:
        return [bool(fake.is_allowed and fake.is_allowed(action)) for action in actions]
    from componentize_py_types import Err
    from wit_world.imports import access as host

    def for_host(action: Action) -> host.Action:
        plural, _, subresource = action.resource.partition("/")
        return host.Action(action.verb, action.group, plural, subresource, action.namespace, action.name)

    try:
        return host.check([*map(for_host, actions)])
    except Err as error:
        raise ReadError("unavailable", error.value) from None


def _read(call: Callable[[], T]) -> T:
    from componentize_py_types import Err

    try:
        return call()
    except Err as error:
        raise ReadError(_PROBLEMS.get(type(error.value).__name__, "unavailable"), error.value.value) from None


def _escaped(value: str) -> str:
    return value.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")


def typed(shape: Any, own: Any) -> Any:
    try:
        return values.read(shape, own)
    except values.Unreadable as misfit:
        name = own["metadata"]["name"]
        raise ReadError("invalid", f"the object {name!r} does not fit its type: {misfit}") from None


# Not frozen, since `Objects[T](…)` notes `T` on the instance.
@dataclass(unsafe_hash=True)
class Objects(Generic[T]):
    """A resource to read other objects from, such as `Objects[Object]("", "v1", "configmaps")`.

    A controller or a backend can write to it too, at once. A controller had better return a child, where it can.
    """

    group: str
    version: str
    plural: str

    @staticmethod
    def namespaced() -> "builtins.list[Objects[Any]]":
        """The namespaced resources that the plugin may read."""
        if not IN_COMPONENT:
            return [Objects(*name) for name in fake.namespaced()]
        from wit_world.imports import objects as host

        names = (served.name for served in _read(host.readable) if served.namespaced)
        return [Objects(name.group, name.version, name.plural) for name in names]

    @property
    def shape(self) -> Any:
        return next(iter(typing.get_args(getattr(self, "__orig_class__", None))), Any)

    def _typed(self, text: str) -> T:
        found: T = typed(self.shape, json.loads(text))
        return found

    def get_in(self, namespace: str, name: str) -> T | None:
        """One object, or `None` if there is none of that name. A cluster-scoped one's namespace is ignored."""
        if not IN_COMPONENT:
            return self.first(namespace, fields={"metadata.name": name})
        from wit_world.imports import objects as host

        text = _read(lambda: host.get(host.ResourceName(self.group, self.version, self.plural), namespace, name))
        return None if text is None else self._typed(text)

    def get(self, name: str, namespace: str = "") -> T | None:
        """As `get_in`, with the name first."""
        return self.get_in(namespace, name)

    def find(self, namespace: str = "", labels: str = "", fields: Mapping[str, str] | None = None) -> Iterator[T]:
        """The objects that match a label selector, and have these values in selectable fields. It reads in pages."""
        return map(self._typed, self._texts(namespace, labels, fields or {}, 0))

    def first(self, namespace: str = "", labels: str = "", fields: Mapping[str, str] | None = None) -> T | None:
        """The first that `find` would give."""
        return next(map(self._typed, self._texts(namespace, labels, fields or {}, 1)), None)

    def list(self, namespace: str = "", labels: str = "", fields: Mapping[str, str] | None = None) -> builtins.list[T]:
        """All that `find` would give."""
        return [*self.find(namespace, labels, fields)]

    def _path(self, metadata: Mapping[str, Any], is_named: bool = True) -> str:
        root = f"/apis/{self.group}" if self.group else "/api"
        within = "/namespaces" + client.step(metadata["namespace"]) if metadata.get("namespace") else ""
        return f"{root}/{self.version}{within}/{self.plural}{client.step(metadata['name']) if is_named else ''}"

    def create(self, own: Mapping[str, Any]) -> Any:
        """It fails with a 409 if the name is taken. Like the other writes, it returns the object as it then stands."""
        return client.send("POST", self._path(own["metadata"], is_named=False), own)

    def update(self, own: Mapping[str, Any]) -> Any:
        """Replaces an object. It fails with a 409 if its `resourceVersion` is no longer the stored one."""
        return client.send("PUT", self._path(own["metadata"]), own)

    def apply(self, own: Mapping[str, Any]) -> Any:
        """Server-side apply, with force. It creates the object, or changes it, whoever made it."""
        return client.send("PATCH", self._path(own["metadata"]) + "?force=true", own, "application/apply-patch+yaml")

    def patch_in(self, namespace: str, name: str, patch: Mapping[str, Any]) -> Any:
        """A JSON merge patch."""
        path = self._path({"namespace": namespace, "name": name})
        return client.send("PATCH", path, patch, "application/merge-patch+json")

    def delete(self, own: Mapping[str, Any]) -> None:
        """Deletes an object that has been read. It fails with a 409 if that has changed since, not if it has gone."""
        unchanged = {"resourceVersion": own["metadata"].get("resourceVersion")}
        try:
            client.send(
                "DELETE", self._path(own["metadata"]), {"propagationPolicy": "Background", "preconditions": unchanged}
            )
        except ApiError as error:
            if error.code != 404:
                raise

    def delete_in(self, namespace: str, name: str) -> None:
        """Deletes whatever has this name, if anything has."""
        self.delete({"metadata": {"namespace": namespace, "name": name}})

    def _texts(self, namespace: str, labels: str, fields: Mapping[str, str], limit: int) -> Iterator[str]:
        if not IN_COMPONENT:
            yield from fake.find(self.group, self.plural, namespace, labels, fields)
            return
        from wit_world.imports import objects as host

        selector = ",".join(f"{name}={_escaped(value)}" for name, value in fields.items())
        source = host.ResourceName(self.group, self.version, self.plural)
        query = host.Query(namespace, labels, selector, limit, "")
        while True:
            page = _read(lambda: host.list(source, query))
            yield from page.items
            if not page.next:
                return
            query.after = page.next
