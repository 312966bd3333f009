/** Checks of what callers pass, since JavaScript would drop a surplus argument or a misspelt option in silence. */
import { JobCalls } from "./job-calls.js";
import { isPlainObject, kindOf } from "./wire.js";

export interface Rule {
  wanted: string;
  fits: (value: unknown) => boolean;
}

const GENERATOR_TAG = /^\[object (Async)?Generator(Function)?\]$/;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

function isGenerator(value: unknown): boolean {
  return GENERATOR_TAG.test(Object.prototype.toString.call(value));
}

export const Is = {
  anything: { wanted: "anything", fits: () => true },
  boolean: { wanted: "true or false", fits: (value) => typeof value === "boolean" },
  text: { wanted: "a string", fits: (value) => typeof value === "string" },
  array: { wanted: "an array", fits: Array.isArray },
  object: { wanted: "a plain object", fits: isPlainObject },
  integer: { wanted: "a whole number", fits: Number.isSafeInteger },
  count: {
    wanted: "a whole number from 0",
    fits: (value) => value === Infinity || (Number.isSafeInteger(value) && (value as number) >= 0),
  },
  positive: { wanted: "a whole number from 1", fits: (value) => Number.isSafeInteger(value) && (value as number) > 0 },
  duration: { wanted: "a number of milliseconds from 0", fits: (value) => typeof value === "number" && value >= 0 },
  period: { wanted: "a number of milliseconds above 0", fits: (value) => typeof value === "number" && value > 0 },
  signal: { wanted: "an AbortSignal", fits: (value) => value instanceof AbortSignal },
  function: {
    wanted: "a plain or async function (calling a generator would not run its body)",
    fits: (value) => typeof value === "function" && !isGenerator(value),
  },
} satisfies Record<string, Rule>;

export function check(what: string, value: unknown, { wanted, fits }: Rule): void {
  if (fits(value)) return;
  throw new TypeError(`${what} must be ${wanted}, not ${typeof value === "number" ? value : kindOf(value)}`);
}

/** Gives the options that are set. One that is null or undefined counts as left off. */
export function checkOptions<Options extends object>(call: string, given: Options,
  rules: Record<keyof Options, Rule>): Options {
  check(`the options of ${call}`, given, Is.object);
  const set: Partial<Options> = {};
  for (const name of Reflect.ownKeys(given) as (keyof Options)[]) {
    if (!Object.hasOwn(rules, name)) {
      throw new TypeError(`${call} has no option ${String(name)}; it has ${Object.keys(rules).join(", ")}`);
    }
    if (given[name] == null) continue;
    check(`the option ${String(name)} of ${call}`, set[name] = given[name], rules[name]);
  }
  return set as Options;
}

/** Throws if a user's function returned a generator, whose body has not run. */
export function checkFinished(what: string, result: unknown): void {
  if (isGenerator(result)) throw new TypeError(`${what} returned a generator, whose body has not run; loop over it`);
}

export function checkCount(call: string, args: readonly unknown[], most: number): void {
  if (args.length > most && args.slice(most).some((surplus) => surplus !== undefined)) {
    throw new TypeError(`${call} was given ${args.length} arguments, and takes at most ${most}`);
  }
}

/** Decorates a public method, which then throws when given more than `most` arguments, or fewer than `least`. */
export function takes(most: number, least = 0) {
  return (_: object, name: string, property: PropertyDescriptor): void => {
    const method = property.value as (...args: unknown[]) => unknown;
    property.value = function (this: unknown, ...args: unknown[]): unknown {
      checkCount(name, args, most);
      if (args.length < least) throw new TypeError(`${name} lacks an argument; it takes ${least}`);
      return JobCalls.track(method.apply(this, args));
    };
  };
}

/** Clamps a delay, since a timer that is set beyond its maximum fires at once. */
export function timerMs(wantedMs: number): number {
  return Math.min(wantedMs, LONGEST_TIMER_MS);
}
