import { Plugin, s } from "wasm-apiserver";

const Widget = s.object(
  { spec: s.object({ size: s.integer({ description: "How big it is. It can only grow.", minimum: 0 }) }) },
  { description: "A thing with a size." },
);

const plugin = new Plugin("PLUGIN-NAME", "0.1.0");
export default plugin;

plugin.serve({
  group: "PLUGIN-NAME.example.com",
  version: "v1",
  kind: "Widget",
  plural: "widgets",
  schema: Widget,
  columns: [
    { name: "Size", type: "integer", cell: ".spec.size" },
    { name: "Age", type: "date", cell: ".metadata.creationTimestamp" },
  ],
  validate(widget, old, request, errors) {
    if (old && widget.spec.size < old.spec.size) {
      errors.invalid("spec.size", widget.spec.size, "may not shrink");
    }
  },
});
