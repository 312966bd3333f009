/** The newest commit, for views of what cannot be watched, such as the log. */
import { signal } from "@preact/signals";
import { LONG_POLL_MS } from "slotdb/ops";

import { request } from "./connection";

const PAUSE_MS = 300; // a busy database commits far more often than anyone can read

export const newestCommit = signal<number>();

export async function followCommits(): Promise<never> {
  for (let known: number | undefined; ;) {
    try {
      if (known !== undefined) {
        await request("changes", [known, { limit: 1, wait_ms: LONG_POLL_MS }], { waitsMs: LONG_POLL_MS });
      }
      newestCommit.value = known = (await request<{ commit: number }>("stats")).commit;
    } catch {
      known = undefined;
    }
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  }
}
