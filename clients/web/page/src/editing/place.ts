/** Writes to one slot, entry or item, each checked against the value that the user saw there. */
import { Conflict, ConstraintViolated, NotFound, ScriptError, SlotDBError } from "slotdb/errors";
import type { Ref } from "slotdb/wire";

import { read, write, type Op } from "../data/connection";
import { keyOf } from "../data/live";
import { hasRole } from "../data/rights";
import type { Inspection } from "../data/schema";
import { kindOf } from "../values/text";
import { NEW_OBJECT } from "./draft";
import type { SeenItem } from "./item";

export interface Place {
  holder: Ref;
  /** A slot's name, a key or an index. */
  step: unknown;
  /** In a List, the item that was at that index. */
  item?: SeenItem;
}

/** The place no longer holds what the user saw. */
export class ChangedMeanwhile extends Error {
  constructor(readonly now: unknown) {
    super("Someone else changed this after you saw it. Nothing was saved.");
  }
}

/** A SortedMap can also have keys that are no steps of the protocol. Only its methods reach those. */
function isStep(key: unknown): boolean {
  return Array.isArray(key) ? key.every(isStep) : !["nil", "boolean", "reference"].includes(kindOf(key));
}

/** What the place holds, and the check that it still does. */
async function look({ holder, step }: Place, seen: unknown): Promise<[now: unknown, check: Op]> {
  const op: Op = isStep(step) ? ["get", holder, step] : ["send", holder, "at", [step]];
  try {
    const now = await read(op, { refs: !["list", "map"].includes(kindOf(seen)) });
    return [now, ["check", op, now]];
  } catch (error) {
    if (error instanceof NotFound) return [undefined, ["check", op]];
    if (!(error instanceof ConstraintViolated || error instanceof ScriptError)) throw error;
    // An instance whose update fails can still be inspected, and a write to the slot at fault mends it.
    const { slots } = await read<Inspection>(["inspect", holder]);
    return [new Map<unknown, unknown>(Object.entries(slots)).get(step), ["check", ["inspect", holder], { slots }]];
  }
}

function changeOf({ holder, step }: Place, value: unknown): Op {
  if (value === undefined) return isStep(step) ? ["remove", holder, step] : ["send", holder, "removeAt", [step]];
  return isStep(step) ? ["set", holder, step, value] : ["send", holder, "atPut", [step, value]];
}

/** Runs ops that store `value`, after making it if it is the new object. */
export async function store(value: unknown, ops: readonly Op[]): Promise<void> {
  await write([...(value === NEW_OBJECT ? [["new"] as const] : []), ...ops], { results: [] });
}

export function isSame(one: unknown, other: unknown): boolean {
  return (one === undefined) === (other === undefined) && keyOf(one) === keyOf(other);
}

async function replaceAt(place: Place, seen: unknown, value: unknown, guards: readonly Op[]): Promise<void> {
  // The server's check takes 2 and 2.0 for equal, so the exact comparison is made here.
  const [now, check] = await look(place, seen);
  const isDone = value !== undefined && isSame(now, value); // as when a save is repeated after a lost answer
  if (isDone || !isSame(now, seen)) {
    if (guards.length > 0) await write(guards, { readonly: true }); // or `now` may be of another item
    if (isDone) return;
    throw new ChangedMeanwhile(now);
  }
  await store(value, [...guards, check, changeOf(place, value)]);
}

/** Replaces `seen` by `value`. Either is undefined for nothing being there. */
export async function replace(place: Place, seen: unknown, value: unknown): Promise<void> {
  const { holder, item } = place;
  if (item !== undefined) return item.change((step, guard) => replaceAt({ holder, step }, seen, value, [guard]));
  try {
    await replaceAt(place, seen, value, []);
  } catch (error) {
    throw error instanceof Conflict ? new ChangedMeanwhile((await look(place, seen))[0]) : error;
  }
}

/** Why this user may not run these ops. Only a dry run tells for sure whether what they drop leads to code. */
export async function denialOfOps(ops: readonly Op[], signal: AbortSignal): Promise<Error | undefined> {
  if (hasRole("admin")) return undefined;
  try {
    await write(ops, { dryRun: true, results: [] }, { signal });
    return undefined;
  } catch (error) {
    return error instanceof SlotDBError && error.code === "denied" ? error : undefined;
  }
}

/** Why this user may not replace or remove `seen`. */
export async function denialOf(place: Place, seen: unknown, signal: AbortSignal): Promise<Error | undefined> {
  return ["reference", "list", "map"].includes(kindOf(seen)) ? denialOfOps([changeOf(place, null)], signal) : undefined;
}

/** Adds a slot or an entry, and refuses if there is one. */
export async function add(place: Place, value: unknown, noun: "slot" | "entry"): Promise<void> {
  const { holder, step } = place;
  const exists: Op = ["send", holder, noun === "slot" ? "hasLocalSlot" : "hasKey", [step]];
  await store(value, [["check", exists, false], changeOf(place, value)]).catch((error: unknown) => {
    throw error instanceof Conflict
      ? new Error(`There already is such ${noun === "slot" ? "a slot" : "an entry"}.`)
      : error;
  });
}
