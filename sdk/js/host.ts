// Calls to the host.

import { ApiError, ReadError, Unreadable } from "./errors.ts";
import { fake } from "./fake.ts";
import { decode, encode, parse, stringify } from "./json.ts";
import type { KubeObject } from "./resource.ts";
import type { Schema } from "./schema.ts";

/** Which objects to find. The default is all of them. */
export interface Query {
  namespace?: string;
  /** A label selector, such as `tier=web`. */
  labels?: string;
  /** Values of selectable fields. The host answers from an index. */
  fields?: Record<string, string>;
}

export interface Source {
  group: string;
  version: string;
  plural: string;
}

/** Something that a user may or may not do, in RBAC's words. With no namespace or name, it is on all. */
export interface Action {
  verb: string;
  group: string;
  /** A plural name, or `plural/subresource`. */
  resource: string;
  /** For RBAC, a Namespace lies in itself. */
  namespace?: string;
  name?: string;
}

type Message = { headers: [string, string][]; body: Uint8Array };

/** The real host, or outside a component, the fake. Objects are JSON. */
export interface Host {
  config(): string;
  log(level: string, message: string): void;
  guard(name: string): void;
  checkAccess(actions: Action[]): boolean[];
  callApi(method: string, path: string, type: string, body: Uint8Array): Message & { code: number };
  callHost(
    request: Message & { method: string; url: string; timeoutMilliseconds?: number },
  ): Message & { code: number };
  namespaced(): Source[];
  get(source: Source, namespace: string, name: string): string | undefined;
  /** A `pageSize` of 0 leaves it to the host. */
  find(source: Source, query: Query, pageSize: number): Iterable<string>;
}

export let host: Host = fake;

export function connect(real: Host): void {
  host = real;
}

/** Writes a line to the server's log. So does `console.log`. */
export function log(message: string, level: "debug" | "info" | "warn" | "error" = "info"): void {
  host.log(level, message);
}

/** Kubernetes' REST API, for a controller or a backend. The usual writes are methods of {@link Objects}. */
export const client = {
  /** Any call, within the plugin's grants. `path` may have a query. A refusal throws an {@link ApiError}. */
  send<T = KubeObject>(method: string, path: string, body?: unknown, contentType = "application/json"): T {
    const reply = host.callApi(method, path, contentType, encode(body === undefined ? "" : stringify(body)));
    const isJson = reply.headers.some(([name, value]) => name === "content-type" && value.includes("json"));
    const received = isJson ? parse<any>(decode(reply.body)) : decode(reply.body);
    if (reply.code >= 300) throw new ApiError(reply.code, received?.reason ?? "", received?.message ?? "");
    return received;
  },
};

/** A name from a user stays one step of the path. */
function step(text = ""): string {
  if (text === "" || text.includes("/")) throw new ApiError(400, "BadRequest", `"${text}" is not a name`);
  return `/${encodeURIComponent(text)}`;
}

/** Any object. It may have other fields. */
type Named = { metadata: { name?: string; namespace?: string; resourceVersion?: string } };

export function typed<T>(object: KubeObject, schema?: Schema<T>): T {
  try {
    return (schema?.read?.(object, "") ?? object) as T;
  } catch (error) {
    if (!(error instanceof Unreadable)) throw error;
    throw new ReadError("invalid", `the object "${object.metadata.name}" does not fit its type: ${error.message}`);
  }
}

/**
 * A resource to read other objects from. The core group is `""`. With a schema, quantities and times are read.
 * A controller or a backend can write to it too, at once. A controller had better return a child, where it can.
 */
export class Objects<T = KubeObject> {
  constructor(
    readonly group: string,
    readonly version: string,
    readonly plural: string,
    /** @internal */
    readonly schema?: Schema<T>,
  ) {}

  /** The namespaced resources that the plugin may read. */
  static namespaced(): Objects[] {
    return host.namespaced().map(({ group, version, plural }) => new Objects(group, version, plural));
  }

  /** One object, if there is one of that name. A cluster-scoped one's namespace is ignored. */
  getIn(namespace: string, name: string): T | undefined {
    const text = host.get(this, namespace, name);
    return text === undefined ? undefined : typed(parse(text), this.schema);
  }

  /** As {@link getIn}, with the name first. */
  get(name: string, namespace = ""): T | undefined {
    return this.getIn(namespace, name);
  }

  /** The objects that match. It reads in pages. */
  *find(query: Query = {}): Generator<T> {
    for (const text of host.find(this, query, 0)) yield typed(parse(text), this.schema);
  }

  /** The first object that matches. */
  first(query: Query = {}): T | undefined {
    const [text] = host.find(this, query, 1);
    return text === undefined ? undefined : typed(parse(text), this.schema);
  }

  /** Every object that matches. */
  list(query: Query = {}): T[] {
    return [...this.find(query)];
  }

  private path({ namespace, name }: Named["metadata"], isNamed = true): string {
    const root = this.group ? `/apis/${this.group}` : "/api";
    const within = namespace ? `/namespaces${step(namespace)}` : "";
    return `${root}/${this.version}${within}/${this.plural}${isNamed ? step(name) : ""}`;
  }

  /** It fails with a 409 if the name is taken. Like the other writes, it returns the object as it then stands. */
  create<O extends Named>(object: O): KubeObject {
    return client.send("POST", this.path(object.metadata, false), object);
  }

  /** Replaces an object. It fails with a 409 if its `resourceVersion` is no longer the stored one. */
  update<O extends Named>(object: O): KubeObject {
    return client.send("PUT", this.path(object.metadata), object);
  }

  /** Server-side apply, with force. It creates the object, or changes it, whoever made it. */
  apply<O extends Named>(object: O): KubeObject {
    return client.send("PATCH", `${this.path(object.metadata)}?force=true`, object, "application/apply-patch+yaml");
  }

  /** A JSON merge patch. */
  patchIn(namespace: string, name: string, patch: object): KubeObject {
    return client.send("PATCH", this.path({ namespace, name }), patch, "application/merge-patch+json");
  }

  /** Deletes an object that has been read. It fails with a 409 if that has changed since, and not if it has gone. */
  delete<O extends Named>({ metadata }: O): void {
    const preconditions = { resourceVersion: metadata.resourceVersion };
    try {
      client.send("DELETE", this.path(metadata), { propagationPolicy: "Background", preconditions });
    } catch (error) {
      if (!(error instanceof ApiError && error.code === 404)) throw error;
    }
  }

  /** Deletes whatever has this name, if anything has. */
  deleteIn(namespace: string, name: string): void {
    this.delete({ metadata: { namespace, name } });
  }
}
