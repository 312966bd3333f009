/** The types by which a description of the stored objects checks the code that uses them. */
import type { StoredList, StoredMap } from "./collections.js";
import type { Decimal } from "./decimal.js";

/** What the database holds is not known to the compiler, unless `connect<Root>` is told. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any
export type Dynamic = any;

export type Scalar = null | boolean | number | bigint | string | Uint8Array | Date | Decimal;

export type Returned<T> = T extends Scalar ? T
  : T extends readonly (infer Item)[] ? readonly Returned<Item>[]
  : T extends ReadonlyMap<string, infer V> ? Readonly<Record<string, Returned<V>>>
  : T extends ReadonlyMap<infer K, infer V> ? ReadonlyMap<K, Returned<V>>
  : Stored<T>;

/** What awaiting a slot of type T gives: a scalar as it is, and a proxy for anything else. */
export type Stored<T> = 0 extends 1 & T ? Dynamic
  : T extends Scalar ? T
  : T extends readonly (infer Item)[] ? StoredList<Stored<Item>>
  : T extends ReadonlyMap<infer K, infer V> ? StoredMap<K, Stored<V>>
  : T extends object ? { readonly [Name in keyof T]-?: Path<T[Name]> }
  : T;

/** A slot of type T that has not been read: await it, go on to its own slots, or call it. */
export type Path<T> = 0 extends 1 & T ? Dynamic
  : [T] extends [(...args: infer Args) => infer Result]
    ? (...args: { [Index in keyof Args]: Args[Index] | Stored<Args[Index]> }) => Promise<Returned<Result>>
  : PromiseLike<Stored<T>> & ([T] extends [Scalar] ? unknown : Stored<NonNullable<T>>);

export interface Schedule {
  name: string;
  cron: string;
  zone: string;
  missed: "once" | "all" | "skip";
  overlap: "wait" | "skip" | "allow";
  method: string;
  user: string | null;
  /** Null if the schedule's `timer` has been cancelled or has failed. */
  next: Date | null;
  runs: number;
  /** The time that the last run was for. */
  last: Date | null;
  outcome: "running" | "done" | "failed" | "cancelled" | null;
  error: string | null;
  task: Dynamic;
  timer: Dynamic;
}

export interface SchedulePage {
  rows: Schedule[];
  next: string | null;
}

export interface QueueRow {
  ref: Dynamic;
  name: string;
  depth: number;
  /** The time from which the first item is free. */
  due: Date | null;
  deadLetters: Dynamic;
}
