/**
 * Carries the Context through awaits in a browser, which has no AsyncLocalStorage.
 *
 * Each promise of the library settles in a task of its own, whose Context is that of the code that asked for the
 * promise. The code that awaited the promise, and all that it leads to before the next task, then has that Context.
 * A task that is not the library's, such as a timer's or a click's, has none.
 */
import type { Carrier, Context } from "../context.js";

const waiting = new Set<{ context: Context | undefined; action: () => void }>(); // in the order of their tasks
let current: Context | undefined;
let port: MessagePort | undefined;

function openPort(): MessagePort {
  const { port1, port2 } = new MessageChannel();
  port1.addEventListener("message", () => {
    const [next] = waiting;
    waiting.delete(next);
    current = next.context;
    next.action();
  });
  // A browser runs all promise callbacks between two listeners, so the Context ends with them and before the next task.
  port1.addEventListener("message", () => { current = undefined; });
  port1.start();
  return port2;
}

function inTask(context: Context | undefined, action: () => void): void {
  waiting.add({ context, action });
  (port ??= openPort()).postMessage(null);
}

function settleIn<T>(context: Context | undefined, promise: Promise<T>): Promise<T> {
  return new Promise((resolve) => {
    const settle = (): void => { inTask(context, () => { resolve(promise); }); };
    promise.then(settle, settle);
  });
}

export function nextTask(): Promise<void> {
  return new Promise((resolve) => { inTask(current, resolve); });
}

export const carrier: Carrier = {
  isComplete: false,
  current: () => current,
  run: (context, action) => {
    const outer = current;
    current = context;
    try {
      return action();
    } finally {
      current = outer;
    }
  },
  runAsync: (context, action) => settleIn(current, settleIn(context, Promise.resolve()).then(action)),
  after: (promise, action) => {
    const resumed = settleIn(current, promise);
    return action === undefined ? resumed as never : resumed.then(action);
  },
};
