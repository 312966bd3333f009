/** Where an item of a List goes as the List is edited. */

/** A row of the List's `history`. */
export interface ListCommit {
  commit: number;
  changes: readonly { op: string; key?: unknown }[];
  /** How many changes the row leaves out. */
  more?: number;
}

/** These leave every item where it is. */
const IN_PLACE = ["atPut", "set", "remove", "setProtos"];

/** The item's index after these commits, oldest first. It is "lost" if they do not tell, as after a sort. */
export function indexAfter(index: number, commits: readonly ListCommit[]): number | "removed" | "lost" {
  for (const { changes, more = 0 } of commits) {
    if (more > 0) return "lost";
    for (const { op, key } of changes) {
      if (op === "empty" || (op === "removeAt" && key === index)) return "removed";
      // A swap, or a loop that moves the items up, writes over this one, perhaps with an equal value.
      if (op === "atPut" && key === index && changes.length > 1) return "lost";
      if (op === "atInsert") index += Number(key) <= index ? 1 : 0;
      else if (op === "removeAt") index -= Number(key) < index ? 1 : 0;
      else if (!IN_PLACE.includes(op)) return "lost";
    }
  }
  return index;
}

/** How many items the commit added, less those that it removed. */
export function growthOf({ changes }: ListCommit): number {
  return changes.reduce((sum, { op }) => sum + Number(op === "atInsert") - Number(op === "removeAt"), 0);
}
