/** What the address asks of a table, as options of the `query` request. */
import type { Ref } from "slotdb/wire";

import type { ClassInfo, SlotInfo } from "../../data/schema";
import { href, hrefWith, type Params } from "../../router";
import { NAMING_SLOTS } from "../../values/glance";
import { filterFromParam, filterToParam, testOf, type Filter } from "./filters";

export type Row = Record<string, unknown> & { "@ref": Ref; "@errors"?: Record<string, string> };

export interface Plan {
  index: string | null;
  scan: string | null;
  through: Record<string, Plan> | null;
  filters: number;
  sorts: boolean;
  examined: number;
  rows: number;
}

export interface Page {
  rows: readonly Row[];
  next: string | null;
  total?: number;
  explain?: Plan;
}

/** The paths that a search goes through. */
export interface Searched {
  texts: string[][];
  numbers: string[][];
}

export interface Question {
  cls: ClassInfo;
  columns: readonly SlotInfo[];
  filters: readonly Filter[];
  /** Slots, with `-` before those that descend. */
  order: readonly string[];
  /** The same as the server takes it. */
  sortKeys: readonly unknown[];
  search: string | undefined;
  /** If the class has no text index. */
  searched: Searched | undefined;
}

/** The slots of the class's text index, as its name lists them. */
export function textIndexOf(cls: ClassInfo): readonly string[] | undefined {
  return cls.indexes.find(({ name }) => name.startsWith("text("))?.slots;
}

/** References are shown by their rows' names, so they are sorted by those. */
function sortKeysOf(key: string, cls: ClassInfo, classes: readonly ClassInfo[]): unknown[] {
  const references = cls.slots.find(({ name }) => name === key.replace(/^-/, ""))?.references;
  const slots = classes.find(({ name }) => name === references)?.slots ?? [];
  const naming = NAMING_SLOTS.find((each) => slots.some(({ name, stored }) => stored && name === each));
  return naming === undefined ? [key] : [[key, naming], key];
}

/** Throws if the address has something that cannot be asked. */
export function questionOf(
  cls: ClassInfo,
  classes: readonly ClassInfo[],
  params: URLSearchParams,
  searched: Searched | undefined,
): Question {
  const question = {
    cls,
    searched,
    columns: cls.slots.filter(({ name }) => !params.getAll("hide").includes(name)),
    filters: params.getAll("where").map(filterFromParam),
    order: params.getAll("order"),
    sortKeys: params.getAll("order").flatMap((key) => sortKeysOf(key, cls, classes)),
    search: params.get("search") ?? undefined,
  };
  matching(question);
  return question;
}

/** The options that say which rows match. */
export function matching({ cls, filters, search, searched }: Question): { where: unknown[]; search?: string } {
  const where = filters.map(testOf);
  if (search === undefined) return { where };
  if (textIndexOf(cls) !== undefined) {
    if (!/[\p{L}\p{N}]/u.test(search))
      throw new Error("The search goes by words. To find a symbol, add a filter with “contains”.");
    return { where, search };
  }
  const { texts = [], numbers = [] } = searched ?? {};
  if (texts.length + numbers.length === 0)
    throw new Error(`${cls.name} has no text or numbers to search. Add a filter instead.`);
  const hasWord = (word: string): unknown => ({
    any: [
      ...texts.map((path) => [path, "mentions", word]),
      ...(/^-?\d{1,18}$/.test(word) ? numbers.map((path) => [path, "==", BigInt(word)]) : []),
    ],
  });
  const words = (search.match(/"[^"]+"|\S+/g) ?? []).map((word) => word.replace(/^"(.+)"$|^(.+)\*$/, "$1$2"));
  return { where: [...where, ...words.map(hasWord)] };
}

export function ordered(question: Question): object {
  return { ...matching(question), ...(question.order.length > 0 && { order: question.sortKeys }) };
}

/** An inverse is only counted. */
export function selectOf({ columns }: Question): unknown[] {
  return columns.map(({ name, inverse }) => (inverse === undefined ? name : { [name]: { limit: 0, total: true } }));
}

/** The table with another question, from its first row. */
export function asking(params: Params): string {
  return hrefWith({ row: undefined, ...params });
}

export function withFilters(filters: readonly Filter[]): string {
  return asking({ where: filters.map(filterToParam) });
}

/** The rows of a class whose slot holds that instance. */
export function referrersHref(className: string, slot: string, target: Ref): string {
  const filter: Filter = { path: [slot], kind: "reference", operator: "is", typed: `@${target.id}` };
  return href("tables", [className], { where: filterToParam(filter) });
}
