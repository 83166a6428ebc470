export const QUANTITY = "^[+-]?([0-9]+(\\.[0-9]*)?|\\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$";

const SYNTAX = new RegExp(QUANTITY);
const ONE = 10n ** 9n;
const BINARY = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/** No other SDK has room for more. */
const LARGEST = 2n ** 127n;

type Amount = Quantity | string | number | bigint;

function nanosOf(text: string): bigint {
  const parts = SYNTAX.exec(text);
  if (!parts) throw new RangeError("must be a quantity, such as 10Gi or 500m");
  const [whole = "", fraction = ""] = (parts[1] ?? "").split(".");
  const suffix = parts[3] ?? "";
  const digits = BigInt(whole + fraction) * 1024n ** BigInt(Math.max(0, BINARY.indexOf(suffix)));
  const power = DECIMAL.includes(suffix) ? 3 * DECIMAL.indexOf(suffix) : 9 + (Number(suffix.slice(1)) || 0);
  // Beyond these, the result is a billionth or too large all the same.
  const exponent = Math.max(-text.length - 40, Math.min(power - fraction.length, 40));
  const scale = 10n ** BigInt(Math.abs(exponent));
  const size = exponent >= 0 ? digits * scale : (digits + scale - 1n) / scale;
  if (size >= LARGEST) throw new RangeError("must be a quantity of at most 1e29");
  return text.startsWith("-") ? -size : size;
}

/**
 * An amount, such as `new Quantity("10Gi")` or `new Quantity("500m")`. It is exact to a billionth.
 * `<` and `>` compare quantities to 15 digits, and {@link compare} does so exactly.
 */
export class Quantity {
  private written: string | number | bigint;
  private nanos: bigint;
  private isBinary: boolean;

  constructor(amount: Amount = 0) {
    this.written = amount instanceof Quantity ? amount.written : amount;
    this.nanos = nanosOf(String(this.written));
    this.isBinary = String(this.written).endsWith("i");
  }

  static sum(all: Iterable<Amount>): Quantity {
    return [...all].reduce<Quantity>((total, amount) => total.add(amount), new Quantity());
  }

  private with(nanos: bigint): Quantity {
    const isBinary = this.isBinary && nanos % ONE === 0n && (nanos < 0 ? -nanos : nanos) >= 1024n * ONE;
    const [base, suffixes] = isBinary ? [1024n, BINARY] : [1000n, DECIMAL];
    let [number, step] = [isBinary ? nanos / ONE : nanos, 0];
    for (; number % base === 0n && step + 1 < suffixes.length; step++) number /= base;
    const other = new Quantity();
    [other.written, other.nanos, other.isBinary] = [nanos ? `${number}${suffixes[step]}` : "0", nanos, this.isBinary];
    return other;
  }

  add(amount: Amount): Quantity {
    const other = operand(amount);
    return (this.nanos ? this : other).with(this.nanos + other.nanos);
  }

  subtract(amount: Amount): Quantity {
    return this.add(operand(amount).times(-1));
  }

  /** `factor` is an integer. */
  times(factor: number | bigint): Quantity {
    return this.with(this.nanos * BigInt(factor));
  }

  /** Negative if this is less than `amount`, 0 if it is the same, and positive if it is more. */
  compare(amount: Amount): number {
    return Math.sign(Number(this.nanos - operand(amount).nanos));
  }

  equals(amount: Amount): boolean {
    return this.compare(amount) === 0;
  }

  /** In whole units, rounded away from zero. */
  value(): number {
    return this.inUnitsOf(ONE);
  }

  /** In thousandths, rounded away from zero. */
  milliValue(): number {
    return this.inUnitsOf(ONE / 1000n);
  }

  private inUnitsOf(unit: bigint): number {
    return Number(this.nanos / unit) + Math.sign(Number(this.nanos % unit));
  }

  toString(): string {
    return String(this.written);
  }

  toJSON(): string | number | bigint {
    return this.written;
  }

  [Symbol.toPrimitive](hint: string): string | number {
    if (hint === "default") throw new TypeError("a Quantity has no + or ==: use add, equals or a template string");
    return hint === "number" ? Number(this.nanos) / 1e9 : this.toString();
  }
}

function operand(amount: Amount): Quantity {
  return amount instanceof Quantity ? amount : new Quantity(amount);
}
