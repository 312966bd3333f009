/**
 * Requests whose origin is unknown, on a platform that loses the Context at some awaits.
 *
 * While the function of a `transact` runs, a request outside its scope is a stray. It comes either from other code,
 * such as the handler of a click, or from that function after it awaited a timer or a fetch. So a stray waits until the
 * function has ended, and is then sent by itself. If it proves to be the function's, it and the transaction fail.
 */
import { platform } from "./platform.js";

const PATIENCE_MS = 5000;

/** A transaction whose function is running. */
export interface Running {
  /** Whether it waits for the server. */
  readonly isBusy: boolean;
  abandon(reason: unknown): void;
}

interface Stray {
  resolve: () => void;
  reject: (reason: Error) => void;
  /** The task that made the request may still be running. */
  isFresh: boolean;
}

export class Strays {
  readonly #running = new Set<Running>();
  readonly #waiting = new Set<Stray>();
  #timer: ReturnType<typeof setInterval> | undefined;

  /** Undefined if the running code may go on at once, and otherwise a promise that settles when it may. */
  turn(): Promise<void> | undefined {
    if (this.#running.size === 0) return undefined;
    return platform.carrier.after(new Promise<void>((resolve, reject) => {
      const stray = { resolve, reject, isFresh: true };
      this.#waiting.add(stray);
      void platform.nextTask().then(() => { stray.isFresh = false; });
      this.#timer ??= setInterval(() => { this.#endDeadlock(); }, PATIENCE_MS);
    }));
  }

  /** `start` runs the function of `transaction`. */
  async during<T>(transaction: Running, start: () => Promise<T>): Promise<T> {
    if (platform.carrier.isComplete) return start();
    this.#running.add(transaction);
    try {
      return await start();
    } finally {
      this.#running.delete(transaction);
      if (this.#running.size === 0) this.#release();
    }
  }

  /** A function has turned up without its Context, so the strays of the running task are its own. */
  claim(): void {
    const fresh = [...this.#waiting].filter(({ isFresh }) => isFresh);
    if (fresh.length > 0) this.#refuse(fresh);
  }

  #endDeadlock(): void {
    if (![...this.#running].some(({ isBusy }) => isBusy)) this.#refuse([...this.#waiting]);
  }

  #refuse(strays: readonly Stray[]): void {
    const error = new TypeError("the function of transact() awaited something other than the database, after which " +
      "a browser cannot tell its requests from others; await such things before transact(), or go on through `root`");
    for (const stray of strays) {
      for (const transaction of this.#running) transaction.abandon(error);
      this.#waiting.delete(stray);
      stray.reject(error);
    }
    if (this.#waiting.size === 0) this.#release();
  }

  #release(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
    for (const { resolve } of this.#waiting) resolve();
    this.#waiting.clear();
  }
}
