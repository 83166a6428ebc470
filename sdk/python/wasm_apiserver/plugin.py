from collections.abc import Sequence
from typing import Any, TypeVar, Unpack

from . import host, schema
from .policy import Policy, Rule
from .resource import Kind, Options, Version

T = TypeVar("T")


class Plugin:
    """Everything that a plugin offers and asks for. `config` is the `TypedDict` of the operator's settings."""

    def __init__(self, name: str, version: str, config: type | None = None) -> None:
        self.name, self.version = name, version
        self.config_schema: schema.Schema = schema.of(config) if config else {"type": "object"}
        self.kinds: list[Kind] = []
        self.policy: Policy[Any] | None = None
        self.grants: list[dict[str, str]] = []

    def config(self) -> Any:
        """The operator's settings, with the defaults of their fields. Call it in a hook, not as the module loads."""
        return schema.with_defaults(self.config_schema, host.config())

    def serve(
        self,
        shape: type[T],
        *,
        group: str,
        version: str,
        plural: str,
        kind: str = "",
        singular: str = "",
        namespaced: bool = True,
        short_names: Sequence[str] = (),
        categories: Sequence[str] = (),
        **options: Unpack[Options],
    ) -> Version[T]:
        """Serves a kind, named after `shape` unless `kind` is given. This version is the hub of its conversions."""
        names = {
            "kind": kind or shape.__name__,
            "plural": plural,
            "singular": singular,
            "shortNames": short_names,
            "categories": categories,
        }
        self.kinds.append(Kind(group, "Namespaced" if namespaced else "Cluster", names, version))
        return Version(self.kinds[-1], version, shape, options)

    def admit(self, shape: type[T], *rules: Rule) -> Policy[T]:
        """Judges the writes that the rules match. `shape` is the part of the objects that the hooks need."""
        if self.policy is not None:
            raise ValueError("a plugin has at most one policy")
        self.policy = Policy[T](rules)
        return self.policy

    def reads(self, group: str, resource: str) -> None:
        """Asks the operator for leave to read a resource. `*` stands for all. A plugin can always read its own."""
        self.grants.append({"group": group, "resource": resource})

    def manifest(self) -> dict[str, Any]:
        """What the host is told."""
        return {
            "name": self.name,
            "version": self.version,
            "configSchema": self.config_schema,
            "resources": [kind.manifest() for kind in self.kinds],
            "admission": self.policy.manifest() if self.policy else [],
            "grants": self.grants,
        }
