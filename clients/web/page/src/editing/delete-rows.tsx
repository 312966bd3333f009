/** Deleting instances, after showing all that goes with them. */
import type { JSX } from "preact";
import { Conflict } from "slotdb/errors";
import type { Ref } from "slotdb/wire";

import { link, write, type Op } from "../data/connection";
import { useLoad } from "../data/live";
import { count, counted } from "../format";
import { Dialog, openDialog, toast } from "../ui/dialog";
import { Await, Problem } from "../ui/parts";
import { Value } from "../values/value";
import { denialOfOps } from "./place";

const MOST_LISTED = 6;

interface Referrers {
  class: string;
  slot: string;
  count: number;
  rows: Ref[];
}

/** The result of `explainDelete`. */
interface Explanation {
  allowed: boolean;
  tooLarge: boolean;
  deletes: Referrers[];
  clears: Referrers[];
  restricts: Referrers[];
}

const EFFECTS = [
  { key: "restricts", tone: "bad", verb: "Blocked by" },
  { key: "deletes", tone: "warn", verb: "Also deletes" },
  { key: "clears", tone: "accent", verb: "Sets to nil in" },
] as const;

function explainOp(row: Ref): Op {
  return ["send", row, "explainDelete"];
}

function merged(groups: readonly Referrers[]): Referrers[] {
  const bySlot = new Map<string, Referrers>();
  for (const group of groups) {
    const key = JSON.stringify([group.class, group.slot]);
    const { count: earlier = 0, rows = [] } = bySlot.get(key) ?? {};
    bySlot.set(key, { ...group, count: earlier + group.count, rows: [...rows, ...group.rows] });
  }
  return [...bySlot.values()];
}

function Rows({ rows, total }: { rows: readonly Ref[]; total: number }): JSX.Element {
  const shown = rows.slice(0, MOST_LISTED);
  return (
    <div class="row">
      {shown.map((row) => (
        <Value value={row} isBrief />
      ))}
      {total > shown.length && <span class="quiet">and {count(total - shown.length)} more</span>}
    </div>
  );
}

function Effects({ explanations }: { explanations: readonly Explanation[] }): JSX.Element {
  const effects = EFFECTS.flatMap((effect) =>
    merged(explanations.flatMap((each) => each[effect.key])).map((group) => ({ ...effect, group })),
  );
  return (
    <>
      {effects.map(({ tone, verb, group }) => (
        <div class="effect">
          <p>
            <span class={`badge ${tone}`}>{verb}</span> {explanations.length > 1 && "up to "}
            <b>
              {counted(group.count, "row")} of {group.class}
            </b>
            , through <code>{group.slot}</code>
          </p>
          <Rows rows={group.rows} total={group.count} />
        </div>
      ))}
      {effects.length === 0 && <p class="quiet">No other row is changed by this.</p>}
      {explanations.some(({ tooLarge }) => tooLarge) && (
        <p class="notice bad">
          This is too much for one transaction. First delete the rows that refer to it, in steps.
        </p>
      )}
      {effects.some(({ key }) => key === "restricts") && (
        <p class="notice bad">It cannot be deleted while those rows refer to it.</p>
      )}
    </>
  );
}

function DeleteRows({ rows, close }: { rows: readonly Ref[]; close: () => void }): JSX.Element {
  const explained = useLoad(
    async (signal) => (await link.txn(rows.map(explainOp), { readonly: true }, { signal })) as Explanation[],
    [],
  );
  const { value: seen = [] } = explained;
  const deletions = rows.map((row): Op => ["send", row, "delete"]);
  const denial = useLoad((signal) => denialOfOps(deletions, signal), []).value;
  const run = async (): Promise<void> => {
    const checks = rows.map((row, index): Op => ["check", explainOp(row), seen[index]]);
    await write([...checks, ...deletions], { results: [] }).catch((error: unknown) => {
      if (!(error instanceof Conflict)) throw error;
      explained.reload();
      throw new Error("What refers to this has changed meanwhile, so nothing was deleted. Look at the list again.");
    });
    toast(`Deleted ${counted(rows.length, "row")}`);
  };
  const isAllowed = denial === undefined && seen.length > 0 && seen.every(({ allowed }) => allowed);
  return (
    <Dialog
      title={rows.length === 1 ? "Delete this row?" : `Delete ${counted(rows.length, "row")}?`}
      close={close}
      action={{ label: "Delete", run, isDangerous: true, isDisabled: !isAllowed }}
    >
      <Rows rows={rows} total={rows.length} />
      <Await loaded={explained}>{(explanations) => <Effects explanations={explanations} />}</Await>
      <Problem error={denial} />
    </Dialog>
  );
}

export function openDeleteRows(rows: readonly Ref[]): void {
  openDialog((close) => <DeleteRows rows={rows} close={close} />);
}
