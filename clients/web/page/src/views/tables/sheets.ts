/** What can be exported: a table's rows, and its totals. */
import { Ref } from "slotdb/wire";

import { link, read, type Op } from "../../data/connection";
import type { Inspection } from "../../data/schema";
import { wholeNameOf } from "../../values/glance";
import { cellOf } from "./columns";
import type { Format } from "./formats";
import { CLASS_COLUMN, ordered, selectOf, type Page, type Question } from "./question";
import { inOrder, readGroups, type Summary } from "./summary";

const PAGE_ROWS = 2000;
const LONGEST_NAME = 1000;

type Lines = unknown[][];

export interface Sheet {
  name: string;
  /** With `isReference`, the class declares that the column holds nothing else. */
  columns: readonly { name: string; isReference?: boolean }[];
  pages: (moment: unknown, signal: AbortSignal) => AsyncGenerator<Lines>;
}

/** For a column of the export's own, whose name a slot may have taken. */
function unusedName(wanted: string, others: readonly { name: string }[]): string {
  return others.some(({ name }) => name === wanted) ? unusedName(`row ${wanted}`, others) : wanted;
}

export function sheetOfRows(question: Question): Sheet {
  const { cls, columns, family } = question;
  const declarations = family.flatMap(({ slots }) => slots);
  return {
    name: cls.name,
    columns: [
      { name: unusedName("id", columns) },
      ...columns.map((slot) => ({
        name: slot === CLASS_COLUMN ? unusedName("class", columns) : slot.name,
        isReference:
          slot.references !== undefined &&
          declarations.every(({ name, references }) => name !== slot.name || references !== undefined),
      })),
    ],
    async *pages(moment, signal) {
      for (let after: string | null | undefined; after !== null;) {
        const options = { ...ordered(question), select: selectOf(question), limit: PAGE_ROWS, after };
        const page: Page = await read<Page>(["query", cls.ref, options], { asOf: moment }, signal);
        yield page.rows.map((row) => [
          row["@ref"].id,
          ...columns.map(({ name, inverse }) =>
            inverse === undefined ? cellOf(row, name) : (cellOf(row, name) as { total: number } | undefined)?.total,
          ),
        ]);
        after = page.next;
      }
    },
  };
}

export function sheetOfTotals(summary: Summary): Sheet {
  const { question, measures, of, by } = summary;
  const keys = by === undefined ? [] : [{ name: by.name, isReference: by.references !== undefined }];
  return {
    name: `${question.cls.name} totals`,
    columns: [
      ...keys,
      ...measures.map((name) => ({ name: name === "rows" ? unusedName(name, keys) : `${name} of ${of?.name}` })),
    ],
    async *pages(moment, signal) {
      const groups = inOrder(summary, await readGroups(summary, moment, signal));
      for (let at = 0; at === 0 || at < groups.length; at += PAGE_ROWS)
        yield groups.slice(at, at + PAGE_ROWS).map(({ key, values }) => (by ? [key, ...values] : values));
    },
  };
}

async function namesOf(
  values: readonly unknown[],
  moment: unknown,
  signal: AbortSignal,
): Promise<Map<number, string | undefined>> {
  const ids = [...new Set(values.flatMap((value) => (value instanceof Ref ? value.id : [])))];
  const ops = ids.map((id): Op => ["inspect", new Ref(id), { limit: 20, cut: LONGEST_NAME }]);
  const found = ids.length === 0 ? [] : await link.txn(ops, { readonly: true, asOf: moment }, { signal });
  return new Map(ids.map((id, at) => [id, wholeNameOf(found[at] as Inspection)]));
}

/** A column of references, by its declaration or by the first page, is followed by one with the names of their rows. */
export async function fileOf(
  sheet: Sheet,
  format: Format,
  moment: unknown,
  signal: AbortSignal,
  onLines: (done: number) => void,
): Promise<Blob> {
  const parts: Blob[] = []; // a browser may keep a Blob on disk
  let [done, isNamed, heads] = [0, [] as boolean[], [] as string[]];
  for await (const lines of sheet.pages(moment, signal)) {
    if (parts.length === 0) {
      isNamed = sheet.columns.map(
        ({ isReference }, at) => isReference === true || lines.some((line) => line[at] instanceof Ref),
      );
      heads = sheet.columns.flatMap(({ name }, at) =>
        isNamed[at] ? [name, unusedName(`${name} (name)`, sheet.columns)] : name,
      );
      parts.push(new Blob([format.head(heads)]));
    }
    const names = new Map<number, Map<number, string | undefined>>();
    for (const at of sheet.columns.keys())
      if (isNamed[at])
        names.set(
          at,
          await namesOf(
            lines.map((line) => line[at]),
            moment,
            signal,
          ),
        );
    const cellsOf = (value: unknown, at: number): unknown[] => {
      if (!isNamed[at]) return [value];
      if (!(value instanceof Ref)) return [value, undefined];
      return [format.hasBareIds && sheet.columns[at].isReference ? value.id : value, names.get(at)?.get(value.id)];
    };
    parts.push(new Blob(lines.map((line) => format.line(heads, line.flatMap(cellsOf)))));
    onLines((done += lines.length));
  }
  return new Blob(parts, { type: format.type });
}
