// The SDK's side of the WIT contract.

import { Denied, Errors, Invalid } from "./errors.ts";
import { log } from "./host.ts";
import { parse } from "./json.ts";
import type { Plugin } from "./plugin.ts";
import type { KubeObject, Request, Version } from "./resource.ts";

type Getter =
  | "userName"
  | "userUid"
  | "verb"
  | "group"
  | "version"
  | "plural"
  | "kind"
  | "subresource"
  | "namespace"
  | "name"
  | "time";

interface Context extends Record<Getter, () => string> {
  userGroups(): string[];
  userExtra(): [string, string[]][];
  operation(): Request["operation"];
  dryRun(): boolean;
  warn(message: string): void;
}

type Result<T> = { tag: "ok"; val: T } | { tag: "err"; val: string };

const optional = (text?: string) => (text === undefined ? undefined : parse<KubeObject>(text));

/** A promise would settle after the host has taken the answer, and so a refusal would be lost. */
function finished<T>(result: T): T {
  if (result instanceof Promise) throw new TypeError("a hook may not be async");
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
  const before = JSON.stringify(object);
  const result = finished(hook(object));
  const after = JSON.stringify(object);
  return { result, changed: after === before ? undefined : after };
}

function failure(error: unknown): unknown {
  if (error instanceof Invalid) return { tag: "invalid", val: error.errors.found };
  if (error instanceof Denied) return { tag: "denied", val: { code: error.code, message: error.message } };
  return { tag: "broken", val: explain(error) };
}

function serve<T>(context: Context, run: (request: Request) => T): T {
  const request: Request = {
    user: context.userName(),
    userUid: context.userUid(),
    groups: context.userGroups(),
    extra: Object.fromEntries(context.userExtra()),
    verb: context.verb(),
    operation: context.operation(),
    group: context.group(),
    version: context.version(),
    plural: context.plural(),
    kind: context.kind(),
    subresource: context.subresource(),
    namespace: context.namespace(),
    name: context.name(),
    dryRun: context.dryRun(),
    time: context.time(),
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
  const manifest = JSON.stringify(plugin.manifest());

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
    const hub = { metadata: object.metadata, ...finished(from.toHub?.(object) ?? object), ...identity };
    return JSON.stringify({ metadata: hub.metadata, ...finished(find(identity).fromHub?.(hub) ?? hub), ...identity });
  }

  function validate(object: KubeObject, old: KubeObject | undefined, request: Request): void {
    const errors = new Errors();
    finished(find(object).validate?.(object, old, request, errors));
    if (errors.found.length > 0) throw new Invalid(errors);
  }

  function cells({ columns = [] }: Version, object: KubeObject): string {
    return JSON.stringify(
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
        each(texts, (version, _, text) => edit(text, (own) => version.defaults?.(own)).changed),
    },
    strategy: {
      prepare: (context: Context, text: string, old?: string) =>
        serve(context, (request) => edit(text, (own) => find(own).prepare?.(own, optional(old), request)).changed),
      validate: (context: Context, text: string, old?: string) =>
        serve(context, (request) => validate(parse(text), optional(old), request)),
      validateDelete: (context: Context, text: string) =>
        serve(context, (request) => void edit(text, (own) => find(own).validateDelete?.(own, request))),
    },
    conversion: {
      convert: (texts: string[], apiVersion: string) => each(texts, (from, own) => convert(from, own, apiVersion)),
    },
    admission: {
      mutate: (context: Context, text: string, old?: string) =>
        serve(context, (request) => edit(text, (own) => plugin.policy?.mutate?.(own, optional(old), request)).changed),
      validate: (context: Context, text?: string, old?: string) =>
        serve(context, (request) =>
          text === undefined
            ? plugin.policy?.validateDelete?.(parse(old ?? "{}"), request)
            : plugin.policy?.validate?.(parse(text), optional(old), request),
        ),
    },
    subresources: {
      handle: (context: Context, text: string, body?: string) =>
        serve(context, (request) => {
          const { result, changed } = edit(text, (own) =>
            find(own).subresources?.[request.subresource]?.handle(own, optional(body), request),
          );
          return { reply: JSON.stringify(result), object: changed };
        }),
    },
    columns: { cells: (texts: string[]) => each(texts, cells), fields: (texts: string[]) => each(texts, fields) },
  };
}
