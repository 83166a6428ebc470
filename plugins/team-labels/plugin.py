"""Copies some of a namespace's labels, such as its team, onto what is written in it, so that costs can be traced."""

from typing import Annotated, TypedDict

from wasm_apiserver import Field, Object, Objects, Plugin, Request, Rule


class Config(TypedDict):
    labels: Annotated[list[str], Field("The keys of the labels to copy.", default=["team"])]


plugin = Plugin("team-labels", "0.1.0", config=Config)
plugin.reads("", "namespaces")
namespaces = Objects[Object]("", "v1", "namespaces")
policy = plugin.enforce(Object, Rule("", "configmaps"), Rule("", "pods"), Rule("apps", "deployments"))


@policy.mutate
def inherit(own: Object, old: Object | None, request: Request) -> None:
    namespace = namespaces.get(request.namespace)
    inherited = namespace["metadata"].get("labels", {}) if namespace else {}
    for key in (key for key in plugin.config()["labels"] if key in inherited):
        labels = own["metadata"].setdefault("labels", {})
        if labels.get(key, inherited[key]) != inherited[key]:
            request.warn(f"the label {key} was changed to {inherited[key]}, as on the namespace")
        labels[key] = inherited[key]
