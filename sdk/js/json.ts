// JSON that keeps 64-bit integers: one that is too large for a number is a bigint.

interface SourceJson {
  parse(text: string, revive: (key: string, value: unknown, context: { source?: string }) => unknown): unknown;
  rawJSON(text: string): unknown;
}

const exact = JSON as unknown as SourceJson;

export function parse<T>(text: string): T {
  const keep = (_: string, value: unknown, { source = "" }: { source?: string }) =>
    /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? BigInt(source) : value;
  return (/\d{16}/.test(text) ? exact.parse(text, keep) : JSON.parse(text)) as T;
}

export function stringify(value: unknown): string {
  try {
    return JSON.stringify(value);
  } catch {
    // A replacer is slow, and is rarely needed.
    return JSON.stringify(value, (_, inner) => (typeof inner === "bigint" ? exact.rawJSON(String(inner)) : inner));
  }
}

// A component and Node.js both have these, and TypeScript's plain library does not know of them.
declare const TextEncoder: new () => { encode(text: string): Uint8Array };
declare const TextDecoder: new () => { decode(bytes: Uint8Array): string };

export const encode = (text: string): Uint8Array => new TextEncoder().encode(text);
export const decode = (bytes: Uint8Array): string => new TextDecoder().decode(bytes);
