"""Write a Kubernetes API, an admission policy or a controller as a wasm-apiserver plugin.

A plugin is a module `plugin.py` with a `Plugin` named `plugin`. Objects are plain dictionaries, described by
`TypedDict`s, so a hook never drops a field that its type does not know.
"""

from .backend import Backend, Cache, Selection
from .controller import Context, Controller, Event, Outcome
from .errors import ApiError, Denied, Errors, Invalid, ReadError
from .fake import Action
from .field import Field
from .host import Objects, log
from .plugin import Plugin
from .policy import Policy, Rule
from .request import Request
from .resource import Column, Version
from .schema import Metadata, Object

__all__ = [
    "Action",
    "ApiError",
    "Backend",
    "Cache",
    "Column",
    "Context",
    "Controller",
    "Denied",
    "Errors",
    "Event",
    "Field",
    "Invalid",
    "Metadata",
    "Object",
    "Objects",
    "Outcome",
    "Plugin",
    "Policy",
    "ReadError",
    "Request",
    "Rule",
    "Selection",
    "Version",
    "log",
]
