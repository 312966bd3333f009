/** The few rows of a table that the page holds. The window slides as the user scrolls, so memory does not grow. */
import { useEffect, useMemo, useRef } from "preact/hooks";
import type { Ref } from "slotdb/wire";

import { newestCommit } from "../../data/commits";
import { link, read, type Op } from "../../data/connection";
import { useCostly, useRested } from "../../data/costly";
import { keyOf, useLoad, type Loaded } from "../../data/live";
import { asOf } from "../../data/moment";
import { hrefWith, navigate } from "../../router";
import { ordered, selectOf, type Page, type Question } from "./question";

export const STEP_ROWS = 40;
export const WINDOW_ROWS = 3 * STEP_ROWS;
const MOST_COPIED_ITEMS = 20;
const MOST_CURSORS = 100;
/** Up to so many rows are passed from a known cursor. Further than that, the server counts from the first row. */
const NEAR_ROWS = 2000;
/** How far to each side a window is looked for, once rows have come or gone before it. */
const DRIFTS = [100, 20_000];

/** Finds the `after` that starts a page at a position. An `offset` would cost more with each row, at each update. */
class Cursors {
  readonly #known = new Map<number, string | null>();

  readonly #madeAt = newestCommit.peek();

  constructor(private readonly question: Question) {}

  /** Whether rows may have come or gone since a cursor was learnt. */
  get mayHaveDrifted(): boolean {
    return asOf.peek() === undefined && newestCommit.peek() !== this.#madeAt;
  }

  peek(position: number): { after?: string } | undefined {
    const after = this.#known.get(position);
    return position === 0 ? {} : after == null ? undefined : { after };
  }

  /** How many rows come before the cursor now. Undefined if that is far from `position`, or if no row follows. */
  async recount(after: string, position: number, signal: AbortSignal): Promise<number | undefined> {
    const query = (options: object): Op => ["query", this.question.cls.ref, { ...ordered(this.question), ...options }];
    for (const drift of DRIFTS) {
      const offset = Math.max(0, position - drift);
      const ops = [query({ after, limit: 1 }), query({ offset, limit: 2 * drift })];
      const [first, around] = (await link.txn(ops, { readonly: true }, { signal })) as { rows: Ref[] }[];
      if (first.rows.length === 0) break;
      const at = around.rows.findIndex(({ id }) => id === first.rows[0].id);
      if (at >= 0) return offset + at;
    }
    return undefined;
  }

  /** Forgets all cursors, but for this one at its new position. */
  reset(after: string, position: number | undefined): void {
    this.#known.clear();
    if (position) this.#known.set(position, after);
  }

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
  /** The cursor before it, which stays while `start` follows the rows that come and go. */
  after?: string | null;
  page: Page;
  columns: Question["columns"];
}

export function rowHref(start: number): string {
  return hrefWith({ row: start > 0 ? start + 1 : undefined });
}

/** The window keeps its rows, and the address follows their numbers. If those cannot be found, it keeps its numbers. */
function useCursor(question: Question, key: string, start: number): Loaded<{ after?: string | null }> {
  const cursors = useMemo(() => new Cursors(question), [key]);
  const found = useLoad(async (signal) => ({ after: await cursors.find(start, signal) }), [key, start]);
  const cursor = cursors.peek(start) ?? found.value;
  const after = cursor?.after;
  const { value: recounted } = useRested(
    async (signal) =>
      after === undefined || !cursors.mayHaveDrifted
        ? undefined
        : { start: after === null ? undefined : await cursors.recount(after, start, signal) },
    [key, start, after ?? after === null],
    after !== undefined,
  );
  useEffect(() => {
    if (recounted === undefined || recounted.start === start) return;
    cursors.reset(after ?? "", recounted.start);
    if (recounted.start === undefined) found.reload();
    else navigate(rowHref(recounted.start), { replace: true });
  }, [recounted]);
  return { value: cursor, error: found.error };
}

/** While another window is on its way, this gives the last one, with `isStale`. */
export function useWindow(question: Question, start: number): { shown?: RowWindow; isStale: boolean; error?: Error } {
  const { cls, columns } = question;
  const key = keyOf(cls.ref, ordered(question), asOf.value);
  const found = useCursor(question, key, start);
  const cursor = found.value;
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
  if (page !== undefined) last.current = { key, start, after: cursor?.after, page, columns };
  else if (failure !== undefined && last.current?.key !== key) last.current = undefined;
  return { shown: last.current, isStale: page === undefined, error: failure };
}
