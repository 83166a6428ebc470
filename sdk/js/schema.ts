// Builders of structural schemas, from which TypeScript infers the objects' types.

import { Unreadable } from "./errors.ts";

/** OpenAPI keywords, as a CRD has them: `description`, `default`, `minimum`, `x-kubernetes-validations` and so on. */
export type Keywords = Record<string, unknown>;

export interface Schema<T> {
  readonly json: Keywords;
  readonly isOptional?: boolean;
  /** Carries the type, and is never set. */
  readonly type?: T;
  /** Turns the text of quantities, times and durations into values, in place. Most schemas have none. */
  readonly read?: Reader;
}

type Reader = (value: any, path: string) => unknown;

/** The type of the values that a schema describes. */
export type Infer<S> = S extends Schema<infer T> ? T : never;

export type Fields = Record<string, Schema<unknown>>;
type OptionalKeys<F> = { [K in keyof F]: F[K] extends { isOptional: true } ? K : never }[keyof F];
type Shape<F> = { [K in Exclude<keyof F, OptionalKeys<F>>]: Infer<F[K]> } & { [K in OptionalKeys<F>]?: Infer<F[K]> };

/** A keyword that is given as `null` is removed. */
function make<T>(base: Keywords, keywords?: Keywords, read?: Reader): Schema<T> {
  const json = Object.fromEntries(Object.entries({ ...base, ...keywords }).filter(([, value]) => value !== null));
  return { json, read };
}

function readParts(readerOf: (key: string) => Reader | undefined): Reader {
  return (value, path) => {
    for (const key of typeof value === "object" ? Object.keys(value) : []) {
      const inner = Array.isArray(value) ? `${path}[${key}]` : path ? `${path}.${key}` : key;
      const read = readerOf(key);
      if (read && value[key] !== null) value[key] = read(value[key], inner);
    }
    return value;
  };
}

/** @internal */
export function parsed<T>(parse: (text: string) => T, base: Keywords, keywords?: Keywords): Schema<T> {
  return make(base, keywords, (value, path) => {
    try {
      return parse(value);
    } catch (error) {
      throw new Unreadable(path, value, (error as Error).message);
    }
  });
}

/** A schema with more keywords, such as the description of one use of it. */
export const refine = <T>(schema: Schema<T>, keywords?: Keywords): Schema<T> =>
  make(schema.json, keywords, schema.read);

export const string = (keywords?: Keywords): Schema<string> => make({ type: "string" }, keywords);
export const integer = (keywords?: Keywords): Schema<number> => make({ type: "integer" }, keywords);
export const number = (keywords?: Keywords): Schema<number> => make({ type: "number" }, keywords);
export const boolean = (keywords?: Keywords): Schema<boolean> => make({ type: "boolean" }, keywords);

/** Any JSON, which is never pruned. */
export const unknown = (keywords?: Keywords): Schema<unknown> =>
  make({ "x-kubernetes-preserve-unknown-fields": true }, keywords);

/** One of these strings. */
export const oneOf = <const C extends string>(choices: readonly C[], keywords?: Keywords): Schema<C> =>
  make({ type: "string", enum: choices }, keywords);

export const array = <T>(items: Schema<T>, keywords?: Keywords): Schema<T[]> =>
  make({ type: "array", items: items.json }, keywords, items.read && readParts(() => items.read));

/** An object with any keys. */
export const record = <T>(values: Schema<T>, keywords?: Keywords): Schema<Record<string, T>> =>
  make({ type: "object", additionalProperties: values.json }, keywords, values.read && readParts(() => values.read));

/** A field that may be left out. One with a `default` may be too, but hooks always see it. */
export const optional = <T>(schema: Schema<T>): Schema<T> & { isOptional: true } => ({ ...schema, isOptional: true });

export function object<F extends Fields>(fields: F, keywords?: Keywords): Schema<Shape<F>> {
  const entries = Object.entries(fields);
  const properties = Object.fromEntries(entries.map(([name, field]) => [name, field.json]));
  const required = entries.filter(([, field]) => !field.isOptional && !("default" in field.json)).map(([name]) => name);
  const read = entries.some(([, field]) => field.read) ? readParts((name) => fields[name]?.read) : undefined;
  return make({ type: "object", properties, required: required.length > 0 ? required : null }, keywords, read);
}
