/**
 * Write a Kubernetes API, an admission policy or a controller as a wasm-apiserver plugin.
 *
 * A plugin is a module, `plugin.ts` or `plugin.js`, whose default export is a {@link Plugin}. Objects are plain data,
 * so a hook never drops a field that its type does not know. Hooks are synchronous.
 */
export type { Backend, Computed, Selection } from "./backend.ts";
export type { Context, Controller, Outcome } from "./controller.ts";
export { ApiError, Denied, Errors, Invalid, ReadError } from "./errors.ts";
export { type Action, client, log, Objects, type Query } from "./host.ts";
export * as http from "./http.ts";
export * as k8s from "./k8s/index.ts";
export { Plugin, type Policy, type Rule } from "./plugin.ts";
export type { Column, KubeObject, Metadata, ObjectOf, Request, Subresource, VersionOptions } from "./resource.ts";
export { Api } from "./resource.ts";
export * as s from "./schema.ts";
export type { Infer } from "./schema.ts";
export * as testing from "./testing.ts";
