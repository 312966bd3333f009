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
  /** The class and its subclasses. */
  family: readonly ClassInfo[];
  /** Also the hidden ones. */
  allColumns: readonly SlotInfo[];
  columns: readonly SlotInfo[];
  filters: readonly Filter[];
  /** Slots, with `-` before those that descend. */
  order: readonly string[];
  /** The same as the server takes it. */
  sortKeys: readonly unknown[];
  /** Whether a reference in the order goes by its row's name, which no index gives. */
  sortsByName: boolean;
  search: string | undefined;
  /** If the class has no text index. */
  searched: Searched | undefined;
}

/** The slots of the class's text index, as its name lists them. */
export function textIndexOf(cls: ClassInfo): readonly string[] | undefined {
  return cls.indexes.find(({ name }) => name.startsWith("text("))?.slots;
}

/** The name of each row's class, as `select` takes it. */
export const CLASS_COLUMN: SlotInfo = {
  name: "@class",
  keyword: null,
  allocation: "",
  stored: true,
  required: false,
  hasDefault: false,
  readOnly: true,
  hidden: false,
  ofType: null,
};

export function titleOf({ name }: SlotInfo): string {
  return name === CLASS_COLUMN.name ? "class" : name;
}

/** With subclasses, a table also has each row's class, and the slots that only some of the classes have. */
function columnsOf(cls: ClassInfo, family: readonly ClassInfo[]): readonly SlotInfo[] {
  if (family.length < 2) return cls.slots;
  const slots = [cls, ...family].flatMap((each) => each.slots);
  const firsts = slots.filter((slot, at) => slots.findIndex(({ name }) => name === slot.name) === at);
  // One column cannot hold both counts and values.
  const isAlike = (slot: SlotInfo): boolean =>
    slots.every(({ name, inverse }) => name !== slot.name || !inverse === !slot.inverse);
  return [CLASS_COLUMN, ...firsts.filter((slot) => cls.slots.includes(slot) || isAlike(slot))];
}

/** The column as the row's own class declares it. Undefined if that class has no such slot. */
export function slotOfRow(family: readonly ClassInfo[], row: Row, column: SlotInfo): SlotInfo | undefined {
  const own = family.find(({ name }) => name === row[CLASS_COLUMN.name]);
  return own === undefined || column === CLASS_COLUMN ? column : own.slots.find(({ name }) => name === column.name);
}

/** The slot that names the rows which this one refers to. */
export function namingSlotOf(slot: SlotInfo | undefined, classes: readonly ClassInfo[]): string | undefined {
  const slots = classes.find(({ name }) => name === slot?.references)?.slots ?? [];
  return NAMING_SLOTS.find((each) => slots.some(({ name, stored }) => stored && name === each));
}

/** References are shown by their rows' names, so they are sorted by those. */
function sortKeysOf(key: string, cls: ClassInfo, classes: readonly ClassInfo[]): unknown[] {
  const naming = namingSlotOf(
    cls.slots.find(({ name }) => name === key.replace(/^-/, "")),
    classes,
  );
  return naming === undefined ? [key] : [[key, naming], key];
}

/** Throws if the address has something that cannot be asked. */
export function questionOf(
  cls: ClassInfo,
  classes: readonly ClassInfo[],
  params: URLSearchParams,
  searched: Searched | undefined,
): Question {
  const family = classes.filter(({ name, precedence }) => name === cls.name || precedence.includes(cls.name));
  const [allColumns, order] = [columnsOf(cls, family), params.getAll("order")];
  const sortKeys = params.has("byId") ? order : order.flatMap((key) => sortKeysOf(key, cls, classes));
  const question = {
    cls,
    family,
    searched,
    allColumns,
    columns: allColumns.filter(({ name }) => !params.getAll("hide").includes(name)),
    filters: params.getAll("where").map(filterFromParam),
    order,
    sortKeys,
    sortsByName: sortKeys.length > order.length,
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
export function selectOf({ columns, family }: Question): unknown[] {
  const slots = columns.filter((column) => column !== CLASS_COLUMN);
  return [
    ...(family.length > 1 ? [CLASS_COLUMN.name] : []),
    ...slots.map(({ name, inverse }) => (inverse === undefined ? name : { [name]: { limit: 0, total: true } })),
  ];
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
