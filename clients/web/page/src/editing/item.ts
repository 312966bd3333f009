/**
 * An item of a List, as the user saw it. Neither its index nor its value names it for long, since items move and may
 * be equal. So the List's history tells where it is now.
 */
import { Conflict, SlotDBError } from "slotdb/errors";
import type { Ref } from "slotdb/wire";

import { read, request, withSnapshot, type Op } from "../data/connection";
import { keyOf } from "../data/live";
import type { Inspection } from "../data/schema";
import { growthOf, indexAfter, type ListCommit } from "./shifts";

const NEIGHBOURS = 30;
const MOST_TRIES = 8;
/** How many of the List's commits the screen may be behind. */
const MOST_BEHIND = 200;

const REFUSALS = {
  removed: "Someone else removed this item after you saw it. Nothing was saved.",
  replaced: "Someone else put another List in the place of this one. Nothing was saved. Choose the item again.",
  lost: "Someone else rearranged the List, and this item cannot be told any more. Nothing was saved. Choose it again.",
};

/** The part of a List that is on the screen. */
export interface Sight {
  /** The path by which the page shows the List. */
  target: unknown[];
  size: number;
  start: number;
  items: readonly unknown[];
}

/** Newest first, up to `most`. Undefined if history does not have them. */
async function commitsOf(list: Ref, range: object, most = Infinity): Promise<ListCommit[] | undefined> {
  const commits: ListCommit[] = [];
  try {
    for (let after: number | null | undefined; after !== null && commits.length < most;) {
      const options = { ...range, after, limit: Math.min(most, 1000) };
      const page = await request<{ rows: ListCommit[]; next: number | null }>("history", [list, options]);
      commits.push(...page.rows);
      after = page.next;
    }
    return commits;
  } catch (error) {
    if (error instanceof SlotDBError && error.code === "gap") return undefined;
    throw error;
  }
}

export class SeenItem {
  /** The commit that the screen showed. If the connection is down at first, a save asks again. */
  #seenAt: Promise<number | undefined>;

  constructor(
    private readonly list: Ref,
    private readonly index: number,
    private readonly sight: Sight,
  ) {
    this.#seenAt = this.#findSeenCommit();
    this.#seenAt.catch(() => undefined);
  }

  /** Calls `change` with the item's present index, and a check that fails if the items move before the write. */
  async change(change: (index: number, guard: Op) => Promise<void>): Promise<void> {
    const seenAt = await (this.#seenAt = this.#seenAt.catch(() => this.#findSeenCommit()));
    if (seenAt === undefined) throw new Error(REFUSALS.lost);
    for (let tries = 0; tries < MOST_TRIES; tries++) {
      const [index, guard] = await withSnapshot((commit) => this.#locate(seenAt, commit));
      try {
        await change(index, guard);
        return;
      } catch (error) {
        if (!(error instanceof Conflict)) throw error;
      }
    }
    throw new Error("The List changes too fast to be sure of this item. Nothing was saved. Try again.");
  }

  async #compare(commit: number): Promise<{ isAsSeen: boolean; size: number }> {
    const { start, items, size: seenSize } = this.sight;
    const op: Op = ["inspect", this.list, { from: start, limit: items.length }];
    const { size = 0, items: then } = await read<Inspection>(op, { asOf: commit });
    return { isAsSeen: size === seenSize && keyOf(then) === keyOf(items), size };
  }

  /** The newest commit at which the List looked as it does on the screen. */
  #findSeenCommit(): Promise<number | undefined> {
    return withSnapshot(async (commit) => {
      const now = await this.#compare(commit);
      if (now.isAsSeen) return commit;
      let { size } = now;
      for (const row of (await commitsOf(this.list, { until: commit }, MOST_BEHIND)) ?? []) {
        if (indexAfter(Infinity, [row]) !== Infinity) break; // its growth is not known
        size -= growthOf(row);
        if (size === this.sight.size && (await this.#compare(row.commit - 1)).isAsSeen) return row.commit - 1;
      }
      return undefined;
    });
  }

  async #locate(seenAt: number, commit: number): Promise<[index: number, guard: Op]> {
    const commits = commit === seenAt ? [] : await commitsOf(this.list, { since: seenAt + 1, until: commit });
    if (commits === undefined && !(await this.#compare(commit)).isAsSeen) throw new Error(REFUSALS.lost);
    const index = indexAfter(this.index, commits?.reverse() ?? []);
    if (typeof index === "string") throw new Error(REFUSALS[index]);
    const op: Op = ["inspect", this.sight.target, { from: index, before: NEIGHBOURS, limit: 2 * NEIGHBOURS, cut: 200 }];
    const { id } = await read<Inspection>(["inspect", this.sight.target, { limit: 0 }], { asOf: commit });
    if (id !== this.list.id) throw new Error(REFUSALS.replaced);
    const { size, items } = await read<Inspection>(op, { asOf: commit });
    return [index, ["check", op, { id, size, items }]];
  }
}
