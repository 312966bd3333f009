/** The groups of a table's totals: their periods, and their order. */
import { Decimal } from "slotdb/decimal";
import { Float } from "slotdb/wire";

import { bareText, kindOf } from "../../values/text";

export const PERIODS = { day: 10, month: 7, year: 4 }; // how much of an ISO date names each
export type Period = keyof typeof PERIODS;
/** Each costs a query. */
const MOST_PERIODS = 400;

/** The days, months or years, in UTC, from that of `first` to that of `last`. */
export function periodsOf(period: Period, first: Date, last: Date): { label: string; start: Date; end: Date }[] {
  const periods = [];
  let start = new Date(first);
  start.setUTCHours(0, 0, 0, 0);
  if (period !== "day") start.setUTCDate(1);
  if (period === "year") start.setUTCMonth(0);
  while (start <= last) {
    if (periods.length === MOST_PERIODS)
      throw new Error(`The dates span more than ${MOST_PERIODS} ${period}s. Choose a longer period, or add a filter.`);
    const end = new Date(start);
    if (period === "day") end.setUTCDate(end.getUTCDate() + 1);
    else end.setUTCMonth(end.getUTCMonth() + (period === "year" ? 12 : 1));
    periods.push({ label: start.toISOString().slice(0, PERIODS[period]), start, end });
    start = end;
  }
  return periods;
}

const KIND_ORDER = ["boolean", "integer", "date", "text", "bytes", "list", "map", "reference"];

function rankOf(value: unknown): number {
  return KIND_ORDER.indexOf(["float", "decimal"].includes(kindOf(value)) ? "integer" : kindOf(value));
}

function compare(one: unknown, other: unknown): number {
  if (rankOf(one) !== rankOf(other)) return rankOf(one) - rankOf(other);
  const texts = [one, other].map(bareText);
  if (KIND_ORDER[rankOf(one)] !== "integer") return Number(texts[0] > texts[1]) - Number(texts[0] < texts[1]);
  if (!(one instanceof Float || other instanceof Float)) return new Decimal(texts[0]).compare(texts[1]);
  const [left, right] = texts.map((text) => Number(text.replace(/inf|nan/, "Infinity")));
  return Number(left > right) - Number(left < right);
}

/** Nil comes last in either direction, and ties keep their order. */
export function sortedBy<T>(rows: readonly T[], keyOf: (row: T) => unknown, descends: boolean): T[] {
  const known = rows.filter((row) => keyOf(row) != null);
  known.sort((one, other) => compare(keyOf(one), keyOf(other)) * (descends ? -1 : 1));
  return [...known, ...rows.filter((row) => keyOf(row) == null)];
}
