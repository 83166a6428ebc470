import { type KubeObject, type ObjectOf, Objects, Plugin, s } from "wasm-apiserver";

const LABEL = "PLUGIN-NAME.example.com/note";

const Note = s.object(
  { spec: s.object({ text: s.string({ description: "What the note says." }) }) },
  { description: "A text. The server stores no notes: each is a view of a ConfigMap." },
);

type ConfigMap = KubeObject & { data?: Record<string, string> };
const configMaps = new Objects<ConfigMap>("", "v1", "configmaps");

const noteOf = ({ metadata, data }: ConfigMap) => ({ metadata, spec: { text: data?.text ?? "" } });

/** The metadata has the ConfigMap's own resourceVersion, so a change that has come in between is not overwritten. */
const configMapOf = ({ metadata, spec }: ObjectOf<typeof Note>) => ({
  metadata: { ...metadata, labels: { ...metadata.labels, [LABEL]: "true" } },
  data: spec,
});

const plugin = new Plugin("PLUGIN-NAME", "0.1.0");
export default plugin;

plugin.may(["get", "create", "update", "delete"], "", "configmaps");

plugin
  .serve({
    group: "PLUGIN-NAME.example.com",
    version: "v1",
    kind: "Note",
    plural: "notes",
    schema: Note,
    columns: [
      { name: "Text", type: "string", cell: ".spec.text" },
      { name: "Age", type: "date", cell: ".metadata.creationTimestamp" },
    ],
  })
  .computed({
    get({ namespace, name }) {
      const found = configMaps.getIn(namespace, name);
      return found?.metadata.labels?.[LABEL] === undefined ? undefined : noteOf(found);
    },
    list: ({ namespace }) => configMaps.list({ namespace, labels: LABEL }).map(noteOf),
    create: (note) => noteOf(configMaps.create(configMapOf(note))),
    update: (note) => noteOf(configMaps.update(configMapOf(note))),
    delete: (note) => configMaps.delete(note),
  });
