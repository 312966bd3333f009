/** The aggregates that the address asks of a table. */
import { atOneMoment, link, read, type Op } from "../../data/connection";
import { useCostly, useRested } from "../../data/costly";
import type { Loaded } from "../../data/live";
import type { SlotInfo } from "../../data/schema";
import { cellOf } from "./columns";
import { periodsOf, sortedBy, type Period } from "./groups";
import { matching, type Page, type Question, type Row } from "./question";

export interface Summary {
  question: Question;
  /** "rows", and functions of the slot `of`. */
  measures: readonly string[];
  of?: SlotInfo;
  by?: SlotInfo;
  /** If `by` is a reference, the slot that names its rows. */
  naming?: string;
  period?: Period;
  /** A measure, or the empty text for the groups' own order. With `-` before it, it descends. */
  order: string;
}

export interface Group {
  key: unknown;
  /** One for each measure. */
  values: unknown[];
}

function opOf({ question, measures, of }: Summary, by?: unknown[], tests: unknown[] = []): Op {
  // A slot may be called `count` or `sum`, but no slot's name is likely to end in brackets.
  const aggregates = measures.map((name) => [`${name}()`, name === "rows" ? "count" : [name, of?.name]] as const);
  const matches = matching(question);
  const summarize = { ...(by && { by }), ...Object.fromEntries(aggregates) };
  return ["query", question.cls.ref, { ...matches, where: [...matches.where, ...tests], summarize }];
}

function groupedOp(summary: Summary, { name }: SlotInfo): Op {
  return opOf(summary, summary.naming === undefined ? [name] : [[name, summary.naming], name]);
}

function groupOf({ measures }: Summary, key: unknown, row: Row): Group {
  return { key, values: measures.map((name) => row[`${name}()`]) };
}

async function readPeriods(
  summary: Summary,
  by: SlotInfo,
  period: Period,
  moment: unknown,
  signal: AbortSignal,
): Promise<Group[]> {
  const spanOp = opOf({ ...summary, of: by, measures: ["min", "max"] });
  const [{ "min()": first, "max()": last }] = (await read<Page>(spanOp, { asOf: moment }, signal)).rows;
  if (first !== null && !(first instanceof Date && last instanceof Date))
    throw new Error(`${by.name} holds other values than dates, so it has no ${period}s.`);
  const parts = [
    ...(first === null ? [] : periodsOf(period, first, last as Date)).map(({ label, start, end }) => ({
      key: label,
      tests: [
        [by.name, ">=", start],
        [by.name, "<", end],
      ],
    })),
    { key: null, tests: [[by.name, "==", null]] },
  ];
  const ops = parts.map(({ tests }) => opOf(summary, undefined, tests));
  const pages = (await link.txn(ops, { readonly: true, asOf: moment }, { signal })) as Page[];
  return pages.map(({ rows }, at) => groupOf(summary, parts[at].key, rows[0])).filter(({ values }) => values[0] !== 0);
}

/** In the order of their keys, at a moment that is held. */
export async function readGroups(summary: Summary, moment: unknown, signal: AbortSignal): Promise<Group[]> {
  const { by, period } = summary;
  if (by !== undefined && period !== undefined) return readPeriods(summary, by, period, moment, signal);
  const { rows } = await read<Page>(by ? groupedOp(summary, by) : opOf(summary), { asOf: moment }, signal);
  return rows.map((row) => groupOf(summary, by && cellOf(row, by.name), row));
}

export function inOrder({ measures, order }: Summary, groups: readonly Group[]): readonly Group[] {
  const at = measures.indexOf(order.replace(/^-/, ""));
  if (at >= 0) return sortedBy(groups, ({ values }) => values[at], order.startsWith("-"));
  return order === "-" ? groups.toReversed() : groups;
}

/** The total of all the rows that match. */
export function useWhole(summary: Summary, isOn: boolean): Loaded<Group> {
  const { value, error } = useCostly<Page>(isOn ? opOf(summary) : undefined);
  return { value: value && groupOf(summary, undefined, value.rows[0]), error };
}

/** The groups are not watched, since each update would bring all of them. */
export function useGroups(summary: Summary, isOn: boolean): Loaded<Group[] | undefined> {
  const { by, period } = summary;
  const isWanted = isOn && by !== undefined;
  return useRested(
    async (signal) => (isWanted ? atOneMoment((moment) => readGroups(summary, moment, signal)) : undefined),
    [isWanted && groupedOp(summary, by), period],
    isWanted,
  );
}
