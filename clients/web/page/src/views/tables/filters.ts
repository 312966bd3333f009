/** From what is typed into a filter to a test of the `query` request. What could mislead throws, with advice. */
import { Float } from "slotdb/wire";

import { parseAs, parseDate, parseNumber, refuseGrouping } from "../../values/parse";

/** What a column holds, as far as filters care. `mixed` is several of the others, or not known. */
export const KINDS = {
  text: "text",
  number: "a number",
  decimal: "a Decimal",
  date: "a date",
  boolean: "true or false",
  reference: "a reference",
  bytes: "bytes",
  list: "an item of a List",
  mixed: "anything",
} as const;
export type ColumnKind = keyof typeof KINDS;

const EQUALITY = ["is", "is not", "is one of"] as const;
const NILS = ["is nil", "is not nil"] as const;
const RANGES = ["<", "<=", ">", ">="] as const;
export const OPERATORS = {
  text: ["is", "is, in any case,", "is not", "is one of", "contains", "lacks", "starts with", ...RANGES, ...NILS],
  number: [...EQUALITY, ...RANGES, ...NILS],
  decimal: [...EQUALITY, ...RANGES, ...NILS],
  date: [...EQUALITY, ...RANGES, ...NILS],
  boolean: ["is", "is not", ...NILS],
  reference: [...EQUALITY, ...NILS],
  bytes: [...EQUALITY, "starts with", ...NILS],
  list: ["contains", "lacks", ...NILS],
  mixed: [...EQUALITY, ...NILS],
} as const satisfies Record<ColumnKind, readonly string[]>;
export type Operator = (typeof OPERATORS)[ColumnKind][number];

export interface Filter {
  /** A slot, or a reference and a slot of its target. */
  path: readonly string[];
  kind: ColumnKind;
  operator: Operator;
  typed: string;
}

export function takesValue(operator: Operator): boolean {
  return operator !== "is nil" && operator !== "is not nil";
}

export function filterToParam({ path, kind, operator, typed }: Filter): string {
  return JSON.stringify([path, kind, operator, typed]);
}

export function filterFromParam(param: string): Filter {
  const refusal = new Error("The address has a filter that cannot be read.");
  let parts: unknown;
  try {
    parts = JSON.parse(param);
  } catch {
    throw refusal;
  }
  const [path, kind, operator, typed] = Array.isArray(parts) ? (parts as unknown[]) : [];
  if (
    !Array.isArray(path) ||
    !path.every((step) => typeof step === "string") ||
    typeof typed !== "string" ||
    !Object.hasOwn(OPERATORS, kind as string) ||
    !(OPERATORS[kind as ColumnKind] as readonly unknown[]).includes(operator)
  )
    throw refusal;
  return { path, kind: kind as ColumnKind, operator: operator as Operator, typed };
}

/** The text between quotes, or undefined if it is not in quotes. */
function unquoted(text: string): string | undefined {
  if (/^(“.*”|'.*'|‘.*’)$/s.test(text)) return text.slice(1, -1);
  if (!/^".*"$/s.test(text)) return undefined;
  try {
    return JSON.parse(
      text.replace(/\\U([\da-f]{8})/gi, (_, hex: string) => String.fromCodePoint(parseInt(hex, 16))),
    ) as string;
  } catch {
    throw new Error(String.raw`Inside quotes, write \" for a quote and \\ for a backslash.`);
  }
}

function attempt(parse: () => unknown): unknown[] {
  try {
    return [parse()];
  } catch {
    return [];
  }
}

/** Each value that the text could stand for, the likeliest first. Quotes make it text alone. */
export function readingsOf(text: string): unknown[] {
  const quoted = unquoted(text);
  if (quoted !== undefined) return [quoted];
  refuseGrouping(text);
  const isCode = /^[-+]?0\d/.test(text); // such as a postcode
  return [
    ...(isCode ? [] : attempt(() => parseNumber(text))),
    ...attempt(() => parseAs("boolean", text)),
    ...attempt(() => parseAs("reference", text)),
    ...attempt(() => parseDate(text)),
    text,
  ];
}

/** A date stands for all the time that it names: 2025-01 for that month, and 14:00 for that minute. */
function periodOf(text: string): [start: Date, end?: Date] {
  const start = parseDate(text.replace(/^\d{4}$/, "$&-01").replace(/^\d{4}-\d\d?$/, "$&-01"));
  const end = new Date(start);
  if (/^\d{4}$/.test(text)) end.setUTCFullYear(end.getUTCFullYear() + 1);
  else if (/^\d{4}-\d\d?$/.test(text)) end.setUTCMonth(end.getUTCMonth() + 1);
  else if (text.includes(".")) return [start];
  else end.setTime(end.getTime() + (/[T ]\d+:\d+:/i.test(text) ? 1000 : /[T ]\d+:/i.test(text) ? 60_000 : 86_400_000));
  return [start, end];
}

function operandOf(kind: ColumnKind, text: string): unknown {
  if (kind === "text") return unquoted(text) ?? text;
  if (kind === "number" || kind === "decimal") refuseGrouping(text);
  if (kind !== "number") return parseAs(kind as "decimal" | "boolean" | "reference" | "bytes", text);
  const number = parseNumber(text);
  if (number instanceof Float && Number.isNaN(number.value)) throw new Error("No comparison with nan holds.");
  return number;
}

function comparison(path: readonly string[], kind: ColumnKind, sign: string, text: string): unknown {
  if (text === "") throw new Error(`Write a value${kind === "text" ? ', or "" for the empty text' : ""}.`);
  if (/^(nil|null|unbound)$/i.test(text)) {
    throw new Error(`To find rows with no value, choose “is nil”. For the word, write "${text}" in quotes.`);
  }
  if (kind === "mixed") return [path, "in", readingsOf(text)];
  if (kind === "list") return { any: readingsOf(text).map((item) => [path, sign, item]) };
  if (kind !== "date") return [path, sign, operandOf(kind, text)];
  const [start, end] = periodOf(text);
  if (end === undefined || sign === "<" || sign === ">=") return [path, sign, start];
  return sign === "=="
    ? [
        [path, ">=", start],
        [path, "<", end],
      ]
    : [path, sign === ">" ? ">=" : "<", end];
}

/** Splits at the commas that are not in quotes. */
function itemsOf(kind: ColumnKind, text: string): string[] {
  if (kind !== "text" && /(^|[\s,])-?\d{1,3},\d{3}($|[\s,.])/.test(text)) {
    throw new Error("Write each number with no commas inside it, and a space after each comma, such as 1200, 1300.");
  }
  const items = text.match(/\s*(?:"(?:\\.|[^"\\])*"|“[^”]*”)\s*(?=,|$)|[^,]+/g) ?? [""];
  return items.map((item) => item.trim());
}

export function testOf({ path, kind, operator, typed }: Filter): unknown {
  const compare = (sign: string, text = typed.trim()): unknown => comparison(path, kind, sign, text);
  switch (operator) {
    case "is nil":
      return { not: [path, "!=", null] }; // also where a reference on the path is nil
    case "is not nil":
      return [path, "!=", null];
    case "is":
      return compare("==");
    case "is not":
      return { not: compare("==") };
    case "is, in any case,":
      return compare("equalsAnyCase");
    case "is one of":
      return { any: itemsOf(kind, typed.trim()).map((item) => compare("==", item)) };
    case "contains":
      return compare("contains");
    case "lacks":
      return { not: compare("contains") };
    case "starts with":
      return compare("prefix");
    default:
      return compare(operator);
  }
}

/** Filters that the user may have meant, to try when this one matches nothing. */
export function nearMisses(filter: Filter): Filter[] {
  if (filter.kind !== "text" || !["is", "is, in any case,", "contains", "starts with"].includes(filter.operator))
    return [];
  const typed = filter.typed.trim().replace(/^[*%]+|[*%]+$/g, "") || filter.typed;
  const near: Filter[] = [
    { ...filter, operator: "is, in any case,", typed },
    ...casesOf(typed).map((each): Filter => ({ ...filter, operator: "contains", typed: each })),
  ];
  return near.filter((other) => filterToParam(other) !== filterToParam(filter));
}

/** As it was typed, in small letters, with capital initials, and in capitals. */
function casesOf(text: string): string[] {
  const small = text.toLowerCase();
  return [
    ...new Set([text, small, small.replace(/(?<!\p{L})\p{L}/gu, (first) => first.toUpperCase()), text.toUpperCase()]),
  ];
}
