import { Denied, Invalid, type KubeObject, k8s, type ObjectOf, Plugin, type Request, s } from "wasm-apiserver";

const common = {
  replicas: s.integer({ default: 1, exclusiveMinimum: 0 }),
  size: k8s.quantity(),
  paused: s.boolean({ default: false }),
  start: s.optional(k8s.time()),
  ttl: s.optional(k8s.duration()),
  selector: s.optional(k8s.labelSelector()),
};
const status = s.optional(s.object({ conditions: k8s.conditions() }));
export const Site = s.object({
  spec: s.object({ host: s.string({ maxLength: 20, pattern: "^[^*]*$" }), ...common }),
  status,
});
const OldSite = s.object({ spec: s.object({ domain: s.string(), ...common }), status });
type Site = ObjectOf<typeof Site>;

const plugin = new Plugin("sites", "0.1.0", s.object({ group: s.string({ default: "sites.example.com" }) }));
export default plugin;

export function quota(site: Site, _old: Site | undefined, request: Request) {
  const total = k8s.Quantity.sum([...request.siblings(Site), site].map(({ spec }) => spec.size.times(spec.replicas)));
  if (total > new k8s.Quantity("10Gi")) throw new Denied(`${total} is over the quota`);
}

export function serve(group: string) {
  return plugin
    .serve({
      group,
      version: "v1",
      kind: "Site",
      plural: "sites",
      schema: Site,
      scale: { specReplicasPath: ".spec.replicas", statusReplicasPath: ".status.replicas" },
      selectable: [".spec.host"],
      columns: [{ name: "Hours", type: "number", cell: ({ spec }) => spec.ttl && spec.ttl.seconds / 3600 }],
      defaults({ spec }) {
        spec.host = spec.host.toLowerCase();
      },
      prepare(site, _old, request) {
        site.status ??= { conditions: [] };
        const accepted = { type: "Accepted", status: "True", reason: "Checked", message: "" } as const;
        k8s.setCondition(site.status.conditions, accepted, request.now());
      },
      validate({ spec }, _old, request, errors) {
        if (request.isTaken("spec.host", spec.host)) errors.duplicate("spec.host", spec.host);
      },
    })
    .spoke({
      version: "v1beta1",
      schema: OldSite,
      toHub({ spec: { domain, ...rest }, status }) {
        if (domain === "*") throw Invalid.at("spec.domain", domain, "v1 has no wildcards");
        return { spec: { host: domain, ...rest }, status };
      },
      fromHub: ({ spec: { host, ...rest }, status }) => ({ spec: { domain: host, ...rest }, status }),
    });
}

plugin.configure(({ group }) => {
  serve(group);
  plugin.enforce<Site>({ rules: [{ group, resource: "sites", version: "v1" }], schema: Site, validate: quota });
  plugin.enforce<KubeObject & { data?: Record<string, string> }>({
    rules: [{ group: "", resource: "configmaps" }],
    mutate(map) {
      map.data = { ...map.data, judged: "yes" };
    },
  });
});
