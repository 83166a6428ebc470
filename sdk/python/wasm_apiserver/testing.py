"""A fake host, so that hooks run under pytest. Call `reset` before each test."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from . import values
from .fake import Action, Answer, Call, Fields, Served, fake
from .host import Objects
from .request import Request
from .resource import Version


def reset() -> None:
    """Forgets the config, the objects, the guards, the calls and what is allowed."""
    fake.config, fake.guards, fake.resources, fake.calls, fake.answer = {}, [], {}, [], None
    fake.is_allowed = None


def set_config(config: Mapping[str, Any]) -> None:
    """Sets what `plugin.config()` reads."""
    fake.config = dict(config)


def serve(resource: Objects[Any], objects: Iterable[Any], fields: Fields = lambda _: {}) -> None:
    """Serves these objects. `fields` gives the values of an object's computed selectable fields, by name."""
    stored = [(values.dumps(own), fields(own)) for own in objects]
    fake.resources[resource.group, resource.plural] = Served(resource.version, stored)


def serve_own(version: Version[Any], objects: Iterable[Any]) -> None:
    """Serves objects of one of the plugin's own kinds."""
    resource = Objects[Any](version.kind.group, version.name, version.kind.names["plural"])
    serve(resource, (read(version, own) for own in objects), version.computed_fields)


def read(version: Version[Any], written: Any) -> Any:
    """An object as a hook would get it, with its quantities, times and durations."""
    return values.read(version.shape, json.loads(values.dumps(written)))


def request(version: Version[Any], namespace: str, name: str) -> Request:
    """A request about one of the plugin's own objects, for hooks that read its siblings."""
    group, names = version.kind.group, version.kind.names
    return Request(
        group=group, version=version.name, plural=names["plural"], kind=names["kind"], namespace=namespace, name=name
    )


def allow(is_allowed: Callable[[Action], bool]) -> None:
    """Says what the request's user may do. By default, they may do nothing."""
    fake.is_allowed = is_allowed


def guards() -> list[str]:
    """The guards that have been named so far."""
    return list(fake.guards)


def calls() -> list[Call]:
    """The calls that have been made so far, with the client or over HTTP."""
    return list(fake.calls)


def answer(reply: Answer) -> None:
    """Gives each later call a code and a body. By default it gets 200, and its own body."""
    fake.answer = reply
