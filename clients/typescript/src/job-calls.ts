/** The calls that a job's handler makes. The job is done only if none failed behind the handler's back. */
import { Variable } from "./context.js";
import { platform } from "./platform.js";

/** A promise that knows whether anyone has asked for its outcome. `await` calls `then` on a subclass. */
class Call<T> extends Promise<T> {
  isObserved = false;

  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  override then<A = T, B = never>(onValue?: ((value: T) => A | PromiseLike<A>) | null,
    onError?: ((error: unknown) => B | PromiseLike<B>) | null): Promise<A | B> {
    this.isObserved = true;
    return super.then(onValue, onError);
  }
}

const current = new Variable<JobCalls>();

export class JobCalls {
  readonly #pending = new Set<Promise<void>>();
  readonly #failed: { error: unknown; call: Call<unknown>; isLate: boolean }[] = [];
  #hasReturned = false;
  #hasEnded = false;

  /** Gives the result of a call of the library's, which a job's handler may be making. */
  static track<T>(result: T): T {
    const calls = current.get();
    const isTracked = calls !== undefined && !calls.#hasEnded && result instanceof Promise && !(result instanceof Call);
    return isTracked ? calls.#add(result) as T : result;
  }

  /** Runs the handler, and then waits for the calls that it left. Throws the error of one that it did not see. */
  static async run(handler: () => unknown): Promise<unknown> {
    const calls = new JobCalls();
    try {
      const result = await current.runAsync(calls, async () => await handler());
      calls.#hasReturned = true;
      while (calls.#pending.size > 0) {
        await platform.carrier.after(Promise.all(calls.#pending));
        await platform.nextTask(); // lets the code that waited for them make its next calls
      }
      const unseen = calls.#failed.find(({ call, isLate }) => isLate || !call.isObserved);
      if (unseen !== undefined) throw unseen.error;
      return result;
    } finally {
      calls.#hasEnded = true;
    }
  }

  #add(result: Promise<unknown>): Promise<unknown> {
    const call = new Call<unknown>((resolve, reject) => { result.then(resolve, reject); });
    const noteFailure = (error: unknown): void => { this.#failed.push({ error, call, isLate: this.#hasReturned }); };
    const ended: Promise<void> = Promise.prototype.then.call(call, undefined, noteFailure)
      .then(() => { this.#pending.delete(ended); });
    this.#pending.add(ended);
    return call;
  }
}
