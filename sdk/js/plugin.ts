import { type Controller, describeController } from "./controller.ts";
import { host, type Objects } from "./host.ts";
import { parse, stringify } from "./json.ts";
import { Api, type KubeObject, type Names, type Nothing, type Request, type VersionOptions } from "./resource.ts";
import type { Keywords, Schema } from "./schema.ts";

/** Writes that a policy sees. `*` stands for all, the core group is `""`, and a subresource is `plural/name`. */
export interface Rule {
  group: string;
  resource: string;
  /** By default, all that the policy has hooks for. */
  operations?: ("CREATE" | "UPDATE" | "DELETE")[];
  /** The host converts objects to this version, whichever the client wrote in. */
  version?: string;
  /** Does not count a write to `/scale` as an update of its object. */
  withoutScale?: boolean;
}

/** Admission for any resource. A hook refuses by throwing `Denied` or `Invalid`. */
export interface Policy<T = KubeObject> {
  rules: Rule[];
  /** The part of the objects that the hooks need. Its quantities, times and durations reach them as such. */
  schema?: Schema<Omit<T, keyof KubeObject>>;
  /** May change or refuse a create or an update. There is no `old` on a create. */
  mutate?(object: T, old: T | undefined, request: Request): Nothing;
  /** May refuse a create or an update, which nothing will change afterwards. */
  validate?(object: T, old: T | undefined, request: Request): Nothing;
  /** May refuse a delete. */
  validateDelete?(object: T, request: Request): Nothing;
}

/** Everything that a plugin offers and asks for. */
export class Plugin<Config = Record<string, never>> {
  /** @internal */
  readonly apis: Api<object>[] = [];
  /** @internal */
  readonly policies: { policy: Policy; includesScale?: boolean }[] = [];
  /** @internal */
  readonly definers: ((config: Config) => void)[] = [];
  /** @internal */
  readonly controllers: { told: { name: string }; schema?: Schema<unknown>; hooks: Controller }[] = [];
  private readonly grants: object[] = [];
  private readonly roles: object[] = [];

  constructor(
    readonly name: string,
    readonly version: string,
    private readonly configSchema: Schema<Config> = { json: { type: "object" } },
  ) {}

  /** The operator's settings, with the defaults of their fields. Call it in a hook, not as the module loads. */
  config(): Config {
    const settings = withDefaults(parse(stringify(this.configSchema.json)), parse(host.config()));
    try {
      return (this.configSchema.read?.(settings, "") ?? settings) as Config;
    } catch (error) {
      // The host would take that for a fault of the hook's object.
      throw new Error(`the config is invalid: ${(error as Error).message}`);
    }
  }

  /**
   * Takes a function of the config, which adds the kinds, policies and grants that depend on it.
   * It runs again for each request, so keep it short. In a test, call it yourself.
   */
  configure(define: (config: Config) => void): void {
    this.definers.push(define);
  }

  /** Serves a kind. Add more versions to what it returns. */
  serve<Hub extends object>(options: Names & VersionOptions<Hub>): Api<Hub> {
    const api = new Api(options);
    this.apis.push(api as unknown as Api<object>);
    return api;
  }

  /**
   * Judges writes. `T` is the part of the objects that the hooks need. A write to `/scale` counts as an update, and the
   * policy sees the object that it yields. Several policies run in the order in which they were added.
   */
  enforce<T = KubeObject>(policy: Policy<T>): void {
    this.policies.push({ policy: policy as unknown as Policy, includesScale: true });
  }

  /** As {@link enforce}, but a write to `/scale` is seen only by a rule on `plural/scale`, and as a Scale. */
  admit<T = KubeObject>(policy: Policy<T>): void {
    this.policies.push({ policy: policy as unknown as Policy });
  }

  /** Asks for permission to read a resource. `*` stands for all. A plugin can always read its own. */
  reads(group: string, resource: string): void {
    this.grants.push({ group, resource });
  }

  /**
   * Asks for permission to use RBAC's `verbs` on a resource, or on `plural/subresource`. A controller needs this
   * only for what it writes with the client. With no `namespaces`, it asks for all. With `names`, it asks for only
   * those objects, and the verbs may not read.
   */
  may(verbs: string[], group: string, resource: string, only: { namespaces?: string[]; names?: string[] } = {}): void {
    this.grants.push({ group, resource, verbs, namespaces: only.namespaces, resourceNames: only.names });
  }

  /**
   * Offers to let the users of a role use RBAC's `verbs` on one of the plugin's own resources, or on
   * `plural/subresource`. `edit` includes `view`, and `admin` includes both.
   */
  lets(role: "admin" | "edit" | "view", verbs: string[], group: string, resource: string): void {
    this.roles.push({ role, group, resource, verbs });
  }

  /** Has the host run a controller for one of the plugin's kinds, in its hub, or for any other resource. */
  run<T extends object>(subject: Api<T> | Objects<T>, controller: Controller<NoInfer<T> & KubeObject>): void {
    const source = subject instanceof Api ? subject.names : subject;
    const hooks = controller as unknown as Controller;
    this.controllers.push({ told: describeController(source, hooks), schema: source.schema, hooks });
  }

  /** What the host is told. */
  manifest(): unknown {
    const { name, version, grants, roles } = this;
    const resources = this.apis.map((api) => api.manifest());
    return {
      name,
      version,
      grants,
      roles,
      resources,
      controllers: this.controllers.map(({ told }) => told),
      configSchema: this.configSchema.json,
      admission: this.policies.flatMap(({ policy, includesScale }, index) => rules(policy, index, includesScale)),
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

function rules(policy: Policy, index: number, includesScale?: boolean): unknown[] {
  const uses = [
    { phase: "mutate", hook: policy.mutate, handled: ["CREATE", "UPDATE"] },
    { phase: "validate", hook: policy.validate, handled: ["CREATE", "UPDATE"] },
    { phase: "validate", hook: policy.validateDelete, handled: ["DELETE"] },
  ];
  const named = policy.rules.flatMap((rule) => rule.operations ?? []);
  const missing = named.find((operation) => !uses.some(({ hook, handled }) => hook && handled.includes(operation)));
  if (missing) throw new Error(`a rule names ${missing}, and the policy has no hook for that`);
  const all = uses.flatMap(({ phase, hook, handled }) =>
    (hook ? policy.rules : []).map(({ group, resource, version = "*", operations, withoutScale }) => ({
      phase,
      operations: (operations ?? handled).filter((operation) => handled.includes(operation)),
      apiGroups: [group],
      apiVersions: [version],
      resources: [resource],
      policy: index,
      includesScale: withoutScale ? false : includesScale,
    })),
  );
  return all.filter((rule) => rule.operations.length > 0);
}
