"""Requests from a controller or a backend to the hosts that the operator has allowed. Redirects are not followed."""

import json as _json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from . import values
from .fake import IN_COMPONENT, fake

HttpProblem = Literal["forbidden", "invalid", "failed"]
_PROBLEMS: dict[str, HttpProblem] = {"HttpError_Forbidden": "forbidden", "HttpError_Invalid": "invalid"}


class HttpError(Exception):
    """There is no response, or no successful one. After `failed`, the peer may have acted on the request."""

    def __init__(self, problem: HttpProblem, message: str) -> None:
        super().__init__(message)
        self.problem = problem


@dataclass(frozen=True)
class Response:
    """A whole response, with any code. The names of its headers are in lower case."""

    code: int
    headers: list[tuple[str, str]]
    body: bytes

    def successful(self) -> "Response":
        """Raises `HttpError` unless the code is from 200 to 299."""
        if not 200 <= self.code < 300:
            raise HttpError("failed", f"an HTTP request was answered with {self.code}: {self.text():.200}")
        return self

    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self) -> Any:
        return _json.loads(self.body)


def send(
    method: str,
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    body: bytes = b"",
    json: Any = None,
    timeout_seconds: float | None = None,
) -> Response:
    """Waits for the whole response. `json` sets the body and its content type. A timeout can only shorten the limit."""
    pairs = [*(headers or {}).items()]
    if json is not None:
        body, pairs = values.dumps(json).encode(), [*pairs, ("content-type", "application/json")]
    if not IN_COMPONENT:
        code, received = fake.call(method, url, body)
        return Response(code, [], values.dumps(received).encode())
    from componentize_py_types import Err
    from wit_world.imports import http as host

    milliseconds = None if timeout_seconds is None else min(int(timeout_seconds * 1000), 2**32 - 1)
    try:
        response = host.send(host.HttpRequest(method, url, pairs, body, milliseconds))
    except Err as error:
        raise HttpError(_PROBLEMS.get(type(error.value).__name__, "failed"), error.value.value) from None
    return Response(response.code, response.headers, response.body)
