/** The newest commit, for views of what cannot be watched, such as the log. */
import { signal } from "@preact/signals";
import { BadRequest, Denied } from "slotdb/errors";

import { request } from "./connection";

const PAUSE_MS = 300; // a busy database commits far more often than anyone can read
const WAIT_MS = 10_000;

export const newestCommit = signal<number>();

/** The server holds each request until there is a commit. */
export async function followCommits(): Promise<never> {
  for (let known: number | undefined; ;) {
    let pauseMs = PAUSE_MS;
    try {
      const options = { skip: true, wait_ms: known === undefined ? 0 : WAIT_MS };
      newestCommit.value = known = (await request<{ commit: number }>("changes", [known ?? 0, options])).commit;
    } catch (error) {
      known = undefined;
      // A command with --as-of has no feed, and nor has a user who has lost the role.
      if (error instanceof Denied || error instanceof BadRequest) pauseMs = WAIT_MS;
    }
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}
