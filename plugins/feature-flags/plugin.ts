// Feature flags, which the server evaluates: POST a user to a flag's /evaluate.

import { Denied, type KubeObject, type ObjectOf, Objects, Plugin, s } from "wasm-apiserver";

const group = "flags.example.com";
const USES = `${group}/flag`;

const shared = {
  title: s.optional(s.string({ description: "By default, the flag's name." })),
  users: s.array(s.string(), { description: "It is always on for them.", default: [] }),
  requires: s.optional(s.string({ description: "Another flag, which must be on too." })),
};
const status = s.optional(s.object({ changedBy: s.optional(s.string()) }));
const share = s.integer({ description: "For how many other users it is on.", minimum: 0, maximum: 100, default: 0 });

const Flag = s.object(
  { spec: s.object({ ...shared, percent: share }), status },
  { description: "A feature that is on for some users." },
);
const OldFlag = s.object({ spec: s.object({ ...shared, rollout: share }), status });
type Flag = ObjectOf<typeof Flag>;

const flags = new Objects<Flag>(group, "v1", "flags");
const state = ({ spec }: Flag) =>
  spec.percent === 100 ? "On" : spec.percent > 0 || spec.users.length > 0 ? "Partial" : "Off";

/** A user always falls in the same one of a flag's hundred buckets. */
const bucket = (text: string) => [...text].reduce((hash, letter) => (hash * 31 + letter.charCodeAt(0)) % 9973, 7) % 100;

function isOn(flag: Flag | undefined, user: string, seen: string[] = []): boolean {
  if (!flag || seen.includes(flag.metadata.name)) return false;
  const { name, namespace } = flag.metadata;
  const { users, percent, requires } = flag.spec;
  const isChosen = users.includes(user) || bucket(`${name}/${user}`) < percent;
  return isChosen && (!requires || isOn(flags.get(requires, namespace), user, [...seen, name]));
}

const plugin = new Plugin("feature-flags", "0.1.0");
export default plugin;

plugin
  .serve({
    group,
    version: "v1",
    kind: "Flag",
    plural: "flags",
    schema: Flag,
    columns: [
      { name: "State", type: "string", cell: state },
      { name: "Percent", type: "integer", cell: ".spec.percent" },
    ],
    selectable: [".spec.requires", { name: "user", values: (flag) => flag.spec.users }],
    defaults(flag) {
      flag.spec.title ??= flag.metadata.name;
    },
    prepare(flag, _old, request) {
      flag.status = { changedBy: request.user };
    },
    validate(flag, old, request, errors) {
      const { requires, percent } = flag.spec;
      // Under the same guard as that flag's delete, so that the two cannot both succeed.
      if (requires) request.guard(`${request.namespace}/${requires}`);
      if (requires && !flags.get(requires, request.namespace))
        errors.invalid("spec.requires", requires, "there is no such flag");
      if (old && percent - old.spec.percent > 50) request.warn("that is a large step");
    },
    validateDelete(flag, { namespace, guard }) {
      guard(`${namespace}/${flag.metadata.name}`);
      const [dependent] = flags.find({ namespace, fields: { "spec.requires": flag.metadata.name } });
      if (dependent) throw new Denied(`${dependent.metadata.name} requires it`, 409);
    },
    subresources: {
      evaluate: {
        description: "Says whether the flag is on for the body's user, or for the caller.",
        handle: (flag, body, request) => ({
          on: isOn(flag, (body as { user?: string } | undefined)?.user ?? request.user),
        }),
      },
    },
  })
  .spoke({
    version: "v1alpha1",
    deprecated: "use flags.example.com/v1",
    schema: OldFlag,
    toHub: ({ spec: { rollout, ...spec }, status }) => ({ spec: { ...spec, percent: rollout }, status }),
    fromHub: ({ spec: { percent, ...spec }, status }) => ({ spec: { ...spec, rollout: percent }, status }),
    defaults(flag) {
      flag.spec.title ??= flag.metadata.name;
    },
  });

// A Deployment may name the flag that guards it. It is then labelled with that flag's state.
plugin.enforce<KubeObject>({
  rules: [{ group: "apps", resource: "deployments" }],
  mutate({ metadata }, _old, { namespace }) {
    const flag = flags.get(metadata.annotations?.[USES] ?? "", namespace);
    if (flag) metadata.labels = { ...metadata.labels, [`${group}/state`]: state(flag) };
  },
  validate({ metadata }, _old, { namespace }) {
    const name = metadata.annotations?.[USES];
    if (name && !flags.get(name, namespace)) throw new Denied(`there is no flag ${name}`);
  },
  validateDelete({ metadata }, { namespace }) {
    const flag = flags.get(metadata.annotations?.[USES] ?? "", namespace);
    if (flag && state(flag) !== "Off") throw new Denied(`turn off ${flag.metadata.name} first`);
  },
});
