// The host as it is outside a component. `testing.ts` fills it.

import { ReadError } from "./errors.ts";
import type { Host, Query, Source } from "./host.ts";
import { parse } from "./json.ts";
import { parseSelector, selectorMatches } from "./k8s/selector.ts";
import type { KubeObject } from "./resource.ts";

export interface Stored {
  text: string;
  /** Its computed selectable fields. */
  fields: Record<string, string[]>;
}

export const state = {
  config: "{}",
  guards: [] as string[],
  resources: [] as (Source & { objects: Stored[] })[],
};

function find({ group, plural }: Source, { namespace, labels = "", fields = {} }: Query): string[] {
  const served = state.resources.findLast((own) => own.group === group && own.plural === plural);
  if (!served) throw new ReadError("not-served", `${plural}.${group} is not served: call testing.serve first`);
  const selector = parseSelector(labels);
  if (!selector) throw new ReadError("invalid", `"${labels}" is not a label selector`);
  const matches = (stored: Stored) => {
    const object = parse<KubeObject>(stored.text);
    const at = (path: string) => String(path.split(".").reduce((value: any, step) => value?.[step], object) ?? "");
    return (
      (!namespace || (object.metadata.namespace || namespace) === namespace) &&
      selectorMatches(selector, object.metadata.labels) &&
      Object.entries(fields).every(([name, value]) => (stored.fields[name] ?? [at(name)]).includes(value))
    );
  };
  return served.objects.filter(matches).map(({ text }) => text);
}

export const fake: Host = {
  config: () => state.config,
  log: (level, message) => console.error(`${level}: ${message}`),
  guard: (name) => void state.guards.push(name),
  namespaced: () =>
    state.resources.filter(({ objects }) => objects.some(({ text }) => parse<KubeObject>(text).metadata.namespace)),
  get: (source, namespace, name) => find(source, { namespace, fields: { "metadata.name": name } })[0],
  find,
};
