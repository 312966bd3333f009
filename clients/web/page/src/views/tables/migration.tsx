/** How far the background pass has come with a class, and what it has failed at. */
import type { JSX } from "preact";
import type { Ref } from "slotdb/wire";

import { useCostly } from "../../data/costly";
import { hasRole } from "../../data/rights";
import type { ClassInfo } from "../../data/schema";
import { count, counted } from "../../format";
import { Icon } from "../../ui/icon";
import { objectHref } from "../../values/value";

const FIRST_FAILED = "all := cls failedInstances; all slice(0, all size min(20))";

export function isSettled({ outdated, indexes }: ClassInfo): boolean {
  return outdated === 0 && indexes.every(({ ready, duplicates }) => ready && duplicates === 0);
}

export function Migration({ cls }: { cls: ClassInfo }): JSX.Element {
  const { name, outdated, failed, error, version, indexes } = cls;
  const rows = useCostly<Ref[]>(
    failed > 0 && hasRole("admin") ? ["eval", FIRST_FAILED, { cls: cls.ref }] : undefined,
  ).value;
  const pending = outdated - failed;
  return (
    <>
      {pending > 0 && (
        <label class="notice accent migration">
          <span>
            {name} is being updated to version {version}: {counted(pending, "row")} to go.
          </span>
          <progress value={Math.max(0, cls.count - pending)} max={Math.max(cls.count, pending)} />
        </label>
      )}
      {failed > 0 && (
        <div class="notice bad" role="status">
          <Icon name="warning" />
          <div class="stack failures">
            <b>
              {counted(failed, "row")} of {name} could not be updated to version {version}.
            </b>
            <span>{error}</span>
            <span>Write the slot at fault, delete the row, or deploy a default or a corrected step.</span>
            {rows && (
              <span class="row">
                {rows.map((row) => (
                  <a href={objectHref(row)}>@{row.id}</a>
                ))}
                {failed > rows.length && `and ${count(failed - rows.length)} more`}
              </span>
            )}
          </div>
        </div>
      )}
      {indexes
        .filter(({ ready }) => !ready)
        .map((index) => (
          <p class="notice accent">
            <span>
              The index <code>{index.name}</code> of {name} is being built. Queries do without it meanwhile.
            </span>
          </p>
        ))}
      {indexes
        .filter(({ duplicates }) => duplicates > 0)
        .map((index) => (
          <p class="notice warn">
            <span>
              The unique index <code>{index.name}</code> of {name} has {counted(index.duplicates, "duplicate")}.
            </span>
          </p>
        ))}
    </>
  );
}
