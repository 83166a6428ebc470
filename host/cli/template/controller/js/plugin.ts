import { k8s, Objects, Plugin, s } from "wasm-apiserver";

const Site = s.object(
  {
    spec: s.object({ title: s.string({ description: "What the site is called." }) }),
    status: s.optional(s.object({ conditions: s.optional(k8s.conditions()) })),
  },
  { description: "A web site, whose page is kept in a ConfigMap." },
);

const plugin = new Plugin("PLUGIN-NAME", "0.1.0");
export default plugin;

const sites = plugin.serve({
  group: "PLUGIN-NAME.example.com",
  version: "v1",
  kind: "Site",
  plural: "sites",
  schema: Site,
  status: true,
  columns: [
    { name: "Ready", type: "string", cell: ".status.conditions[0].status" },
    { name: "Age", type: "date", cell: ".metadata.creationTimestamp" },
  ],
});

plugin.run(sites, {
  owns: [new Objects("", "v1", "configmaps")],
  // Says what should exist for one site. The host makes it so, and keeps it so.
  reconcile(site, context) {
    const page = {
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata: { name: context.name },
      data: {
        "index.txt": `Welcome to ${site.spec.title}`,
      },
    };
    const conditions = site.status?.conditions ?? [];
    context.setCondition(conditions, "Ready", true, "Published");
    const events = [{ reason: "Published", message: `The title is ${site.spec.title}` }];
    return { children: [page], status: { conditions }, events };
  },
});
