/** A query as users write it, and as the protocol takes it. */
import { Is, check, checkOptions } from "./arguments.js";
import { fromBase64Url, toBase64Url } from "./bytes.js";
import { BadRequest } from "./errors.js";
import type { Op } from "./ops.js";
import { DEEPEST, checkProperties, entriesOf, isPlainObject, kindOf, pack, unpack } from "./wire.js";

export type Operator = "==" | "!=" | "<" | "<=" | ">" | ">=" | "in" | "prefix";

export interface Query {
  /** Conditions, or slots that must be equal. */
  where?: readonly (readonly [slot: string, operator: Operator, value: unknown])[]
    | Readonly<Record<string, unknown>> | ReadonlyMap<string, unknown>;
  order?: string;
  descending?: boolean;
  select?: readonly string[];
  limit?: number;
  /** The `next` of an earlier page. */
  after?: string | null;
}

/** The slots to group `by`, and under any other name a total. */
export type Summary = Readonly<Record<string, "count" | readonly string[]>> & { by?: readonly string[] };

export type QueryOptions = Record<string, unknown> & { limit: number };

const RULES = {
  where: Is.anything, order: Is.text, descending: Is.boolean, select: Is.array, limit: Is.count, after: Is.text,
};

/** How this library and others spell comparisons, as in `{ age: { gt: 30 } }`. */
const OPERATOR = /^(\$\w+|[<>!=]=?|gte?|lte?|eq|ne|in|prefix)$/;

export function cursorAsText(cursor: unknown): string {
  return toBase64Url(pack(cursor));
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

/** Checks the filter of a `query`, or of a call of `where` or `find`. */
export function checkFilter(op: unknown): void {
  if (!Array.isArray(op)) return;
  const [method, target, detail, args] = op as unknown as Op;
  if (method === "check") {
    checkFilter(target);
  } else if (method === "query" && isPlainObject(detail)) {
    refuseUndefined(detail.where ?? null);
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

function withSetAsArray(condition: unknown): unknown {
  const [slot, operator, values, ...rest] = Array.isArray(condition) ? condition as unknown[] : [];
  return operator === "in" && values instanceof Set ? [slot, operator, [...values], ...rest] : condition;
}

function conditionsFrom(where: unknown): unknown[] {
  if (Array.isArray(where)) {
    checkProperties(where, where.length);
    return where.map(withSetAsArray);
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
  return {
    ...rest,
    where: conditions,
    limit: Math.min(limit, Number.MAX_SAFE_INTEGER),
    after: after == null ? null : cursorFrom(after),
  };
}

export function summaryOptions(summarize: Summary, filter: Pick<Query, "where">): Record<string, unknown> {
  check("a summary", summarize, Is.object);
  checkOptions("summarize", filter, { where: Is.anything });
  return { where: queryOptions(filter, 0).where, summarize };
}
