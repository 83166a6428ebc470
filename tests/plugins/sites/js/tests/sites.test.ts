import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";
import { Errors, k8s, Objects, ReadError, testing } from "wasm-apiserver";
import cases from "../../../../../sdk/k8s-cases.json";
import plugin, { quota, Site, serve } from "../plugin.ts";

const sites = serve("g");
const site = (name, namespace, host, size) =>
  testing.read(sites, { metadata: { name, namespace, labels: cases.labels }, spec: { host, size, replicas: 2 } });
const request = (name) => testing.request({ ...sites.names, namespace: "ours", name });

beforeEach(() => {
  testing.reset();
  testing.serveOwn(sites, [site("a", "ours", "a.org", "3Gi"), site("b", "theirs", "b.org", "5Gi")]);
});

test("a quota counts the fake siblings under a guard", () => {
  quota(site("a", "ours", "a.org", "5Gi"), undefined, request("a"));
  assert.throws(() => quota(site("c", "ours", "c.org", "3Gi"), undefined, request("c")), /12Gi/);
  assert.equal(new Set(testing.guards()).size, 1);
});

test("a value is taken in any namespace", () => {
  const errors = new Errors();
  sites.names.validate(site("c", "ours", "b.org", 1), undefined, request("c"), errors);
  assert.deepEqual(errors.fields(), ["spec.host"]);
});

test("fake objects are read into their type", () => {
  const objects = new Objects("g", "v1", "sites", Site);
  assert.equal(objects.getIn("ours", "a").spec.size.value(), 3 * 2 ** 30);
  assert.equal(objects.get("a", "theirs"), undefined);
  assert.deepEqual(Objects.namespaced(), [new Objects("g", "v1", "sites")]);
  assert.throws(() => new Objects("", "v1", "pods").list(), ReadError);
});

test("the config can be set", () => {
  testing.setConfig({ group: "h" });
  assert.deepEqual(plugin.config(), { group: "h" });
});

test("a quantity keeps its spelling until it is changed", () => {
  for (const [text, canonical, value] of cases.quantities) {
    const quantity = new k8s.Quantity(text);
    assert.deepEqual([quantity.toJSON(), `${quantity.times(1)}`, quantity.value()], [text, canonical, value]);
  }
  for (const text of cases.notQuantities) assert.throws(() => new k8s.Quantity(text), /must be a/, text);
  assert.throws(() => new k8s.Quantity("1") + new k8s.Quantity("1"), TypeError);
});

test("durations are read as Go reads them", () => {
  for (const [text, seconds, canonical] of cases.durations) {
    assert.deepEqual([new k8s.Duration(text).seconds, `${new k8s.Duration(seconds)}`], [seconds, canonical]);
  }
  for (const text of cases.notDurations) assert.throws(() => new k8s.Duration(text), /must be a/, text);
});

test("a selector matches as its text does", () => {
  for (const [selector, text, matches] of cases.selectors) {
    assert.deepEqual([k8s.selectorText(selector), k8s.selectorMatches(selector, cases.labels)], [text, matches]);
    assert.equal(new Objects("g", "v1", "sites").list({ labels: text }).length > 0, matches);
  }
});

test("a percentage is scaled", () => {
  for (const [amount, total, roundUp, scaled] of cases.scaled) {
    assert.equal(k8s.scaled(amount, total, roundUp) ?? null, scaled);
  }
});

test("a condition keeps its time until its status changes", () => {
  const conditions = [];
  const times = ["True", "True", "False"].map((status, at) => {
    k8s.setCondition(conditions, { type: "Ready", status, reason: "Checked", message: "" }, new Date(at));
    return k8s.findCondition(conditions, "Ready").lastTransitionTime.getTime();
  });
  assert.deepEqual([times, conditions.length, k8s.isConditionTrue(conditions, "Ready")], [[0, 0, 2], 1, false]);
});
