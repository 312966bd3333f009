/**
 * Guesses the results of ops in a long transaction, where a dry run of all earlier ops for each would be quadratic.
 *
 * An op is tried without the ops before it, so its result is a guess. When a guess proves wrong, one dry run finds the
 * true results of all the ops. The next attempt uses those results for as long as it sends the same ops.
 */
import { equalBytes } from "./bytes.js";
import type { Exchange } from "./exchange.js";
import type { Op, Use } from "./ops.js";
import { ResultOf, mapLeaves, pack } from "./wire.js";

const MOST_MISSES = 3;

function mapResults(op: Op, convert: (index: number) => unknown): Op {
  return mapLeaves(op, (leaf) => leaf instanceof ResultOf ? convert(leaf.index) : leaf) as Op;
}

export class Forecast {
  #horizon = 0; // the number of ops in the attempt that the known results came from
  #misses = 0;
  readonly #known = new Map<number, { question: Uint8Array; result: unknown }>();
  #asked = new Map<number, { op: Op; use: Use }>();

  constructor(private readonly exchange: Exchange) {}

  /** Guesses the result of `op` after `ops`. `write` is the index of the last write to what `op` reads. */
  async guess(ops: readonly Op[], op: Op, use: Use, write: number | undefined): Promise<unknown> {
    const index = ops.length;
    const known = this.#known.get(index);
    let result = known?.result;
    if (known === undefined || !equalBytes(known.question, pack(op, use))) {
      const needed = new Map([[index, op]]);
      if (write !== undefined) needed.set(write, ops[write]);
      for (const each of needed.values()) mapResults(each, (source) => needed.set(source, ops[source]));
      [result] = await this.#dryRun(needed, [index], use);
    }
    this.#asked.set(index, { op, use });
    return result;
  }

  /** Whether guesses have too often failed where results were known, because the function sent different ops. */
  givesUp(wrongGuess: number): boolean {
    return wrongGuess < this.#horizon && ++this.#misses > MOST_MISSES;
  }

  /** Runs `ops` without the checks of guesses, and keeps the results. */
  async learn(ops: readonly Op[], guesses: ReadonlySet<number>): Promise<void> {
    const asked = [...this.#asked];
    const chosen = new Map([...ops.entries()].filter(([index]) => !guesses.has(index)));
    for (const [index, { op }] of asked) chosen.set(index, op);
    this.#asked = new Map();
    this.#known.clear();
    for (const use of new Set(asked.map(([, each]) => each.use))) {
      const wanted = asked.filter(([, each]) => each.use === use);
      const results = await this.#dryRun(chosen, wanted.map(([index]) => index), use);
      for (const [at, [index, { op }]] of wanted.entries()) {
        this.#known.set(index, { question: pack(op, use), result: results[at] });
      }
    }
    this.#horizon = ops.length;
  }

  async #dryRun(chosen: ReadonlyMap<number, Op>, wanted: readonly number[], use: Use): Promise<unknown[]> {
    const ordered = [...chosen].sort(([a], [b]) => a - b);
    const places = new Map(ordered.map(([index], place) => [index, place]));
    const placeOf = (index: number): number => places.get(index) as number;
    const ops = ordered.map(([, op]) => mapResults(op, (index) => new ResultOf(placeOf(index))));
    const shown = wanted.map(placeOf);
    const results = await this.exchange.txn(ops, { ...use, readonly: false, dryRun: true, results: shown });
    return shown.map((place) => results[place]);
  }
}
