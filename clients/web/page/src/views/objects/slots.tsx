/** An object's own data slots, and the row that slots, entries and items share. */
import type { ComponentChildren, JSX } from "preact";
import type { Ref } from "slotdb/wire";

import { read, type Op } from "../../data/connection";
import { useLoad } from "../../data/live";
import { asOf } from "../../data/moment";
import { mayChange } from "../../data/rights";
import type { Inspection } from "../../data/schema";
import { openAddition, openInsertion } from "../../editing/additions";
import { Editable, confirmRemoval, labelOf, type EditableProps } from "../../editing/editable";
import { route } from "../../router";
import { Icon } from "../../ui/icon";
import { Pager } from "../../ui/pager";
import { Card, Empty, IconButton } from "../../ui/parts";
import { MarkedText } from "../../values/value";
import { copyValue } from "../../values/whole";
import { isMethod } from "./methods";
import { onwardHref } from "./trail";

export const SLOTS_PER_PAGE = 500;
const [FIRST_LOOK_MS, LATEST_LOOK_MS] = [2000, 60_000];
const byName = new Intl.Collator("en", { numeric: true });

export function slotsOp(self: Ref): Op {
  const after = Number(route.value.params.get("slots"));
  return ["inspect", self, { limit: SLOTS_PER_PAGE, rights: true, after: after > 0 ? ["slot", after] : null }];
}

export function sortedSlots(object: Inspection): [string, unknown][] {
  return Object.entries(object.slots).sort(([one], [other]) => byName.compare(one, other));
}

/** A sweep is no commit and wakes no watch, so this asks again, ever more seldom, for as long as a slot is marked. */
export function useUnswept(self: Ref, object: Inspection): readonly string[] {
  const { value } = useLoad(
    async (signal) => {
      for (
        let { dirty } = object, pauseMs = FIRST_LOOK_MS;
        dirty.length > 0 && asOf.peek() === undefined;
        pauseMs *= 2
      ) {
        await new Promise((resolve) => setTimeout(resolve, Math.min(pauseMs, LATEST_LOOK_MS)));
        ({ dirty } = await read<Inspection>(["inspect", self, { limit: SLOTS_PER_PAGE, cut: 0 }], {}, signal));
      }
      return [];
    },
    [object.dirty, object.slots],
  );
  return value ?? object.dirty;
}

export function SlotName({
  name,
  isUnswept,
  children,
}: {
  name: string;
  isUnswept?: boolean;
  children?: ComponentChildren;
}): JSX.Element {
  return (
    <>
      {name === "" ? '""' : <MarkedText text={name} />}
      {isUnswept && <span class="unswept" title="On disk in the log, and not yet swept into the data file" />}
      {children}
    </>
  );
}

export function NamedRow({ name, children }: { name: ComponentChildren; children: ComponentChildren }): JSX.Element {
  return (
    <tr>
      <th scope="row">{name}</th>
      <td>{children}</td>
    </tr>
  );
}

/** With `noun`, the row can be removed. */
export function PlaceRow({
  name,
  mayInsert,
  ...editable
}: EditableProps & { name: ComponentChildren; mayInsert?: boolean }): JSX.Element {
  const { holder, step, value, isProtected, noun, seeItem } = editable;
  return (
    <NamedRow name={name}>
      <div class="place">
        <Editable {...editable} to={onwardHref(holder, step, value)} />
        <span class="row-actions">
          <IconButton
            icon="copy"
            label={`Copy ${labelOf(step)}`}
            onClick={() => {
              copyValue(value);
            }}
          />
          {seeItem && mayInsert && mayChange("write") && (
            <IconButton
              icon="add"
              label={`Insert before ${labelOf(step)}`}
              onClick={() => {
                openInsertion(holder, seeItem(), value);
              }}
            />
          )}
          {noun !== undefined && !isProtected && mayChange("write") && (
            <IconButton
              icon="remove"
              label={`Remove ${labelOf(step)}`}
              onClick={() => {
                confirmRemoval({ holder, step, item: seeItem?.() }, value, noun);
              }}
            />
          )}
        </span>
      </div>
    </NamedRow>
  );
}

/** Slots that the library keeps in step with other state. An admin may write them, but only harm comes of it. */
function isTheLibrarys({ type, isClass }: Inspection, name: string): boolean {
  return name === "exposedMethods" || (isClass ? name === "type" : ["Task", "Queue", "Promise"].includes(type));
}

export function OwnSlots({ self, object }: { self: Ref; object: Inspection }): JSX.Element {
  const slots = sortedSlots(object).filter(([, value]) => !isMethod(object, value));
  const unswept = useUnswept(self, object);
  const [kind, next] = (object.next as [string, number] | null) ?? [];
  // On a collection, a step means an entry and not a slot.
  const isChangeable = object.changeable === true && object.keys === undefined;
  return (
    <Card
      title="Slots"
      actions={
        isChangeable &&
        mayChange("write") && (
          <button
            onClick={() => {
              openAddition(self, "slot");
            }}
          >
            <Icon name="add" />
            Add slot
          </button>
        )
      }
    >
      {slots.length === 0 ? (
        <Empty>It has no data slots of its own.</Empty>
      ) : (
        <table class="places">
          <tbody>
            {slots.map(([name, value]) => (
              <PlaceRow
                key={name}
                name={<SlotName name={name} isUnswept={unswept.includes(name)} />}
                noun="slot"
                holder={self}
                step={name}
                value={value}
                isProtected={!isChangeable || object.protected?.includes(name) || isTheLibrarys(object, name)}
              />
            ))}
          </tbody>
        </table>
      )}
      <Pager param="slots" next={kind === "slot" ? next : null} />
    </Card>
  );
}
