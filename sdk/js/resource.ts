// A kind's versions, and their hooks.

import { type Backend, describeBackend } from "./backend.ts";
import type { Errors } from "./errors.ts";
import type { OwnerReference } from "./k8s/index.ts";
import type { Request } from "./request.ts";
import type { Infer, Schema } from "./schema.ts";

export type { Request };

/** What a hook returns. Unlike plain `void`, it does not fit a function that returns a value or is `async`. */
export type Nothing = undefined | void;

export interface Metadata {
  name: string;
  namespace?: string;
  uid?: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  generateName?: string;
  resourceVersion?: string;
  deletionGracePeriodSeconds?: number;
  ownerReferences?: OwnerReference[];
}

/** An object of any kind. */
export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
}

/** The objects that a schema describes. */
export type ObjectOf<S> = Infer<S> & KubeObject;

/** A column of `kubectl get`. `cell` is a JSONPath, such as `.spec.size`, or computes the cell. */
export interface Column<T> {
  name: string;
  type: "string" | "integer" | "number" | "boolean" | "date";
  cell: string | ((object: T) => unknown);
  description?: string;
  /** Shows only with `-o wide`. */
  wide?: boolean;
}

export interface Subresource<T> {
  /** By default, `create`. */
  verbs?: ("get" | "create" | "update")[];
  description?: string;
  /** A change to the object is validated and stored. If it returns nothing, the client gets the object. */
  handle(object: T, body: unknown, request: Request): unknown;
}

export interface VersionOptions<Body, T = Body & KubeObject> {
  version: string;
  schema: Schema<Body>;
  /** Whether `status` is written through `/status`, and only there. */
  status?: boolean;
  scale?: { specReplicasPath: string; statusReplicasPath: string; labelSelectorPath?: string };
  /** The warning to send with every request. */
  deprecated?: string;
  served?: boolean;
  columns?: Column<T>[];
  /** Fields that selectors may name: paths, or names with what computes their values. */
  selectable?: (string | { name: string; values(object: T): string[] })[];
  subresources?: Record<string, Subresource<T>>;
  /** Fills in defaults, in requests and in stored objects as they are read. It cannot read other objects. */
  defaults?(object: T): Nothing;
  /** Sets what the server, not the client, decides. There is no `old` on a create. */
  prepare?(object: T, old: T | undefined, request: Request): Nothing;
  /** Checks a create or an update. Everything added to `errors` goes to the client together. */
  validate?(object: T, old: T | undefined, request: Request, errors: Errors): Nothing;
  /** May refuse a delete, by throwing `Denied`. */
  validateDelete?(object: T, request: Request): Nothing;
}

export interface Names {
  group: string;
  kind: string;
  plural: string;
  singular?: string;
  /** False for a cluster-scoped kind. */
  namespaced?: boolean;
  shortNames?: string[];
  categories?: string[];
}

export interface Conversion<Body, Hub> {
  toHub(object: Body & KubeObject): Hub;
  fromHub(object: Hub & KubeObject): Body;
  /** Stores objects in this version, not in the hub. */
  stored?: boolean;
}

export type Version = VersionOptions<object> & Partial<Conversion<object, object>> & { hooksFrom?: string };

/** A kind in all its versions. The first is the hub, which the others convert to and from. */
export class Api<Hub extends object> {
  /** @internal */
  readonly versions: Version[];
  /** @internal */
  backend?: Backend<object>;

  constructor(readonly names: Names & VersionOptions<Hub>) {
    this.versions = [names as unknown as Version];
  }

  /**
   * Serves another version. A write through it must pass the hub's schema and hooks as well as its own, unless
   * `hubRules` is false.
   */
  spoke<Body extends object>(
    options: VersionOptions<Body> & Conversion<NoInfer<Body>, Hub> & { hubRules?: boolean },
  ): this {
    const hooksFrom = options.hubRules === false ? options.version : this.names.version;
    this.versions.push({ ...(options as unknown as Version), hooksFrom });
    return this;
  }

  /** Serves another version that has only its own hooks. Prefer {@link spoke}. */
  version<Body extends object>(options: VersionOptions<Body> & Conversion<NoInfer<Body>, Hub>): this {
    this.versions.push(options as unknown as Version);
    return this;
  }

  /** Stores nothing: the objects come, in the hub's version, from these hooks. */
  computed(backend: Backend<Hub>): this {
    this.backend = backend as unknown as Backend<object>;
    return this;
  }

  manifest(): unknown {
    const { group, kind, plural, singular, shortNames, categories, namespaced = true } = this.names;
    const hasSpokeStored = !this.backend && this.versions.some((version) => version.stored);
    return {
      group,
      scope: namespaced ? "Namespaced" : "Cluster",
      names: { kind, plural, singular, shortNames, categories },
      computed: this.backend && describeBackend(this.backend),
      versions: this.versions.map((version, index) =>
        describe(version, hasSpokeStored ? !!version.stored : index === 0),
      ),
    };
  }
}

function describe(own: Version, storage: boolean): unknown {
  const hooks = {
    defaults: own.defaults,
    prepare: own.prepare,
    validate: own.validate,
    "validate-delete": own.validateDelete,
  };
  const custom = Object.entries(own.subresources ?? {}).map(([name, { verbs = ["create"], description }]) => ({
    name,
    verbs,
    description,
  }));
  return {
    name: own.version,
    served: own.served ?? true,
    storage,
    deprecated: own.deprecated !== undefined,
    deprecationWarning: own.deprecated,
    schema: { openAPIV3Schema: own.schema.json },
    subresources: { status: own.status ? {} : undefined, scale: own.scale, custom },
    additionalPrinterColumns: own.columns?.map(({ name, type, cell, description, wide }) => ({
      name,
      type,
      description,
      jsonPath: typeof cell === "string" ? cell : "",
      priority: wide ? 1 : 0,
    })),
    selectableFields: own.selectable?.map((field) =>
      typeof field === "string" ? { jsonPath: field } : { name: field.name },
    ),
    hooks: Object.entries(hooks).flatMap(([name, hook]) => (hook ? [name] : [])),
    hooksFrom: own.hooksFrom,
    checksType: own.schema.read !== undefined,
  };
}
