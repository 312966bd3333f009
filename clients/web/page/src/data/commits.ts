/** The newest commit, for views of what cannot be watched, such as the log. */
import { signal } from "@preact/signals";
import { BadRequest, Denied } from "slotdb/errors";

import { outage, request } from "./connection";

const PAUSE_MS = 300; // a busy database commits far more often than anyone can read
const WAIT_MS = 10_000;
const OVERDUE_MS = WAIT_MS + 8000;
const SILENCE = "the server does not answer";

export const newestCommit = signal<number>();

/** The gateway answers the connection's own probes, so only this request shows that the server behind it hangs. */
export async function followCommits(): Promise<never> {
  for (let known: number | undefined; ;) {
    let pauseMs = PAUSE_MS;
    const overdue = setTimeout(() => {
      outage.value ??= SILENCE;
    }, OVERDUE_MS);
    try {
      const options = { skip: true, wait_ms: known === undefined ? 0 : WAIT_MS };
      newestCommit.value = known = (await request<{ commit: number }>("changes", [known ?? 0, options])).commit;
    } catch (error) {
      known = undefined;
      // The role `call` has no feed, and nor has a command with --as-of.
      if (error instanceof Denied || error instanceof BadRequest) pauseMs = WAIT_MS;
    }
    clearTimeout(overdue);
    if (outage.value === SILENCE) outage.value = undefined;
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}
