/** What a class declares, and an instance's values for that. */
import type { JSX } from "preact";
import { NotFound } from "slotdb/errors";
import type { Ref } from "slotdb/wire";

import { useLive } from "../../data/live";
import { mayChange } from "../../data/rights";
import type { ClassInfo, Inspection, SlotInfo } from "../../data/schema";
import { openNewRow } from "../../editing/rows";
import { count } from "../../format";
import { Icon } from "../../ui/icon";
import { Card, Empty, Problem } from "../../ui/parts";
import { Value } from "../../values/value";
import { NamedRow, PlaceRow, SlotName, useUnswept } from "./slots";
import { onwardHref } from "./trail";

const INVERSE_ROWS = 12;

function typeOf({ references, inverse, ofType }: SlotInfo): string {
  return inverse ? `${inverse.class} by ${inverse.slot}` : (references ?? ofType ?? "");
}

function traitsOf(slot: SlotInfo): string[] {
  return [
    slot.required && "required",
    slot.readOnly && "readOnly",
    slot.hidden && "hidden",
    !slot.stored && !slot.inverse && (slot.allocation === "virtual" ? "virtual" : "shared"),
  ].filter((trait) => trait !== false);
}

function Name({ slot, isUnswept }: { slot: SlotInfo; isUnswept?: boolean }): JSX.Element {
  const notes = [typeOf(slot), ...traitsOf(slot)].filter(Boolean).join(" · ");
  return (
    <SlotName name={slot.name} isUnswept={isUnswept}>
      {notes && <small>{notes}</small>}
    </SlotName>
  );
}

function InverseRow({
  self,
  slot,
  inverse,
}: {
  self: Ref;
  slot: SlotInfo;
  inverse: NonNullable<SlotInfo["inverse"]>;
}): JSX.Element {
  const { value: page, error } = useLive<{ rows: Ref[]; total: number }>([
    "query",
    inverse.class,
    { where: [[inverse.slot, "==", self]], limit: INVERSE_ROWS, total: true },
  ]);
  return (
    <NamedRow name={<Name slot={slot} />}>
      <Problem error={error} />
      <div class="row">
        {page?.rows.map((row) => (
          <Value key={row.id} value={row} isBrief to={onwardHref(self, slot.name, row)} />
        ))}
        {page?.total === 0 && <span class="quiet">No rows</span>}
        {page && page.total > page.rows.length && (
          <span class="quiet">and {count(page.total - page.rows.length)} more</span>
        )}
      </div>
    </NamedRow>
  );
}

/** A virtual or shared slot, which `inspect` does not show. */
function ComputedRow({ self, slot, isProtected }: { self: Ref; slot: SlotInfo; isProtected: boolean }): JSX.Element {
  const loaded = useLive(["get", self, slot.name]);
  const isUnbound = loaded.error instanceof NotFound;
  if (!isUnbound && (loaded.error !== undefined || loaded.value === undefined)) {
    return (
      <NamedRow name={<Name slot={slot} />}>
        <Problem error={loaded.error} />
      </NamedRow>
    );
  }
  return (
    <PlaceRow
      name={<Name slot={slot} />}
      holder={self}
      step={slot.name}
      slot={slot}
      isProtected={isProtected}
      value={isUnbound ? undefined : loaded.value}
    />
  );
}

export function InstanceSlots({
  self,
  object,
  cls,
  isDeleted,
}: {
  self: Ref;
  object: Inspection;
  cls: ClassInfo;
  isDeleted: boolean;
}): JSX.Element {
  const first = cls.slots.find(({ stored }) => stored);
  // Unlike `inspect`, this brings an instance of an older version up to date, or says why that fails.
  const { error } = useLive(isDeleted || first === undefined ? undefined : ["send", self, "slotBound", [first.name]]);
  const [stored, unswept] = [new Map(Object.entries(object.slots)), useUnswept(self, object)];
  const undeclared = [...stored].filter(([name]) => !cls.slots.some((slot) => slot.name === name));
  return (
    <Card title="Slots">
      <Problem error={error} />
      {cls.slots.length === 0 && <Empty>Its class declares no slots.</Empty>}
      <table class="places">
        <tbody>
          {cls.slots.map((slot) =>
            slot.inverse ? (
              <InverseRow key={slot.name} self={self} slot={slot} inverse={slot.inverse} />
            ) : !slot.stored ? (
              <ComputedRow key={slot.name} self={self} slot={slot} isProtected={isDeleted} />
            ) : (
              <PlaceRow
                key={slot.name}
                name={<Name slot={slot} isUnswept={unswept.includes(slot.name)} />}
                holder={self}
                step={slot.name}
                slot={slot}
                value={stored.get(slot.name)}
                isProtected={isDeleted || object.protected?.includes(slot.name)}
              />
            ),
          )}
          {undeclared.map(([name, value]) => (
            <PlaceRow
              key={name}
              name={
                <SlotName name={name}>
                  <small>of an older version</small>
                </SlotName>
              }
              holder={self}
              step={name}
              value={value}
              isProtected
            />
          ))}
        </tbody>
      </table>
    </Card>
  );
}

export function Declarations({ cls }: { cls: ClassInfo }): JSX.Element {
  return (
    <Card
      title="Declared slots"
      detail={`Version ${cls.version}`}
      actions={
        mayChange("write") && (
          <button
            onClick={() => {
              openNewRow(cls);
            }}
          >
            <Icon name="add" />
            New row
          </button>
        )
      }
    >
      <table class="places">
        <tbody>
          {cls.slots.map((slot) => (
            <NamedRow key={slot.name} name={<SlotName name={slot.name} />}>
              <div class="row">
                {typeOf(slot) || <span class="quiet">Any value</span>}
                {[
                  ...traitsOf(slot),
                  ...(slot.hasDefault ? ["has a default"] : []),
                  ...(slot.onDelete ? [`onDelete ${slot.onDelete}`] : []),
                ].map((trait) => (
                  <span class="badge">{trait}</span>
                ))}
              </div>
            </NamedRow>
          ))}
        </tbody>
      </table>
    </Card>
  );
}
