"""The SDK's side of the WIT contract. It is the component's entry, and loads `plugin.py` while it is being built."""

import functools
import importlib
import json
import os
import sys
import traceback
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from componentize_py_types import Err, Ok, Result
from wit_world import exports
from wit_world.exports.subresources import Outcome
from wit_world.imports import log, types
from wit_world.imports.request import Context

from . import controller, values
from .backend import Selection
from .errors import ApiError, Denied, Errors, FieldError, Invalid, ReadError
from .http import HttpError
from .plugin import Plugin
from .policy import Policy
from .request import Request
from .resource import Version

T = TypeVar("T")

_FACTS = frozenset(Request.__annotations__)

# A component has no files, so only what has been imported by the end of the build can be used.
for _module in ("config", "objects", "guards", "access", "client", "http"):
    importlib.import_module(f"wit_world.imports.{_module}")

_plugin: Plugin = importlib.import_module("plugin").plugin


@functools.cache
def _defined() -> Plugin:
    """The plugin, with the parts that depend on its config."""
    # This runs once in each instance, which would otherwise draw the same numbers as every other.
    if "random" in sys.modules:
        sys.modules["random"].seed()
    for define in _plugin.definers:
        define(_plugin.config())
    return _plugin


def _describe() -> str:
    for shape in [own.shape for own in _plugin.policies] + [own.shape for own in _plugin.controllers]:
        values.prepare(shape)
    return values.dumps(_plugin.manifest())


# This finds mistakes during the build, and leaves each request less to do.
_manifest = _describe()


def _version(api_version: str, kind: str) -> Version[Any]:
    group, name = api_version.split("/")
    return next(own for own in _defined().kinds if (own.group, own.names["kind"]) == (group, kind)).versions[name]


def _read(shape: Any, text: str | None) -> Any:
    return None if text is None else values.read(shape, json.loads(text))


def _blame(error: Invalid | values.Unreadable) -> list[FieldError]:
    if isinstance(error, Invalid):
        return error.errors.found
    return [FieldError(error.path, "Unreadable", error.why, values.dumps(error.value))]


def _explain(error: Exception) -> str:
    """Logs the traceback, and returns the exception with its last place in the author's code."""
    frames = list(traceback.walk_tb(error.__traceback__))
    places = [f"{os.path.basename(frame.f_code.co_filename)}:{line}" for frame, line in frames]
    packages = [frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames]
    libraries = sys.stdlib_module_names | {__package__}
    authors = [place for place, package in zip(places, packages, strict=True) if package not in libraries]
    log.write(log.Level.ERROR, f"{error!r} in {' > '.join(places)}")
    return f"{type(error).__name__}: {error} at {(authors or places)[-1]}"


def _changed(shape: Any, text: str, own: Any) -> str | None:
    return None if own == _read(shape, text) else values.dumps(own)


def _call(hooks: Iterable[Callable[..., None]], own: Any, *arguments: Any) -> None:
    for hook in hooks:
        if (result := hook(own, *arguments)) is not None:
            # The body of an async function or a generator has not even run.
            raise TypeError(f"{hook.__name__} returned {type(result).__name__}: a hook changes its object or raises")


def _edit(shape: Any, text: str, hooks: Iterable[Callable[..., None]], *arguments: Any) -> str | None:
    own = _read(shape, text)
    _call(hooks, own, *arguments)
    return _changed(shape, text, own)


def _each(texts: list[str], run: Callable[[Version[Any], Any, str], T]) -> list[Result[T, str]]:
    def one(text: str) -> Result[T, str]:
        try:
            own = json.loads(text)
            version = _version(own["apiVersion"], own["kind"])
            return Ok(run(version, values.read(version.shape, own), text))
        except (Invalid, values.Unreadable) as error:
            return Err(json.dumps([vars(found) for found in _blame(error)]))
        except Exception as error:  # noqa: BLE001 - one object's failure must not spoil its batch
            return Err(_explain(error))

    return [one(text) for text in texts]


def _serve(context: Context, run: Callable[[Request, int], T]) -> T:
    """`run` is also told which policy is being asked."""
    facts = json.loads(context.facts())
    facts.update(user_uid=facts["userUid"], dry_run=facts["dryRun"])
    request = Request(**{name: value for name, value in facts.items() if name in _FACTS})
    failure: types.Failure
    try:
        return run(request, facts["policy"])
    except (Invalid, values.Unreadable) as error:
        failure = types.Failure_Invalid([types.FieldError(**vars(found)) for found in _blame(error)])
    except Denied as denied:
        failure = types.Failure_Denied(types.Denial(denied.code, str(denied)))
    except (ApiError, HttpError) as error:
        failure = types.Failure_Broken(str(error))
    except Exception as error:  # noqa: BLE001 - the host is told, with the place
        failure = types.Failure_Broken(_explain(error))
    finally:
        for warning in request.warnings:
            context.warn(warning)
    raise Err(failure)


def _serve_own(context: Context, run: Callable[[Version[Any], Request], T]) -> T:
    return _serve(context, lambda facts, _: run(_version(f"{facts.group}/{facts.version}", facts.kind), facts))


def _serve_policy(context: Context, run: Callable[[Policy[Any], Request], T]) -> T:
    return _serve(context, lambda facts, index: run(_defined().policies[index], facts))


def _judge(version: Version[Any], hook: str, text: str, *arguments: Any) -> None:
    _call(version.hooks.get(hook, []), _read(version.shape, text), *arguments)


class Manifest(exports.Manifest):
    def describe(self) -> str:
        try:
            return values.dumps(_defined().manifest()) if _plugin.definers else _manifest
        except Exception as error:  # noqa: BLE001 - it refuses the config
            raise Err(_explain(error)) from None


class Defaults(exports.Defaults):
    def apply(self, objects: list[str]) -> list[Result[str | None, str]]:
        def run(version: Version[Any], own: Any, text: str) -> str | None:
            _call(version.hooks.get("defaults", []), own)
            return _changed(version.shape, text, own)

        return _each(objects, run)


class Strategy(exports.Strategy):
    def prepare(self, request: Context, object: str, old: str | None) -> str | None:
        def run(version: Version[Any], facts: Request) -> str | None:
            return _edit(version.shape, object, version.hooks.get("prepare", []), _read(version.shape, old), facts)

        return _serve_own(request, run)

    def validate(self, request: Context, object: str, old: str | None) -> None:
        def run(version: Version[Any], facts: Request) -> None:
            errors = Errors()
            _judge(version, "validate", object, _read(version.shape, old), facts, errors)
            if errors.found:
                raise Invalid(errors)

        _serve_own(request, run)

    def validate_delete(self, request: Context, object: str) -> None:
        _serve_own(request, lambda version, facts: _judge(version, "validate-delete", object, facts))


class Conversion(exports.Conversion):
    def convert(self, objects: list[str], api_version: str) -> list[Result[str, str]]:
        def run(version: Version[Any], own: Any, _: str) -> str:
            identity = {"apiVersion": api_version, "kind": own["kind"]}
            metadata, wanted = own["metadata"], _version(api_version, own["kind"])
            # The host need not parse metadata that comes first, just as it was sent.
            return values.compact({"metadata": metadata, **wanted.from_hub(version.to_hub(own)), **identity})

        return _each(objects, run)


class Admission(exports.Admission):
    def mutate(self, request: Context, object: str, old: str | None) -> str | None:
        def run(policy: Policy[Any], facts: Request) -> str | None:
            return _edit(policy.shape, object, policy.mutators, _read(policy.shape, old), facts)

        return _serve_policy(request, run)

    def validate(self, request: Context, object: str | None, old: str | None) -> None:
        def run(policy: Policy[Any], facts: Request) -> None:
            if object is not None:
                _call(policy.validators, _read(policy.shape, object), _read(policy.shape, old), facts)
            elif old is not None:
                _call(policy.delete_validators, _read(policy.shape, old), facts)

        _serve_policy(request, run)


class Subresources(exports.Subresources):
    def handle(self, request: Context, object: str, body: str | None) -> Outcome:
        def run(version: Version[Any], facts: Request) -> Outcome:
            own = _read(version.shape, object)
            _, hook = version.subresources[facts.subresource]
            reply = hook(own, _read(Any, body), facts)
            return Outcome(None if reply is None else values.dumps(reply), _changed(version.shape, object, own))

        return _serve_own(request, run)


class Columns(exports.Columns):
    def cells(self, objects: list[str]) -> list[Result[str, str]]:
        def run(version: Version[Any], own: Any, _: str) -> str:
            return values.dumps({column.name: column.cell(own) for column in version.columns if callable(column.cell)})

        return _each(objects, run)

    def fields(self, objects: list[str]) -> list[Result[list[tuple[str, str]], str]]:
        def run(version: Version[Any], own: Any, _: str) -> list[tuple[str, str]]:
            return [(name, value) for name, all in version.computed_fields(own).items() for value in all]

        return _each(objects, run)


def _control(call: str, hook: str, text: str | None) -> str:
    facts = json.loads(call)
    facts.update(dry_run=facts["dryRun"])
    context = controller.Context(
        **{key: own for key, own in facts.items() if key in controller.Context.__annotations__}
    )
    try:
        found = next(own for own in _defined().controllers if own.name == context.controller)
        if text is None:
            outcome = found.hooks["gone"](context) if "gone" in found.hooks else None
        else:
            outcome = found.hooks[hook](_read(found.shape, text), context)
        if not isinstance(outcome, controller.Outcome | None):
            raise TypeError(f"{hook} returned {type(outcome).__name__}: it returns an Outcome, or None")
        return values.dumps(outcome.told() if outcome else {})
    except (ApiError, Denied, HttpError, ReadError) as error:
        # These are no fault of the code, so they need no traceback.
        raise Err(str(error)) from None
    except Exception as error:  # noqa: BLE001 - the host is told, with the place
        raise Err(_explain(error)) from None


class Controller(exports.Controller):
    def reconcile(self, call: str, object: str | None) -> str:
        return _control(call, "reconcile", object)

    def finalize(self, call: str, object: str) -> str:
        return _control(call, "finalize", object)


def _compute(context: Context, name: str, run: Callable[[Callable[..., Any], Any, Request], T]) -> T:
    """`run` gets the hook, the shape of its objects, and the request."""

    def find(facts: Request, _: int) -> T:
        kind = next(own for own in _defined().kinds if (own.group, own.names["plural"]) == (facts.group, facts.plural))
        assert kind.backend
        return run(kind.backend.hooks[name], kind.versions[facts.version].shape, facts)

    return _serve(context, find)


class Backend(exports.Backend):
    def get(self, request: Context) -> str | None:
        return _compute(
            request, "get", lambda hook, _, facts: None if (own := hook(facts)) is None else values.dumps(own)
        )

    def create(self, request: Context, object: str) -> str:
        return _compute(request, "create", lambda hook, shape, facts: values.dumps(hook(_read(shape, object), facts)))

    def update(self, request: Context, object: str, old: str) -> str:
        def run(hook: Callable[..., Any], shape: Any, facts: Request) -> str:
            return values.dumps(hook(_read(shape, object), _read(shape, old), facts))

        return _compute(request, "update", run)

    def delete(self, request: Context, object: str) -> None:
        _compute(request, "delete", lambda hook, shape, facts: _call([hook], _read(shape, object), facts))

    def list(self, request: Context, selection: str) -> list[str]:
        told = json.loads(selection)
        wanted = Selection(told["labels"], told["labelSelector"], told["fields"])
        return _compute(request, "list", lambda hook, _, facts: [*map(values.dumps, hook(facts, wanted))])
