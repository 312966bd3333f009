/** Requests with raw values, for the present or for one moment of the past. */
import { Variable } from "./context.js";
import type { Link, Sending } from "./link.js";
import type { Op } from "./ops.js";
import { AS_VALUE, ResultOf, type Packed } from "./wire.js";

/** The `budgetMs` of the running code's requests, by connection. */
const budgets = new Variable<ReadonlyMap<Link, number>>();
const dropped = new FinalizationRegistry<() => void>((release) => { release(); });

/** A commit or a time at which to read. If it is a snapshot, that is released when the Moment is collected. */
export class Moment {
  #release: (() => void) | undefined;

  constructor(readonly when: number | Date, release?: () => void) {
    this.#release = release;
    if (release !== undefined) dropped.register(this, release, this);
  }

  release(): void {
    dropped.unregister(this);
    this.#release?.();
    this.#release = undefined;
  }
}

/** A Query of a past moment. Nothing can be stored there, so each request that uses it makes it again. */
export class Derived {
  constructor(readonly op: Op) {}

  [AS_VALUE](): never {
    throw new TypeError("a Query of a past moment is not stored, so it cannot be passed as a value");
  }
}

/** The op, after those that make its target if that is Derived. */
export function withOrigins(op: Op): Op[] {
  const path = Array.isArray(op[1]) ? op[1] as unknown[] : [op[1]];
  const first = path[0];
  if (!(first instanceof Derived)) return [op];
  const [method, steps, params] = [op[0], path.slice(1), op.slice(2)];
  const [origin, holder, step] = first.op;
  // A step of the path, since the role `call` may have no other op beside a `send`.
  if (origin === "get") return withOrigins([method, [...[holder ?? []].flat(), step, ...steps], ...params]);
  const before = withOrigins(first.op);
  return [...before, [method, [new ResultOf(before.length - 1), ...steps], ...params]];
}

export class Exchange {
  /** With no `moment`, it reads the present. */
  constructor(readonly link: Link, readonly moment?: Moment) {}

  /** Whether its ops must go in a `txn`, which alone can carry a moment or a budget. */
  get hasOptions(): boolean {
    return Object.keys(this.#completed({})).length > 0;
  }

  /** Takes a snapshot. */
  async hold(): Promise<Moment> {
    return new Moment(...await this.link.snapshot());
  }

  withBudget<T>(budgetMs: number, action: () => Promise<T>): Promise<T> {
    return budgets.runAsync(new Map(budgets.get()).set(this.link, budgetMs), action);
  }

  txn(ops: readonly Op[], options: Record<string, unknown>, sending?: Sending): Promise<unknown[]> {
    return this.link.txn(ops, this.#completed(options), sending);
  }

  /** A `txn` that stores nothing, for the result of its last op. */
  async dryRun(ops: readonly (Op | Packed)[], given: object, signal?: AbortSignal): Promise<unknown> {
    const options = this.#completed({ ...given, readonly: false, dryRun: true, results: [ops.length - 1] });
    return (await this.link.request("txn", [ops, options], { signal }) as unknown[]).at(-1);
  }

  #completed(given: Record<string, unknown>): Record<string, unknown> {
    const budgetMs = budgets.get()?.get(this.link);
    const options = budgetMs === undefined ? given : { budgetMs, ...given };
    return this.moment === undefined ? options : { ...options, asOf: this.moment.when, readonly: true };
  }
}
