"""Kubernetes' REST API, for a controller. The usual writes are methods of `Objects`."""

import json
from typing import Any
from urllib.parse import quote

from . import values
from .errors import ApiError
from .fake import IN_COMPONENT, fake

JSON = "application/json"


def send(method: str, path: str, body: Any = None, content_type: str = JSON) -> Any:
    """Any call, within the plugin's grants. `path` may have a query. A refusal raises `ApiError`."""
    sent = b"" if body is None else values.dumps(body).encode()
    received: Any
    if IN_COMPONENT:
        from wit_world.imports import client as host

        reply = host.send(method, path, [("content-type", content_type)], sent)
        is_json = "json" in dict(reply.headers).get("content-type", "")
        code, received = reply.code, json.loads(reply.body) if is_json else reply.body.decode()
    else:
        code, received = fake.call(method, path, sent)
    if code >= 300:
        raise ApiError(code, received.get("reason", ""), received.get("message", ""))
    return received


def step(text: str) -> str:
    """A name from a user stays one step of the path."""
    if not text or "/" in text:
        raise ApiError(400, "BadRequest", f"{text!r} is not a name")
    return "/" + quote(text, safe="")
