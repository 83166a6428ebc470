// The host as it is outside a component. `testing.ts` fills it.

import { ReadError } from "./errors.ts";
import type { Action, Host, Query, Source } from "./host.ts";
import { decode, encode, parse, stringify } from "./json.ts";
import { parseSelector, selectorMatches } from "./k8s/selector.ts";
import type { KubeObject } from "./resource.ts";

export interface Stored {
  text: string;
  /** Its computed selectable fields. */
  fields: Record<string, string[]>;
}

/** A call that a controller or a backend has made, with the client or over HTTP. */
export interface Call {
  method: string;
  /** A path, or a URL. */
  target: string;
  /** Undefined unless it is a JSON object or list. */
  body?: any;
}

export type Answer = (call: Call) => [code: number, body: unknown];

export const state = {
  calls: [] as Call[],
  answer: undefined as Answer | undefined,
  isAllowed: undefined as ((action: Action) => boolean) | undefined,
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

function answer(method: string, target: string, sent: Uint8Array) {
  const text = decode(sent);
  const call: Call = { method, target, body: /^[{[]/.test(text) ? parse(text) : undefined };
  state.calls.push(call);
  const [code, body] = state.answer?.(call) ?? [200, call.body];
  const headers: [string, string][] = [["content-type", "application/json"]];
  return { code, headers, body: encode(stringify(body ?? null)) };
}

export const fake: Host = {
  callApi: (method, path, _, body) => answer(method, path, body),
  callHost: ({ method, url, body }) => answer(method, url, body),
  config: () => state.config,
  log: (level, message) => console.error(`${level}: ${message}`),
  guard: (name) => void state.guards.push(name),
  checkAccess: (actions) => actions.map((action) => state.isAllowed?.(action) ?? false),
  namespaced: () =>
    state.resources.filter(({ objects }) => objects.some(({ text }) => parse<KubeObject>(text).metadata.namespace)),
  get: (source, namespace, name) => find(source, { namespace, fields: { "metadata.name": name } })[0],
  find,
};
