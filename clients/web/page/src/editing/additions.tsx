/** Adding a slot to an object, an entry to a Map, or an item to a List. */
import type { ComponentChildren, JSX } from "preact";
import { useId, useState } from "preact/hooks";
import type { Ref } from "slotdb/wire";

import type { Inspection } from "../data/schema";
import { Dialog, openDialog, toast } from "../ui/dialog";
import { Problem } from "../ui/parts";
import { Value } from "../values/value";
import { KEY_KINDS, emptyDraft, kindsFor, problemOf, valueOf, type Draft, type DraftKind } from "./draft";
import { labelOf } from "./editable";
import { ValueInput, type ValueInputProps } from "./input";
import type { SeenItem } from "./item";
import { add, store } from "./place";

/** A labelled ValueInput, with its refusal below it. */
export function FormField({
  hint,
  error,
  ...input
}: Omit<ValueInputProps, "problemId"> & { hint?: ComponentChildren; error?: Error }): JSX.Element {
  const problemId = useId();
  return (
    <div class="field">
      <span class="field-name">
        {input.label} <span class="quiet">{hint}</span>
      </span>
      <ValueInput {...input} problemId={error && problemId} />
      <Problem error={error} id={problemId} />
    </div>
  );
}

type Keys = "slot" | "text" | "any";

const FORMS: Record<Keys, { noun: "slot" | "entry"; label: string; kinds: readonly DraftKind[] }> = {
  slot: { noun: "slot", label: "Name", kinds: ["text"] },
  text: { noun: "entry", label: "Key", kinds: ["text", "escaped"] },
  any: { noun: "entry", label: "Key", kinds: KEY_KINDS },
};

function Addition({
  holder,
  keys,
  onAdded,
  close,
}: {
  holder: Ref;
  keys: Keys;
  onAdded?: (step: unknown) => void;
  close: () => void;
}): JSX.Element {
  const [{ noun, label, kinds: keyKinds }, kinds] = [FORMS[keys], kindsFor(undefined)];
  const [key, setKey] = useState<Draft>(emptyDraft(keyKinds));
  const [draft, setDraft] = useState<Draft>(emptyDraft(kinds));
  const [isTried, setTried] = useState(false);
  const keyProblem =
    keys === "slot" && !/^\S(.*\S)?$/.test(key.text)
      ? new Error("Give a name, with no space around it.")
      : key.kind === "text" && key.text === ""
        ? new Error("Give a key. For the empty text, choose the kind Text with escapes.")
        : problemOf(key);
  const run = async (): Promise<void> => {
    setTried(true);
    if (keyProblem ?? problemOf(draft)) return;
    const step = valueOf(key);
    await add({ holder, step }, valueOf(draft), noun);
    close();
    toast(`Added ${labelOf(step)}`);
    onAdded?.(step);
  };
  return (
    <Dialog
      title={`New ${noun}`}
      close={close}
      action={{ label: "Add", run, staysOpen: true }}
      hasChanges={key.text + draft.text !== ""}
    >
      <FormField
        label={label}
        draft={key}
        onChange={setKey}
        kinds={keyKinds}
        error={isTried ? keyProblem : undefined}
      />
      <FormField
        label="Value"
        draft={draft}
        onChange={setDraft}
        kinds={kinds}
        error={isTried ? problemOf(draft) : undefined}
      />
    </Dialog>
  );
}

/** The children say where the item goes, and `put` puts it there. */
function NewItem({
  put,
  close,
  children,
}: {
  put: (value: unknown) => Promise<void>;
  close: () => void;
  children: ComponentChildren;
}): JSX.Element {
  const kinds = kindsFor(undefined);
  const [draft, setDraft] = useState<Draft>(emptyDraft(kinds));
  const [isTried, setTried] = useState(false);
  const run = async (): Promise<void> => {
    setTried(true);
    if (problemOf(draft)) return;
    await put(valueOf(draft));
    close();
    toast("Added the item");
  };
  return (
    <Dialog
      title="New item"
      close={close}
      action={{ label: "Add", run, staysOpen: true }}
      hasChanges={draft.text !== ""}
    >
      <FormField
        label="Value"
        draft={draft}
        onChange={setDraft}
        kinds={kinds}
        error={isTried ? problemOf(draft) : undefined}
      />
      <p class="quiet">{children}</p>
    </Dialog>
  );
}

/** `onAdded` gets the new name or key; undefined for the end of a List. */
export function openAddition(
  holder: Ref,
  keys: NonNullable<Inspection["keys"]> | "slot",
  onAdded?: (step: unknown) => void,
): void {
  const append = async (value: unknown): Promise<void> => {
    await store(value, [["send", holder, "append", [value]]]);
    onAdded?.(undefined);
  };
  openDialog((close) =>
    keys === "index" ? (
      <NewItem put={append} close={close}>
        It goes at the end. To put it before an item, use the + beside that item.
      </NewItem>
    ) : (
      <Addition holder={holder} keys={keys} onAdded={onAdded} close={close} />
    ),
  );
}

/** For a new item before `item`, which holds `seen`. */
export function openInsertion(holder: Ref, item: SeenItem, seen: unknown): void {
  const insert = (value: unknown): Promise<void> =>
    item.change((index, guard) => store(value, [guard, ["send", holder, "atInsert", [index, value]]]));
  openDialog((close) => (
    <NewItem put={insert} close={close}>
      It goes before <Value value={seen} isBrief />
    </NewItem>
  ));
}
