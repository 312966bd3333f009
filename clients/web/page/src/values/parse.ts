/** What people type, as values. Each function throws an error that says what to write instead. */
import { Decimal } from "slotdb/decimal";
import { Float, NanoDate, Ref } from "slotdb/wire";

import { groupingDoubt, significantDigits } from "./doubts";
import type { ValueKind } from "./text";

const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
const DATE = new RegExp(
  String.raw`^(\d{4}|[-+]\d{6})-(\d\d?)-(\d\d?)(?:[T ]+(\d\d?):(\d\d)(?::(\d\d)(?:\.(\d{1,9}))?)?)?` +
    String.raw` *(?:Z|UTC|([-+])([01]\d|2[0-3]):?([0-5]\d)?)?$`,
  "i",
);
const AGE = /^(\d{1,6}(?:\.\d+)?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?|w|weeks?)(?: ago)?$/i;
const UNIT_MS: Record<string, number> = { s: 1e3, m: 6e4, h: 36e5, d: 864e5, w: 7 * 864e5 };
const SPECIAL_FLOATS = new Map([
  ["nan", NaN],
  ["inf", Infinity],
  ["-inf", -Infinity],
]);

function refuse(message: string): never {
  throw new Error(message);
}

function parseInteger(text: string): number | bigint {
  if (!/^[-+]?\d+$/.test(text)) refuse("Write a whole number in digits alone, such as 1200.");
  const integer = BigInt(text);
  if (BigInt.asIntN(64, integer) !== integer) refuse("An integer must fit in 64 bits. A Decimal holds 34 digits.");
  return Number.isSafeInteger(Number(integer)) ? Number(integer) : integer;
}

function parseFloating(text: string): Float {
  const special = SPECIAL_FLOATS.get(text.toLowerCase());
  if (special !== undefined) return new Float(special);
  if (!NUMBER.test(text)) refuse("Write a number with a point and no commas, such as 1200.5.");
  if (!Number.isFinite(Number(text))) refuse("This number is too large for a float.");
  if (Number(text) === 0 && /^[^e]*[1-9]/i.test(text)) refuse("This number is too small for a float.");
  return new Float(Number(text));
}

function parseDecimal(text: string): Decimal {
  if (!NUMBER.test(text)) refuse("Write a number with a point and no commas, such as 19.90.");
  if (significantDigits(text).length > 34) refuse("A Decimal holds 34 digits, and this has more.");
  return new Decimal(text);
}

/** For a number that is searched for. There a further zero changes nothing, so it can settle the doubt. */
export function refuseGrouping(text: string): void {
  const doubt = groupingDoubt(text);
  if (doubt !== undefined) refuse(`${doubt} Write ${text.replace(".", "")} or ${text}0.`);
}

/** An integer if it is written as one, and otherwise a float. */
export function parseNumber(typed: string): number | bigint | Float {
  const text = typed.trim();
  return /^[-+]?\d+$/.test(text) ? parseInteger(text) : parseFloating(text);
}

/** In UTC, unless the text has an offset. */
export function parseDate(typed: string): Date {
  const parts: (string | undefined)[] =
    DATE.exec(typed.trim()) ??
    refuse(
      "Write a date as 2025-01-31, or 2025-01-31 14:00:05. It is in UTC, unless it ends in an offset like +02:00.",
    );
  const [, year, month = "", day = "", hour = "0", minute = "00", second = "00", fraction = "", sign, hours, minutes] =
    parts;
  const calendarDay = [year, month.padStart(2, "0"), day.padStart(2, "0")].join("-");
  const written = `${calendarDay}T${hour.padStart(2, "0")}:${minute}:${second}.000Z`;
  const date = new Date(written);
  if (Number.isNaN(date.getTime()) || date.toISOString() !== written) refuse("The calendar has no such day or time.");
  const offsetMs = (sign === "-" ? -60_000 : 60_000) * (60 * Number(hours ?? 0) + Number(minutes ?? 0));
  const nanoseconds = Number(fraction.padEnd(9, "0"));
  const milliseconds = date.getTime() - offsetMs + Math.floor(nanoseconds / 1e6);
  return nanoseconds % 1e6 === 0 ? new Date(milliseconds) : new NanoDate(milliseconds, nanoseconds % 1e6);
}

function parseBytes(text: string): Uint8Array {
  const digits = text.replace(/\s/g, "");
  if (digits.length % 2 > 0 || /[^\da-f]/i.test(digits)) refuse("Write each byte as two hex digits, such as 00 ff.");
  return Uint8Array.from(digits.match(/../g) ?? [], (pair) => parseInt(pair, 16));
}

/** Reads what `bareText` writes. Text is taken as it is, spaces and all. A list or a map is a new, empty one. */
export function parseAs(kind: ValueKind, typed: string): unknown {
  const text = typed.trim();
  switch (kind) {
    case "unbound":
      return undefined;
    case "nil":
      return null;
    case "text":
      return typed;
    case "boolean":
      return /^(true|false)$/i.test(text) ? text.toLowerCase() === "true" : refuse("Write true or false.");
    case "integer":
      return parseInteger(text);
    case "float":
      return parseFloating(text);
    case "decimal":
      return parseDecimal(text);
    case "bytes":
      return parseBytes(text);
    case "date":
      return parseDate(text);
    case "reference":
      return /^@\d{1,15}$/.test(text)
        ? new Ref(Number(text.slice(1)))
        : refuse("Choose an object, or write its id, as @17.");
    case "list":
      return [];
    case "map":
      return {};
  }
}

/** A commit, a time, or an age. As an end, a day counts whole. No moment is later than now. */
export function parseMoment(typed: string, isEnd = false): number | Date {
  const text = typed.trim();
  const commit = /^(?:commit )?#?(\d{1,15})$/i.exec(text)?.[1];
  if (commit !== undefined) return Number(commit);
  const age = AGE.exec(text);
  if (age !== null) return new Date(Date.now() - Number(age[1]) * UNIT_MS[age[2][0].toLowerCase()]);
  if (!/^\d{4}-/.test(text)) refuse("Write a commit's number, a time such as 2025-01-31 14:00, or an age such as 2h.");
  const start = parseDate(text).getTime();
  if (start > Date.now() && !isEnd)
    refuse("That time is still to come. It is in UTC, unless it ends in an offset like +02:00.");
  return new Date(Math.min(Date.now(), start + (isEnd && !text.includes(":") ? UNIT_MS.d - 1 : 0)));
}
