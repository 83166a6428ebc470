"""Copies a ConfigMap into each namespace that the label selector in its annotation matches.

A source writes its copies, and each copy deletes itself once its source no longer wants it. That needs no finalizer,
and holds even if the source is deleted while no controller runs.
"""

from typing import Any, NotRequired

from wasm_apiserver import ApiError, Context, Event, Object, Objects, Outcome, Plugin, ReadError

TO = "replicator.example.com/to"
FROM = "replicator.example.com/from"


class ConfigMap(Object):
    data: NotRequired[dict[str, str]]
    binaryData: NotRequired[dict[str, str]]


config_maps = Objects[ConfigMap]("", "v1", "configmaps")
namespaces = Objects[Object]("", "v1", "namespaces")

plugin = Plugin("replicator", "0.1.0")
plugin.reads("", "namespaces")
# A child lies in its owner's namespace, so copies are written with the client.
plugin.may(["get", "list", "watch", "create", "update", "delete"], "", "configmaps")
controller = plugin.run(config_maps, status=False)


def annotation(own: ConfigMap, key: str) -> str | None:
    return own["metadata"].get("annotations", {}).get(key)


def content(own: ConfigMap) -> dict[str, Any]:
    return {"data": own.get("data", {}), "binaryData": own.get("binaryData", {})}


def targets(selector: str, only: str = "") -> list[str]:
    found = namespaces.find(labels=selector, fields={"metadata.name": only} if only else None)
    return [own["metadata"]["name"] for own in found if "deletionTimestamp" not in own["metadata"]]


@controller.reconcile
def reconcile(own: ConfigMap, context: Context) -> Outcome | None:
    if (origin := annotation(own, FROM)) is not None:
        check_copy(own, origin, context)
    elif (selector := annotation(own, TO)) is not None:
        return copy_source(own, selector, context)
    return None


def copy_source(source: ConfigMap, selector: str, context: Context) -> Outcome:
    taken, errors = [], []
    for namespace in (own for own in targets(selector) if own != context.namespace):
        copy = config_maps.get_in(namespace, context.name)
        try:
            if copy is None:
                metadata = {"name": context.name, "namespace": namespace, "annotations": {FROM: context.namespace}}
                config_maps.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, **content(source)})
            elif annotation(copy, FROM) != context.namespace:
                taken.append(namespace)
            elif content(copy) != content(source):
                config_maps.update({**copy, **content(source)})
        except ApiError as error:
            # One namespace's refusal must not hold up the others.
            errors.append(f"{namespace}: {error}")
    warning = Event("NameTaken", f"another ConfigMap has this name in {', '.join(taken)}", "Warning")
    return Outcome(events=[warning] if taken else [], error="; ".join(errors) or None)


def check_copy(copy: ConfigMap, origin: str, context: Context) -> None:
    source = config_maps.get_in(origin, context.name)
    selector = annotation(source, TO) if source and annotation(source, FROM) is None else None
    try:
        if selector is None or not targets(selector, only=context.namespace):
            config_maps.delete(copy)
    except ReadError as error:
        # A mistyped selector deletes nothing, and the source has the Event about it.
        if error.problem != "invalid":
            raise
