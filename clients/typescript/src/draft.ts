/**
 * Tries an op after the earlier ops of its transaction.
 *
 * A short list of ops is sent whole each time. That would take quadratic time, so of a long one the server keeps a
 * draft, and is sent only what is new. The draft reads the moment at which it began, and may be gone at any time.
 */
import { ConnectionFailed, NotFound, SlotDBError, Timeout } from "./errors.js";
import type { Exchange } from "./exchange.js";
import { Use, reads, type Op } from "./ops.js";
import { Kind, Packed, Ref } from "./wire.js";

const LONG = 256;
let lastName = 0;

export class Draft {
  #name: number | undefined; // once the server may have it
  readonly #packed: Packed[] = []; // the start of the transaction's ops
  #held = 0; // how many of those the server has

  constructor(private readonly exchange: Exchange) {}

  /** Unless it only reads, `op` or its check must become the next of `ops`. */
  async ask(ops: readonly Op[], op: Op, use: Use, signal?: AbortSignal): Promise<unknown> {
    const count = ops.length;
    while (this.#packed.length < count) this.#packed.push(new Packed(ops[this.#packed.length]));
    if (count >= LONG) {
      const held = this.#held;
      this.#held = 0;
      const options = { ...use, draft: this.#name ??= ++lastName, after: held };
      try {
        const result = await this.exchange.dryRun([...this.#packed.slice(held), op], options, signal);
        const getsNoCheck = use === Use.read && result instanceof Ref && result.kind === Kind.Method;
        this.#held = reads(op) ? count : getsNoCheck ? 0 : count + 1;
        return result;
      } catch (error) {
        if (error instanceof ConnectionFailed || error instanceof Timeout) throw error;
        if (!(error instanceof SlotDBError)) throw error;
        if (error instanceof NotFound && reads(op) && error.details.op === count - held) {
          this.#held = error.details.op = count;
          throw error;
        }
        // The error may be the draft's own, or come of its age. The whole list settles that.
      }
    }
    return this.exchange.dryRun([...this.#packed.slice(0, count), op], use, signal);
  }

  /** Another check has taken the place of the one at `index`. */
  replace(index: number, op: Op): void {
    if (index < this.#packed.length) this.#packed[index] = new Packed(op);
  }

  async close(): Promise<void> {
    const draft = this.#name;
    [this.#name, this.#held] = [undefined, 0];
    // If this fails, the server soon drops it by itself.
    if (draft !== undefined) await this.exchange.txn([], { dryRun: true, draft }).catch(() => undefined);
  }
}
