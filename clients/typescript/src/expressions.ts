/**
 * Built-in methods that take an Io expression, and run it for each row or item.
 *
 * A client can send only values, and a value is the same for every row: `select({ org: "b" })` would keep all rows.
 * Such calls are refused. A stored method of the same name takes what it likes, so the server is asked what the
 * receiver is.
 */
import { NotFound } from "./errors.js";
import { Derived } from "./exchange.js";
import type { Op } from "./ops.js";
import { isComparison } from "./query.js";
import { isPlainObject } from "./wire.js";

interface Inspection {
  type: string;
  items?: unknown;
  value?: unknown;
}

// A Query's methods of these names take slot names; a List's do not.
const TAKE_SLOT_NAMES = new Set<unknown>(["orderBy", "groupBy", "sum", "min", "max"]);
const TAKE_EXPRESSIONS = new Set([...TAKE_SLOT_NAMES, "where", "select", "selectInPlace", "detect", "map", "mapInPlace",
  "foreach", "reverseForeach", "reduce", "reverseReduce", "sortByKey", "sortInPlace", "sortKey", "spawnEach"]);
const MAKE_QUERIES = new Set<unknown>(["instances", "where", "orderBy", "descending", "limit", "offset", "search"]);

export function makesQuery([method, , name]: Op): boolean {
  return method === "send" && MAKE_QUERIES.has(name);
}

/** Whether a value in the slots of `where` or `find` is meant as a comparison, as in `{ age: { gt: 5 } }`. */
function compares(name: unknown, args: unknown[]): boolean {
  const valuesOf = (arg: unknown): unknown[] =>
    arg instanceof Map ? [...arg.values()] as unknown[] : isPlainObject(arg) ? Object.values(arg) : [];
  return (name === "where" || name === "find") && args.flatMap(valuesOf).some(isComparison);
}

function areSlotNames(name: unknown, args: unknown[]): boolean {
  return TAKE_SLOT_NAMES.has(name) && args.every((arg) => typeof arg === "string");
}

/** Whether the op would pass a value as an expression, if its method is a built-in one. */
export function isSuspect([method, , name, args]: Op): boolean {
  if (method !== "send" || !Array.isArray(args) || args.length === 0) return false;
  if (compares(name, args)) return true;
  if (!TAKE_EXPRESSIONS.has(name)) return false;
  // The server itself refuses other values.
  if (name === "where") return args.some((arg) => arg == null || typeof arg === "boolean");
  // A List's orderBy and sum take no arguments, so the receiver is no List.
  return !((name === "orderBy" || name === "sum") && areSlotNames(name, args));
}

/** Throws if a suspect op would reach a built-in method. `read` runs another op in the suspect's place. */
export async function refuseIfBuiltIn(op: Op, read: (question: Op) => Promise<unknown>): Promise<void> {
  const [, target, name, args] = op as readonly [string, unknown, string, unknown[]];
  const inspect = (what: unknown) => read(["inspect", what, { limit: 0 }]) as Promise<Inspection>;
  let receiver: Inspection;
  try {
    receiver = target instanceof Derived ? { type: "Query" } : await inspect(target);
    if (receiver.items === undefined) {
      if (receiver.value !== undefined || areSlotNames(name, args)) return;
      const method = target === null ? [name] : [target, name].flat();
      // Some methods of a Query are written in Io.
      if (receiver.type !== "Query" && (await inspect(method)).type !== "CFunction") return;
    }
  } catch (error) {
    if (error instanceof NotFound) return; // the call itself will report the error
    throw error;
  }
  if (name === "where" || name === "find") {
    throw new TypeError(`${name} takes an object of slots that must be equal; for other conditions use ` +
      "db.query(cls, { where: [[slot, operator, value]] })");
  }
  if (TAKE_SLOT_NAMES.has(name) && receiver.items === undefined) {
    throw new TypeError(`${name} takes only the names of slots`);
  }
  throw new TypeError(`${name} takes an Io expression, which a JavaScript value cannot stand for; use db.eval, ` +
    "or for the instances of a class `where` or db.query");
}
