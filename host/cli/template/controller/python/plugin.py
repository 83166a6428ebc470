from typing import Annotated, NotRequired, TypedDict

from wasm_apiserver import Column, Context, Event, Field, Object, Objects, Outcome, Plugin, k8s


class Spec(TypedDict):
    title: Annotated[str, Field("What the site is called.")]


class Status(TypedDict, total=False):
    conditions: k8s.Conditions


class Site(Object):
    """A web site, whose page is kept in a ConfigMap."""

    spec: Spec
    status: NotRequired[Status]


plugin = Plugin("PLUGIN-NAME", "0.1.0")
sites = plugin.serve(
    Site,
    group="PLUGIN-NAME.example.com",
    version="v1",
    plural="sites",
    status=True,
    columns=[
        Column("Ready", "string", ".status.conditions[0].status"),
        Column("Age", "date", ".metadata.creationTimestamp"),
    ],
)
controller = plugin.run(sites, owns=[Objects("", "v1", "configmaps")])


@controller.reconcile
def reconcile(site: Site, context: Context) -> Outcome:
    """Says what should exist for one site. The host makes it so, and keeps it so."""
    title = site["spec"]["title"]
    page = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": context.name},
        "data": {
            "index.txt": f"Welcome to {title}",
        },
    }
    conditions = site.get("status", {}).get("conditions", [])
    context.set_condition(conditions, "Ready", True, "Published")
    event = Event("Published", f"The title is {title}")
    return Outcome(children=[page], status=Status(conditions=conditions), events=[event])
