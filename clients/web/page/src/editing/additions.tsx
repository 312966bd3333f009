/** Adding a slot to an object, an entry to a Map, or an item to a List. */
import type { ComponentChildren, JSX } from "preact";
import { useId, useState } from "preact/hooks";
import type { Ref } from "slotdb/wire";

import type { Inspection } from "../data/schema";
import { Dialog, openDialog, toast } from "../ui/dialog";
import { Problem } from "../ui/parts";
import { KEY_KINDS, emptyDraft, kindsFor, problemOf, valueOf, type Draft, type DraftKind } from "./draft";
import { labelOf } from "./editable";
import { ValueInput, type ValueInputProps } from "./input";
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

type Keys = NonNullable<Inspection["keys"]> | "slot";

const FORMS: Record<Keys, { noun: "slot" | "entry" | "item"; label: string; kinds: readonly DraftKind[] }> = {
  slot: { noun: "slot", label: "Name", kinds: ["text"] },
  text: { noun: "entry", label: "Key", kinds: ["text", "escaped"] },
  any: { noun: "entry", label: "Key", kinds: KEY_KINDS },
  index: { noun: "item", label: "Index", kinds: ["integer"] },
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
  const isAppended = keys === "index" && key.text.trim() === "";
  const keyProblem = isAppended
    ? undefined
    : keys === "slot" && !/^\S(.*\S)?$/.test(key.text)
      ? new Error("Give a name, with no space around it.")
      : keys === "index" && key.text.includes("-")
        ? new Error("An index counts from 0.")
        : key.kind === "text" && key.text === ""
          ? new Error("Give a key. For the empty text, choose the kind Text with escapes.")
          : problemOf(key);
  const run = async (): Promise<void> => {
    setTried(true);
    if (keyProblem ?? problemOf(draft)) return;
    const [step, value] = [isAppended ? undefined : valueOf(key), valueOf(draft)];
    if (noun !== "item") await add({ holder, step }, value, noun);
    else
      await store(value, [
        isAppended ? ["send", holder, "append", [value]] : ["send", holder, "atInsert", [step, value]],
      ]);
    close();
    toast(noun === "item" ? "Added the item" : `Added ${labelOf(step)}`);
    onAdded?.(step);
  };
  const fields = [
    <FormField
      label={label}
      draft={key}
      onChange={setKey}
      kinds={keyKinds}
      error={isTried ? keyProblem : undefined}
      placeholder={keys === "index" ? "At the end" : undefined}
    />,
    <FormField
      label="Value"
      draft={draft}
      onChange={setDraft}
      kinds={kinds}
      error={isTried ? problemOf(draft) : undefined}
    />,
  ];
  return (
    <Dialog
      title={`New ${noun}`}
      close={close}
      action={{ label: "Add", run, staysOpen: true }}
      hasChanges={key.text + draft.text !== ""}
    >
      {keys === "index" ? fields.reverse() : fields}
    </Dialog>
  );
}

/** `onAdded` gets the new name, key or index; undefined for the end of a List. */
export function openAddition(holder: Ref, keys: Keys, onAdded?: (step: unknown) => void): void {
  openDialog((close) => <Addition holder={holder} keys={keys} onAdded={onAdded} close={close} />);
}
