/** Finding tasks, and retrying or cancelling all that match. */
import { Is, check, checkOptions } from "./arguments.js";
import { pages } from "./history.js";
import type { Session } from "./session.js";
import type { Dynamic } from "./types.js";

export interface TaskFilter {
  state?: "ready" | "waiting" | "failed";
  receiver?: unknown;
  method?: string;
  /** Equal to any one of the task's arguments. */
  argument?: unknown;
  /** Found in its method, error, receiver or arguments. */
  text?: string;
  /** A promise, a task or a queue. */
  waitsFor?: unknown;
}

export interface TaskRow {
  ref: Dynamic;
  state: "ready" | "waiting" | "failed";
  method: string | null;
  /** Only an admin gets these two. */
  receiver?: Dynamic;
  arguments?: readonly Dynamic[];
  waitsFor: Dynamic;
  due: Date | null;
  error: string | null;
  progress: { done: number; total: number } | null;
}

const FILTER_RULES = {
  state: Is.text, receiver: Is.anything, method: Is.text, argument: Is.anything, text: Is.text,
  waitsFor: Is.anything,
};

/** Other options count as left off when they are null. A filter that did would match more tasks. */
function refuseMissingValues(call: string, filter: TaskFilter): void {
  check(`the filter of ${call}`, filter, Is.object);
  for (const [name, value] of Object.entries(filter)) {
    if (value == null && name in FILTER_RULES) {
      throw new TypeError(`the filter ${name} of ${call} is ${String(value)}; leave it out to match any task`);
    }
  }
}

export function findTasks(session: Session, given: TaskFilter & { limit?: number }): AsyncGenerator<TaskRow, void> {
  refuseMissingValues("tasks", given);
  const { limit = Infinity, ...filter } = checkOptions("tasks", given, { ...FILTER_RULES, limit: Is.count });
  session.checkOutsideTransaction("tasks()");
  session.checkPresent("tasks()");
  return pages(session, "tasks", [], session.snapshot(filter), limit);
}

interface Requester {
  request(method: string, ...params: unknown[]): Promise<Dynamic>;
}

/** Goes through all pages, each of which is a transaction. */
export async function steerTasks(db: Requester, action: "retry" | "cancel",
  given: TaskFilter & { all?: boolean; force?: boolean }): Promise<number> {
  refuseMissingValues(`${action}Tasks`, given);
  const filter = checkOptions(`${action}Tasks`, given, { ...FILTER_RULES, all: Is.boolean, force: Is.boolean });
  for (let count = 0, place = {}; ;) {
    const page = await db.request("task", { ...filter, ...place }, action) as
      { count: number; next: number | null; until: number };
    count += page.count;
    if (page.next === null) return count;
    place = { after: page.next, until: page.until };
  }
}
