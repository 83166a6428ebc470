import * as config from "wasm-apiserver:plugin/config@1.0.0";
import { parse } from "./json.ts";
import { Api, type KubeObject, type Names, type Request, type VersionOptions } from "./resource.ts";
import type { Keywords, Schema } from "./schema.ts";

/** Writes that a policy sees. `*` stands for all, the core group is `""`, and a subresource is `plural/name`. */
export interface Rule {
  group: string;
  resource: string;
  /** By default, all that the policy has hooks for. */
  operations?: ("CREATE" | "UPDATE" | "DELETE")[];
  /** The host converts objects to this version, whichever the client wrote in. */
  version?: string;
}

/** Admission for any resource. A hook refuses by throwing `Denied` or `Invalid`. */
export interface Policy<T = KubeObject> {
  rules: Rule[];
  /** May change or refuse a create or an update. There is no `old` on a create. */
  mutate?(object: T, old: T | undefined, request: Request): undefined;
  /** May refuse a create or an update, which nothing will change afterwards. */
  validate?(object: T, old: T | undefined, request: Request): undefined;
  /** May refuse a delete. */
  validateDelete?(object: T, request: Request): undefined;
}

/** Everything that a plugin offers and asks for. */
export class Plugin<Config = Record<string, never>> {
  /** @internal */
  readonly apis: Api<object>[] = [];
  /** @internal */
  policy?: Policy;
  private readonly grants: { group: string; resource: string }[] = [];

  constructor(
    readonly name: string,
    readonly version: string,
    private readonly configSchema: Schema<Config> = { json: { type: "object" } },
  ) {}

  /** The operator's settings, with the defaults of their fields. Call it in a hook, not as the module loads. */
  config(): Config {
    return withDefaults(this.configSchema.json, parse(config.get())) as Config;
  }

  /** Serves a kind. Add more versions to what it returns. */
  serve<Hub extends object>(options: Names & VersionOptions<Hub>): Api<Hub> {
    const api = new Api(options);
    this.apis.push(api as unknown as Api<object>);
    return api;
  }

  /** Judges writes. `T` is the part of the objects that the hooks need. */
  admit<T = KubeObject>(policy: Policy<T>): void {
    if (this.policy) throw new Error("a plugin has at most one policy");
    this.policy = policy as unknown as Policy;
  }

  /** Asks the operator for leave to read a resource. `*` stands for all. A plugin can always read its own. */
  reads(group: string, resource: string): void {
    this.grants.push({ group, resource });
  }

  /** What the host is told. */
  manifest(): unknown {
    const { name, version, grants, policy } = this;
    const resources = this.apis.map((api) => api.manifest());
    return {
      name,
      version,
      grants,
      resources,
      configSchema: this.configSchema.json,
      admission: policy && rules(policy),
    };
  }
}

function withDefaults(schema: Keywords | undefined, value: unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => withDefaults(schema?.items as Keywords, item));
  if (typeof value !== "object" || value === null) return value;
  const fields = (schema?.properties ?? {}) as Record<string, Keywords>;
  const defaults = Object.entries(fields).flatMap(([name, field]) =>
    "default" in field ? [[name, field.default]] : [],
  );
  const filled = Object.entries({ ...Object.fromEntries(defaults), ...value });
  return Object.fromEntries(
    filled.map(([name, inner]) => [name, withDefaults(fields[name] ?? schema?.additionalProperties, inner)]),
  );
}

function rules(policy: Policy): unknown[] {
  const uses = [
    { phase: "mutate", hook: policy.mutate, handled: ["CREATE", "UPDATE"] },
    { phase: "validate", hook: policy.validate, handled: ["CREATE", "UPDATE"] },
    { phase: "validate", hook: policy.validateDelete, handled: ["DELETE"] },
  ];
  const named = policy.rules.flatMap((rule) => rule.operations ?? []);
  const missing = named.find((operation) => !uses.some(({ hook, handled }) => hook && handled.includes(operation)));
  if (missing) throw new Error(`a rule names ${missing}, and the policy has no hook for that`);
  const all = uses.flatMap(({ phase, hook, handled }) =>
    (hook ? policy.rules : []).map(({ group, resource, version = "*", operations }) => ({
      phase,
      operations: (operations ?? handled).filter((operation) => handled.includes(operation)),
      apiGroups: [group],
      apiVersions: [version],
      resources: [resource],
    })),
  );
  return all.filter((rule) => rule.operations.length > 0);
}
