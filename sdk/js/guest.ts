// The SDK's side of the WIT contract.

import { Denied, Errors, Invalid } from "./errors.ts";
import { log } from "./host.ts";
import { parse, stringify } from "./json.ts";
import type { Plugin } from "./plugin.ts";
import type { KubeObject, Request, Version } from "./resource.ts";

interface Context {
  facts(): string;
  warn(message: string): void;
}

type Result<T> = { tag: "ok"; val: T } | { tag: "err"; val: string };

const optional = (text?: string) => (text === undefined ? undefined : parse<KubeObject>(text));

/** A promise would settle after the host has taken the answer, and so a refusal would be lost. */
function finished<T>(result: T): T {
  if (result instanceof Promise) throw new TypeError("a hook may not be async");
  return result;
}

/** A hook that returns a new object, or `false`, expects something that would not happen. */
function silent(result: unknown): void {
  if (finished(result) !== undefined) throw new TypeError("a hook returns nothing: it changes its object, or throws");
}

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
function edit<T>(text: string, hook: (object: KubeObject) => T): { result: T; changed?: string } {
  const object = parse<KubeObject>(text);
  const before = stringify(object);
  const result = finished(hook(object));
  const after = stringify(object);
  return { result, changed: after === before ? undefined : after };
}

function failure(error: unknown): unknown {
  if (error instanceof Invalid) return { tag: "invalid", val: error.errors.found };
  if (error instanceof Denied) return { tag: "denied", val: { code: error.code, message: error.message } };
  return { tag: "broken", val: explain(error) };
}

function serve<T>(context: Context, run: (request: Request) => T): T {
  const request: Request = {
    ...JSON.parse(context.facts()),
    warn: (message) => context.warn(String(message)),
  };
  try {
    return finished(run(request));
  } catch (error) {
    throw { payload: failure(error) };
  }
}

/** The component's exported interfaces. */
export function exportsOf(plugin: Plugin<unknown>) {
  const manifest = stringify(plugin.manifest());

  function find({ apiVersion, kind }: Omit<KubeObject, "metadata">): Version {
    const versions = plugin.apis.flatMap(({ names, versions }) =>
      versions.filter(({ version }) => names.kind === kind && `${names.group}/${version}` === apiVersion),
    );
    if (!versions[0]) throw new Error(`the plugin does not serve ${apiVersion} ${kind}`);
    return versions[0];
  }

  function each<T>(texts: string[], run: (version: Version, object: KubeObject, text: string) => T): Result<T>[] {
    return texts.map((text) => {
      try {
        const object = parse<KubeObject>(text);
        return { tag: "ok", val: run(find(object), object, text) };
      } catch (error) {
        return { tag: "err", val: explain(error) };
      }
    });
  }

  function convert(from: Version, object: KubeObject, apiVersion: string): string {
    const identity = { apiVersion, kind: object.kind };
    const hub = { metadata: object.metadata, ...converted(from.toHub, object), ...identity };
    return stringify({ metadata: hub.metadata, ...converted(find(identity).fromHub, hub), ...identity });
  }

  function validate(object: KubeObject, old: KubeObject | undefined, request: Request): void {
    const errors = new Errors();
    silent(find(object).validate?.(object, old, request, errors));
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

  return {
    manifest: { describe: () => manifest },
    defaults: {
      apply: (texts: string[]) =>
        each(texts, (version, _, text) => edit(text, (own) => silent(version.defaults?.(own))).changed),
    },
    strategy: {
      prepare: (context: Context, text: string, old?: string) =>
        serve(
          context,
          (request) => edit(text, (own) => silent(find(own).prepare?.(own, optional(old), request))).changed,
        ),
      validate: (context: Context, text: string, old?: string) =>
        serve(context, (request) => validate(parse(text), optional(old), request)),
      validateDelete: (context: Context, text: string) =>
        serve(context, (request) => void edit(text, (own) => silent(find(own).validateDelete?.(own, request)))),
    },
    conversion: {
      convert: (texts: string[], apiVersion: string) => each(texts, (from, own) => convert(from, own, apiVersion)),
    },
    admission: {
      mutate: (context: Context, text: string, old?: string) =>
        serve(
          context,
          (request) => edit(text, (own) => silent(plugin.policy?.mutate?.(own, optional(old), request))).changed,
        ),
      validate: (context: Context, text?: string, old?: string) =>
        serve(context, (request) =>
          silent(
            text === undefined
              ? plugin.policy?.validateDelete?.(parse(old ?? "{}"), request)
              : plugin.policy?.validate?.(parse(text), optional(old), request),
          ),
        ),
    },
    subresources: {
      handle: (context: Context, text: string, body?: string) =>
        serve(context, (request) => {
          const { result, changed } = edit(text, (own) =>
            find(own).subresources?.[request.subresource]?.handle(own, optional(body), request),
          );
          return { reply: stringify(result), object: changed };
        }),
    },
    columns: { cells: (texts: string[]) => each(texts, cells), fields: (texts: string[]) => each(texts, fields) },
  };
}
