/** The few rows of a table that the page holds. The window slides as the user scrolls, so memory does not grow. */
import { useMemo, useRef } from "preact/hooks";

import { read } from "../../data/connection";
import { useCostly } from "../../data/costly";
import { keyOf, useLoad } from "../../data/live";
import { asOf } from "../../data/moment";
import { ordered, selectOf, type Page, type Question } from "./question";

export const STEP_ROWS = 40;
export const WINDOW_ROWS = 3 * STEP_ROWS;
const MOST_COPIED_ITEMS = 20;
const MOST_CURSORS = 100;
/** Up to so many rows are passed from a known cursor. Further than that, the server counts from the first row. */
const NEAR_ROWS = 2000;

/** Finds the `after` that starts a page at a position. An `offset` would cost more with each row, at each update. */
class Cursors {
  readonly #known = new Map<number, string | null>();

  constructor(private readonly question: Question) {}

  /** Null if the rows end before that position. */
  async find(position: number, signal: AbortSignal): Promise<string | null | undefined> {
    if (position === 0) return undefined;
    let from = Math.max(0, ...[...this.#known.keys()].filter((known) => known <= position));
    if (position - from > NEAR_ROWS) {
      from = position - NEAR_ROWS / 2; // so that scrolling up from there has a cursor to start at
      await this.#learn(from, { offset: from - 1, limit: 1 }, signal);
    }
    const after = this.#known.get(from);
    if (after === null) this.#known.delete(from); // rows may yet be added
    return after === null || from === position
      ? after
      : this.#learn(position, { after, limit: position - from }, signal);
  }

  async #learn(position: number, options: object, signal: AbortSignal): Promise<string | null> {
    const { next } = await read<Page>(
      ["query", this.question.cls.ref, { ...ordered(this.question), ...options }],
      {},
      signal,
    );
    this.#known.set(position, next);
    for (const oldest of [...this.#known.keys()].slice(0, -MOST_CURSORS)) this.#known.delete(oldest);
    return next;
  }
}

export interface RowWindow {
  /** The same for all windows of one list of rows. */
  key: string;
  /** How many rows come before it. */
  start: number;
  page: Page;
  columns: Question["columns"];
}

/** While another window is on its way, this gives the last one, with `isStale`. */
export function useWindow(question: Question, start: number): { shown?: RowWindow; isStale: boolean; error?: Error } {
  const { cls, columns } = question;
  const key = keyOf(cls.ref, ordered(question), asOf.value);
  const cursors = useMemo(() => new Cursors(question), [key]);
  const found = useLoad(async (signal) => ({ after: await cursors.find(start, signal) }), [key, start]);
  const cursor = start === 0 ? { after: undefined } : found.value;
  const { value, error } = useCostly<Page>(
    cursor === undefined || cursor.after === null
      ? undefined
      : [
          "query",
          cls.ref,
          {
            ...ordered(question),
            ...cursor,
            select: selectOf(question),
            limit: WINDOW_ROWS,
            tolerant: true,
            copyLimit: MOST_COPIED_ITEMS,
          },
        ],
  );
  const page = cursor?.after === null ? { rows: [], next: null } : value;
  const last = useRef<RowWindow>(undefined);
  const failure = found.error ?? error;
  if (page !== undefined) last.current = { key, start, page, columns };
  else if (failure !== undefined && last.current?.key !== key) last.current = undefined;
  return { shown: last.current, isStale: page === undefined, error: failure };
}
