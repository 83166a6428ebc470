// The SDK's side of the WIT contract.

import "./bindings.ts";
import type { Backend } from "./backend.ts";
import { checked, contextOf } from "./controller.ts";
import { ApiError, Denied, Errors, HttpError, Invalid, ReadError } from "./errors.ts";
import { log } from "./host.ts";
import { parse, stringify } from "./json.ts";
import type { Plugin, Policy } from "./plugin.ts";
import { requestOf } from "./request.ts";
import type { KubeObject, Request, Version } from "./resource.ts";
import type { Schema } from "./schema.ts";

interface Context {
  facts(): string;
  warn(message: string): void;
}

type Result<T> = { tag: "ok"; val: T } | { tag: "err"; val: string };

/** A version or a policy. */
type Owner = { schema?: Schema<unknown> };

function read({ schema }: Owner, text: string): KubeObject {
  const object = parse<KubeObject>(text);
  schema?.read?.(object, "");
  return object;
}

const optional = (owner: Owner, text?: string) => (text === undefined ? undefined : read(owner, text));

/** A promise would settle after the host has taken the answer, and so a refusal would be lost. */
function finished<T>(result: T): T {
  if (result instanceof Promise) throw new TypeError("a hook may not be async");
  return result;
}

/** A hook that returns a new object, or `false`, expects something that would not happen. */
function silent(result: unknown): void {
  if (finished(result) !== undefined) throw new TypeError("a hook returns nothing: it changes its object, or throws");
}

/** An object that a backend has given. The host says what is wrong with anything else. */
const returned = (object: unknown): string => stringify(finished(object) ?? null);

function converted(convert: ((object: never) => object) | undefined, object: object): object {
  const result = convert ? finished(convert(object as never)) : object;
  if (!result) throw new TypeError("a conversion must return the object");
  return result;
}

/** Logs the stack, and returns the error with the function that threw it. */
function explain(error: unknown): string {
  const stack = error instanceof Error ? (error.stack ?? "") : "";
  log(`${error}\n${stack}`, "error");
  const thrower = stack.split("@")[0];
  return thrower ? `${error} in ${thrower}()` : String(error);
}

/** Runs a hook. Returns its result, and the object if the hook changed it. */
function edit<T>(object: KubeObject, hook: (object: KubeObject) => T): { result: T; changed?: string } {
  const before = stringify(object);
  const result = finished(hook(object));
  const after = stringify(object);
  return { result, changed: after === before ? undefined : after };
}

function failure(error: unknown): unknown {
  if (error instanceof Invalid) return { tag: "invalid", val: error.errors.found };
  if (error instanceof Denied) return { tag: "denied", val: { code: error.code, message: error.message } };
  const isPlain = error instanceof ApiError || error instanceof HttpError;
  return { tag: "broken", val: isPlain ? error.message : explain(error) };
}

/** `run` is also told which policy is being asked. */
function serve<T>(context: Context, run: (request: Request, policy: number) => T): T {
  const facts = JSON.parse(context.facts());
  try {
    return finished(
      run(
        requestOf(facts, (message) => context.warn(message)),
        facts.policy,
      ),
    );
  } catch (error) {
    throw { payload: failure(error) };
  }
}

/** The component's exported interfaces. */
export function exportsOf(unconfigured: Plugin<unknown>) {
  // This finds mistakes during the build.
  const manifest = stringify(unconfigured.manifest());
  const isFixed = unconfigured.definers.length === 0;

  /** With the parts that depend on its config. */
  function plugin(): Plugin<unknown> {
    for (const define of unconfigured.definers.splice(0)) finished(define(unconfigured.config()));
    return unconfigured;
  }

  function describe(): string {
    try {
      return isFixed ? manifest : stringify(plugin().manifest());
    } catch (error) {
      throw { payload: explain(error) };
    }
  }

  function find({ apiVersion, kind }: Omit<KubeObject, "metadata">): Version {
    const versions = plugin().apis.flatMap(({ names, versions }) =>
      versions.filter(({ version }) => names.kind === kind && `${names.group}/${version}` === apiVersion),
    );
    if (!versions[0]) throw new Error(`the plugin does not serve ${apiVersion} ${kind}`);
    return versions[0];
  }

  function serveOwn<T>(context: Context, run: (version: Version, request: Request) => T): T {
    return serve(context, (request) =>
      run(find({ apiVersion: `${request.group}/${request.version}`, kind: request.kind }), request),
    );
  }

  function servePolicy<T>(context: Context, run: (policy: Policy, request: Request) => T): T {
    return serve(context, (request, index) => run(plugin().policies[index]!.policy, request));
  }

  function compute<T>(context: Context, run: (hooks: Required<Backend<object>>, hub: Owner, request: Request) => T): T {
    return serve(context, (request) => {
      const api = plugin().apis.find(({ names }) => names.group === request.group && names.plural === request.plural)!;
      return run(api.backend as Required<Backend<object>>, api.names, request);
    });
  }

  function each<T>(texts: string[], run: (version: Version, object: KubeObject) => T): Result<T>[] {
    return texts.map((text) => {
      try {
        const object = parse<KubeObject>(text);
        const version = find(object);
        version.schema.read?.(object, "");
        return { tag: "ok", val: run(version, object) };
      } catch (error) {
        return { tag: "err", val: error instanceof Invalid ? stringify(error.errors.found) : explain(error) };
      }
    });
  }

  function convert(from: Version, object: KubeObject, apiVersion: string): string {
    const identity = { apiVersion, kind: object.kind };
    const hub = { metadata: object.metadata, ...converted(from.toHub, object), ...identity };
    return stringify({ metadata: hub.metadata, ...converted(find(identity).fromHub, hub), ...identity });
  }

  function validate(version: Version, text: string, old: string | undefined, request: Request): void {
    const errors = new Errors();
    silent(version.validate?.(read(version, text), optional(version, old), request, errors));
    if (errors.found.length > 0) throw new Invalid(errors);
  }

  function cells({ columns = [] }: Version, object: KubeObject): string {
    return stringify(
      Object.fromEntries(
        columns.flatMap(({ name, cell }) => (typeof cell === "string" ? [] : [[name, finished(cell(object))]])),
      ),
    );
  }

  function fields({ selectable = [] }: Version, object: KubeObject): string[][] {
    return selectable.flatMap((field) =>
      typeof field === "string" ? [] : field.values(object).map((value) => [field.name, String(value)]),
    );
  }

  function control(hook: "reconcile" | "finalize", call: string, text?: string): string {
    const context = contextOf(JSON.parse(call));
    try {
      const found = plugin().controllers.find(({ told }) => told.name === context.controller)!;
      if (text === undefined) silent(found.hooks.gone?.(context));
      return text === undefined ? "{}" : stringify(checked(finished(found.hooks[hook]?.(read(found, text), context))));
    } catch (error) {
      // These are no fault of the code, so they need no stack.
      const isPlain = [ApiError, Denied, HttpError, ReadError].some((own) => error instanceof own);
      throw { payload: isPlain ? (error as Error).message : explain(error) };
    }
  }

  return {
    backend: {
      get: (context: Context) =>
        compute(context, (hooks, _, request) => stringify(finished(hooks.get(request)) ?? undefined)),
      list: (context: Context, selection: string) =>
        compute(context, (hooks, _, request) => [...finished(hooks.list(request, parse(selection)))].map(returned)),
      create: (context: Context, text: string) =>
        compute(context, (hooks, hub, request) => returned(hooks.create(read(hub, text), request))),
      update: (context: Context, text: string, old: string) =>
        compute(context, (hooks, hub, request) => returned(hooks.update(read(hub, text), read(hub, old), request))),
      delete: (context: Context, text: string) =>
        compute(context, (hooks, hub, request) => silent(hooks.delete(read(hub, text), request))),
    },
    controller: {
      reconcile: (call: string, text?: string) => control("reconcile", call, text),
      finalize: (call: string, text: string) => control("finalize", call, text),
    },
    manifest: { describe },
    defaults: {
      apply: (texts: string[]) =>
        each(texts, (version, object) => edit(object, (own) => silent(version.defaults?.(own))).changed),
    },
    strategy: {
      prepare: (context: Context, text: string, old?: string) =>
        serveOwn(context, (version, request) => {
          const prepare = (own: KubeObject) => silent(version.prepare?.(own, optional(version, old), request));
          return edit(read(version, text), prepare).changed;
        }),
      validate: (context: Context, text: string, old?: string) =>
        serveOwn(context, (version, request) => validate(version, text, old, request)),
      validateDelete: (context: Context, text: string) =>
        serveOwn(context, (version, request) => silent(version.validateDelete?.(read(version, text), request))),
    },
    conversion: {
      convert: (texts: string[], apiVersion: string) => each(texts, (from, own) => convert(from, own, apiVersion)),
    },
    admission: {
      mutate: (context: Context, text: string, old?: string) =>
        servePolicy(context, (policy, request) => {
          const mutate = (own: KubeObject) => silent(policy.mutate?.(own, optional(policy, old), request));
          return edit(read(policy, text), mutate).changed;
        }),
      validate: (context: Context, text?: string, old?: string) =>
        servePolicy(context, (policy, request) =>
          silent(
            text === undefined
              ? policy.validateDelete?.(read(policy, old ?? "{}"), request)
              : policy.validate?.(read(policy, text), optional(policy, old), request),
          ),
        ),
    },
    subresources: {
      handle: (context: Context, text: string, body?: string) =>
        serveOwn(context, (version, request) => {
          const { result, changed } = edit(read(version, text), (own) =>
            version.subresources?.[request.subresource]?.handle(own, optional({}, body), request),
          );
          return { reply: stringify(result), object: changed };
        }),
    },
    columns: { cells: (texts: string[]) => each(texts, cells), fields: (texts: string[]) => each(texts, fields) },
  };
}
