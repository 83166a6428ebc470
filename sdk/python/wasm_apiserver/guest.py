"""The SDK's side of the WIT contract. It is the component's entry, and loads `plugin.py` while it is being built."""

import importlib
import json
import os
import traceback
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from componentize_py_types import Err, Ok, Result
from wit_world import exports
from wit_world.exports.subresources import Outcome
from wit_world.imports import log, types
from wit_world.imports.request import Context

from .errors import Denied, Errors, Invalid
from .plugin import Plugin
from .policy import Policy
from .request import Request
from .resource import Version

T = TypeVar("T")

# A component has no files, so only what has been imported by the end of the build can be used.
for _module in ("wit_world.imports.config", "wit_world.imports.objects"):
    importlib.import_module(_module)

_plugin: Plugin = importlib.import_module("plugin").plugin
_manifest = json.dumps(_plugin.manifest())
_policy: Policy[Any] = _plugin.policy or Policy(())
_versions = {
    (f"{kind.group}/{name}", kind.names["kind"]): version
    for kind in _plugin.kinds
    for name, version in kind.versions.items()
}


def _version(own: Any) -> Version[Any]:
    return _versions[own["apiVersion"], own["kind"]]


def _optional(text: str | None) -> Any:
    return None if text is None else json.loads(text)


def _explain(error: Exception) -> str:
    """Logs the traceback, and returns the exception with its place."""
    frames = [
        (os.path.basename(frame.f_code.co_filename), line) for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    places = [f"{file}:{line}" for file, line in frames]
    log.write(log.Level.ERROR, f"{error!r} in {' > '.join(places)}")
    return f"{type(error).__name__}: {error} at {places[-1]}"


def _changed(text: str, own: Any) -> str | None:
    return None if own == json.loads(text) else json.dumps(own)


def _edit(text: str, hooks: Iterable[Callable[..., None]], *arguments: Any) -> str | None:
    own = json.loads(text)
    for hook in hooks:
        if (result := hook(own, *arguments)) is not None:
            # The body of an async function or a generator has not even run.
            raise TypeError(f"{hook.__name__} returned {type(result).__name__}: a hook changes its object or raises")
    return _changed(text, own)


def _each(texts: list[str], run: Callable[[Version[Any], Any, str], T]) -> list[Result[T, str]]:
    def one(text: str) -> Result[T, str]:
        try:
            own = json.loads(text)
            return Ok(run(_version(own), own, text))
        except Exception as error:  # noqa: BLE001 - one object's failure must not spoil its batch
            return Err(_explain(error))

    return [one(text) for text in texts]


def _serve(context: Context, run: Callable[[Request], T]) -> T:
    facts = json.loads(context.facts())
    facts.update(user_uid=facts["userUid"], dry_run=facts["dryRun"])
    request = Request(**{name: value for name, value in facts.items() if name in Request.__annotations__})
    failure: types.Failure
    try:
        return run(request)
    except Invalid as invalid:
        found = invalid.errors.found
        failure = types.Failure_Invalid([types.FieldError(e.field, e.reason, e.detail, e.value) for e in found])
    except Denied as denied:
        failure = types.Failure_Denied(types.Denial(denied.code, str(denied)))
    except Exception as error:  # noqa: BLE001 - the host is told, with the place
        failure = types.Failure_Broken(_explain(error))
    finally:
        for warning in request.warnings:
            context.warn(warning)
    raise Err(failure)


def _hooks(request: Request, name: str) -> list[Callable[..., None]]:
    return _versions[f"{request.group}/{request.version}", request.kind].hooks.get(name, [])


class Manifest(exports.Manifest):
    def describe(self) -> str:
        return _manifest


class Defaults(exports.Defaults):
    def apply(self, objects: list[str]) -> list[Result[str | None, str]]:
        return _each(objects, lambda version, _, text: _edit(text, version.hooks.get("defaults", [])))


class Strategy(exports.Strategy):
    def prepare(self, request: Context, object: str, old: str | None) -> str | None:
        return _serve(request, lambda facts: _edit(object, _hooks(facts, "prepare"), _optional(old), facts))

    def validate(self, request: Context, object: str, old: str | None) -> None:
        def run(facts: Request) -> None:
            errors = Errors()
            _edit(object, _hooks(facts, "validate"), _optional(old), facts, errors)
            if errors.found:
                raise Invalid(errors)

        _serve(request, run)

    def validate_delete(self, request: Context, object: str) -> None:
        _serve(request, lambda facts: _edit(object, _hooks(facts, "validate-delete"), facts))


class Conversion(exports.Conversion):
    def convert(self, objects: list[str], api_version: str) -> list[Result[str, str]]:
        def run(version: Version[Any], own: Any, _: str) -> str:
            identity = {"apiVersion": api_version, "kind": own["kind"]}
            return json.dumps(
                {"metadata": own["metadata"], **_version(identity).from_hub(version.to_hub(own)), **identity}
            )

        return _each(objects, run)


class Admission(exports.Admission):
    def mutate(self, request: Context, object: str, old: str | None) -> str | None:
        return _serve(request, lambda facts: _edit(object, _policy.mutators, _optional(old), facts))

    def validate(self, request: Context, object: str | None, old: str | None) -> None:
        if object is not None:
            _serve(request, lambda facts: _edit(object, _policy.validators, _optional(old), facts))
        elif old is not None:
            _serve(request, lambda facts: _edit(old, _policy.delete_validators, facts))


class Subresources(exports.Subresources):
    def handle(self, request: Context, object: str, body: str | None) -> Outcome:
        def run(facts: Request) -> Outcome:
            own = json.loads(object)
            _, hook = _version(own).subresources[facts.subresource]
            reply = hook(own, _optional(body), facts)
            return Outcome(None if reply is None else json.dumps(reply), _changed(object, own))

        return _serve(request, run)


class Columns(exports.Columns):
    def cells(self, objects: list[str]) -> list[Result[str, str]]:
        def run(version: Version[Any], own: Any, _: str) -> str:
            return json.dumps({column.name: column.cell(own) for column in version.columns if callable(column.cell)})

        return _each(objects, run)

    def fields(self, objects: list[str]) -> list[Result[list[tuple[str, str]], str]]:
        def run(version: Version[Any], own: Any, _: str) -> list[tuple[str, str]]:
            computed = [(name, values(own)) for name, values in version.fields.items()]
            pairs = [(name, value) for name, all in computed for value in ([all] if isinstance(all, str) else all)]
            return [(name, value if isinstance(value, str) else json.dumps(value)) for name, value in pairs]

        return _each(objects, run)
