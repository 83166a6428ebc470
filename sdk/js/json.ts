// JSON that keeps 64-bit integers. One too large for a number stays as its text, and is written back unchanged.

interface SourceJson {
  parse(text: string, revive: (key: string, value: unknown, context: { source?: string }) => unknown): unknown;
  rawJSON(text: string): unknown;
}

const exact = JSON as unknown as SourceJson;

export function parse<T>(text: string): T {
  const keep = (_: string, value: unknown, { source }: { source?: string }) =>
    source !== undefined && Number.isInteger(value) && !Number.isSafeInteger(value) ? exact.rawJSON(source) : value;
  return (/\d{16}/.test(text) ? exact.parse(text, keep) : JSON.parse(text)) as T;
}
