/** A query as users write it, and as the protocol takes it. */
import { Is, check, checkOptions } from "./arguments.js";
import { fromBase64Url, toBase64Url } from "./bytes.js";
import { BadRequest } from "./errors.js";
import type { Op } from "./ops.js";
import type { Dynamic } from "./types.js";
import { DEEPEST, checkProperties, entriesOf, isPlainObject, kindOf, pack, unpack } from "./wire.js";

export type Operator = "==" | "!=" | "<" | "<=" | ">" | ">=" | "in" | "prefix" | "contains" | "equalsAnyCase"
  | "mentions";

/** A slot, or several through references. */
type SlotPath = string | readonly string[];

export type Condition = readonly [slot: SlotPath, operator: Operator, value: unknown]
  | { any: readonly Condition[] } | { all: readonly Condition[] } | { not: Condition };

/** A slot, or slots with what to select of the rows that they lead to. */
export type Field = string | { readonly [slot: string]: readonly Field[] | NestedQuery };

interface NestedQuery extends Omit<Query, "where" | "after" | "tolerant" | "copyLimit"> {
  where?: readonly Condition[];
  summarize?: Summary;
}

export interface Query {
  /** Conditions, or slots that must be equal. */
  where?: readonly Condition[] | Readonly<Record<string, unknown>> | ReadonlyMap<string, unknown>;
  search?: string;
  /** A `-` before a key reverses it. */
  order?: string | readonly SlotPath[];
  descending?: boolean;
  select?: readonly Field[];
  offset?: number;
  limit?: number;
  /** The `next` of an earlier page. */
  after?: string | null;
  /** Only a page has a total and a plan. */
  total?: boolean;
  explain?: boolean;
  /** A selected slot that cannot be read is left out, and the row's `@errors` says why. */
  tolerant?: boolean;
  /** A selected List or Map with more items than this comes as a reference. */
  copyLimit?: number;
}

export interface Page<Row = Dynamic> {
  rows: readonly Row[];
  /** Text that is safe in a URL, or null after the last row. */
  next: string | null;
  total?: number;
  explain?: Readonly<Record<string, Dynamic>>;
}

/** The slots to group `by`, and under any other name a total. */
export type Summary = Readonly<Record<string, "count" | readonly string[]>> & { by?: readonly string[] };

export type Filter = Pick<Query, "where" | "search">;

export type QueryOptions = Record<string, unknown> & { limit: number };

const RULES = {
  where: Is.anything, search: Is.text, descending: Is.boolean, select: Is.array, offset: Is.count, limit: Is.count,
  after: Is.text, total: Is.boolean, explain: Is.boolean, tolerant: Is.boolean, copyLimit: Is.count,
  order: { wanted: "a string or an array", fits: (value: unknown) => Is.text.fits(value) || Array.isArray(value) },
};

/** How this library and others spell comparisons, as in `{ age: { gt: 30 } }`. */
const OPERATOR = /^(\$\w+|[<>!=]=?|gte?|lte?|eq|ne|in|prefix)$/;

export function pageFrom<Row>(raw: unknown, adopt: (raw: unknown) => unknown): Page<Row> {
  const page = adopt(raw) as Page<Row>;
  return { ...page, next: page.next === null ? null : toBase64Url(pack(page.next)) };
}

function cursorFrom(text: string): unknown {
  try {
    const cursor = unpack(fromBase64Url(text));
    if (cursor !== null) return cursor;
  } catch {
    // Refused below.
  }
  throw new BadRequest("`after` is not the `next` of a page");
}

function holdsUndefined(value: unknown, depth = 0): boolean {
  const isContainer = Array.isArray(value) || value instanceof Map || isPlainObject(value);
  if (!isContainer || depth > DEEPEST) return value === undefined;
  const parts: unknown[] = isPlainObject(value) ? Object.values(value) : [...value];
  return parts.some((part) => holdsUndefined(part, depth + 1));
}

/** Elsewhere undefined is sent as nil. In a filter it is more likely a mistake, and would select the wrong rows. */
function refuseUndefined(filter: unknown): void {
  if (holdsUndefined(filter)) {
    throw new TypeError("a filter cannot hold undefined; leave that condition out, or use null to find nil");
  }
}

function checkNestedFilters(select: unknown, depth = 0): void {
  for (const field of Array.isArray(select) && depth < DEEPEST ? select.filter(isPlainObject) : []) {
    for (const nested of Object.values(field)) {
      if (isPlainObject(nested)) refuseUndefined(nested.where ?? null);
      checkNestedFilters(isPlainObject(nested) ? nested.select : nested, depth + 1);
    }
  }
}

/** Checks the filter of a `query`, or of a call of `where` or `find`. */
export function checkFilter(op: unknown): void {
  if (!Array.isArray(op)) return;
  const [method, target, detail, args] = op as unknown as Op;
  if (method === "check") {
    checkFilter(target);
  } else if (method === "query" && isPlainObject(detail)) {
    refuseUndefined(detail.where ?? null);
    checkNestedFilters(detail.select);
  } else if (method === "send" && (detail === "where" || detail === "find") && Array.isArray(args)) {
    refuseUndefined(args.filter((arg, place) => place === 0 || arg !== undefined)); // later ones may be optional
  }
}

export function isComparison(value: unknown): boolean {
  const keys = isPlainObject(value) ? Object.keys(value) : [];
  return keys.length > 0 && keys.every((key) => OPERATOR.test(key));
}

function equality(slot: unknown, value: unknown): unknown[] {
  if (isComparison(value)) {
    throw new TypeError(`this \`where\` would find the rows whose ${String(slot)} equals a Map; ` +
      "to compare, or if that is meant, write [[slot, operator, value]]");
  }
  return [slot, "==", value];
}

function withSetAsArray(condition: unknown, depth = 0): unknown {
  if (isPlainObject(condition) && depth < DEEPEST) {
    const inner = (test: unknown): unknown => withSetAsArray(test, depth + 1);
    return Object.fromEntries(Object.entries(condition).map(([joint, tests]) =>
      [joint, joint !== "not" && Array.isArray(tests) ? tests.map(inner) : inner(tests)]));
  }
  const [slot, operator, values, ...rest] = Array.isArray(condition) ? condition as unknown[] : [];
  return operator === "in" && values instanceof Set ? [slot, operator, [...values], ...rest] : condition;
}

function conditionsFrom(where: unknown): unknown[] {
  if (Array.isArray(where)) {
    checkProperties(where, where.length);
    return where.map((condition) => withSetAsArray(condition));
  }
  if (where instanceof Map) return entriesOf(where).map(([slot, value]) => equality(slot, value));
  if (isPlainObject(where)) return Reflect.ownKeys(where).map((slot) => equality(slot, where[slot as string]));
  throw new TypeError("`where` must be an array of [slot, operator, value], or a plain object or Map of slots that " +
    `must be equal, not ${kindOf(where)}`);
}

/** The options of the `query` request. */
export function queryOptions(query: Query, defaultLimit: number): QueryOptions {
  const { after, limit = defaultLimit, ...rest } = checkOptions("a query", query, RULES);
  const { where = [] } = query; // null is refused, as it is more often a failed look-up than a wish for every row
  if (rest.descending && rest.order === undefined) throw new TypeError("`descending` needs an `order`");
  const conditions = conditionsFrom(where);
  refuseUndefined(conditions);
  checkNestedFilters(rest.select);
  return {
    ...rest,
    where: conditions,
    limit: Math.min(limit, Number.MAX_SAFE_INTEGER),
    after: after == null ? null : cursorFrom(after),
  };
}

/** As queryOptions, for a call that gives only the rows. */
export function rowsOptions(query: Query): QueryOptions {
  const options = queryOptions(query, Infinity);
  if (options.total === true || options.explain === true) {
    throw new TypeError("`total` and `explain` are for page and watchPage");
  }
  return options;
}

export function filterOptions(call: string, filter: Filter): Record<string, unknown> {
  const { search } = checkOptions(call, filter, { where: Is.anything, search: Is.text });
  return { where: queryOptions(filter, 0).where, search: search ?? null };
}

export function summaryOptions(summarize: Summary, filter: Filter): Record<string, unknown> {
  check("a summary", summarize, Is.object);
  return { ...filterOptions("summarize", filter), summarize };
}
