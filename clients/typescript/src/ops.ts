/** The ops of a `txn`, and how each travels. */
import { isPlainObject } from "./wire.js";

export type Op = readonly [method: string, ...params: unknown[]];

/** What the caller wants of an op, as the options of the `txn` that carries it. */
export const Use = {
  /** Its result, with collections as references. */
  live: { refs: true, kinds: true, queries: true },
  /** Of an `inspect`, only the type, so that a transaction's check depends on nothing else. */
  type: { refs: true },
  /** Its result, with collections copied. */
  copy: {},
  /** As `copy`, and the op may not write. */
  read: { readonly: true },
  effect: { results: [] },
} as const;
export type Use = typeof Use[keyof typeof Use];

export const PAGE_SIZE = 1000;
export const LONG_POLL_MS = 20_000;

const WRITING_OPS = new Set(["set", "remove", "new", "upsert", "send", "eval", "exec"]);
const READING_OPS = new Set(["get", "query", "inspect", "complete"]);

export function reads(op: Op): boolean {
  return READING_OPS.has(op[0]);
}

export function writes(op: Op): boolean {
  return WRITING_OPS.has(op[0]);
}

/** Elsewhere undefined is sent as nil. In an upsert that would wipe a stored value, so the slot is left out. */
export function withoutUnsetSlots(op: Op): Op {
  if (!Array.isArray(op) || (op[0] !== "upsert" && op[2] !== "upsert")) return op;
  const [method, target, detail, ...rest] = op as Op;
  if (method === "upsert") return [method, target, withoutUndefined(detail), ...rest];
  const [args, ...options] = rest;
  return method === "send" && detail === "upsert" && Array.isArray(args)
    ? [method, target, detail, args.map(withoutUndefined), ...options] : op;
}

function withoutUndefined(slots: unknown): unknown {
  if (slots instanceof Map) return new Map([...slots].filter(([, value]) => value !== undefined));
  if (!isPlainObject(slots)) return slots;
  const given = Reflect.ownKeys(slots).map((name) => [name, slots[name as string]] as const);
  return Object.fromEntries(given.filter(([, value]) => value !== undefined));
}
