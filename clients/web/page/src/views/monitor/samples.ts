/** The server's counters over the last minutes. They are no stored data, so they are sampled and not watched. */
import { signal } from "@preact/signals";

import { request } from "../../data/connection";

export const SAMPLE_MS = 1000;
const KEPT_SECONDS = 300;
/** Samples further apart than this have no rate between them. */
const GAP_SECONDS = 5;

/** The statistics of docs/reference/server.md. */
export type Stats = Record<string, number> & { version: string; full: boolean };

export interface Point {
  /** By the browser's clock, in seconds. */
  time: number;
  now: Stats;
  before?: Stats;
}

export const points = signal<readonly Point[]>([]);

export async function sample(): Promise<Stats> {
  const [now, time] = [await request<Stats>("stats"), Date.now() / 1000];
  const last = points.value.at(-1);
  const seconds = now.uptime_seconds - (last?.now.uptime_seconds ?? -Infinity);
  // After a restart the counters begin again.
  const before =
    seconds > 0 && seconds < GAP_SECONDS && now.requests >= (last?.now.requests ?? 0) ? last?.now : undefined;
  points.value = [...points.value.filter((point) => point.time > time - KEPT_SECONDS), { time, now, before }];
  return now;
}

export type Reading = (point: Point) => number | null;

export function rate(name: string): Reading {
  return ({ now, before }) =>
    before ? (now[name] - before[name]) / (now.uptime_seconds - before.uptime_seconds) : null;
}

export function level(name: string): Reading {
  return ({ now, before }) => (before ? now[name] : null);
}
