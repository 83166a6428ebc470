// Where a computed resource's objects come from.

import type { LabelSelector } from "./k8s/selector.ts";
import type { Request } from "./request.ts";
import type { KubeObject, Metadata, Nothing } from "./resource.ts";

/** The objects that a client wants, so that a list can ask its source for fewer. */
export interface Selection {
  /** Every requirement is among its `matchExpressions`. */
  labels: Required<Pick<LabelSelector, "matchExpressions">>;
  /** The same as text. */
  labelSelector: string;
  /** The values that fields, such as `metadata.name`, must have. */
  fields: Record<string, string>;
}

/** An object may leave out its `apiVersion` and `kind`, and the name and the namespace of the request. */
export type Computed<Body> = Body & { metadata?: Partial<Metadata> };

/** The hooks may use `Objects`, `client` and `http`. Write only those that you need. */
export interface Backend<Body> {
  /** By default, every verb that the hooks can serve. */
  verbs?: string[];
  /**
   * Keeps answers this long. With 0, only requests that are in progress together share one. With `shared`, all users
   * get one answer, and `get` and `list` are not told who asks.
   */
  cache?: { seconds: number; shared?: boolean };
  /** How often a watch lists again, besides when something that the list read in the API has changed. */
  watchIntervalSeconds?: number;
  /** `list` applies the label selector in a way of its own, so the host is to drop nothing for its labels. */
  selectsLabels?: boolean;
  /** The object that the request names, if there is one. Without this, the host looks for it in the list. */
  get?(request: Request): Computed<Body> | undefined;
  /** The objects of `request.namespace`, or of all if that is empty. The host drops those that are not selected. */
  list?(request: Request, selection: Selection): Iterable<Computed<Body>>;
  /** Returns the object as a get would now give it. With no other hook, the resource is a review. */
  create?(object: Body & KubeObject, request: Request): Computed<Body>;
  /** Returns the object as a get would now give it. It serves patches too. */
  update?(object: Body & KubeObject, old: Body & KubeObject, request: Request): Computed<Body>;
  delete?(object: Body & KubeObject, request: Request): Nothing;
}

export function describeBackend<Body>(backend: Backend<Body>): unknown {
  const { verbs, cache, watchIntervalSeconds, selectsLabels } = backend;
  const hooks = (["get", "list", "create", "update", "delete"] as const).filter((hook) => backend[hook]);
  return { hooks, verbs, cache, watchIntervalSeconds, selectsLabels };
}
