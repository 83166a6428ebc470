/**
 * Kubernetes' own types, each with the schema that Kubernetes gives it. A quantity, a time or a duration reaches a hook
 * as a {@link Quantity}, a `Date` or a {@link Duration}, and is written back as it was read unless it is changed.
 */

import * as s from "../schema.ts";
import { QUANTITY, Quantity } from "./quantity.ts";
import { DURATION, Duration, parseTime } from "./time.ts";

export { type LabelSelector, labelSelector, selectorMatches, selectorText } from "./selector.ts";
export { Duration, parseTime, Quantity };

const INT_OR_STRING = { "x-kubernetes-int-or-string": true, anyOf: [{ type: "integer" }, { type: "string" }] };

export const quantity = (keywords?: s.Keywords) =>
  s.parsed((text) => new Quantity(text), { ...INT_OR_STRING, pattern: QUANTITY }, keywords);
export const time = (keywords?: s.Keywords) => s.parsed(parseTime, { type: "string", format: "date-time" }, keywords);
export const duration = (keywords?: s.Keywords) =>
  s.parsed((text) => new Duration(text), { type: "string", format: "duration", pattern: DURATION }, keywords);

/** A number or a name, such as a port's, or a count that may be a percentage. */
export const intOrString = (keywords?: s.Keywords) => s.refine<number | string>({ json: INT_OR_STRING }, keywords);

/** The number itself, or so many percent of `total`. Undefined for a string that is not a percentage. */
export function scaled(amount: number | string, total: number, roundUp: boolean): number | undefined {
  if (typeof amount === "number") return amount;
  return /^-?\d+%$/.test(amount) ? (roundUp ? Math.ceil : Math.floor)((parseInt(amount) * total) / 100) : undefined;
}

const condition = s.object(
  {
    type: s.string({
      description: "What it is about, such as Ready.",
      maxLength: 316,
      pattern: "^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$",
    }),
    status: s.oneOf(["True", "False", "Unknown"], { description: "Whether it holds." }),
    reason: s.string({
      description: "Why, in one CamelCase word.",
      minLength: 1,
      maxLength: 1024,
      pattern: "^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$",
    }),
    message: s.string({ description: "Why, for people. It may be empty.", maxLength: 32768 }),
    lastTransitionTime: time({ description: "When the status last changed." }),
    observedGeneration: s.optional(
      s.integer({ description: "The generation of the object that it describes.", minimum: 0 }),
    ),
  },
  { description: "One aspect of an object's state." },
);

export type Condition = s.Infer<typeof condition>;

export const conditions = (keywords?: s.Keywords) =>
  s.array(condition, { "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"], ...keywords });

/** The one of this type. */
export const findCondition = (all: Condition[] | undefined, type: string) => all?.find((own) => own.type === type);

/** Whether there is one of this type, and it holds. */
export const isConditionTrue = (all: Condition[] | undefined, type: string) =>
  findCondition(all, type)?.status === "True";

/** Adds or replaces a condition. Its transition time is `now`, unless its status is what it was. */
export function setCondition(all: Condition[], wanted: Omit<Condition, "lastTransitionTime">, now: Date): void {
  const old = findCondition(all, wanted.type);
  const lastTransitionTime = old?.status === wanted.status ? old.lastTransitionTime : now;
  all[old ? all.indexOf(old) : all.length] = { ...wanted, lastTransitionTime };
}

/** Removes the one of this type. */
export function removeCondition(all: Condition[], type: string): void {
  all.splice(0, all.length, ...all.filter((own) => own.type !== type));
}

const reference =
  <F extends s.Fields>(description: string, fields: F) =>
  (keywords?: s.Keywords) =>
    s.object(fields, { description, "x-kubernetes-map-type": "atomic", ...keywords });
const [text, maybe, flag] = [s.string(), s.optional(s.string()), s.optional(s.boolean())] as const;

export const localObjectReference = reference("An object in the same namespace, of a kind that the field implies.", {
  name: text,
});
export const typedLocalObjectReference = reference("An object of any kind in the same namespace.", {
  apiGroup: maybe,
  kind: text,
  name: text,
});
export const secretKeySelector = reference("One key of a Secret in the same namespace.", {
  name: text,
  key: text,
  optional: flag,
});
export const objectReference = reference("Any object, or a part of one.", {
  apiVersion: maybe,
  kind: maybe,
  namespace: maybe,
  name: maybe,
  uid: maybe,
  resourceVersion: maybe,
  fieldPath: maybe,
});
export const ownerReference = reference("An object that owns this one.", {
  apiVersion: text,
  kind: text,
  name: text,
  uid: text,
  controller: flag,
  blockOwnerDeletion: flag,
});

export type OwnerReference = s.Infer<ReturnType<typeof ownerReference>>;
