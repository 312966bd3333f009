/** What an object has from its protos. */
import type { JSX } from "preact";
import type { Ref } from "slotdb/wire";

import { useLiveAll } from "../../data/live";
import type { Inspection } from "../../data/schema";
import { Card } from "../../ui/parts";
import { MethodList, isMethod } from "./methods";
import { PlaceRow, SLOTS_PER_PAGE, SlotName, sortedSlots } from "./slots";
import { onwardHref } from "./trail";

export interface Ancestor {
  ref: Ref;
  /** It is a proto of the object itself. */
  isDirect: boolean;
  object: Inspection | undefined;
}

/** The library's protos have too many methods to list under every object. */
function isOfLibrary(object: Inspection): boolean {
  return object.builtin !== undefined;
}

function useGeneration(refs: readonly Ref[], known: readonly Ancestor[]): Ancestor[] {
  const fresh = refs.filter(
    ({ id }, index) => !known.some(({ ref }) => ref.id === id) && refs.findIndex((other) => other.id === id) === index,
  );
  return useLiveAll<Inspection>(fresh.map((ref) => ["inspect", ref, { limit: SLOTS_PER_PAGE, rights: true }])).map(
    ({ value }, index) => ({ ref: fresh[index], isDirect: known.length === 0, object: value }),
  );
}

function protosOf(generation: readonly Ancestor[]): Ref[] {
  return generation.flatMap(({ object }) => (object === undefined || isOfLibrary(object) ? [] : object.protos));
}

/** Up to three generations, nearest first. */
export function useAncestors(head: Inspection): Ancestor[] {
  const parents = useGeneration(head.protos, []);
  const grandparents = useGeneration(protosOf(parents), parents);
  const known = [...parents, ...grandparents];
  return [...known, ...useGeneration(protosOf(grandparents), known)];
}

export function Inherited({ ancestor: { ref, object } }: { ancestor: Ancestor }): JSX.Element | null {
  if (object === undefined || isOfLibrary(object)) return null;
  const slots = sortedSlots(object).filter(([name]) => name !== "type");
  const data = slots.filter(([, value]) => !isMethod(object, value));
  if (slots.length === 0) return null;
  return (
    <Card
      title={
        <>
          Inherited from <a href={onwardHref(ref, object.type, ref)}>{object.type}</a>
        </>
      }
    >
      {data.length > 0 && (
        <table class="places">
          <tbody>
            {data.map(([name, value]) => (
              <PlaceRow key={name} name={<SlotName name={name} />} holder={ref} step={name} value={value} isProtected />
            ))}
          </tbody>
        </table>
      )}
      <MethodList self={ref} object={object} />
    </Card>
  );
}
