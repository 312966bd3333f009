/** The newest commit, for views of what cannot be watched, such as the log. */
import { signal } from "@preact/signals";
import { LONG_POLL_MS } from "slotdb/ops";

import { request } from "./connection";

const PAUSE_MS = 300; // a busy database commits far more often than anyone can read

export const newestCommit = signal<number>();

export async function followCommits(): Promise<never> {
  for (let known: number | undefined; ;) {
    try {
      const options = { skip: true, wait_ms: known === undefined ? 0 : LONG_POLL_MS };
      const { commit } = await request<{ commit: number }>("changes", [known ?? 0, options], { waitsMs: LONG_POLL_MS });
      newestCommit.value = known = commit;
    } catch {
      known = undefined;
    }
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  }
}
