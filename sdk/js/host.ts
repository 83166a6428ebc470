// Calls to the host.

import * as hostLog from "wasm-apiserver:plugin/log@1.0.0";
import * as objects from "wasm-apiserver:plugin/objects@1.0.0";
import { ReadError } from "./errors.ts";
import { parse } from "./json.ts";
import type { KubeObject } from "./resource.ts";

/** Writes a line to the server's log. So does `console.log`. */
export function log(message: string, level: "debug" | "info" | "warn" | "error" = "info"): void {
  hostLog.write(level, message);
}

/** Which objects to find. The default is all of them. */
export interface Query {
  namespace?: string;
  /** A label selector, such as `tier=web`. */
  labels?: string;
  /** Values of selectable fields. The host answers from an index. */
  fields?: Record<string, string>;
}

function read<T>(call: () => T): T {
  try {
    return call();
  } catch (error) {
    const { payload } = error as { payload?: { tag: ReadError["problem"]; val: string } };
    throw payload ? new ReadError(payload.tag, payload.val) : error;
  }
}

/** A resource to read other objects from. The core group is `""`. */
export class Objects<T = KubeObject> {
  constructor(
    readonly group: string,
    readonly version: string,
    readonly plural: string,
  ) {}

  /** The namespaced resources that the plugin may read. */
  static namespaced(): Objects[] {
    const served = read(objects.readable).filter((resource) => resource.namespaced);
    return served.map(({ name }) => new Objects(name.group, name.version, name.plural));
  }

  /** One object, if there is one of that name. */
  get(name: string, namespace = ""): T | undefined {
    const text = read(() => objects.get(this, namespace, name));
    return text === undefined ? undefined : parse<T>(text);
  }

  /** The objects that match. It reads in pages. */
  *find({ namespace = "", labels = "", fields = {} }: Query = {}): Generator<T> {
    const terms = Object.entries(fields).map(([name, value]) => `${name}=${value.replace(/[\\,=]/g, "\\$&")}`);
    const query = { namespace, labelSelector: labels, fieldSelector: terms.join(","), limit: 0, after: "" };
    do {
      const page = read(() => objects.list(this, query));
      yield* page.items.map((text) => parse<T>(text));
      query.after = page.next;
    } while (query.after !== "");
  }
}
