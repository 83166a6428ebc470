// A controller, which brings the world into line with each object of one resource.

import type { Source } from "./host.ts";
import { type Condition, parseTime, setCondition } from "./k8s/index.ts";
import type { KubeObject, Nothing } from "./resource.ts";

export interface ContextFacts {
  controller: string;
  namespace: string;
  name: string;
  /** The object's, or 0 if it has none. */
  generation: number;
  /** When the reconcile began, in RFC 3339. */
  time: string;
  /** The plugin is only being tried, and nothing that it writes is stored. */
  dryRun: boolean;
}

/** The reconcile that a controller is running. */
export interface Context extends ContextFacts {
  /** When the reconcile began. */
  now(): Date;
  /**
   * Sets a condition for this generation. Start from the object's own conditions: one whose status stays the same then
   * keeps its time, and the reconcile writes nothing.
   */
  setCondition(all: Condition[], type: string, holds: boolean | undefined, reason: string, message?: string): void;
}

/** What a reconcile asks the host to do. `{}` asks for nothing, and so does returning nothing. */
export interface Outcome<Status = object> {
  /** All the children that the object should have. The host deletes the others that it made. If absent, all stay. */
  children?: object[];
  /** It is written after the children, if it differs. */
  status?: Status;
  /** To record on the object. `reason` is one CamelCase word. */
  events?: { reason: string; message?: string; type?: "Normal" | "Warning" }[];
  /** Runs again then, even if nothing has changed. From `finalize`, it also keeps the object. */
  requeueAfterSeconds?: number;
  /** Fails as a throw does, but writes the status and the events first. The children are left as they are. */
  error?: string;
}

type StatusOf<T> = "status" extends keyof T ? T["status"] : object;

export interface Controller<T = KubeObject> {
  /** By default, its resource's plural name. To a running server, another name is another controller. */
  name?: string;
  /** The resources that its children may be of. It may read them too. */
  owns?: Source[];
  /** How often every object is reconciled. By default, every 10 hours. */
  resyncSeconds?: number;
  /** False does not ask to write the status of a resource that is not the plugin's own. */
  status?: boolean;
  /** Runs whenever an object changes, or one of its children, or anything that its last run read. */
  reconcile(object: T, context: Context): Outcome<StatusOf<T>> | Nothing;
  /** Has the host hold each object that is deleted until this has succeeded on it. Children need none of this. */
  finalize?(object: T, context: Context): Outcome<StatusOf<T>> | Nothing;
  /** Runs once an object has gone, unless no controller was running then. What must be done needs `finalize`. */
  gone?(context: Context): Nothing;
}

export function contextOf(facts: ContextFacts): Context {
  const now = () => parseTime(facts.time);
  return {
    ...facts,
    now,
    setCondition(all, type, holds, reason, message = "") {
      if (typeof holds === "string") throw new TypeError(`whether ${type} holds is a boolean, and not a string`);
      const status = holds === undefined ? "Unknown" : holds ? "True" : "False";
      setCondition(all, { type, status, reason, message, observedGeneration: facts.generation }, now());
    },
  };
}

const OUTCOME_KEYS = ["children", "status", "events", "requeueAfterSeconds", "error"];

/** The host ignores a key that it does not know, so a misspelt one is caught here. */
export function checked(outcome: Outcome | Nothing): Outcome {
  const unknown = Object.keys(outcome ?? {}).find((key) => !OUTCOME_KEYS.includes(key));
  if (unknown) throw new TypeError(`an outcome has no key "${unknown}": it may have ${OUTCOME_KEYS.join(", ")}`);
  return outcome ?? {};
}

export function describeController(subject: Source, controller: Controller): { name: string } {
  const reference = ({ group, version, plural }: Source) => ({ group, version, resource: plural });
  const { name = subject.plural, owns = [], resyncSeconds, status, finalize } = controller;
  const resources = { for: reference(subject), owns: owns.map(reference) };
  return { name, ...resources, ...{ finalizes: !!finalize, writesStatus: status, resyncSeconds } };
}
