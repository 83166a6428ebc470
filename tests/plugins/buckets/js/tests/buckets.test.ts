import assert from "node:assert/strict";
import { test } from "node:test";
import { testing } from "wasm-apiserver";
import { controller } from "../plugin.ts";

const run = () => controller.reconcile({ spec: { url: "https://store.invalid" } }, testing.context({ name: "a b" }));

test("the fake records calls, and answers as it is told", () => {
  testing.reset();
  assert.equal(run().requeueAfterSeconds, 90);
  const methods = testing.calls().map((call) => call.method);
  assert.deepEqual(methods, ["POST", "PATCH", "PUT", "PATCH"]);
  assert.equal(testing.calls()[2].target, "/apis/rbac.authorization.k8s.io/v1/namespaces/kube-public/roles/a%20b");
  testing.answer((call) => (call.method === "PUT" ? [409, { message: "stale" }] : [200, call.body]));
  assert.throws(run, /stale/);
});
