from typing import NotRequired, TypedDict

from wasm_apiserver import Context, Event, Object, Objects, Outcome, Plugin, http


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
