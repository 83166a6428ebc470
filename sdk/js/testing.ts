// A fake host, so that hooks run under `plugin test --unit`. Call `reset` before each test.

import { type Context, type ContextFacts, contextOf } from "./controller.ts";
import { type Answer, type Call, state } from "./fake.ts";
import type { Action, Source } from "./host.ts";
import { parse, stringify } from "./json.ts";
import { type Facts, requestOf } from "./request.ts";
import type { Api, KubeObject, Request } from "./resource.ts";

/** Forgets the config, the objects, the guards, the calls and what is allowed. */
export function reset(): void {
  Object.assign(state, { config: "{}", guards: [], resources: [], calls: [], answer: undefined, isAllowed: undefined });
}

/** Sets what `plugin.config()` reads. */
export function setConfig(config: object): void {
  state.config = stringify(config);
}

/** Serves these objects. `fields` gives the values of an object's computed selectable fields, by name. */
export function serve<T extends object>(
  { group, version, plural }: Source,
  objects: T[],
  fields: (object: T) => Record<string, string[]> = () => ({}),
): void {
  const stored = objects.map((object) => ({ text: stringify(object), fields: fields(object) }));
  state.resources.push({ group, version, plural, objects: stored });
}

/** Serves objects of one of the plugin's own kinds, in its hub. */
export function serveOwn<Hub extends object>(api: Api<Hub>, objects: object[]): void {
  const computed = (api.names.selectable ?? []).filter((field) => typeof field !== "string");
  serve(api.names, objects, (own) =>
    Object.fromEntries(computed.map((field) => [field.name, field.values(read(api, own))])),
  );
}

/** An object as a hook of the hub would get it, with its quantities, times and durations. */
export function read<Hub extends object>(api: Api<Hub>, written: object): Hub & KubeObject {
  const copy = parse(stringify(written));
  return (api.names.schema.read?.(copy, "") ?? copy) as Hub & KubeObject;
}

/** A request with these facts. `{ ...api.names, namespace, name }` is about one of the plugin's own objects. */
export function request(facts: Partial<Facts> = {}): Request & { warnings: string[] } {
  const warnings: string[] = [];
  const names = { user: "", userUid: "", verb: "", group: "", version: "", plural: "", kind: "", subresource: "" };
  const rest = { groups: [], extra: {}, namespace: "", name: "", dryRun: false, time: "1970-01-01T00:00:00Z" };
  const all: Facts = { ...names, ...rest, operation: "CREATE", ...facts };
  return { ...requestOf(all, (message) => warnings.push(message)), warnings };
}

/** Says what the request's user may do. By default, they may do nothing. */
export function allow(isAllowed: (action: Action) => boolean): void {
  state.isAllowed = isAllowed;
}

/** The guards that have been named so far. */
export function guards(): string[] {
  return [...state.guards];
}

/** A reconcile with these facts. */
export function context(facts: Partial<ContextFacts> = {}): Context {
  const names = { controller: "", namespace: "", name: "" };
  return contextOf({ ...names, generation: 0, dryRun: false, time: "1970-01-01T00:00:00Z", ...facts });
}

/** The calls that have been made so far, with the client or over HTTP. */
export function calls(): Call[] {
  return [...state.calls];
}

/** Gives each later call a code and a body. By default it gets 200, and its own body. */
export function answer(reply: Answer): void {
  state.answer = reply;
}
