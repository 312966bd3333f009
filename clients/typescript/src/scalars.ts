/**
 * The MessagePack values that hold no others.
 *
 * No library does this, so that the package has no dependency: `slotdb gateway` serves it, and is built without npm.
 */
import { viewOf } from "./bytes.js";

export const EXT_TIMESTAMP = -1;

export class Extension {
  constructor(readonly type: number, readonly data: Uint8Array) {}
}

export type Scalar = null | boolean | number | bigint | string | Uint8Array | Extension;

const FIXED_EXTENSION_SIZES = [1, 2, 4, 8, 16];
const utf8Encoder = new TextEncoder();
const utf8Decoder = new TextDecoder("utf-8", { ignoreBOM: true }); // a byte order mark is part of the text

/** Appends each value in its shortest form. */
export class Packer {
  #buffer = new Uint8Array(64); // V8 allocates up to this size cheaply
  #size = 0;

  get packed(): Uint8Array {
    return this.#buffer.subarray(0, this.#size);
  }

  /** A number is packed as an integer if it is a safe one. A bigint must fit in 64 bits. */
  scalar(value: Scalar): void {
    if (value === null) this.#head(0xc0);
    else if (typeof value === "boolean") this.#head(value ? 0xc3 : 0xc2);
    else if (typeof value === "string") this.#text(utf8Encoder.encode(value));
    else if (value instanceof Extension) this.#extension(value);
    else if (value instanceof Uint8Array) this.#sized(0xc4, value.length).raw(value);
    else if (typeof value === "bigint" || (Number.isSafeInteger(value) && !Object.is(value, -0))) this.#integer(value);
    else this.float(value);
  }

  float(value: number): void {
    viewOf(this.#head(0xcb).#claim(8)).setFloat64(0, value);
  }

  /** The header of an array of `count` items, or of a map of `count` pairs. */
  container(kind: "array" | "map", count: number): void {
    const [short, long] = kind === "array" ? [0x90, 0xdc] : [0x80, 0xde];
    if (count < 16) this.#head(short | count);
    else if (count < 2 ** 16) this.#head(long, count, 2);
    else this.#head(long + 1, count, 4);
  }

  raw(bytes: Uint8Array): void {
    this.#reserve(bytes.length);
    this.#buffer.set(bytes, this.#size);
    this.#size += bytes.length;
  }

  #integer(value: number | bigint): void {
    if (value >= 2 ** 32 || value < -(2 ** 31)) {
      viewOf(this.#head(value > 0 ? 0xcf : 0xd3).#claim(8)).setBigInt64(0, BigInt(value));
      return;
    }
    const small = Number(value);
    if (small >= 128) this.#sized(0xcc, small);
    else if (small >= -32) this.#head(small);
    else if (small >= -(2 ** 7)) this.#head(0xd0, small, 1);
    else if (small >= -(2 ** 15)) this.#head(0xd1, small, 2);
    else this.#head(0xd2, small, 4);
  }

  #text(utf8: Uint8Array): void {
    (utf8.length < 32 ? this.#head(0xa0 | utf8.length) : this.#sized(0xd9, utf8.length)).raw(utf8);
  }

  #extension({ type, data }: Extension): void {
    const fixed = FIXED_EXTENSION_SIZES.indexOf(data.length);
    (fixed < 0 ? this.#sized(0xc7, data.length) : this.#head(0xd4 + fixed)).#head(type).raw(data);
  }

  /** For the three formats from `first` on, which hold a number in one, two and four bytes. */
  #sized(first: number, number: number): this {
    const step = number < 2 ** 8 ? 0 : number < 2 ** 16 ? 1 : 2;
    return this.#head(first + step, number, 1 << step);
  }

  #head(format: number, number = 0, width = 0): this {
    this.#reserve(1 + width);
    this.#buffer[this.#size++] = format;
    for (let shift = 8 * (width - 1); shift >= 0; shift -= 8) this.#buffer[this.#size++] = number >>> shift;
    return this;
  }

  #claim(count: number): Uint8Array {
    this.#reserve(count);
    return this.#buffer.subarray(this.#size, this.#size += count);
  }

  #reserve(count: number): void {
    if (this.#size + count <= this.#buffer.length) return;
    const larger = new Uint8Array(Math.max(this.#size + count, 4 * this.#size));
    larger.set(this.#buffer);
    this.#buffer = larger;
  }
}

/** The scalar whose first byte is `format`. The result shares no memory with `payload`. */
export function readScalar(format: number, payload: Uint8Array): Scalar {
  if (format < 0x80) return format;
  if (format >= 0xe0) return format - 0x100;
  if (format < 0xc0 || format >= 0xd9) return utf8Decoder.decode(payload);
  if (format <= 0xc3) return format === 0xc0 ? null : format === 0xc3;
  if (format <= 0xc6) return new Uint8Array(payload);
  if (format <= 0xc9 || format >= 0xd4) {
    return new Extension(viewOf(payload).getInt8(0), new Uint8Array(payload.subarray(1)));
  }
  if (format <= 0xcb) return format === 0xca ? viewOf(payload).getFloat32(0) : viewOf(payload).getFloat64(0);
  const isSigned = format >= 0xd0;
  if (payload.length < 8) {
    return payload.reduce((number, byte) => 256 * number + byte, isSigned && payload[0] >= 0x80 ? -1 : 0);
  }
  const large = isSigned ? viewOf(payload).getBigInt64(0) : viewOf(payload).getBigUint64(0);
  return Number.isSafeInteger(Number(large)) ? Number(large) : large;
}

/** MessagePack has three forms: 32 bits of seconds; 30 bits of nanoseconds and 34 of seconds; and 32 and 64. */
export function timestamp(seconds: number, nanoseconds: number): Extension {
  const data = new Uint8Array(12);
  const view = viewOf(data);
  if (seconds < 0 || seconds >= 2 ** 34) {
    view.setUint32(0, nanoseconds);
    view.setBigInt64(4, BigInt(seconds));
    return new Extension(EXT_TIMESTAMP, data);
  }
  view.setBigUint64(4, BigInt(nanoseconds) << 34n | BigInt(seconds));
  return new Extension(EXT_TIMESTAMP, data.subarray(view.getUint32(4) === 0 ? 8 : 4));
}

export function readTimestamp(data: Uint8Array): [seconds: number, nanoseconds: number] {
  const view = viewOf(data);
  if (data.length === 4) return [view.getUint32(0), 0];
  if (data.length === 8) return [Number(BigInt.asUintN(34, view.getBigUint64(0))), view.getUint32(0) >>> 2];
  if (data.length === 12) return [Number(view.getBigInt64(4)), view.getUint32(0)];
  throw new RangeError(`a timestamp cannot have ${data.length} bytes`);
}
