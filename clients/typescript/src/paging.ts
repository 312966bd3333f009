/**
 * Loops over a List, a Map or a query. However many pages a loop takes, all of them show one moment.
 *
 * - What fits into one page is simply read. If there is more, the loop takes a snapshot and starts again on that.
 * - In a transaction, the commit's checks make the pages one moment, but each would show the loop's own writes. So
 *   once the loop has written, its pages are read at the place of its first write.
 */
import { BudgetExceeded, Gap, LimitExceeded } from "./errors.js";
import { PAGE_SIZE, Use, type Op } from "./ops.js";
import type { Session } from "./session.js";
import type { Transaction } from "./transaction.js";
import { Ref, mapLeaves } from "./wire.js";

interface Page {
  type?: string;
  size: number;
  rows?: unknown[];
  items?: unknown[];
  next: unknown;
}

type Options = Record<string, unknown> & { limit: number };

/** True of a built-in method, and of an object that the transaction has made. */
function hasNoId(raw: unknown): boolean {
  return raw instanceof Ref && raw.id === 0;
}

function holdsNoId(raw: unknown): boolean {
  let found = false;
  mapLeaves(raw, (leaf) => found ||= hasNoId(leaf));
  return found;
}

function rowsOf({ rows, items, type }: Page): unknown[] {
  const found = rows ?? items;
  if (found === undefined) throw new TypeError(`this is a ${type}, not a List or a Map`);
  return found;
}

/** Reads the pages of a `query` or an `inspect`. */
class Loop {
  #after: unknown;
  #taken = 0;
  #isOver = false;
  #pageSize = PAGE_SIZE;
  #mayGrow: boolean;
  readonly #use: Use;

  constructor(private readonly session: Session, private readonly method: "query" | "inspect",
    private readonly target: unknown, private readonly options: Options) {
    this.#after = options.after ?? null;
    this.#mayGrow = options.order != null || options.search != null;
    this.#use = method === "query" ? Use.copy : Use.live;
  }

  async *rows(): AsyncGenerator<unknown, void> {
    const { transaction } = this.session;
    for await (const rows of transaction === undefined ? this.#inMoment() : this.#inTransaction(transaction)) {
      for (const row of rows) yield this.session.adopt(row);
    }
  }

  #op(after: unknown, limit: number, more: object = {}): Op {
    const options: Options = { ...this.options, ...more, after, limit };
    if (after !== null && this.#taken > 0) delete options.offset;
    return [this.method, this.target, options];
  }

  #size(most = PAGE_SIZE): number {
    return Math.min(most, this.options.limit - this.#taken);
  }

  #isLast(page: Page, count: number): boolean {
    return page.next === null || this.#taken + count >= this.options.limit;
  }

  #advance(page: Page, rows: unknown[]): unknown[] {
    this.#isOver = this.#isLast(page, rows.length);
    this.#after = page.next;
    this.#taken += rows.length;
    return rows;
  }

  async #read(session: Session): Promise<Page> {
    return await session.raw(this.#op(this.#after, this.#size()), this.#use) as Page;
  }

  /** A later page. While each costs the server a sort or a search of all the rows, the pages double. */
  async #readOn(session: Session): Promise<Page> {
    if (!this.#mayGrow && this.#pageSize === PAGE_SIZE) return await this.#read(session);
    try {
      const op = this.#op(this.#after, this.#size(this.#pageSize), { explain: true });
      const page = await session.raw(op, this.#use) as Page & { explain: { sorts: boolean; examined: number } };
      const { sorts, examined } = page.explain;
      const isCostly = this.options.search != null || (sorts && examined > 2 * this.#pageSize);
      if (this.#mayGrow && isCostly) this.#pageSize *= 2;
      return page;
    } catch (error) {
      const isTooLarge = error instanceof LimitExceeded || error instanceof BudgetExceeded;
      if (!isTooLarge || this.#pageSize === PAGE_SIZE) throw error;
      this.#pageSize /= 2;
      this.#mayGrow = false;
      return await this.#readOn(session);
    }
  }

  /** The page's rows. An item without an id is asked for by its step, before the loop's body can move it. */
  async #take(session: Session, page: Page): Promise<unknown[]> {
    const rows = [...rowsOf(page)];
    for (const [at, item] of this.method === "inspect" ? rows.entries() : []) {
      const [step, given] = Array.isArray(item) ? item as unknown[] : [this.#taken + at, item];
      if (!hasNoId(given)) continue;
      const value = await session.raw(["get", this.target, step], Use.live);
      rows[at] = Array.isArray(item) ? [step, value] : value;
    }
    return this.#advance(page, rows);
  }

  async *#inMoment(): AsyncGenerator<unknown[], void> {
    let { session } = this;
    let page = await this.#read(session);
    if (session.link.role === "call" && !this.#isLast(page, rowsOf(page).length)) {
      // This role can hold no snapshot, so one request reads all the rows.
      page = await session.raw(this.#op(this.#after, this.#size(Number.MAX_SAFE_INTEGER)), this.#use) as Page;
    }
    const isWhole = session.exchange.moment !== undefined || this.#isLast(page, rowsOf(page).length);
    const moment = isWhole ? undefined : await session.exchange.hold();
    try {
      if (moment !== undefined) page = await this.#read(session = session.at(moment));
      for (;; page = await this.#readOn(session)) {
        const rows = await this.#take(session, page);
        if (this.#isOver) moment?.release();
        yield rows;
        if (this.#isOver) return;
      }
    } catch (error) {
      if (!(error instanceof Gap)) throw error;
      throw new Gap(`the loop cannot go on at the moment at which it began: ${error.message}`, error.details);
    } finally {
      moment?.release();
    }
  }

  async *#inTransaction(transaction: Transaction): AsyncGenerator<unknown[], void> {
    const { session } = this;
    const writes = transaction.writesBegun;
    let isEager = transaction.born.length > 0;
    let rows: unknown[] = [];
    let after: unknown, page: Page, check: number;
    do {
      after = this.#after;
      const op = session.snapshot(this.#op(after, this.#size()));
      // In one turn, so that no write that was not awaited comes between a page and the naming of its items.
      [page, check] = await session.inOneTurn(false, async () => {
        const read = await this.#read(session);
        const place = transaction.latestCheck(op);
        // A new object can be named only by an op at the end of the list, so all pages are read before any write.
        isEager ||= holdsNoId(rowsOf(read));
        rows = rows.concat(await this.#take(session, read));
        return [read, place] as const;
      });
      if (!isEager || this.#isOver) yield rows.splice(0);
    } while (!this.#isOver && (isEager || transaction.writesBegun === writes));
    // The last page before the write grows to twice its size each time, and its new half is taken.
    for (; !this.#isOver; yield this.#advance(page, rows)) {
      const seen = rowsOf(page).length;
      const op = session.snapshot(this.#op(after, seen + this.#size(seen)));
      page = await session.inOneTurn(true, () => transaction.widen(check, op, this.#use)) as Page;
      rows = rowsOf(page).slice(seen);
      if (holdsNoId(rows)) {
        throw new TypeError("this loop has written, and its later items include objects that the transaction has " +
          "made; make an array of the items before the loop");
      }
    }
  }
}

export function queryRows(session: Session, cls: unknown, options: Options): AsyncGenerator<unknown, void> {
  return session.confinement()(new Loop(session, "query", cls, options).rows());
}

/** A List's values, or a Map's `[key, value]` pairs. */
export function itemsOf(session: Session, target: unknown): AsyncGenerator<unknown, void> {
  return session.confinement()(new Loop(session, "inspect", target, { limit: Infinity }).rows());
}

export async function sizeOf(session: Session, target: unknown): Promise<number> {
  const page = await session.raw(["inspect", target, { limit: 0 }], Use.live) as Page;
  rowsOf(page);
  return page.size;
}
