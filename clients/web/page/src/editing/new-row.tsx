/** The form that makes an instance. */
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Ref } from "slotdb/wire";

import { write } from "../data/connection";
import { useLoad } from "../data/live";
import type { ClassInfo, SlotInfo } from "../data/schema";
import { Dialog, openDialog, toast } from "../ui/dialog";
import { kindOf } from "../values/text";
import { FormField } from "./additions";
import { sampleOf } from "./candidates";
import { emptyDraft, hasText, isUntyped, kindsFor, problemOf, valueOf, type Draft, type DraftKind } from "./draft";

type Problems = ReadonlyMap<SlotInfo, Error | undefined>;

function kindsOf(slot: SlotInfo): DraftKind[] {
  return kindsFor(slot).filter((kind) => kind !== "object" && kind !== "unbound");
}

/** An untyped slot starts with the kind that other rows have there. */
function firstDraft(slot: SlotInfo, sample: unknown): Draft {
  const [kind, kinds] = [kindOf(sample), kindsOf(slot)];
  return kinds.includes(kind) && kind !== "reference" ? { kind, text: "" } : emptyDraft(kinds);
}

/** The slot that a refusal names first. The server writes "the slot 'name'", or "already has name VALUE". */
function slotNamedIn(message: string, slots: readonly SlotInfo[]): SlotInfo | undefined {
  const names = [...message.matchAll(/'([^']+)'|already has (\S+)/g)].map((match) => match.slice(1).join(""));
  return names.map((named) => slots.find(({ name }) => name === named)).find(Boolean);
}

function NewRow({ cls, close }: { cls: ClassInfo; close: () => void }): JSX.Element {
  const slots = cls.slots.filter(({ keyword, stored }) => keyword !== null && stored);
  const sample = useLoad((signal) => sampleOf(cls, signal), []).value;
  const [drafts, setDrafts] = useState<ReadonlyMap<SlotInfo, Draft>>(new Map());
  const [problems, setProblems] = useState<Problems>(new Map());
  const shown = slots.map((slot): [SlotInfo, Draft] => {
    const other = sample?.get(slot.name);
    return [
      slot,
      { ...(drafts.get(slot) ?? firstDraft(slot, other)), usual: isUntyped(slot) ? kindOf(other) : undefined },
    ];
  });
  const given = shown.filter(([slot, { kind, text }]) =>
    hasText(kind) ? kind === "escaped" || text !== "" : drafts.has(slot) || !slot.hasDefault,
  );
  const run = async (): Promise<void> => {
    const mistakes: Problems = new Map(given.map(([slot, draft]) => [slot, problemOf(draft)]));
    setProblems(mistakes);
    if ([...mistakes.values()].some(Boolean)) return;
    const values = new Map(given.map(([slot, draft]) => [slot.keyword, valueOf(draft)]));
    try {
      const [made] = await write([["new", cls.ref, values]]);
      close();
      toast(`Added ${cls.name} @${(made as Ref).id}`);
    } catch (error) {
      const slot = slotNamedIn((error as Error).message, slots);
      if (slot === undefined) throw error;
      setProblems(new Map([[slot, error as Error]]));
    }
  };
  return (
    <Dialog
      title={`New ${cls.name}`}
      close={close}
      action={{ label: "Add", run, staysOpen: true }}
      hasChanges={given.some(([slot]) => drafts.has(slot))}
    >
      {shown.map(([slot, draft]) => (
        <FormField
          key={slot.name}
          label={slot.name}
          kinds={kindsOf(slot)}
          references={slot.references}
          hint={[slot.ofType, slot.hasDefault ? "has a default" : slot.required && "required"]
            .filter(Boolean)
            .join(" · ")}
          error={problems.get(slot)}
          draft={draft}
          onChange={(changed) => {
            setDrafts((old) => new Map(old).set(slot, changed));
          }}
        />
      ))}
      <p class="quiet">A slot that you leave empty takes its default, or stays unbound.</p>
    </Dialog>
  );
}

export function openNewRow(cls: ClassInfo): void {
  openDialog((close) => <NewRow cls={cls} close={close} />);
}
