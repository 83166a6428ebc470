import * as s from "../schema.ts";

const requirement = s.object(
  {
    key: s.string(),
    operator: s.oneOf(["In", "NotIn", "Exists", "DoesNotExist"]),
    values: s.optional(s.array(s.string())),
  },
  { description: "A requirement on one label." },
);

export const labelSelector = (keywords?: s.Keywords) =>
  s.object(
    { matchLabels: s.optional(s.record(s.string())), matchExpressions: s.optional(s.array(requirement)) },
    {
      description: "Selects the objects whose labels meet every requirement. An empty one selects all.",
      "x-kubernetes-map-type": "atomic",
      ...keywords,
    },
  );

export type LabelSelector = s.Infer<ReturnType<typeof labelSelector>>;
type Requirement = s.Infer<typeof requirement>;

/** Whether it selects an object with these labels. */
export function selectorMatches(selector: LabelSelector, labels: Record<string, string> = {}): boolean {
  const isMet = ({ key, operator, values = [] }: Requirement) =>
    operator === "In" || operator === "NotIn"
      ? values.some((value) => value === labels[key]) === (operator === "In")
      : Object.hasOwn(labels, key) === (operator === "Exists");
  const hasAll = Object.entries(selector.matchLabels ?? {}).every(([key, value]) => labels[key] === value);
  return hasAll && (selector.matchExpressions ?? []).every(isMet);
}

/** Text that would be read as a selector's syntax is in no label. It becomes something that the host refuses. */
const word = (text: string) => (/^[-\w./]*$/.test(text) ? text : "(invalid)");

/** As a query takes it, such as `tier=web,zone in (a,b)`. */
export function selectorText({ matchLabels = {}, matchExpressions = [] }: LabelSelector): string {
  const equalities = Object.entries(matchLabels).map(([key, value]) => `${word(key)}=${word(value)}`);
  const others = matchExpressions.map(({ key, operator, values = [] }) => {
    const [name, list] = [word(key), values.map(word).join(",")];
    return { In: `${name} in (${list})`, NotIn: `${name} notin (${list})`, Exists: name, DoesNotExist: `!${name}` }[
      operator
    ];
  });
  return [...equalities.sort(), ...others].join(",");
}

/** Undefined if it is malformed. */
export function parseSelector(text: string): LabelSelector | undefined {
  const terms = [
    ...text.matchAll(/\s*(!?)\s*([-\w./]+)\s*(?:(==?|!=)\s*([-\w.]*)|\s(in|notin)\s*\(([-\w., ]*)\))?\s*(?:,|$)/gy),
  ];
  const matchExpressions = terms.map(([, negation, key = "", sign, value, name, values]): Requirement => {
    const test = sign ?? name;
    if (!test) return { key, operator: negation ? "DoesNotExist" : "Exists" };
    const choices = (value ?? values ?? "").split(",").map((choice) => choice.trim());
    return { key, operator: test === "!=" || test === "notin" ? "NotIn" : "In", values: choices };
  });
  return terms.map(([whole]) => whole).join("") === text ? { matchExpressions } : undefined;
}
