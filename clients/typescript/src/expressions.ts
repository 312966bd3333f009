/**
 * Built-in methods that take an Io expression, and run it for each row or item.
 *
 * A client can send only values, and a value is the same for every row: `select({ org: "b" })` would keep all rows.
 * Such calls are refused. A stored method of the same name takes what it likes, so the server is asked what the
 * receiver is.
 */
import { NotFound } from "./errors.js";
import type { Op } from "./ops.js";

interface Inspection {
  type: string;
  items?: unknown;
  value?: unknown;
}

const TAKE_SLOT_NAMES = new Set<unknown>(["orderBy", "groupBy", "sum", "min", "max"]); // of a Query, not of a List
const TAKE_EXPRESSIONS = new Set([...TAKE_SLOT_NAMES, "where", "select", "selectInPlace", "detect", "map", "mapInPlace",
  "foreach", "reverseForeach", "reduce", "reverseReduce", "sortByKey", "sortInPlace", "sortKey"]);

function areSlotNames(name: unknown, args: unknown[]): boolean {
  return TAKE_SLOT_NAMES.has(name) && args.every((arg) => typeof arg === "string");
}

/** Whether the op would pass a value as an expression, if its method is a built-in one. */
export function isSuspect([method, , name, args]: Op): boolean {
  if (method !== "send" || !TAKE_EXPRESSIONS.has(name) || !Array.isArray(args) || args.length === 0) return false;
  if (name === "where") return args.some((arg) => arg == null || typeof arg === "boolean"); // the server refuses others
  return !((name === "orderBy" || name === "sum") && areSlotNames(name, args)); // no List has these with arguments
}

/** `op` is a suspect, and `read` gives the result that an op would have in its place. */
export async function refuseIfBuiltIn(op: Op, read: (question: Op) => Promise<unknown>): Promise<void> {
  const [, target, name, args] = op as readonly [string, unknown, string, unknown[]];
  const inspect = (what: unknown) => read(["inspect", what, { limit: 0 }]) as Promise<Inspection>;
  let receiver: Inspection;
  try {
    receiver = await inspect(target);
    if (receiver.items === undefined) {
      if (receiver.value !== undefined || areSlotNames(name, args)) return;
      const method = target === null ? [name] : [target, name].flat();
      // Some methods of a Query are written in Io.
      if (receiver.type !== "Query" && (await inspect(method)).type !== "CFunction") return;
    }
  } catch (error) {
    if (error instanceof NotFound) return; // the call itself will tell
    throw error;
  }
  if (name === "where") {
    throw new TypeError("where takes an object of slots that must be equal; for other conditions use " +
      "db.query(cls, { where: [[slot, operator, value]] })");
  }
  if (TAKE_SLOT_NAMES.has(name) && receiver.items === undefined) {
    throw new TypeError(`${name} takes only the names of slots`);
  }
  throw new TypeError(`${name} takes an Io expression, which a JavaScript value cannot stand for; use db.eval, ` +
    "or for the instances of a class `where` or db.query");
}
