/** What running code belongs to. A scope follows the code through its awaits, timers and floating promises. */
import type { Transaction } from "./transaction.js";

/** One call of a function that was given to `transact`, or a group of its ops that run with no other between them. */
export class Scope {
  #wrote = false;
  #failure: Error | undefined;

  /** With `holdsTurn`, the transaction's other ops are waiting, so the ops of this scope run at once. */
  constructor(readonly transaction: Transaction, readonly outer?: Scope, readonly holdsTurn = false) {}

  /** Work that outlives its transaction must not commit by itself. */
  checkOpen(): void {
    if (this.holdsTurn) return;
    if (this.transaction.ended || this.#failure !== undefined) {
      throw new TypeError("this work began inside a transact() that has ended; await it there, or start it afterwards");
    }
    this.outer?.checkOpen();
  }

  noteWrite(): void {
    this.#wrote = true;
    if (this.#failure !== undefined) this.transaction.abandon(this.#failure);
    this.outer?.noteWrite();
  }

  /** Dooms the transaction after a nested function threw. Its writes cannot be separated from the others. */
  fail(cause: unknown): void {
    this.#failure = new TypeError("a nested transact() threw after it had written, so nothing was stored", { cause });
    if (this.#wrote) this.transaction.abandon(this.#failure);
  }
}

/** Marks the code inside an atomic pipeline's function, where a request outside the pipeline would commit by itself. */
export class PipelineScope {
  refusal: TypeError | undefined;

  refuse(): never {
    throw this.refusal = new TypeError("the function of an atomic pipeline may use only the pipeline that it is " +
      "given; to read before writing, use transact()");
  }
}
