/** Finding tasks by what the address says, and acting on all that match. */
import { Ref } from "slotdb/wire";

import { read, request } from "../../data/connection";
import type { Inspection } from "../../data/schema";
import { readingsOf } from "../tables/filters";
import type { TaskRow } from "./parts";

export const FILTERS = ["state", "text", "method", "receiver", "argument"] as const;
export type TaskFilter = Partial<Record<(typeof FILTERS)[number], unknown>>;

export interface TaskPage {
  rows: readonly TaskRow[];
  next: number | null;
}

/** An id, or a path such as orders/o:17. */
async function objectAt(text: string): Promise<Ref> {
  const steps = text
    .split("/")
    .map((step, at) => (at === 0 && /^@\d{1,15}$/.test(step) ? new Ref(Number(step.slice(1))) : step));
  if (/^\d+$/.test(text))
    throw new Error(
      `Write an object's id as @${text}. To find a task by a number that its receiver holds, use the search.`,
    );
  const { id } = await read<Inspection>(["inspect", text === "Lobby" ? null : steps, { limit: 0 }]);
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

/** How many tasks the action would take, and the id of the last, so that it takes none that starts later. */
export async function countMatches(
  filter: TaskFilter,
  action: Steering,
  signal: AbortSignal,
): Promise<{ count: number; until: number }> {
  const found = { count: 0, until: 0 };
  for (let after: number | null | undefined; after !== null;) {
    const page = await findTasks(action === "retry" ? { ...filter, state: "failed" } : filter, after, 1000, signal);
    found.count += page.rows.filter(
      ({ method }) => action === "retry" || "method" in filter || method !== "keepSchedule",
    ).length;
    found.until = page.rows.at(-1)?.ref.id ?? found.until;
    after = page.next;
  }
  return found;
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
