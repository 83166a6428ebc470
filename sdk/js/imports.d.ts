// The host's side of the WIT contract, as ComponentizeJS presents it.

declare module "wasm-apiserver:plugin/config@1.1.0" {
  export function get(): string;
}

declare module "wasm-apiserver:plugin/log@1.1.0" {
  export function write(level: string, message: string): void;
}

declare module "wasm-apiserver:plugin/objects@1.1.0" {
  type Name = { group: string; version: string; plural: string };
  type Query = { namespace: string; labelSelector: string; fieldSelector: string; limit: number; after: string };
  export function get(source: Name, namespace: string, name: string): string | undefined;
  export function list(source: Name, query: Query): { items: string[]; next: string };
  export function readable(): { name: Name; kind: string; namespaced: boolean }[];
}

declare module "wasm-apiserver:plugin/guards@1.1.0" {
  export function guard(name: string): void;
}

declare module "wasm-apiserver:plugin/access@1.1.0" {
  type Action = Record<"verb" | "group" | "plural" | "subresource" | "namespace" | "name", string>;
  export function check(actions: Action[]): ArrayLike<boolean>;
}

declare module "wasm-apiserver:plugin/client@1.1.0" {
  type Reply = { code: number; headers: [string, string][]; body: Uint8Array };
  export function send(method: string, path: string, headers: [string, string][], body: Uint8Array): Reply;
}

declare module "wasm-apiserver:plugin/http@1.1.0" {
  type Message = { headers: [string, string][]; body: Uint8Array };
  export function send(
    request: Message & { method: string; url: string; timeoutMilliseconds?: number },
  ): Message & { code: number };
}

declare const console: Record<"log" | "info" | "warn" | "error" | "debug", (...parts: unknown[]) => void>;
