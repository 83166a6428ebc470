"""Calls to the host. The bindings exist only inside a component, so they are imported where they are used."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from .errors import ReadError, ReadProblem

T = TypeVar("T")

_IN_COMPONENT = sys.platform == "wasi"
_PROBLEMS: dict[str, ReadProblem] = {
    "ReadError_NotServed": "not-served",
    "ReadError_Forbidden": "forbidden",
    "ReadError_Invalid": "invalid",
}


def log(message: str, level: Literal["debug", "info", "warn", "error"] = "info") -> None:
    """Writes a line to the server's log. So does `print`."""
    if not _IN_COMPONENT:
        print(message, file=sys.stderr)
        return
    from wit_world.imports import log as host

    host.write(host.Level[level.upper()], message)


def config() -> Any:
    if not _IN_COMPONENT:
        return {}
    from wit_world.imports import config as host

    return json.loads(host.get())


def _read(call: Callable[[], T]) -> T:
    from componentize_py_types import Err

    try:
        return call()
    except Err as error:
        raise ReadError(_PROBLEMS.get(type(error.value).__name__, "unavailable"), error.value.value) from None


def _escaped(value: str) -> str:
    return value.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")


@dataclass(frozen=True)
class Objects(Generic[T]):
    """A resource to read other objects from, such as `Objects[Object]("", "v1", "configmaps")`."""

    group: str
    version: str
    plural: str

    @staticmethod
    def namespaced() -> "list[Objects[Any]]":
        """The namespaced resources that the plugin may read."""
        from wit_world.imports import objects as host

        names = (served.name for served in _read(host.readable) if served.namespaced)
        return [Objects(name.group, name.version, name.plural) for name in names]

    def get(self, name: str, namespace: str = "") -> T | None:
        """One object, or `None` if there is none of that name."""
        from wit_world.imports import objects as host

        text = _read(lambda: host.get(host.ResourceName(self.group, self.version, self.plural), namespace, name))
        found: T | None = None if text is None else json.loads(text)
        return found

    def find(self, namespace: str = "", labels: str = "", fields: Mapping[str, str] | None = None) -> Iterator[T]:
        """The objects that match a label selector, and have these values in selectable fields. It reads in pages."""
        from wit_world.imports import objects as host

        selector = ",".join(f"{name}={_escaped(value)}" for name, value in (fields or {}).items())
        source = host.ResourceName(self.group, self.version, self.plural)
        query = host.Query(namespace, labels, selector, 0, "")
        while True:
            page = _read(lambda: host.list(source, query))
            yield from map(json.loads, page.items)
            if not page.next:
                return
            query.after = page.next
