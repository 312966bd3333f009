/** Values as text that tells each from its look-alikes, and that reads back as the same value. */
import { Decimal } from "slotdb/decimal";
import { Extension, readTimestamp } from "slotdb/scalars";
import { Float, NanoDate, Ref, isPlainObject } from "slotdb/wire";

/** `undefined` stands for a slot that is not bound. */
export type ValueKind =
  | "unbound"
  | "nil"
  | "boolean"
  | "integer"
  | "float"
  | "decimal"
  | "text"
  | "bytes"
  | "date"
  | "reference"
  | "list"
  | "map";

export const KIND_NAMES: Record<ValueKind, string> = {
  unbound: "Unbound",
  nil: "nil",
  boolean: "Boolean",
  integer: "Integer",
  float: "Float",
  decimal: "Decimal",
  text: "Text",
  bytes: "Bytes",
  date: "Date",
  reference: "Reference",
  list: "List",
  map: "Map",
};

export function kindOf(value: unknown): ValueKind {
  if (value == null) return value === null ? "nil" : "unbound";
  if (typeof value === "boolean") return "boolean";
  if (typeof value === "string") return "text";
  if (typeof value === "bigint" || Number.isSafeInteger(value)) return "integer";
  if (typeof value === "number" || value instanceof Float) return "float";
  if (value instanceof Decimal) return "decimal";
  if (value instanceof Uint8Array) return "bytes";
  if (value instanceof Date || value instanceof Extension) return "date";
  if (value instanceof Ref) return "reference";
  return Array.isArray(value) ? "list" : "map";
}

export function pairsOf(map: unknown): [unknown, unknown][] {
  return isPlainObject(map) ? Object.entries(map) : [...(map as Map<unknown, unknown>)];
}

/** What cannot be seen, or looks like a plain space. */
const UNSEEN = /(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/gu;
const ESCAPES: Partial<Record<string, string>> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

export function escaped(text: string): string {
  const marked = text.replace(/["\\]/g, "\\$&");
  // Text that is not in the composed form looks just like text that is.
  const unseen = text.normalize() === text ? UNSEEN : new RegExp(`${UNSEEN.source}|\\p{M}`, "gu");
  return marked.replace(unseen, (character) => {
    const code = character.codePointAt(0) ?? 0;
    return (
      ESCAPES[character] ??
      (code > 0xffff ? `\\U${code.toString(16).padStart(8, "0")}` : `\\u${code.toString(16).padStart(4, "0")}`)
    );
  });
}

/** Reads what `escaped` writes. */
export function unescaped(text: string): string {
  return text.replace(/\\(u[\da-fA-F]{4}|U00(?:0[\da-fA-F]|10)[\da-fA-F]{4}|.?)/gs, (whole, name: string) => {
    if (name.length > 1) return String.fromCodePoint(parseInt(name.slice(1), 16));
    const meant = name === '"' || name === "\\" ? name : Object.keys(ESCAPES).find((each) => ESCAPES[each] === whole);
    if (meant === undefined)
      throw new Error(`${whole} is no escape. Write \\n, \\r, \\t, \\u00a0, or \\\\ for a backslash.`);
    return meant;
  });
}

export function hexOf(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join(" ");
}

function floatText(number: number): string {
  if (!Number.isFinite(number)) return Number.isNaN(number) ? "nan" : number > 0 ? "inf" : "-inf";
  const text = Object.is(number, -0) ? "-0" : String(number);
  return /[.e]/.test(text) ? text : `${text}.0`;
}

/** In UTC, with as many places as the time has. */
export function dateText(date: Date | Extension): string {
  if (date instanceof Extension) {
    const [seconds, nanoseconds] = readTimestamp(date.data);
    return `${seconds} s ${nanoseconds} ns from 1970`;
  }
  const beyond = date instanceof NanoDate ? String(date.nanoseconds).padStart(6, "0") : "";
  return `${`${date.toISOString().replace("T", " ").slice(0, -1)}${beyond}`.replace(/\.?0*$/, "")} UTC`;
}

/** The value with nothing around it: what an editor starts with, and what Copy gives. */
export function bareText(value: unknown): string {
  switch (kindOf(value)) {
    case "unbound":
      return "unbound";
    case "nil":
      return "nil";
    case "float":
      return floatText(value instanceof Float ? value.value : (value as number));
    case "bytes":
      return hexOf(value as Uint8Array);
    case "date":
      return dateText(value as Date);
    case "reference":
      return `@${(value as Ref).id}`;
    case "list":
      return `list(${(value as unknown[]).map(exactText).join(", ")})`;
    case "map":
      return `{${pairsOf(value)
        .map((pair) => pair.map(exactText).join(": "))
        .join(", ")}}`;
    default:
      return String(value);
  }
}

/** On one line, and different for any two values. */
export function exactText(value: unknown): string {
  switch (kindOf(value)) {
    case "text":
      return `"${escaped(value as string)}"`;
    case "decimal":
      return `Decimal(${bareText(value)})`;
    case "bytes":
      return `bytes(${bareText(value)})`;
    default:
      return bareText(value);
  }
}
