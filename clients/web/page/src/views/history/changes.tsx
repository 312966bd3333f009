/** What a commit changed, or a revert would, from what to what. */
import type { JSX } from "preact";
import type { Ref } from "slotdb/wire";

import { count } from "../../format";
import { Value } from "../../values/value";

/** A change of `history` or `log`, or a row of a revert's report. */
export interface Change {
  object: Ref;
  /** In the log: the built-in object that it is, or is a clone of. */
  builtin?: string;
  op?: string;
  slot?: string;
  key?: unknown;
  old?: unknown;
  value?: unknown;
  added?: boolean;
  deleted?: boolean;
  reason?: string;
  now?: unknown;
}

const WORDS: Partial<Record<string, [text: string, tone: string]>> = {
  create: ["made", "good"],
  restore: ["restored", "good"],
  delete: ["deleted", "bad"],
  free: ["freed", ""],
  remove: ["removed", "bad"],
  removeAt: ["removed", "bad"],
  empty: ["emptied", "bad"],
  atInsert: ["inserted", "good"],
  rewrite: ["rewritten", "accent"],
  setProtos: ["class or protos changed", "accent"],
  become: ["became", "accent"],
  define: ["defined as before", "accent"],
  dropClass: ["class dropped", "bad"],
};

function Description({ change }: { change: Change }): JSX.Element {
  const { slot, key, old, value, added, deleted, reason, now } = change;
  const op = deleted === undefined ? change.op : deleted ? "delete" : "restore";
  const word = WORDS[op ?? ""];
  const hasOld = old !== undefined && added !== true && change.op !== "setProtos";
  return (
    <li>
      {slot !== undefined && <span class="changed-place">{slot}</span>}
      {key !== undefined && (
        <span class="changed-place">
          <Value value={key} isBrief />
        </span>
      )}
      {reason !== undefined && (
        <span>
          {reason}
          {value !== undefined && "; the commit left"}
        </span>
      )}
      {word && <span class={`badge ${word[1]}`}>{word[0]}</span>}
      {hasOld && (
        <del>
          <Value value={old} isBrief />
        </del>
      )}
      {hasOld && value !== undefined && <span class="quiet">→</span>}
      {value !== undefined &&
        (reason === undefined ? (
          <ins>
            <Value value={value} isBrief />
          </ins>
        ) : (
          <Value value={value} isBrief />
        ))}
      {now !== undefined && (
        <>
          and it is now
          <Value value={now} isBrief />
        </>
      )}
    </li>
  );
}

/** The slots that tell what became of a task. */
const TELLING_SLOTS = new Map([
  ["Task", ["methodName", "status"]],
  ["Exception", ["error"]],
]);

/**
 * What a list of commits shows of one: the changes to data, and then in brief those to tasks. A new List, Map or plain
 * object is left out, since the change that stores it shows it too.
 */
export function highlightsOf(changes: readonly Change[]): Change[] {
  const made = new Set(changes.filter(({ op }) => op === "create").map(({ object }) => object.id));
  const ofData = changes.filter(
    ({ builtin, object }) =>
      builtin === undefined || !(made.has(object.id) || ["Task", "Scheduler", "Collector"].includes(builtin)),
  );
  const ofTasks = [...TELLING_SLOTS].flatMap(([name, slots]) =>
    changes.filter(
      ({ builtin, slot = "", object }) =>
        builtin === name && slots.includes(slot) && (name === "Task" || made.has(object.id)),
    ),
  );
  return [...ofData, ...ofTasks];
}

interface Props {
  changes: readonly Change[];
  /** How many there are, if that is more. */
  total?: number;
  /** They are all of one object, which the view names. */
  hidesObject?: boolean;
}

export function Changes({ changes, total = changes.length, hidesObject }: Props): JSX.Element {
  const byObject = new Map<number, Change[]>();
  for (const change of changes) {
    const id = hidesObject ? 0 : change.object.id;
    byObject.set(id, [...(byObject.get(id) ?? []), change]);
  }
  return (
    <div class="changes">
      {[...byObject].map(([id, group]) => (
        <div key={id} class={hidesObject ? undefined : "of-object"}>
          {!hidesObject && (
            <div>
              <Value value={group[0].object} isBrief />
            </div>
          )}
          <ul>
            {group.map((change) => (
              <Description change={change} />
            ))}
          </ul>
        </div>
      ))}
      {total > changes.length && <p class="quiet">… and {count(total - changes.length)} more</p>}
    </div>
  );
}
