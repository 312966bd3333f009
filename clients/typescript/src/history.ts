/** The rows and options of `history`, `log` and `revert`. */
import { Is, checkOptions } from "./arguments.js";
import type { Session } from "./session.js";
import type { Dynamic } from "./types.js";

const ROWS_PER_PAGE = 100;

interface CommitFilter {
  user?: string;
  /** Only the commits whose label starts so. */
  label?: string;
  /** A commit's number or a time; both ends are included. */
  since?: number | Date;
  until?: number | Date;
  limit?: number;
}

export interface LogOptions extends CommitFilter {
  /** Each row also lists its first changes. */
  changes?: boolean;
  /** Only the commits that changed an instance of the class of this name. */
  class?: string;
}

export interface HistoryOptions extends CommitFilter {
  slot?: unknown;
}

interface CommitRow {
  commit: number;
  at: Date | null;
  user: string | null;
  label: string | null;
}

export interface LogRow extends CommitRow {
  writes: number;
  /** With the option `changes`. `cut` says that there are more. */
  changes?: readonly Dynamic[];
  cut?: boolean;
}

export interface HistoryRow extends CommitRow {
  changes: readonly Dynamic[];
  /** The number of changes that are not listed. */
  more?: number;
}

export interface RevertReport {
  /** Null in a dry run. */
  commit: number | null;
  changes: readonly Dynamic[];
  conflicts: readonly Dynamic[];
  kept: readonly Dynamic[];
  counts: { changes: number; conflicts: number; kept: number };
}

const LOG_RULES = { user: Is.text, label: Is.text, since: Is.anything, until: Is.anything, limit: Is.count };

/** The rows of all pages of `history`, whose params are its target, or of `log`, which has none. */
export function commits<Row>(session: Session, method: "history" | "log", params: readonly unknown[],
  given: HistoryOptions & LogOptions): AsyncGenerator<Row, void> {
  const { limit = Infinity, ...options } = method === "history"
    ? checkOptions<HistoryOptions>(method, given, { ...LOG_RULES, slot: Is.anything })
    : checkOptions<LogOptions>(method, given, { ...LOG_RULES, changes: Is.boolean, class: Is.text });
  session.checkOutsideTransaction(`${method}()`);
  session.checkPresent(`${method}()`);
  return pages(session, method, session.snapshot(params), session.snapshot(options), limit);
}

export async function* pages<Row>(session: Session, method: string, params: readonly unknown[], options: object,
  limit: number): AsyncGenerator<Row, void> {
  await session.vet([[method, ...params]]);
  for (let after: number | null = null, left = limit; left > 0;) {
    const page = { ...options, after, limit: Math.min(left, ROWS_PER_PAGE) };
    const { rows, next } = session.adopt(await session.link.request(method, [...params, page])) as
      { rows: Row[]; next: number | null };
    yield* rows;
    if (next === null) return;
    after = next;
    left -= rows.length;
  }
}
