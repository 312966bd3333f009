/**
 * JavaScript turns the 17 of `byId[17]` into the name "17" before a proxy sees it. A SortedMap can hold both keys, so
 * such a step is settled by looking at the collection that it leads into.
 */
import { NotFound } from "./errors.js";
import { Use, type Op } from "./ops.js";
import { AS_VALUE } from "./wire.js";

type Ask = (op: Op, use: Use) => Promise<unknown>;

const COLLECTIONS = ["List", "Map", "SortedMap"];
const DEEPEST_PROTO = 16; // protos may form a cycle

/** A property name that may have been written as a number. */
export class NumericStep {
  constructor(readonly text: string) {}

  [AS_VALUE](): string {
    return this.text;
  }

  toString(): string {
    return this.text;
  }
}

export function stepFrom(name: string): string | NumericStep {
  return /^-?\d+$/.test(name) || String(Number(name)) === name ? new NumericStep(name) : name;
}

function stepsOf([, target, step]: Op): unknown[] {
  return Array.isArray(target) ? [...target as unknown[], step] : [target, step];
}

/** Where the numeric steps are, counting through the op's target and then its step. */
export function numericPlaces(op: Op): number[] {
  const places: number[] = [];
  const target = op[1];
  const steps: readonly unknown[] = Array.isArray(target) ? target : [target];
  for (let place = 0; place <= steps.length; place++) {
    if ((place < steps.length ? steps[place] : op[2]) instanceof NumericStep) places.push(place);
  }
  return places;
}

/** Gives `op`, which is in wire form, with a number at each of `places` where the collection calls for one. */
export async function settleSteps(op: Op, places: readonly number[], ask: Ask): Promise<Op> {
  const [method, target] = op;
  const steps = stepsOf(op);
  const last = steps.length - 1;
  const before = (place: number): unknown => Array.isArray(target) ? steps.slice(0, place) : target;
  for (const place of places) {
    steps[place] = await settle(before(place), steps[place] as string, place === last ? method : "get", ask);
  }
  return [method, before(last), ...op.length > 2 ? [steps[last]] : [], ...op.slice(3)];
}

/** Undefined for what is not found. */
async function find(ask: Ask, op: Op, use: Use): Promise<unknown> {
  try {
    return await ask(op, use);
  } catch (error) {
    if (error instanceof NotFound) return undefined;
    throw error;
  }
}

/** The built-in collection that `target` is or descends from, if any. */
async function collectionType(target: unknown, ask: Ask, depth = 0): Promise<string | undefined> {
  const found = await find(ask, ["inspect", target, { limit: 0 }], Use.type) as
    { type: string; protos: unknown[]; items?: unknown } | undefined;
  if (found?.items === undefined) return undefined;
  if (COLLECTIONS.includes(found.type)) return found.type;
  const climbs = found.protos.length > 0 && depth < DEEPEST_PROTO;
  // If the type is unknown, assume the one that allows both kinds of key.
  return (climbs ? await collectionType(found.protos[0], ask, depth + 1) : undefined) ?? "SortedMap";
}

async function settle(container: unknown, text: string, method: string, ask: Ask): Promise<unknown> {
  const type = await collectionType(container, ask);
  if (type === undefined || type === "Map") return text;
  const number = /^-?\d+$/.test(text) ? BigInt(text) : Number(text);
  if (type === "List") {
    if (method === "remove") throw new TypeError(`a List can have no hole; use its delete(${text}) to remove the item`);
    if (!/^(0|[1-9]\d*)$/.test(text)) throw new TypeError(`[${text}] is no index; at() and set() count from the end`);
    return number;
  }
  const canBeKey = String(number) === text && (typeof number === "bigint" ? BigInt.asIntN(64, number) === number
    : !Number.isNaN(number));
  if (!canBeKey) return text;
  const hasNumber = await find(ask, ["get", container, number], Use.live) !== undefined;
  const hasText = await find(ask, ["get", container, text], Use.live) !== undefined;
  if (hasNumber === hasText && (hasText || method === "set")) {
    throw new TypeError(`[${text}] may mean the key ${text} or "${text}" of this SortedMap; use get, set or delete`);
  }
  return hasNumber ? number : text;
}
