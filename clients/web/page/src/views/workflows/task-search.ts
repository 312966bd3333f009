/** Finding tasks by what the address says, and acting on all that match. */
import { Ref } from "slotdb/wire";

import { read, request } from "../../data/connection";
import { stepsOf, targetOf } from "../../data/paths";
import type { Inspection } from "../../data/schema";
import { readingsOf } from "../tables/filters";
import type { TaskRow } from "./parts";

const [RETRY_LOOK_MS, RETRY_WAIT_MS] = [100, 3000];

export const FILTERS = ["state", "text", "method", "receiver", "argument"] as const;
export type TaskFilter = Partial<Record<(typeof FILTERS)[number], unknown>>;

export interface TaskPage {
  rows: readonly TaskRow[];
  next: number | null;
}

/** An id, or a path such as orders/o:17. */
async function objectAt(text: string): Promise<Ref> {
  if (/^\d+$/.test(text))
    throw new Error(
      `Write an object's id as @${text}. To find a task by a number that its receiver holds, use the search.`,
    );
  const { id } = await read<Inspection>(["inspect", text === "Lobby" ? null : targetOf(stepsOf(text)), { limit: 0 }]);
  if (id === null) throw new Error(`${text} is a plain value. A receiver is an object, such as @1043 or orders/o:17.`);
  return new Ref(id);
}

export async function filterOf(params: URLSearchParams): Promise<TaskFilter> {
  const filter: TaskFilter = {};
  for (const name of FILTERS) {
    const text = params.get(name);
    if (text !== null)
      filter[name] = name === "receiver" ? await objectAt(text) : name === "argument" ? readingsOf(text)[0] : text;
  }
  return filter;
}

/** The server ends a page after a slice of time, so a search among many tasks takes several requests. */
export async function findTasks(
  filter: TaskFilter,
  after: number | undefined,
  limit: number,
  signal: AbortSignal,
): Promise<TaskPage> {
  const rows: TaskRow[] = [];
  let next: number | null | undefined = after;
  while (next !== null && rows.length < limit) {
    const page: TaskPage = await read<TaskPage>(
      ["tasks", { ...filter, after: next, limit: limit - rows.length }],
      {},
      signal,
    );
    rows.push(...page.rows);
    next = page.next;
  }
  return { rows, next: next ?? null };
}

export type Steering = "retry" | "cancel";

/** The ids of the tasks that match, ascending. */
async function idsOf(filter: TaskFilter, signal: AbortSignal, sparesTimers = false): Promise<number[]> {
  const ids: number[] = [];
  for (let after: number | null | undefined; after !== null;) {
    const page = await findTasks(filter, after, 1000, signal);
    ids.push(...page.rows.filter(({ method }) => !sparesTimers || method !== "keepSchedule").map(({ ref }) => ref.id));
    after = page.next;
  }
  return ids;
}

/** The ids of the tasks that the action would take. The last serves to take none that starts later. */
export function findMatches(filter: TaskFilter, action: Steering, signal: AbortSignal): Promise<number[]> {
  return action === "retry"
    ? idsOf({ ...filter, state: "failed" }, signal)
    : idsOf(filter, signal, !("method" in filter));
}

/** How many of these retried tasks are failed, once each has had its turn or a few seconds have passed. */
export async function countFailedAgain(
  filter: TaskFilter,
  retried: readonly number[],
  signal: AbortSignal,
): Promise<number> {
  const [ids, deadline] = [new Set(retried), performance.now() + RETRY_WAIT_MS];
  // The text may have matched the old error.
  const countIn = async (state: string): Promise<number> =>
    (
      await idsOf({ ...Object.fromEntries(Object.entries(filter).filter(([name]) => name !== "text")), state }, signal)
    ).filter((id) => ids.has(id)).length;
  while (performance.now() < deadline && (await countIn("ready")) > 0)
    await new Promise((resolve) => setTimeout(resolve, RETRY_LOOK_MS));
  return countIn("failed");
}

export async function steerMatches(
  filter: TaskFilter,
  action: Steering,
  until: number,
  signal: AbortSignal,
  onProgress: (done: number) => void,
): Promise<{ count: number; skipped: number }> {
  const sum = { count: 0, skipped: 0 };
  for (let after: number | null | undefined; after !== null && !signal.aborted;) {
    const page: typeof sum & { next: number | null } = await request("task", [
      { ...filter, all: true, until, after },
      action,
    ]);
    sum.skipped += page.skipped;
    onProgress((sum.count += page.count));
    after = page.next;
  }
  return sum;
}
