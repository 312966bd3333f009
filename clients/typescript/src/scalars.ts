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
const SLAB_BYTES = 1 << 16;
const SHORT_TEXT = 32; // below this, a loop over ASCII is quicker than a call of the encoder or the decoder
const LONE_SURROGATE = /\p{Surrogate}/u;
const utf8Encoder = new TextEncoder();
const utf8Decoder = new TextDecoder("utf-8", { ignoreBOM: true }); // a byte order mark is part of the text

/**
 * Appends each value in its shortest form. A buffer costs more to make than a request to pack, so many messages are
 * cut from one.
 */
export class Packer {
  #memory = new ArrayBuffer(0);
  #buffer = new Uint8Array(this.#memory);
  #view = new DataView(this.#memory);
  #start = 0;
  #end = 0;

  /** The bytes appended since the last `take`. */
  get size(): number {
    return this.#end - this.#start;
  }

  /** What was appended since the last `take`. Those bytes never change. */
  take(): Uint8Array {
    const taken = new Uint8Array(this.#memory, this.#start, this.size);
    this.#start = this.#end;
    if (this.#buffer.length > SLAB_BYTES) this.#moveTo(0);
    return taken;
  }

  /** A number is packed as an integer if it is a safe one. A bigint must fit in 64 bits. */
  scalar(value: Scalar): void {
    if (value === null) this.#head(0xc0);
    else if (typeof value === "boolean") this.#head(value ? 0xc3 : 0xc2);
    else if (typeof value === "string") this.text(value);
    else if (value instanceof Extension) this.#extension(value);
    else if (value instanceof Uint8Array) this.#sized(0xc4, value.length).raw(value);
    else if (typeof value === "bigint" || (Number.isSafeInteger(value) && !Object.is(value, -0))) this.#integer(value);
    else this.float(value);
  }

  float(value: number): void {
    const offset = this.#head(0xcb).#claim(8);
    this.#view.setFloat64(offset, value);
  }

  text(text: string): void {
    if (text.length < SHORT_TEXT && this.#ascii(text)) return;
    if (LONE_SURROGATE.test(text)) {
      throw new TypeError("a string with half of a surrogate pair is not Unicode text, and cannot be stored");
    }
    const utf8 = utf8Encoder.encode(text);
    (utf8.length < 32 ? this.#head(0xa0 | utf8.length) : this.#sized(0xd9, utf8.length)).raw(utf8);
  }

  /** The header of an array of `count` items, or of a map of `count` pairs. */
  container(kind: "array" | "map", count: number): void {
    const long = kind === "array" ? 0xdc : 0xde;
    if (count < 16) this.#head((kind === "array" ? 0x90 : 0x80) | count);
    else if (count < 2 ** 16) this.#head(long, count, 2);
    else this.#head(long + 1, count, 4);
  }

  raw(bytes: Uint8Array): void {
    this.#reserve(bytes.length);
    this.#buffer.set(bytes, this.#end);
    this.#end += bytes.length;
  }

  #integer(value: number | bigint): void {
    if (value >= 2 ** 32 || value < -(2 ** 31)) {
      const offset = this.#head(value > 0 ? 0xcf : 0xd3).#claim(8);
      this.#view.setBigInt64(offset, BigInt(value));
      return;
    }
    const small = Number(value);
    if (small >= 128) this.#sized(0xcc, small);
    else if (small >= -32) this.#head(small);
    else if (small >= -(2 ** 7)) this.#head(0xd0, small, 1);
    else if (small >= -(2 ** 15)) this.#head(0xd1, small, 2);
    else this.#head(0xd2, small, 4);
  }

  /** False, with nothing appended, if the short text is not ASCII. */
  #ascii(text: string): boolean {
    this.#reserve(1 + text.length);
    const buffer = this.#buffer;
    let end = this.#end;
    buffer[end++] = 0xa0 | text.length;
    for (let index = 0; index < text.length; index++) {
      const code = text.charCodeAt(index);
      if (code >= 0x80) return false;
      buffer[end++] = code;
    }
    this.#end = end;
    return true;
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
    this.#buffer[this.#end++] = format;
    for (let shift = 8 * (width - 1); shift >= 0; shift -= 8) this.#buffer[this.#end++] = number >>> shift;
    return this;
  }

  /** Gives the offset of `count` more bytes. */
  #claim(count: number): number {
    this.#reserve(count);
    return (this.#end += count) - count;
  }

  #reserve(count: number): void {
    if (this.#end + count > this.#buffer.length) this.#moveTo(Math.max(SLAB_BYTES, this.size + count, 2 * this.size));
  }

  #moveTo(capacity: number): void {
    const kept = this.#buffer.subarray(this.#start, this.#end);
    this.#memory = new ArrayBuffer(capacity);
    this.#buffer = new Uint8Array(this.#memory);
    this.#view = new DataView(this.#memory);
    this.#buffer.set(kept);
    this.#start = 0;
    this.#end = kept.length;
  }
}

function readText(bytes: Uint8Array, start: number, end: number): string {
  if (end - start < SHORT_TEXT) {
    const codes: number[] = [];
    for (let at = start; at < end && bytes[at] < 0x80; at++) codes.push(bytes[at]);
    if (codes.length === end - start) return String.fromCharCode(...codes);
  }
  return utf8Decoder.decode(bytes.subarray(start, end));
}

/** The scalar whose first byte is `format`, with its payload from `start` to `end`. It is a copy. */
export function readScalar(format: number, bytes: Uint8Array, start: number, end: number): Scalar {
  if (format < 0x80) return format;
  if (format >= 0xe0) return format - 0x100;
  if (format < 0xc0 || format >= 0xd9) return readText(bytes, start, end);
  if (format <= 0xc3) return format === 0xc0 ? null : format === 0xc3;
  const isSigned = format >= 0xd0;
  if (format >= 0xcc && format <= 0xd3 && end - start < 8) {
    let number = isSigned && bytes[start] >= 0x80 ? -1 : 0;
    for (let at = start; at < end; at++) number = 256 * number + bytes[at];
    return number;
  }
  const payload = bytes.subarray(start, end);
  if (format <= 0xc6) return new Uint8Array(payload);
  if (format <= 0xc9 || format >= 0xd4) {
    return new Extension(viewOf(payload).getInt8(0), new Uint8Array(payload.subarray(1)));
  }
  if (format <= 0xcb) return format === 0xca ? viewOf(payload).getFloat32(0) : viewOf(payload).getFloat64(0);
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
