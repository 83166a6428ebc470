from typing import Annotated, TypedDict

from wasm_apiserver import Column, Errors, Field, Object, Plugin, Request


class Spec(TypedDict):
    size: Annotated[int, Field("How big it is. It can only grow.", minimum=0)]


class Widget(Object):
    """A thing with a size."""

    spec: Spec


plugin = Plugin("PLUGIN-NAME", "0.1.0")
widgets = plugin.serve(
    Widget,
    group="PLUGIN-NAME.example.com",
    version="v1",
    plural="widgets",
    columns=[Column("Size", "integer", ".spec.size"), Column("Age", "date", ".metadata.creationTimestamp")],
)


@widgets.validate
def may_not_shrink(widget: Widget, old: Widget | None, request: Request, errors: Errors) -> None:
    if old and widget["spec"]["size"] < old["spec"]["size"]:
        errors.invalid("spec.size", widget["spec"]["size"], "may not shrink")
