export const DURATION = "^[+-]?(0|(([0-9]+(\\.[0-9]*)?|\\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$";

const SYNTAX = new RegExp(DURATION);
const SECONDS: Record<string, number> = { h: 3600, m: 60, s: 1, ms: 1e-3, us: 1e-6, µs: 1e-6, μs: 1e-6, ns: 1e-9 };
const LONGEST_SECONDS = 2 ** 63 / 1e9;

/** Reads RFC 3339. The date is written back as it was read, unless it is changed. */
export function parseTime(text: string): Date {
  const time = new Date(text);
  const read = time.getTime();
  if (Number.isNaN(read)) throw new RangeError("must be a time, such as 2024-02-29T12:30:00Z");
  return Object.defineProperty(time, "toJSON", { value: () => (time.getTime() === read ? text : time.toISOString()) });
}

/** A length of time. `<` and `>` compare durations. */
export class Duration {
  readonly seconds: number;
  private readonly written?: string;

  /** From text such as `1h30m`, or from a number of seconds. */
  constructor(length: string | number) {
    if (typeof length === "number") {
      this.seconds = length;
      return;
    }
    const terms = [...length.matchAll(/([0-9.]+)([^0-9.]+)/g)];
    const size = terms.reduce((total, [, number, unit = ""]) => total + Number(number) * (SECONDS[unit] ?? NaN), 0);
    if (!SYNTAX.test(length) || size > LONGEST_SECONDS) {
      throw new RangeError("must be a duration of under 292 years, such as 1h30m");
    }
    [this.seconds, this.written] = [length.startsWith("-") ? -size : size, length];
  }

  valueOf(): number {
    return this.seconds;
  }

  /** As it was read, or else as Go writes it. */
  toString(): string {
    const size = Math.abs(this.seconds);
    const minutes = Math.floor(size / 60);
    const start = minutes >= 60 ? `${Math.floor(minutes / 60)}h${minutes % 60}m` : minutes ? `${minutes}m` : "";
    return this.written ?? `${this.seconds < 0 ? "-" : ""}${start}${(size % 60).toFixed(9).replace(/\.?0+$/, "")}s`;
  }

  toJSON(): string {
    return this.toString();
  }
}
