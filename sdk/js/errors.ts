// How a hook refuses. Anything else that it throws fails the request with a 500, and is logged with its stack.

import { stringify } from "./json.ts";

export interface FieldError {
  field: string;
  reason: string;
  detail: string;
  value?: string;
}

/** What is wrong with an object's fields. A field is named by its path, such as `spec.ports[0].name`. */
export class Errors {
  /** @internal */
  readonly found: FieldError[] = [];

  /** The paths that have errors, in order. */
  fields(): string[] {
    return this.found.map((error) => error.field);
  }

  /** The value is wrong. */
  invalid(field: string, value: unknown, detail: string): void {
    this.found.push({ field, reason: "FieldValueInvalid", detail, value: stringify(value) });
  }

  /** The field must be set. */
  required(field: string, detail = ""): void {
    this.found.push({ field, reason: "FieldValueRequired", detail });
  }

  /** The field may not be set, or not be changed. */
  forbidden(field: string, detail: string): void {
    this.found.push({ field, reason: "FieldValueForbidden", detail });
  }

  /** The value is there twice. */
  duplicate(field: string, value: unknown): void {
    this.found.push({ field, reason: "FieldValueDuplicate", detail: "", value: stringify(value) });
  }
}

/** A 422, from a hook that is not handed an {@link Errors}. */
export class Invalid extends Error {
  constructor(readonly errors: Errors) {
    super(errors.fields().join(", "));
  }

  /** About one field. From a conversion, it says that the other version has no form for the value. */
  static at(field: string, value: unknown, detail: string): Invalid {
    const errors = new Errors();
    errors.invalid(field, value, detail);
    return new Invalid(errors);
  }
}

/** A field that its type cannot hold. */
export class Unreadable extends Invalid {
  constructor(field: string, value: unknown, detail: string) {
    super(new Errors());
    this.errors.found.push({ field, reason: "Unreadable", detail, value: stringify(value) });
    this.message = `${field}: ${stringify(value)}: ${detail}`;
  }
}

/** A refusal, with an HTTP status from 400 to 499. */
export class Denied extends Error {
  constructor(
    message: string,
    readonly code = 403,
  ) {
    super(message);
  }
}

/** Other objects could not be read. `not-served` is not the same as there being no objects. */
export class ReadError extends Error {
  constructor(
    readonly problem: "not-served" | "forbidden" | "invalid" | "unavailable",
    message: string,
  ) {
    super(message);
  }
}

/** The server has refused a controller's call. `reason` is such as `NotFound` or `AlreadyExists`. */
export class ApiError extends Error {
  constructor(
    readonly code: number,
    readonly reason: string,
    message: string,
  ) {
    super(message);
  }
}

/** There is no response, or no successful one. After `failed`, the peer may have acted on the request. */
export class HttpError extends Error {
  constructor(
    readonly problem: "forbidden" | "invalid" | "failed",
    message: string,
  ) {
    super(message);
  }
}
