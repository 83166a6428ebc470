import { type Action, host, Objects, type Query, typed } from "./host.ts";
import { parseTime } from "./k8s/time.ts";
import type { KubeObject } from "./resource.ts";
import type { Schema } from "./schema.ts";

export interface Facts {
  user: string;
  userUid: string;
  groups: string[];
  extra: Record<string, string[]>;
  /** The verb that was authorized, such as `patch`. */
  verb: string;
  operation: "CREATE" | "UPDATE" | "DELETE" | "CONNECT";
  group: string;
  version: string;
  plural: string;
  kind: string;
  subresource: string;
  namespace: string;
  name: string;
  dryRun: boolean;
  /** When the request arrived, in RFC 3339. */
  time: string;
}

/** The request that a hook is serving. */
export interface Request extends Facts {
  /** Sends the client a warning, whether or not the request succeeds. */
  warn(message: string): void;
  /** When the request arrived. */
  now(): Date;
  /** Whether the request's user may do this. If there is no answer, it throws a `ReadError`. */
  can(action: Action): boolean;
  /** As {@link can}, for many actions at once, which is far quicker behind a cluster. */
  canEach(actions: Action[]): boolean[];
  /**
   * Makes a rule over several objects hold. Of two writes that name the same guard, one is stored, and then the
   * other's hooks run again. {@link siblings} and {@link isTaken} name guards of their own.
   */
  guard(name: string): void;
  /** The other objects of the request's resource in its namespace, under a guard. This is what a quota adds up. */
  siblings<T = object>(schema?: Schema<T>): (T & KubeObject)[];
  /**
   * Whether another object of the request's resource, in any namespace, has this value in a selectable field.
   * It asks under a guard, so two writes cannot both be told that the value is free.
   */
  isTaken(field: string, value: string): boolean;
  /** The other objects of the request's resource that match, under a guard that is the query's own. */
  others<T = object>(query: Query, schema?: Schema<T>): (T & KubeObject)[];
}

export function requestOf(facts: Facts, warn: (message: string) => void): Request {
  const { group, version, plural, namespace, name } = facts;

  function others<T>(query: Query, schema?: Schema<T>): (T & KubeObject)[] {
    const fields = Object.entries(query.fields ?? {}).sort();
    host.guard(JSON.stringify([group, plural, query.namespace ?? "", query.labels ?? "", fields]));
    const found = new Objects(group, version, plural).list(query);
    const rest = found.filter(({ metadata }) => metadata.name !== name || (metadata.namespace ?? "") !== namespace);
    return rest.map((object) => typed(object, schema) as T & KubeObject);
  }

  return {
    ...facts,
    warn: (message) => warn(String(message)),
    now: () => parseTime(facts.time),
    can: (action) => host.checkAccess([action])[0] === true,
    canEach: (actions) => host.checkAccess(actions),
    guard: (own) => host.guard(String(own)),
    siblings: (schema) => others({ namespace }, schema),
    isTaken: (field, value) => others({ fields: { [field.replace(/^\./, "")]: String(value) } }).length > 0,
    others,
  };
}
