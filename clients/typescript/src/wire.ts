/** JavaScript values to MessagePack and back. */
import { bytesAsKey, viewOf } from "./bytes.js";
import { Decimal } from "./decimal.js";
import { BadRequest } from "./errors.js";
import { readHeader } from "./frames.js";
import { EXT_TIMESTAMP, Extension, Packer, readScalar, readTimestamp, timestamp, type Scalar } from "./scalars.js";

/** What a reference leads to, by its extension type. */
export enum Kind { Object = 1, List = 3, Map = 4, Method = 5, Query = 8 }
const EXT_RESULT = 2;
const EXT_DECIMAL = 6;
const EXT_SIGNED = 7;
export const DEEPEST = 100; // far beyond what a server takes; stops a value that holds itself

/** The key of the function that gives a proxy's or a placeholder's wire form, for a Destination. */
export const AS_VALUE = Symbol("slotdb.value");

/** Where a value is sent. An id is valid only in its database, and an op's index only in its batch. */
export interface Destination {
  addresses: readonly string[];
  /** The transaction or the atomic pipeline. */
  batch?: object;
}

/** A stored object's id, which is never reused. */
export class Ref {
  /** `mac`, 32 hex digits, is what the role `call` needs beside the id. */
  constructor(readonly id: number, readonly kind = Kind.Object, readonly mac?: string) {}

  /** The form that JSON has in "@ref", and that `db.proxy` takes. */
  get portable(): number | string {
    return this.mac === undefined ? this.id : `${this.id}-${this.mac}`;
  }

  static fromText(text: string): Ref {
    const match = /^(\d{1,15})-([\da-f]{32})$/.exec(text);
    if (match === null) throw new TypeError(`${JSON.stringify(text)} is not the text of a reference`);
    return new Ref(Number(match[1]), Kind.Object, match[2]);
  }
}

function signedToExtension(id: number, mac: string): Extension {
  const view = new DataView(new ArrayBuffer(24));
  view.setBigUint64(0, BigInt(id));
  view.setBigUint64(8, BigInt(`0x${mac.slice(0, 16)}`));
  view.setBigUint64(16, BigInt(`0x${mac.slice(16)}`));
  return new Extension(EXT_SIGNED, new Uint8Array(view.buffer));
}

function signedFromExtension(data: Uint8Array): Ref {
  const view = viewOf(data);
  const hex = (offset: number): string => view.getBigUint64(offset).toString(16).padStart(16, "0");
  return new Ref(Number(view.getBigUint64(0)), Kind.Object, hex(8) + hex(16));
}

/** A proxy's reference, which knows the servers that it came from. */
export class HeldRef extends Ref {
  constructor({ id, kind, mac }: Ref, private readonly addresses: readonly string[]) {
    super(id, kind, mac);
  }

  [AS_VALUE](destination?: Destination): this {
    if (destination?.addresses.some((address) => this.addresses.includes(address)) !== false) return this;
    throw new TypeError(`the object @${this.id} is from ${this.addresses.join(",")}, and its id may be another ` +
      "object's here; if the database is the same, pass db.proxy(id)");
  }
}

/** The result of an earlier op of the same `txn`. */
export class ResultOf {
  constructor(readonly index: number) {}
}

/** A value that is sent many times, and packed once. */
export class Packed {
  readonly bytes: Uint8Array;

  constructor(raw: unknown) {
    this.bytes = pack(raw);
  }
}

/** A number to be stored as a float even if it is whole. */
export class Float {
  constructor(readonly value: number) {
    if (typeof value !== "number") throw new TypeError(`a Float holds a number, not ${kindOf(value)}`);
  }
}

/** A Date that also holds the nanoseconds beyond its milliseconds, so that it is stored back exactly. */
export class NanoDate extends Date {
  constructor(milliseconds: number, readonly nanoseconds: number) {
    super(milliseconds);
    if (!Number.isInteger(milliseconds) || !Number.isInteger(nanoseconds) || nanoseconds < 0 || nanoseconds >= 1e6) {
      throw new RangeError("a NanoDate takes whole milliseconds, and whole nanoseconds from 0 to 999,999");
    }
  }
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

/** Such as "a Set", for messages. */
export function kindOf(value: unknown): string {
  if (value == null) return String(value);
  if ((value as { [AS_VALUE]?: unknown })[AS_VALUE] !== undefined) return "a proxy";
  if (isPlainObject(value)) return "a plain object";
  const name = (value as { constructor?: { name: string } }).constructor?.name ?? "";
  if (name === "" || name === "Object") return "an object with a prototype";
  return `${/^[AEIO]/.test(name) ? "an" : "a"} ${name}`;
}

/** Refuses an object with more than `expected` properties, since the extra ones would not be sent. */
export function checkProperties(value: object, expected: number): void {
  for (const symbol of Object.getOwnPropertySymbols(value)) {
    if (Object.getOwnPropertyDescriptor(value, symbol)?.enumerable) throw new TypeError("a symbol cannot be a key");
  }
  if (Object.keys(value).length > expected) {
    throw new TypeError(`${kindOf(value)} with properties of its own cannot be stored; they would be lost`);
  }
}

/** A key's bytes, in a form that is the same for the keys that the database takes to be equal. */
function identityOf(key: unknown): string {
  return bytesAsKey(pack(mapLeaves(key, (leaf) => {
    if (leaf instanceof Decimal) {
      const shortest = leaf.trimmed();
      return shortest.places === 0 && BigInt.asIntN(64, shortest.units) === shortest.units ? shortest.units : shortest;
    }
    const value = leaf instanceof Float ? leaf.value : leaf;
    return Number.isInteger(value) && (value as number) >= -(2 ** 63) && (value as number) < 2 ** 63
      ? BigInt(value as number) : value;
  })));
}

/** Every entry, or an error. */
export function entriesOf(map: Map<unknown, unknown> | Record<string, unknown>): [unknown, unknown][] {
  const entries = map instanceof Map ? [...map] : Object.entries(map);
  checkProperties(map, map instanceof Map ? 0 : entries.length);
  const canCollide = entries.some(([key]) => typeof key === "object" || typeof key === "bigint");
  if (canCollide && new Set(entries.map(([key]) => identityOf(key))).size < entries.length) {
    throw new TypeError("two keys of this Map, such as 1 and 1n or two equal Dates, would be one key when stored");
  }
  return entries;
}

/** For each copy that holds whole floats, their positions: JavaScript cannot tell 2.0 from 2 when it is sent back. */
const wholeFloats = new WeakMap<object, Set<number>>();

function extension(type: number, number: number, bytes: 4 | 8): Extension {
  const data = new Uint8Array(8);
  viewOf(data).setBigUint64(0, BigInt(number));
  return new Extension(type, data.subarray(8 - bytes));
}

function timestampOf(date: Date): Extension {
  const milliseconds = date.getTime();
  if (Number.isNaN(milliseconds)) throw new TypeError("an invalid Date cannot be stored");
  checkProperties(date, date instanceof NanoDate ? 1 : 0);
  const seconds = Math.floor(milliseconds / 1000);
  return timestamp(seconds, (milliseconds - seconds * 1000) * 1e6 + (date instanceof NanoDate ? date.nanoseconds : 0));
}

function scalarOf(value: unknown): Scalar {
  if (typeof value === "string" || typeof value === "boolean" || typeof value === "number") return value;
  if (typeof value === "bigint") {
    if (BigInt.asIntN(64, value) !== value) throw new BadRequest(`${value} does not fit in 64 bits; store it as text`);
    return value;
  }
  if (value instanceof Ref && value.mac !== undefined) return signedToExtension(value.id, value.mac);
  if (value instanceof Ref) return extension(Kind.Object, value.id, 8);
  if (value instanceof ResultOf) return extension(EXT_RESULT, value.index, 4);
  if (value instanceof Date) return timestampOf(value);
  if (value instanceof Decimal) return new Extension(EXT_DECIMAL, new TextEncoder().encode(value.toString()));
  if (value == null || value instanceof Uint8Array || value instanceof Extension) return value ?? null;
  throw new TypeError(`${kindOf(value)} cannot be stored; use null, a boolean, number, bigint, ` +
    "Decimal, string, Uint8Array, Date, array, plain object or Map, or an object from db.new()");
}

class Writer extends Packer {
  destination: Destination | undefined;

  value(given: unknown, depth: number): void {
    if (depth > DEEPEST) throw new BadRequest("a value is nested too deeply, or holds itself; use db.new() for cycles");
    if (typeof given === "string") this.text(given);
    else if (typeof given === "object" || typeof given === "function") this.#object(given, depth);
    else this.scalar(scalarOf(given));
  }

  #object(given: object | null, depth: number): void {
    const asValue = (given as { [AS_VALUE]?: (destination?: Destination) => unknown } | null)?.[AS_VALUE];
    const value = asValue === undefined ? given : asValue.call(given, this.destination);
    if (Array.isArray(value)) {
      checkProperties(value, value.length);
      this.container("array", value.length);
      const floats = wholeFloats.get(value);
      for (let index = 0; index < value.length; index++) this.item(value[index], floats?.has(index), depth);
    } else if (value instanceof Packed) {
      this.raw(value.bytes);
    } else if (value instanceof Map || isPlainObject(value)) {
      const entries = entriesOf(value);
      this.container("map", entries.length);
      const floats = wholeFloats.get(value);
      entries.forEach(([key, item], index) => {
        if (key === undefined) throw new TypeError("undefined cannot be a key");
        this.value(key, depth + 1);
        this.item(item, floats?.has(index), depth);
      });
    } else if (value instanceof Float) {
      this.float(value.value);
    } else {
      this.scalar(scalarOf(value));
    }
  }

  item(item: unknown, wasFloat: boolean | undefined, depth: number): void {
    this.value(wasFloat && typeof item === "number" ? new Float(item) : item, depth + 1);
  }
}

let idleWriter: Writer | undefined; // none while it is in use, since a getter in a value may pack another

function takeWriter(destination: Destination | undefined): Writer {
  const writer = idleWriter ?? new Writer();
  idleWriter = undefined;
  writer.destination = destination;
  return writer;
}

function finishWriting(writer: Writer): Uint8Array {
  writer.destination = undefined;
  idleWriter = writer;
  return writer.take();
}

/** Packs what a user gave. */
export function packFor(destination: Destination | undefined, ...values: unknown[]): Uint8Array {
  const writer = takeWriter(destination);
  for (const value of values) writer.value(value, 0);
  return finishWriting(writer);
}

/** The method and params of a `txn`. Its list, its ops and its options are the library's own, and need no checks. */
export function packTxn(destination: Destination, ops: readonly unknown[], options: Record<string, unknown>,
  key?: string): Uint8Array {
  const writer = takeWriter(destination);
  writer.text("txn");
  writer.container("array", 2);
  writer.container("array", ops.length);
  for (const op of ops) {
    if (Array.isArray(op)) {
      writer.container("array", op.length);
      const floats = wholeFloats.get(op);
      for (let index = 0; index < op.length; index++) writer.item(op[index], floats?.has(index), 2);
    } else {
      writer.value(op, 2);
    }
  }
  const names = Object.keys(options);
  writer.container("map", names.length + (key === undefined ? 0 : 1));
  for (const name of names) {
    writer.text(name);
    writer.value(options[name], 2);
  }
  if (key !== undefined) {
    writer.text("key");
    writer.text(key);
  }
  return finishWriting(writer);
}

export function pack(...values: unknown[]): Uint8Array {
  return packFor(undefined, ...values);
}

/** A copy of `value` in wire form, which later changes to `value` do not affect. */
export function snapshot<T>(value: T, destination: Destination): T {
  return unpack(packFor(destination, value)) as T;
}

function fromExtension(extension: Extension): unknown {
  const { type, data } = extension;
  if (type === EXT_TIMESTAMP) {
    const [seconds, nanoseconds] = readTimestamp(data);
    if (nanoseconds >= 1e9) throw new RangeError("a timestamp has a billion nanoseconds or more");
    const milliseconds = seconds * 1000 + Math.floor(nanoseconds / 1e6);
    const date = nanoseconds % 1e6 === 0 ? new Date(milliseconds) : new NanoDate(milliseconds, nanoseconds % 1e6);
    return Number.isNaN(date.getTime()) ? extension : date;
  }
  if (type === EXT_DECIMAL) return new Decimal(String.fromCharCode(...data));
  if (type === EXT_RESULT && data.length === 4) return new ResultOf(viewOf(data).getUint32(0));
  if (type === EXT_SIGNED && data.length === 24) return signedFromExtension(data);
  if (type in Kind && data.length === 8) return new Ref(Number(viewOf(data).getBigUint64(0)), type);
  throw new RangeError(`there is no extension type ${type} of ${data.length} bytes`);
}

class Reader {
  constructor(private readonly bytes: Uint8Array, private offset: number, private readonly end: number) {}

  value(): unknown {
    const { bytes } = this;
    const start = this.offset;
    const header = readHeader(bytes, start, this.end);
    if (header === undefined) throw new RangeError("a value ends early");
    const { kind, size, length } = header;
    this.offset += size;
    if (kind === "array") return this.#array(length);
    if (kind === "map") return this.#map(length);
    this.offset += length;
    if (this.offset > this.end) throw new RangeError("a value ends early");
    const value = readScalar(bytes[start], bytes, start + size, this.offset);
    if (kind === "float" && Number.isSafeInteger(value)) return new Float(value as number);
    return value instanceof Extension ? fromExtension(value) : value;
  }

  #array(length: number): unknown[] {
    const items: unknown[] = [];
    while (items.length < length) items.push(this.value());
    return items;
  }

  #map(length: number): Record<string, unknown> | Map<unknown, unknown> {
    const pairs: [unknown, unknown][] = [];
    while (pairs.length < length) pairs.push([this.value(), this.value()]);
    return pairs.every(([key]) => typeof key === "string") ? Object.fromEntries(pairs as [string, unknown][])
      : new Map(pairs);
  }
}

/** Gives a raw value, which can be sent back as it came: a reference is a Ref, and a whole float a Float. */
export function unpack(bytes: Uint8Array, start = 0, end = bytes.length): unknown {
  return new Reader(bytes, start, end).value();
}

function refuseChange(): never {
  throw new TypeError("this Map is a copy, so changing it would change nothing stored");
}

/** Copies a raw value, passing all that is no container through `convert` with the steps that lead to it. */
export function mapLeaves(raw: unknown, convert: (leaf: unknown, path: readonly unknown[]) => unknown): unknown {
  const path: unknown[] = [];
  const below = (step: unknown, value: unknown): unknown => {
    path.push(step);
    const converted = visit(value);
    path.pop();
    return converted;
  };
  const finish = (copy: object, items: unknown[]): object => {
    if (items.some((item) => item instanceof Float)) {
      wholeFloats.set(copy, new Set(items.flatMap((item, index) => item instanceof Float ? [index] : [])));
    }
    return Object.freeze(copy);
  };
  const visit = (value: unknown): unknown => {
    if (Array.isArray(value)) return finish(value.map((item, index) => below(index, item)), value);
    if (isPlainObject(value)) {
      const entries = Object.entries(value).map(([key, item]) => [key, below(key, item)]);
      return finish(Object.fromEntries(entries) as object, Object.values(value));
    }
    if (!(value instanceof Map)) return convert(value, path);
    const copy = new Map([...value].map(([key, item]) => [visit(key), below(key, item)]));
    for (const name of ["set", "delete", "clear"]) Object.defineProperty(copy, name, { value: refuseChange });
    return finish(copy, [...value.values()]);
  };
  return visit(raw);
}
