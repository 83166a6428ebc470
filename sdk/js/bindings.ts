// The real host. Only a component can import this.

import * as access from "wasm-apiserver:plugin/access@1.1.0";
import * as client from "wasm-apiserver:plugin/client@1.1.0";
import * as config from "wasm-apiserver:plugin/config@1.1.0";
import * as guards from "wasm-apiserver:plugin/guards@1.1.0";
import * as http from "wasm-apiserver:plugin/http@1.1.0";
import * as log from "wasm-apiserver:plugin/log@1.1.0";
import * as objects from "wasm-apiserver:plugin/objects@1.1.0";
import { HttpError, ReadError } from "./errors.ts";
import { type Action, connect } from "./host.ts";

/** Turns a WIT error into an exception of this class. */
function throwing<T>(Failure: new (problem: never, message: string) => Error, call: () => T): T {
  try {
    return call();
  } catch (error) {
    const { payload } = error as { payload?: { tag: never; val: string } };
    throw payload ? new Failure(payload.tag, payload.val) : error;
  }
}

const read = <T>(call: () => T): T => throwing(ReadError, call);

function checkAccess(actions: Action[]): boolean[] {
  const told = actions.map(({ verb, group, resource, namespace = "", name = "" }) => {
    const [plural = "", subresource = ""] = resource.split("/");
    return { verb, group, plural, subresource, namespace, name };
  });
  try {
    return Array.from(access.check(told), Boolean);
  } catch (error) {
    const { payload } = error as { payload?: string };
    throw payload ? new ReadError("unavailable", payload) : error;
  }
}

connect({
  checkAccess,
  config: () => config.get(),
  log: (level, message) => log.write(level, message),
  guard: (name) => guards.guard(name),
  callApi: (method, path, type, body) => client.send(method, path, [["content-type", type]], body),
  callHost: (request) => throwing(HttpError, () => http.send(request)),
  namespaced: () => read(objects.readable).flatMap(({ name, namespaced }) => (namespaced ? [name] : [])),
  get: (source, namespace, name) => read(() => objects.get(source, namespace, name)),
  *find(source, { namespace = "", labels = "", fields = {} }, limit) {
    const terms = Object.entries(fields).map(([name, value]) => `${name}=${value.replace(/[\\,=]/g, "\\$&")}`);
    const query = { namespace, labelSelector: labels, fieldSelector: terms.join(","), limit, after: "" };
    do {
      const page = read(() => objects.list(source, query));
      yield* page.items;
      query.after = page.next;
    } while (query.after !== "");
  },
});
