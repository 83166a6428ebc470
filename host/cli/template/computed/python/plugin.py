from typing import Annotated, Any, TypedDict

from wasm_apiserver import Column, Field, Object, Objects, Plugin, Request, Selection

GROUP = "PLUGIN-NAME.example.com"
LABEL = f"{GROUP}/note"


class Spec(TypedDict):
    text: Annotated[str, Field("What the note says.")]


class Note(Object):
    """A text. The server stores no notes: each is a view of a ConfigMap."""

    spec: Spec


plugin = Plugin("PLUGIN-NAME", "0.1.0")
plugin.may(["get", "create", "update", "delete"], "", "configmaps")
config_maps = Objects[Any]("", "v1", "configmaps")
columns = [Column("Text", "string", ".spec.text"), Column("Age", "date", ".metadata.creationTimestamp")]
notes = plugin.serve(Note, group=GROUP, version="v1", plural="notes", columns=columns).computed()


def note_of(config_map: Any) -> Note:
    spec = Spec(text=config_map.get("data", {}).get("text", ""))
    return Note(apiVersion=f"{GROUP}/v1", kind="Note", metadata=config_map["metadata"], spec=spec)


def config_map_of(note: Note) -> dict[str, Any]:
    """The metadata has the ConfigMap's own resourceVersion, so a change that has come in between is not overwritten."""
    note["metadata"].setdefault("labels", {})[LABEL] = "true"
    return {"metadata": note["metadata"], "data": note["spec"]}


@notes.get
def get_note(request: Request) -> Note | None:
    found = config_maps.get_in(request.namespace, request.name)
    return note_of(found) if found and LABEL in found["metadata"].get("labels", {}) else None


@notes.list
def list_notes(request: Request, selection: Selection) -> list[Note]:
    return [note_of(found) for found in config_maps.find(request.namespace, LABEL)]


@notes.create
def create_note(note: Note, request: Request) -> Note:
    return note_of(config_maps.create(config_map_of(note)))


@notes.update
def update_note(note: Note, old: Note, request: Request) -> Note:
    return note_of(config_maps.update(config_map_of(note)))


@notes.delete
def delete_note(note: Note, request: Request) -> None:
    config_maps.delete(note)
