// Requests from a controller or a backend to the hosts that the operator has allowed. Redirects are not followed.

import { HttpError } from "./errors.ts";
import { host } from "./host.ts";
import { decode, encode, parse, stringify } from "./json.ts";

export { HttpError };

export interface Options {
  headers?: Record<string, string>;
  body?: string | Uint8Array;
  /** Sets the body, and its content type. */
  json?: unknown;
  /** It can only shorten the operator's limit. */
  timeoutSeconds?: number;
}

/** A whole response, with any code. The names of its headers are in lower case. */
export class Response {
  constructor(
    readonly code: number,
    readonly headers: [string, string][],
    readonly body: Uint8Array,
  ) {}

  /** Throws unless the code is from 200 to 299. */
  successful(): this {
    if (this.code >= 200 && this.code < 300) return this;
    throw new HttpError("failed", `an HTTP request was answered with ${this.code}: ${this.text().slice(0, 200)}`);
  }

  text(): string {
    return decode(this.body);
  }

  json<T = unknown>(): T {
    return parse(this.text());
  }
}

/** Waits for the whole response. */
export function send(method: string, url: string, options: Options = {}): Response {
  const { headers = {}, body = "", json, timeoutSeconds } = options;
  const timeoutMilliseconds = timeoutSeconds && Math.min(Math.round(timeoutSeconds * 1000), 2 ** 32 - 1);
  const all = json === undefined ? headers : { "content-type": "application/json", ...headers };
  const sent = json === undefined ? body : stringify(json);
  const bytes = typeof sent === "string" ? encode(sent) : sent;
  const response = host.callHost({ method, url, headers: Object.entries(all), body: bytes, timeoutMilliseconds });
  return new Response(response.code, response.headers, response.body);
}
