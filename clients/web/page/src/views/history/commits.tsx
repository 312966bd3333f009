/** Commits, newest first. */
import type { JSX } from "preact";
import type { Ref } from "slotdb/wire";

import { request } from "../../data/connection";
import { mayChange } from "../../data/rights";
import { counted } from "../../format";
import { href } from "../../router";
import { Icon } from "../../ui/icon";
import { Time } from "../../ui/time";
import { Changes, highlightsOf, type Change } from "./changes";
import { openRevert } from "./revert";
import "./history.css";

const FIRST_CHANGES = 6;
/** The labels of the server's own work, which changes no data that a revert could bring back. */
const NOT_REVERTED = ["gc", "keys", "clock", "user", "migration"];

export interface Commit {
  commit: number;
  at: Date | null;
  user: string | null;
  label: string | null;
  writes?: number;
  changes?: readonly Change[];
  more?: number;
  cut?: boolean;
}

export interface CommitPage {
  rows: readonly Commit[];
  next: number | null;
  oldest: number;
}

/** A page of one object's history, or of the log. The server may end a page early, so this asks until it has rows. */
export async function loadCommits(object: Ref | undefined, options: object, signal: AbortSignal): Promise<CommitPage> {
  for (let more = {}; ;) {
    const all = { ...options, ...more };
    const page = await request<CommitPage>(object ? "history" : "log", object ? [object, all] : [all], { signal });
    if (page.rows.length > 0 || page.next === null) return page;
    more = { after: page.next };
  }
}

export function commitHref(commit: number): string {
  return href("history", ["commit", commit]);
}

export function RevertButton({
  row: { commit, label },
  isMain,
}: {
  row: Commit;
  isMain?: boolean;
}): JSX.Element | null {
  if (!mayChange("admin") || NOT_REVERTED.includes(label ?? "")) return null;
  return (
    <button
      class={isMain ? "primary" : "plain"}
      aria-label={`Revert commit ${commit}`}
      onClick={() => {
        openRevert(commit);
      }}
    >
      <Icon name="undo" />
      Revert
    </button>
  );
}

interface Props {
  rows: readonly Commit[];
  /** The address of the subject as of a commit. */
  hrefAsOf?: (commit: number) => string;
  hidesObject?: boolean;
}

export function Commits({ rows, hrefAsOf, hidesObject }: Props): JSX.Element {
  return (
    <ol class="commits">
      {rows.map((row) => {
        const { commit, at, user, label, writes, changes = [], more = 0, cut } = row;
        const highlights = highlightsOf(changes);
        return (
          <li key={commit}>
            <div class="commit-head">
              <a class="label" href={commitHref(commit)}>
                {label ?? "commit"}
              </a>
              <span class="quiet">
                #{commit}
                {user !== null && (
                  <>
                    {" "}
                    by <b>{user}</b>
                  </>
                )}
                {at && (
                  <>
                    {" "}
                    · <Time date={at} />
                  </>
                )}
                {writes !== undefined && ` · ${counted(writes, "write")}`}
              </span>
              <span class="actions">
                {hrefAsOf && (
                  <a class="button plain" aria-label={`Before commit ${commit}`} href={hrefAsOf(commit - 1)}>
                    Before
                  </a>
                )}
                {hrefAsOf && (
                  <a class="button plain" aria-label={`After commit ${commit}`} href={hrefAsOf(commit)}>
                    After
                  </a>
                )}
                <RevertButton row={row} />
              </span>
            </div>
            {highlights.length > 0 && (
              <Changes changes={highlights.slice(0, FIRST_CHANGES)} hidesObject={hidesObject} />
            )}
            {(more > 0 || cut === true || highlights.length > FIRST_CHANGES) && (
              <a class="more" href={commitHref(commit)}>
                More changes
              </a>
            )}
          </li>
        );
      })}
    </ol>
  );
}
