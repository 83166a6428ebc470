// Calls to the host.

import { ReadError, Unreadable } from "./errors.ts";
import { fake } from "./fake.ts";
import { parse } from "./json.ts";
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

/** The real host, or outside a component, the fake. Objects are JSON. */
export interface Host {
  config(): string;
  log(level: string, message: string): void;
  guard(name: string): void;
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

export function typed<T>(object: KubeObject, schema?: Schema<T>): T {
  try {
    return (schema?.read?.(object, "") ?? object) as T;
  } catch (error) {
    if (!(error instanceof Unreadable)) throw error;
    throw new ReadError("invalid", `the object "${object.metadata.name}" does not fit its type: ${error.message}`);
  }
}

/** A resource to read other objects from. The core group is `""`. With a schema, quantities and times are read. */
export class Objects<T = KubeObject> {
  constructor(
    readonly group: string,
    readonly version: string,
    readonly plural: string,
    private readonly schema?: Schema<T>,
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
}
