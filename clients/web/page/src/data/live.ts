/** Hooks that give a view its data, and keep it current. */
import { signal, type Signal } from "@preact/signals";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { bytesAsKey } from "slotdb/bytes";
import type { Subscription } from "slotdb/link";
import { pack } from "slotdb/wire";

import { newestCommit } from "./commits";
import { connections, link, type Op } from "./connection";
import { asOf } from "./moment";
import { readPast } from "./past";

const REST_MS = 400;
const MOST_UPDATES_BETWEEN_RESTS = 3;

/** With neither field, the first answer has not come yet. After an error, `value` is the last good one. */
export interface Loaded<T> {
  value?: T;
  error?: Error;
}

/** Text that is equal for values that are exactly the same. */
export function keyOf(...values: unknown[]): string {
  return bytesAsKey(pack(...values));
}

/** A watch, or a read of the past, shared by all who show it. */
class Source {
  static readonly #open = new Map<string, Source>();
  readonly state: Signal<Loaded<unknown>> = signal({});
  #users = 0;
  #stop: (() => void) | undefined;

  private constructor(
    private readonly key: string,
    private readonly op: Op,
    private readonly isPast: boolean,
  ) {}

  static of(key: string, op: Op): Source {
    const source = Source.#open.get(key) ?? new Source(key, op, asOf.peek() !== undefined);
    Source.#open.set(key, source);
    return source;
  }

  /** Gives the function that ends this use. */
  use(): () => void {
    if (this.#users++ === 0) {
      Source.#open.set(this.key, this);
      this.#stop = this.isPast ? this.#readOnce() : this.#watch();
    }
    return () => {
      if (--this.#users > 0) return;
      if (Source.#open.get(this.key) === this) Source.#open.delete(this.key);
      this.#stop?.();
    };
  }

  #show(latest: { value: unknown } | Error): void {
    this.state.value = latest instanceof Error ? { value: this.state.peek().value, error: latest } : latest;
  }

  #readOnce(): () => void {
    const reading = new AbortController();
    const stop = connections.subscribe(() => {
      if (this.state.peek().value !== undefined) return;
      readPast(this.op, reading.signal).then(
        (value) => {
          this.#show({ value });
        },
        (error: unknown) => {
          if (!reading.signal.aborted) this.#show(error as Error);
        },
      );
    });
    return () => {
      stop();
      reading.abort();
    };
  }

  /**
   * A watch whose first run fails is over, so it is tried again after the next commit.
   *
   * A browser cannot slow a WebSocket's sender down. So a watch that changes faster than anyone can read is ended,
   * and begun again after a rest.
   */
  #watch(): () => void {
    let isOver = true,
      recent = 0,
      countedSince = 0;
    let rest: ReturnType<typeof setTimeout> | undefined;
    const subscription: Subscription = {
      body: pack("watch", [this.op]),
      offer: (latest) => {
        this.#show(latest);
        if (performance.now() - countedSince > REST_MS) [recent, countedSince] = [0, performance.now()];
        if (++recent < MOST_UPDATES_BETWEEN_RESTS) return;
        link.unsubscribe(subscription);
        rest = setTimeout(() => {
          rest = undefined;
          start();
        }, REST_MS);
      },
      end: () => {
        isOver = true;
      },
    };
    const start = (): void => {
      if (!isOver || rest !== undefined) return;
      isOver = false;
      link.subscribe(subscription);
    };
    const stops = [newestCommit.subscribe(start), connections.subscribe(start)];
    return () => {
      for (const stop of stops) stop();
      clearTimeout(rest);
      link.unsubscribe(subscription);
    };
  }
}

/** Like `useLive`, for any number of ops. */
export function useLiveAll<T>(ops: readonly Op[]): Loaded<T>[] {
  const keys = ops.map((op) => keyOf(op, asOf.value));
  const held = useRef(new Map<string, { source: Source; release?: () => void }>()).current;
  const sources = keys.map((key, index) => {
    const entry = held.get(key) ?? { source: Source.of(key, ops[index]) };
    held.set(key, entry);
    return entry.source;
  });
  useLayoutEffect(() => {
    for (const [key, entry] of held) {
      if (keys.includes(key)) {
        entry.release ??= entry.source.use();
      } else {
        entry.release?.();
        held.delete(key);
      }
    }
  });
  useLayoutEffect(
    () => () => {
      for (const { release } of held.values()) release?.();
    },
    [],
  );
  return sources.map((source) => source.state.value as Loaded<T>);
}

/**
 * The result of an op that reads (`get`, `query`, `inspect`, `classes`, `send`, `eval`), kept current by a watch, or
 * as it was at the page's moment.
 */
export function useLive<T>(op: Op | undefined): Loaded<T> {
  return useLiveAll<T>(op === undefined ? [] : [op]).at(0) ?? {};
}

/**
 * For what cannot be watched. Runs `load` when `inputs` (any wire values) change, after a reconnection, and with
 * `everyMs` that often while the page is visible. Runs never overlap.
 */
export function useLoad<T>(
  load: (signal: AbortSignal) => Promise<T>,
  inputs: readonly unknown[],
  everyMs?: number,
): Loaded<T> & { reload: () => void } {
  const key = keyOf(inputs, asOf.value);
  const [state, setState] = useState<Loaded<T> & { key?: string }>({});
  const runner = useMemo(() => {
    const ending = new AbortController();
    let isRunning = false,
      asked = 0;
    const run = async (): Promise<void> => {
      asked++;
      if (isRunning) return;
      isRunning = true;
      for (let served = 0; served < asked && !ending.signal.aborted;) {
        served = asked;
        const outcome = await load(ending.signal).then(
          (value) => ({ value, error: undefined }),
          (error: unknown) => ({ error: error as Error }),
        );
        if (!(ending.signal.aborted as boolean)) setState((old) => ({ ...(old.key === key && old), ...outcome, key }));
      }
      isRunning = false;
    };
    return { ending, reload: () => void run() };
  }, [key]);
  useEffect(runner.reload, [runner, connections.value]);
  useEffect(() => {
    const timer =
      everyMs === undefined
        ? undefined
        : setInterval(() => {
            if (!document.hidden) runner.reload();
          }, everyMs);
    return () => {
      clearInterval(timer);
    };
  }, [runner, everyMs]);
  useEffect(
    () => () => {
      runner.ending.abort();
    },
    [runner],
  );
  return { ...(state.key === key && state), reload: runner.reload };
}
