/** A query as users write it, and as the protocol takes it. */
import { Is, checkOptions } from "./arguments.js";
import { BadRequest } from "./errors.js";
import { entriesOf, isPlainObject, kindOf, pack, unpack } from "./wire.js";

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

export type QueryOptions = Record<string, unknown> & { limit: number };

const RULES = {
  where: Is.anything, order: Is.text, descending: Is.boolean, select: Is.array, limit: Is.count, after: Is.text,
};

export function cursorAsText(cursor: unknown): string {
  return pack(cursor).toString("base64url");
}

function cursorFrom(text: string): unknown {
  try {
    const cursor = unpack(Buffer.from(text, "base64url"));
    if (cursor !== null) return cursor;
  } catch {
    // Refused below.
  }
  throw new BadRequest("`after` is not the `next` of a page");
}

function conditionsFrom(where: unknown): unknown[] {
  if (Array.isArray(where)) return where;
  if (where instanceof Map) return entriesOf(where).map(([slot, value]) => [slot, "==", value]);
  if (isPlainObject(where)) return Reflect.ownKeys(where).map((slot) => [slot, "==", where[slot as string]]);
  throw new TypeError("`where` must be an array of [slot, operator, value], or a plain object or Map of slots that " +
    `must be equal, not ${kindOf(where)}`);
}

/** The options of the `query` request. */
export function queryOptions(query: Query, defaultLimit: number): QueryOptions {
  const { after, limit = defaultLimit, ...rest } = checkOptions("a query", query, RULES);
  const { where = [] } = query; // null is refused, as it is more often a failed look-up than a wish for every row
  if (rest.descending && rest.order === undefined) throw new TypeError("`descending` needs an `order`");
  return {
    ...rest,
    where: conditionsFrom(where),
    limit: Math.min(limit, Number.MAX_SAFE_INTEGER),
    after: after == null ? null : cursorFrom(after),
  };
}
