// The real host. Only a component can import this.

import * as config from "wasm-apiserver:plugin/config@1.1.0";
import * as guards from "wasm-apiserver:plugin/guards@1.1.0";
import * as log from "wasm-apiserver:plugin/log@1.1.0";
import * as objects from "wasm-apiserver:plugin/objects@1.1.0";
import { ReadError } from "./errors.ts";
import { connect } from "./host.ts";

function read<T>(call: () => T): T {
  try {
    return call();
  } catch (error) {
    const { payload } = error as { payload?: { tag: ReadError["problem"]; val: string } };
    throw payload ? new ReadError(payload.tag, payload.val) : error;
  }
}

connect({
  config: () => config.get(),
  log: (level, message) => log.write(level, message),
  guard: (name) => guards.guard(name),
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
