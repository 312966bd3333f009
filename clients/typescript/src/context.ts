/** Values that follow running code through its awaits, such as the transaction that it is part of. */
import { platform } from "./platform.js";

/** The value of each Variable. Code that the library did not call has no Context. */
export type Context = ReadonlyMap<object, unknown>;

/** Takes the Context from a piece of code to the code that it leads to. */
export interface Carrier {
  /** Whether the Context also passes through awaits that are not the library's, such as those of timers. */
  readonly isComplete: boolean;
  current(): Context | undefined;
  /** Calls `action` at once. Of its awaits, only the library's keep the Context for certain. */
  run<T>(context: Context, action: () => T): T;
  /** Calls `action`, perhaps later, and gives its outcome back in the caller's Context. */
  runAsync<T>(context: Context, action: () => Promise<T>): Promise<T>;
  /** As `promise.then(action)`, for a promise that other code settles. What follows has the caller's Context. */
  after<T, Result = T>(promise: Promise<T>, action?: (value: T) => Promise<Result>): Promise<Result>;
}

export class Variable<Value> {
  get(): Value | undefined {
    return platform.carrier.current()?.get(this) as Value | undefined;
  }

  run<T>(value: Value, action: () => T): T {
    return platform.carrier.run(this.#with(value), action);
  }

  runAsync<T>(value: Value, action: () => Promise<T>): Promise<T> {
    return platform.carrier.runAsync(this.#with(value), action);
  }

  #with(value: Value): Context {
    return new Map(platform.carrier.current()).set(this, value);
  }
}

/** Ends early if `signal` aborts. */
export function sleep(milliseconds: number, signal?: AbortSignal): Promise<void> {
  return platform.carrier.after(new Promise<void>((resolve) => {
    const wake = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal?.aborted ? 0 : milliseconds);
    signal?.addEventListener("abort", wake);
  }));
}
