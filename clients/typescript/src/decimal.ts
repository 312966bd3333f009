/** Exact decimal numbers, for money. */

/** "up" is away from zero, and "down" towards it. */
export type Rounding = "halfUp" | "halfEven" | "halfDown" | "up" | "down" | "ceiling" | "floor";

/** A number must be a safe integer: one with a fraction has already been rounded to binary. */
export type DecimalLike = Decimal | string | bigint | number;

const DIGITS = /^([-+]?)(?=\.?\d)(\d*)\.?(\d*)(?:e([-+]?\d{1,4}))?$/i;
const MOST_PLACES = 100;

/** Whether a mode steps away from zero. `half` is negative, zero or positive as what is dropped is to one half. */
const STEPS_AWAY: Record<Rounding, (half: bigint, isNegative: boolean, isOdd: boolean) => boolean> = {
  halfUp: (half) => half >= 0n,
  halfEven: (half, _, isOdd) => half > 0n || (half === 0n && isOdd),
  halfDown: (half) => half > 0n,
  up: () => true,
  down: () => false,
  ceiling: (_, isNegative) => !isNegative,
  floor: (_, isNegative) => isNegative,
};

function sizeOf(number: bigint): bigint {
  return number < 0n ? -number : number;
}

function checkPlaces(places: number): void {
  if (!Number.isInteger(places) || places < 0 || places > MOST_PLACES) {
    throw new RangeError(`a Decimal takes from 0 to ${MOST_PLACES} places, not ${places}`);
  }
}

function textOf(units: bigint, places: number): string {
  const digits = sizeOf(units).toString().padStart(places + 1, "0");
  const point = digits.length - places;
  return `${units < 0n ? "-" : ""}${digits.slice(0, point)}${places > 0 ? "." : ""}${digits.slice(point)}`;
}

/** It keeps its places, so "19.90" stays "19.90". Its arithmetic has no limit, but the server stores 34 digits. */
export class Decimal {
  /** The digits without the point: 1990n for 19.90. */
  readonly units: bigint;
  /** How many digits follow the point. */
  readonly places: number;

  constructor(value: DecimalLike) {
    if (typeof value === "number" && !Number.isSafeInteger(value)) {
      throw new TypeError(`the number ${value} is not exact; write a Decimal's digits as a string, "${value}"`);
    }
    const match = DIGITS.exec(String(value));
    if (match === null) throw new RangeError(`"${String(value)}" is not a decimal number, such as -1234.50`);
    const [, sign, whole, fraction, exponent = "0"] = match;
    const places = fraction.length - Number(exponent);
    this.units = BigInt(sign + whole + fraction) * 10n ** BigInt(Math.max(-places, 0));
    this.places = Math.max(places, 0);
    Object.freeze(this);
  }

  /** From a count of small units: 1990n with 2 places is 19.90. */
  static fromUnits(units: bigint, places: number): Decimal {
    checkPlaces(places);
    return new Decimal(textOf(units, places));
  }

  plus(other: DecimalLike): Decimal {
    const right = new Decimal(other);
    const places = Math.max(this.places, right.places);
    return new Decimal(textOf(this.#unitsAt(places) + right.#unitsAt(places), places));
  }

  minus(other: DecimalLike): Decimal {
    return this.plus(new Decimal(other).negated());
  }

  times(other: DecimalLike): Decimal {
    const { units, places } = new Decimal(other);
    return new Decimal(textOf(this.units * units, this.places + places));
  }

  /** The quotient, rounded to just that many places. */
  dividedBy(other: DecimalLike, places: number, mode: Rounding = "halfUp"): Decimal {
    const right = new Decimal(other);
    checkPlaces(places);
    if (!Object.hasOwn(STEPS_AWAY, mode)) {
      throw new RangeError(`the mode of rounding must be one of ${Object.keys(STEPS_AWAY).join(", ")}`);
    }
    const dividend = sizeOf(this.units) * 10n ** BigInt(right.places + places);
    const divisor = sizeOf(right.units) * 10n ** BigInt(this.places);
    const isNegative = this.units < 0n !== right.units < 0n;
    let size = dividend / divisor;
    const rest = dividend % divisor;
    if (rest > 0n && STEPS_AWAY[mode](2n * rest - divisor, isNegative, size % 2n === 1n)) size++;
    return Decimal.fromUnits(isNegative ? -size : size, places);
  }

  round(places = 0, mode: Rounding = "halfUp"): Decimal {
    return this.dividedBy(1, places, mode);
  }

  negated(): Decimal {
    return new Decimal(textOf(-this.units, this.places));
  }

  abs(): Decimal {
    return this.units < 0n ? this.negated() : this;
  }

  /** An equal Decimal with no zeros at the end of its fraction. */
  trimmed(): Decimal {
    let { units, places } = this as Decimal;
    for (; places > 0 && units % 10n === 0n; places--) units /= 10n;
    return new Decimal(textOf(units, places));
  }

  compare(other: DecimalLike): -1 | 0 | 1 {
    const { units } = this.minus(other);
    return units < 0n ? -1 : units > 0n ? 1 : 0;
  }

  equals(other: DecimalLike): boolean {
    return this.compare(other) === 0;
  }

  /** The nearest number, which may be rounded. */
  toNumber(): number {
    return Number(this.toString());
  }

  toString(): string {
    return textOf(this.units, this.places);
  }

  toJSON(): string {
    return this.toString();
  }

  /** `a + b` would join two texts, and `a < b` compare them, so only a conversion to a string is allowed. */
  [Symbol.toPrimitive](hint: string): string {
    if (hint === "string") return this.toString();
    throw new TypeError("JavaScript's operators do not work on a Decimal; use plus, compare or toNumber");
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return `Decimal(${this.toString()})`;
  }

  #unitsAt(places: number): bigint {
    return this.units * 10n ** BigInt(places - this.places);
  }
}
