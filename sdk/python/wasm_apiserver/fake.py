"""The host as it is outside a component. `testing` fills it."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .errors import ReadError
from .k8s.selector import parse_selector, selector_matches

IN_COMPONENT = sys.platform == "wasi"

Fields = Callable[[Any], Mapping[str, Iterable[str]]]


@dataclass
class Served:
    version: str
    objects: list[tuple[str, Mapping[str, Iterable[str]]]]
    """Each as JSON, with its computed selectable fields."""


@dataclass
class Call:
    """A call that a controller or a backend has made, with the client or over HTTP."""

    method: str
    target: str
    """A path, or a URL."""
    body: Any = None
    """`None` unless it is JSON."""


@dataclass(frozen=True)
class Action:
    """Something that a user may or may not do, in RBAC's words. An empty namespace or name stands for all."""

    verb: str
    group: str
    resource: str
    """A plural name, or `plural/subresource`."""
    namespace: str = ""
    """For RBAC, a Namespace lies in itself."""
    name: str = ""


Answer = Callable[[Call], tuple[int, Any]]


@dataclass
class Fake:
    config: Any = field(default_factory=dict)
    guards: list[str] = field(default_factory=list)
    resources: dict[tuple[str, str], Served] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    answer: Answer | None = None
    is_allowed: Callable[[Action], bool] | None = None

    def call(self, method: str, target: str, body: bytes) -> tuple[int, Any]:
        call = Call(method, target)
        with contextlib.suppress(ValueError):
            call.body = json.loads(body)
        self.calls.append(call)
        return self.answer(call) if self.answer else (200, call.body)

    def namespaced(self) -> list[tuple[str, str, str]]:
        return [
            (group, served.version, plural)
            for (group, plural), served in self.resources.items()
            if any(json.loads(text).get("metadata", {}).get("namespace") for text, _ in served.objects)
        ]

    def find(self, group: str, plural: str, namespace: str, labels: str, fields: Mapping[str, str]) -> list[str]:
        if (group, plural) not in self.resources:
            raise ReadError("not-served", f"{plural}.{group} is not served: call testing.serve first")
        try:
            selector = parse_selector(labels)
        except ValueError as error:
            raise ReadError("invalid", str(error)) from None

        def matches(own: Any, computed: Mapping[str, Iterable[str]]) -> bool:
            metadata = own.get("metadata", {})
            return (
                (not namespace or metadata.get("namespace", "") in ("", namespace))
                and selector_matches(selector, metadata.get("labels", {}))
                and all(value in computed.get(name, [_at(own, name)]) for name, value in fields.items())
            )

        return [text for text, computed in self.resources[group, plural].objects if matches(json.loads(text), computed)]


def _at(value: Any, path: str) -> str:
    for step in path.split("."):
        value = value.get(step, "") if isinstance(value, dict) else ""
    return value if isinstance(value, str) else json.dumps(value)


fake = Fake()
