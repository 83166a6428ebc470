from typing import Any, NotRequired, TypedDict

from wasm_apiserver import Action, Cache, Context, Event, Object, Objects, Outcome, Plugin, Request, Selection, http


class Spec(TypedDict):
    url: str
    keyNamespace: NotRequired[str]


class Bucket(Object):
    spec: Spec


plugin = Plugin("buckets", "0.1.0")
plugin.may(["get", "create", "patch", "delete"], "rbac.authorization.k8s.io", "roles", namespaces=["kube-public"])
plugin.may(["update"], "rbac.authorization.k8s.io", "roles", names=["photos"])
plugin.may(["create"], "", "configmaps")
controller = plugin.run(Objects[Bucket]("storage.example.com", "v1", "buckets"))
keys = Objects[Object]("rbac.authorization.k8s.io", "v1", "roles")


@controller.reconcile
def reconcile(bucket: Bucket, context: Context) -> Outcome:
    sent = {"name": f"größe {context.name}"}
    response = http.send(
        "POST", bucket["spec"]["url"], headers={"authorization": "token"}, json=sent, timeout_seconds=60
    )
    try:
        response.successful()
    except http.HttpError as error:
        return Outcome(status={"reply": "failed"}, events=[Event("Unregistered", type="Warning")], error=str(error))
    namespace = bucket["spec"].get("keyNamespace", "kube-public")
    metadata = {"name": context.name, "namespace": namespace, "labels": {"applied": "yes"}}
    key = keys.apply({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": metadata})
    key["metadata"]["labels"]["updated"] = "yes"
    keys.update(key)
    keys.patch_in(namespace, context.name, {"metadata": {"labels": {"patched": "yes"}}})
    event = Event("Registered", f"generation {context.generation}")
    return Outcome(status={"reply": response.text()}, events=[event], requeue_after_seconds=90)


@controller.finalize
def finalize(bucket: Bucket, context: Context) -> None:
    if key := keys.get_in("kube-public", context.name):
        keys.delete(key)
    keys.delete_in("kube-public", context.name)


@controller.gone
def gone(context: Context) -> None:
    note = {"metadata": {"name": "last-gone", "namespace": "default"}, "data": {"name": context.name}}
    Objects[Object]("", "v1", "configmaps").create(note)


class Blob(Object):
    size: int


blobs = plugin.serve(Blob, group="blobs.example.com", version="v1", plural="blobs", selectable=[".size"]).computed(
    verbs=["get", "list", "create", "patch", "delete"], cache=Cache(60), watch_interval_seconds=1.5
)
plugin.lets("view", ["get"], "blobs.example.com", "blobs")
plugin.lets("edit", ["create", "delete"], "blobs.example.com", "blobs")


def call(method: str, request: Request, rest: str, body: Any = None) -> http.Response:
    return http.send(method, f"http://blobs.invalid/{request.namespace}{rest}", json=body)


@blobs.get
def get_blob(request: Request) -> Any:
    response = call("GET", request, f"/{request.name}")
    return None if response.code == 404 else response.successful().json()


@blobs.list
def list_blobs(request: Request, selection: Selection) -> list[Blob]:
    label = selection.labels["matchExpressions"][0]
    found = call("GET", request, f"?label={label['key']}+{label['operator']}&size={selection.fields['size']}").json()
    actions = (Action("get", "", "secrets/data", request.namespace, blob["metadata"]["name"]) for blob in found)
    return [blob for blob, is_allowed in zip(found, request.can_each(actions), strict=True) if is_allowed]


@blobs.create
def create_blob(blob: Blob, request: Request) -> Any:
    return call("PUT", request, f"/{request.name}", blob).successful().json()


@blobs.update
def update_blob(blob: Blob, old: Blob, request: Request) -> Any:
    return call("PUT", request, f"/{request.name}?was={old['size']}", blob).successful().json()


@blobs.delete
def delete_blob(blob: Blob, request: Request) -> None:
    request.warn(f"it had {blob['size']}")
    call("DELETE", request, f"/{request.name}").successful()
