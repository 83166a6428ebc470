import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, Unpack

from . import host, schema, values
from .controller import Controller
from .field import Schema
from .policy import Policy, Rule
from .resource import Kind, Options, Version

T = TypeVar("T")


class Plugin:
    """Everything that a plugin offers and asks for. `config` is the `TypedDict` of the operator's settings."""

    def __init__(self, name: str, version: str, config: type | None = None) -> None:
        self.name, self.version = name, version
        self.config_schema: Schema = json.loads(values.dumps(schema.of(config) if config else {"type": "object"}))
        self.kinds: list[Kind] = []
        self.policies: list[Policy[Any]] = []
        self.definers: list[Callable[[Any], None]] = []
        self.config_shape = config
        self.controllers: list[Controller[Any]] = []
        self.grants: list[dict[str, Any]] = []
        self.roles: list[dict[str, Any]] = []

    def config(self) -> Any:
        """The operator's settings, with the defaults of their fields. Call it in a hook, not as the module loads."""
        settings = schema.with_defaults(self.config_schema, host.config())
        try:
            return values.read(self.config_shape, settings)
        except values.Unreadable as misfit:
            # The host would take that for a fault of the hook's object.
            raise ValueError(f"the config is invalid: {misfit}") from None

    def configure(self, define: Callable[[Any], None]) -> Callable[[Any], None]:
        """Decorates a function of the config, which adds the kinds, policies and grants that depend on it.

        It runs again for each request, so keep it short. In a test, call it yourself.
        """
        self.definers.append(define)
        return define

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

    def enforce(self, shape: type[T], *rules: Rule) -> Policy[T]:
        """Judges the writes that the rules match. `shape` is the part of the objects that the hooks need.

        A write to `/scale` counts as an update, and the policy sees the object that it yields. A plugin may have
        several policies, which run in the order in which they were added.
        """
        self.policies.append(Policy[T](rules, shape, includes_scale=True))
        return self.policies[-1]

    def admit(self, shape: type[T], *rules: Rule) -> Policy[T]:
        """As `enforce`, but a write to `/scale` is seen only by a rule on `plural/scale`, and as a Scale."""
        self.policies.append(Policy[T](rules, shape))
        return self.policies[-1]

    def reads(self, group: str, resource: str) -> None:
        """Asks for permission to read a resource. `*` stands for all. A plugin can always read its own."""
        self.grants.append({"group": group, "resource": resource})

    def may(
        self,
        verbs: Sequence[str],
        group: str,
        resource: str,
        *,
        namespaces: Sequence[str] = (),
        names: Sequence[str] = (),
    ) -> None:
        """Asks for permission to use RBAC's `verbs` on a resource, or on `plural/subresource`.

        A controller needs this only for what it writes with the client. With no `namespaces`, it asks for all.
        With `names`, it asks for only those objects, and the verbs may not read.
        """
        self.grants.append(
            {"group": group, "resource": resource, "verbs": verbs, "namespaces": namespaces, "resourceNames": names}
        )

    def lets(self, role: str, verbs: Sequence[str], group: str, resource: str) -> None:
        """Offers to let the users of a role use RBAC's `verbs` on one of the plugin's own resources.

        The role is `admin`, `edit` or `view`, and each includes the next. `resource` may be `plural/subresource`.
        """
        self.roles.append({"role": role, "group": group, "resource": resource, "verbs": verbs})

    def run(
        self,
        subject: Version[T] | host.Objects[T],
        *,
        owns: Sequence[host.Objects[Any]] = (),
        name: str = "",
        status: bool = True,
        resync_seconds: int | None = None,
    ) -> Controller[T]:
        """Has the host run a controller for one of the plugin's kinds, or for any other resource.

        It may read what it `owns`, and have children there. By default it has its resource's plural name; to a running
        server, another name is another controller. `status=False` does not ask to write another's status.
        """
        resource = subject
        if isinstance(resource, Version):
            resource = host.Objects(resource.kind.group, resource.name, resource.kind.names["plural"])
        settings = {"writesStatus": status, "resyncSeconds": resync_seconds}
        self.controllers.append(Controller[T](name or resource.plural, resource, subject.shape, owns, settings))
        return self.controllers[-1]

    def manifest(self) -> dict[str, Any]:
        """What the host is told."""
        return {
            "name": self.name,
            "version": self.version,
            "configSchema": self.config_schema,
            "resources": [kind.manifest() for kind in self.kinds],
            "admission": [rule for index, policy in enumerate(self.policies) for rule in policy.manifest(index)],
            "controllers": [controller.manifest() for controller in self.controllers],
            "grants": self.grants,
            "roles": self.roles,
        }
