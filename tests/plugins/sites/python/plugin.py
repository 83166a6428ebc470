from typing import Annotated, Any, NotRequired, TypedDict, cast

from wasm_apiserver import Column, Denied, Errors, Field, Invalid, Object, Plugin, Request, Rule, k8s


class Config(TypedDict):
    group: Annotated[str, Field(default="sites.example.com")]


class Common(TypedDict):
    replicas: Annotated[int, Field(default=1, exclusiveMinimum=0)]
    size: k8s.Quantity
    paused: Annotated[bool, Field(default=False)]
    start: NotRequired[k8s.Time]
    ttl: NotRequired[k8s.Duration]
    selector: NotRequired[k8s.LabelSelector]


class Spec(Common):
    host: Annotated[str, Field(maxLength=20, pattern="^[^*]*$")]


class OldSpec(Common):
    domain: str


class Status(TypedDict):
    conditions: k8s.Conditions


class Site(Object):
    spec: Spec
    status: NotRequired[Status]


class OldSite(Object):
    spec: OldSpec
    status: NotRequired[Status]


class ConfigMap(Object):
    data: NotRequired[dict[str, str]]


def lower(site: Site) -> None:
    site["spec"]["host"] = site["spec"]["host"].lower()


def accept(site: Site, old: Site | None, request: Request) -> None:
    status = site.setdefault("status", {"conditions": []})
    k8s.set_condition(status["conditions"], "Accepted", True, "Checked", now=request.now())


def unique(site: Site, old: Site | None, request: Request, errors: Errors) -> None:
    if request.is_taken("spec.host", site["spec"]["host"]):
        errors.duplicate("spec.host", site["spec"]["host"])


def hours(site: Site) -> float | None:
    return site["spec"]["ttl"].total_seconds() / 3600 if "ttl" in site["spec"] else None


def renamed(site: Any, old: str, new: str) -> Any:
    site["spec"][new] = site["spec"].pop(old)
    return site


def to_hub(site: OldSite) -> Site:
    if site["spec"]["domain"] == "*":
        raise Invalid.at("spec.domain", "*", "v1 has no wildcards")
    return cast(Site, renamed(site, "domain", "host"))


def quota(site: Site, old: Site | None, request: Request) -> None:
    total = sum(own["spec"]["size"] * own["spec"]["replicas"] for own in [*request.siblings(Site), site])
    if k8s.Quantity("10Gi") < total:
        raise Denied(f"{total} is over the quota")


def stamp(own: ConfigMap, old: ConfigMap | None, request: Request) -> None:
    own.setdefault("data", {})["judged"] = "yes"


plugin = Plugin("sites", "0.1.0", config=Config)


@plugin.configure
def define(config: Config) -> None:
    sites = plugin.serve(
        Site,
        group=config["group"],
        version="v1",
        plural="sites",
        scale={"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"},
        selectable=[".spec.host"],
        columns=[Column("Hours", "number", hours)],
    )
    sites.defaults(lower)
    sites.prepare(accept)
    sites.validate(unique)
    sites.spoke("v1beta1", OldSite, to_hub=to_hub, from_hub=lambda site: renamed(site, "host", "domain"))
    plugin.enforce(Site, Rule(config["group"], "sites", version="v1")).validate(quota)
    plugin.enforce(ConfigMap, Rule("", "configmaps")).mutate(stamp)
