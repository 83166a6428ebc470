"""plugins/feature-flags again, so that its cases hold the Python SDK's every hook to the same behaviour."""

from typing import Annotated, Any, NotRequired, TypedDict, cast

from wasm_apiserver import Column, Denied, Errors, Field, Object, Objects, Plugin, Request, Rule

GROUP = "flags.example.com"
Share = Annotated[int, Field(minimum=0, maximum=100, default=0)]


class Shared(TypedDict):
    title: NotRequired[str]
    users: Annotated[list[str], Field(default=[])]
    requires: NotRequired[str]


class Spec(Shared):
    percent: Share


class OldSpec(Shared):
    rollout: Share


class Flag(Object):
    spec: Spec
    status: NotRequired[dict[str, str]]


class OldFlag(Object):
    spec: OldSpec
    status: NotRequired[dict[str, str]]


def renamed(flag: Any, old: str, new: str) -> Any:
    flag["spec"][new] = flag["spec"].pop(old)
    return flag


def state(flag: Flag) -> str:
    spec = flag["spec"]
    return "On" if spec["percent"] == 100 else "Partial" if spec["percent"] or spec["users"] else "Off"


plugin = Plugin("feature-flags", "0.1.0")
flags = Objects[Flag](GROUP, "v1", "flags")
v1 = plugin.serve(
    Flag,
    group=GROUP,
    version="v1",
    plural="flags",
    columns=[Column("State", "string", state), Column("Percent", "integer", ".spec.percent")],
    selectable=[".spec.requires"],
)
v1alpha1 = v1.spoke(
    "v1alpha1",
    OldFlag,
    to_hub=lambda flag: cast(Flag, renamed(flag, "rollout", "percent")),
    from_hub=lambda flag: cast(OldFlag, renamed(flag, "percent", "rollout")),
)
policy = plugin.enforce(Object, Rule("apps", "deployments"))


@v1.selectable("user")
def users(flag: Flag) -> list[str]:
    return flag["spec"]["users"]


def entitle(flag: Any) -> None:
    flag["spec"].setdefault("title", flag["metadata"]["name"])


v1.defaults(entitle)
v1alpha1.defaults(entitle)


@v1.prepare
def stamp(flag: Flag, old: Flag | None, request: Request) -> None:
    print(f"stamped by {request.user}")
    flag["status"] = {"changedBy": request.user}


@v1.validate
def check(flag: Flag, old: Flag | None, request: Request, errors: Errors) -> None:
    if required := flag["spec"].get("requires"):
        request.guard(f"{request.namespace}/{required}")
        if not flags.get(required, request.namespace):
            errors.invalid("spec.requires", required, "there is no such flag")
    if old and flag["spec"]["percent"] - old["spec"]["percent"] > 50:
        request.warn("that is a large step")


@v1.validate_delete
def unneeded(flag: Flag, request: Request) -> None:
    request.guard(f"{request.namespace}/{request.name}")
    for dependent in flags.find(request.namespace, fields={"spec.requires": request.name}):
        raise Denied(f"{dependent['metadata']['name']} requires it", 409)


@v1.subresource("evaluate")
def evaluate(flag: Flag, body: Any, request: Request) -> dict[str, bool]:
    chain = [flag, flags.get(flag["spec"].get("requires", ""), request.namespace)]
    user = body["user"] if body else request.user
    return {"on": all(own["spec"]["percent"] == 100 or user in own["spec"]["users"] for own in chain if own)}


def guard(deployment: Object) -> tuple[str, Flag | None]:
    name = deployment["metadata"].get("annotations", {}).get(f"{GROUP}/flag", "")
    return name, flags.get(name, deployment["metadata"]["namespace"])


@policy.mutate
def label(deployment: Object, old: Object | None, request: Request) -> None:
    if flag := guard(deployment)[1]:
        deployment["metadata"].setdefault("labels", {})[f"{GROUP}/state"] = state(flag)


@policy.validate
def exists(deployment: Object, old: Object | None, request: Request) -> None:
    name, flag = guard(deployment)
    if name and not flag:
        raise Denied(f"there is no flag {name}")


@policy.validate_delete
def is_off(deployment: Object, request: Request) -> None:
    name, flag = guard(deployment)
    if flag and state(flag) != "Off":
        raise Denied(f"turn off {name} first")
