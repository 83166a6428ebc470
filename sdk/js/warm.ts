// Runs the SDK's own code while the component is built. What the engine makes on first use, such as compiled patterns
// and inline caches, is then in the memory that every instance starts from. None of the author's code runs.

import { exportsOf } from "./guest.ts";
import { Plugin } from "./plugin.ts";
import * as s from "./schema.ts";

const ROUNDS = 50;

export function warmUp(): void {
  const plugin = new Plugin<unknown>("warm", "0.0.0");
  const names = { group: "warm.invalid", version: "v1", kind: "Warm", plural: "warms" };
  const nothing = (): void => {};
  plugin.serve({ ...names, schema: s.object({}), defaults: nothing, prepare: nothing, validate: nothing });
  plugin.enforce({ rules: [], mutate: nothing, validate: nothing });
  const { defaults, strategy, conversion, admission } = exportsOf(plugin);

  // The keys are in the host's order, since the engine remembers objects' shapes.
  const { group, version, kind, plural } = names;
  const who = { user: "u", userUid: "", verb: "create", operation: "CREATE" };
  const where = { group, version, plural, kind, subresource: "", namespace: "n", name: "n", time: "" };
  const facts = JSON.stringify({ ...who, ...where, groups: ["g"], extra: {}, dryRun: false, policy: 0 });
  const context = { facts: () => facts, warn: nothing };
  const apiVersion = `${group}/${version}`;
  const metadata = { creationTimestamp: "", generation: 1, name: "n", namespace: "n", uid: "u" };
  const object = JSON.stringify({ apiVersion, kind, metadata, spec: { list: [], number: 1 }, status: {} });
  for (let round = 0; round < ROUNDS; round++) {
    const old = round % 2 === 0 ? undefined : object;
    defaults.apply([object]);
    conversion.convert([object], apiVersion);
    for (const hook of [strategy.prepare, strategy.validate, admission.mutate, admission.validate]) {
      hook(context, object, old);
    }
  }
}
