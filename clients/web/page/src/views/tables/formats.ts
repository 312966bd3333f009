/** Rows as the lines of a file. Values have the forms of `slotdb export`, so `slotdb import` reads them. */
import { bareText, kindOf, pairsOf } from "../../values/text";

function isoText(date: unknown): string {
  if (!(date instanceof Date)) throw new Error("A date is too far off to be written in a file.");
  return bareText(date).replace(" ", "T").replace(" UTC", "Z");
}

/** Exact, unlike JSON.stringify: it keeps large integers, and tells 2.0 from 2. */
export function jsonOf(value: unknown): string {
  const tagged = (tag: string, text: string): string => `{"@${tag}": ${JSON.stringify(text)}}`;
  switch (kindOf(value)) {
    case "unbound":
    case "nil":
      return "null";
    case "text":
      return JSON.stringify(value);
    case "float":
      return /\d/.test(bareText(value)) ? bareText(value) : tagged("float", bareText(value));
    case "decimal":
      return tagged("decimal", bareText(value));
    case "date":
      return tagged("date", isoText(value));
    case "bytes":
      return tagged("bytes", btoa(Array.from(value as Uint8Array, (byte) => String.fromCharCode(byte)).join("")));
    case "reference":
      return `{"@ref": ${bareText(value).slice(1)}}`;
    case "list":
      return `[${(value as unknown[]).map(jsonOf).join(", ")}]`;
    case "map": {
      const pairs = pairsOf(value);
      const isPlain = pairs.every(([key]) => typeof key === "string" && !(pairs.length === 1 && key.startsWith("@")));
      return isPlain ? objectOf(pairs) : `{"@map": ${jsonOf(pairs)}}`;
    }
    default:
      return bareText(value);
  }
}

function objectOf(pairs: readonly (readonly [unknown, unknown])[]): string {
  return `{${pairs.map(([key, value]) => `${JSON.stringify(key)}: ${jsonOf(value)}`).join(", ")}}`;
}

/** Text is always in quotes. What a spreadsheet would run as a formula gets an apostrophe, which import takes off. */
function csvCell(value: unknown): string {
  const kind = kindOf(value);
  if (kind === "unbound" || kind === "nil") return "";
  if (kind === "date") return isoText(value);
  if (kind === "decimal") return bareText(value);
  const text = kind === "text" ? (value as string).replace(/^(?='*([\t\r]|[ \n\t\r]*[-=+@]))/, "'") : jsonOf(value);
  return kind !== "text" && /^[-\w.+]+$/.test(text) ? text : `"${text.replaceAll('"', '""')}"`;
}

export interface Format {
  title: string;
  note: string;
  type: string;
  /** Whether a column that can hold only references has just their ids, as a lookup needs. */
  hasBareIds?: boolean;
  head: (names: readonly string[]) => string;
  line: (names: readonly string[], values: readonly unknown[]) => string;
}

export const FORMATS: Record<string, Format> = {
  csv: {
    title: "CSV",
    note: "For a spreadsheet. Nil and unbound are an empty cell, and text like a formula gets an apostrophe.",
    type: "text/csv",
    hasBareIds: true,
    head: (names) => `\ufeff${names.map(csvCell).join(",")}\r\n`, // without the mark, Excel does not take it for UTF-8
    line: (_, values) => `${values.map(csvCell).join(",")}\r\n`,
  },
  jsonl: {
    title: "JSON Lines",
    note: "For programs. Every value keeps its type, and an unbound slot is left out.",
    type: "application/jsonl",
    head: () => "",
    line: (names, values) =>
      `${objectOf(names.flatMap((name, at) => (values[at] === undefined ? [] : [[name, values[at]] as const])))}\n`,
  },
};
