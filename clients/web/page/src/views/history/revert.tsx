/** Undoing a commit, after its dry run. */
import type { JSX } from "preact";
import { useState } from "preact/hooks";

import { request } from "../../data/connection";
import { useLoad } from "../../data/live";
import { counted } from "../../format";
import { Dialog, openDialog, toast } from "../../ui/dialog";
import { Await } from "../../ui/parts";
import { Changes, type Change } from "./changes";

const MOST_SHOWN = 100;

type Part = "changes" | "conflicts" | "kept";
type Report = Record<Part, readonly Change[]> & { commit: number | null; counts: Record<Part, number> };

function Section({ report, part, title }: { report: Report; part: Part; title: string }): JSX.Element | null {
  if (report.counts[part] === 0) return null;
  return (
    <>
      <h3>{title}</h3>
      <Changes changes={report[part].slice(0, MOST_SHOWN)} total={report.counts[part]} />
    </>
  );
}

function RevertDialog({ commit, close }: { commit: number; close: () => void }): JSX.Element {
  const trial = useLoad(
    (signal) => request<Report>("revert", [commit, { dryRun: true, skipConflicts: true }], { signal }),
    [commit],
  );
  const [skipConflicts, setSkipping] = useState(false);
  const counts = trial.error === undefined ? trial.value?.counts : undefined;
  const run = async (): Promise<void> => {
    try {
      const done = await request<Report>("revert", [commit, { skipConflicts }]);
      const skipped = done.counts.conflicts > 0 ? `, less ${counted(done.counts.conflicts, "conflict")}` : "";
      toast(done.commit === null ? "Nothing was left to undo." : `Reverted commit ${commit}${skipped}.`);
    } catch (error) {
      trial.reload();
      throw error;
    }
  };
  const isDisabled = counts === undefined || counts.changes === 0 || (counts.conflicts > 0 && !skipConflicts);
  return (
    <Dialog
      title={`Revert commit ${commit}`}
      close={close}
      isWide
      action={{ label: "Revert", run, isDisabled, isDangerous: true }}
    >
      <Await loaded={trial}>
        {(report) => (
          <>
            <p class="quiet">
              This is a dry run: nothing is stored yet. A revert is a new commit, which can itself be reverted.
            </p>
            {report.counts.changes === 0 && <p class="notice">There is nothing that a revert could undo.</p>}
            <Section
              report={report}
              part="conflicts"
              title={`${counted(report.counts.conflicts, "conflict")} with later work`}
            />
            {report.counts.conflicts > 0 && report.counts.changes > 0 && (
              <label class="notice warn option">
                <input
                  type="checkbox"
                  checked={skipConflicts}
                  onChange={(event) => {
                    setSkipping(event.currentTarget.checked);
                  }}
                />
                Leave what has been changed since, and revert the rest
              </label>
            )}
            <Section
              report={report}
              part="changes"
              title={`It would make ${counted(report.counts.changes, "change")}`}
            />
            <Section report={report} part="kept" title="It would leave these as they are" />
          </>
        )}
      </Await>
    </Dialog>
  );
}

export function openRevert(commit: number): void {
  openDialog((close) => <RevertDialog commit={commit} close={close} />);
}
