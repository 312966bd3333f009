/** Hooks for reads that may take long, such as a scan of millions of rows. */
import { useEffect, useRef, useState } from "preact/hooks";

import { newestCommit } from "./commits";
import { read, type Op } from "./connection";
import { keyOf, useLive, useLoad, type Loaded } from "./live";
import { asOf } from "./moment";

const QUICK_MS = 1000;
/** A read that is repeated takes no more than a fifth of the time. */
const REST_FACTOR = 4;

/** Like `useLoad`, and again after commits. It rests after each run for a multiple of the time that the run took. */
export function useRested<T>(
  load: (signal: AbortSignal) => Promise<T>,
  inputs: readonly unknown[],
  isOn = true,
): Loaded<T> & { reload: () => void } {
  const last = useRef<{ commit?: number; restsUntil: number }>({ restsUntil: 0 });
  const [ended, setEnded] = useState(0);
  const loaded = useLoad(async (signal) => {
    const [started, commit] = [performance.now(), newestCommit.peek()];
    last.current = { commit, restsUntil: Infinity };
    try {
      return await load(signal);
    } finally {
      const now = performance.now();
      if (!signal.aborted) last.current = { commit, restsUntil: now + REST_FACTOR * (now - started) };
      setEnded(now);
    }
  }, inputs);
  const commit = isOn && asOf.value === undefined ? newestCommit.value : undefined;
  useEffect(() => {
    const { commit: seen, restsUntil } = last.current;
    if (commit === undefined || commit === seen || restsUntil === Infinity) return undefined;
    const timer = setTimeout(loaded.reload, restsUntil - performance.now());
    return () => {
      clearTimeout(timer);
    };
  }, [commit, ended, loaded.reload]);
  return loaded;
}

/**
 * Like `useLive`. The first value of a watch holds up the connection and cannot be cancelled, so the op is first read
 * once, and watched only if that was quick. A slow one is read again after commits.
 */
export function useCostly<T>(op: Op | undefined): Loaded<T> {
  const key = keyOf(op ?? null, asOf.value);
  const [quickKey, setQuickKey] = useState<string>();
  const isWatched = quickKey === key && asOf.value === undefined;
  const first = useRested(
    async (signal) => {
      const started = performance.now();
      const value = op && (await read<T>(op, {}, signal));
      if (performance.now() - started < QUICK_MS) setQuickKey(key);
      return value;
    },
    [key],
    op !== undefined && !isWatched,
  );
  const watched = useLive<T>(isWatched ? op : undefined);
  const { value, error } = watched.value === undefined && watched.error === undefined ? first : watched;
  return { value, error };
}
