/** The typed editor: a choice of kind, and the field for that kind. */
import "./editing.css";

import type { JSX, TargetedKeyboardEvent } from "preact";
import { useRef } from "preact/hooks";

import { CodeEditor } from "../code/editor";
import { dateText } from "../values/text";
import {
  DRAFT_KIND_NAMES,
  doubtOf,
  hasText,
  withKind,
  withPasted,
  withText,
  type Draft,
  type DraftKind,
} from "./draft";
import { ReferenceInput } from "./picker";

/** A browser lays out all of a field's text, which takes seconds for a megabyte. The code editor does not. */
const LONGEST_FIELD = 20_000;

const EXAMPLES: Partial<Record<DraftKind, string>> = {
  date: "2025-01-31 14:00:00 UTC",
  bytes: "00 ff",
  escaped: "One line\\nand another",
};

export interface ValueInputProps {
  label: string;
  draft: Draft;
  onChange: (draft: Draft) => void;
  /** The draft's own is among them. */
  kinds: readonly DraftKind[];
  /** The class that a reference must be of. */
  references?: string;
  placeholder?: string;
  /** The id of the element that says what is wrong, while something is. */
  problemId?: string;
}

function submitOnEnter(event: TargetedKeyboardEvent<HTMLTextAreaElement | HTMLInputElement>): void {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.currentTarget.form?.requestSubmit();
}

function Field({
  label,
  draft,
  onChange,
  kinds,
  references,
  placeholder,
  problemId,
}: ValueInputProps): JSX.Element | null {
  const { kind, text } = draft;
  const isLong = useRef(false);
  isLong.current ||= text.length > LONGEST_FIELD;
  const setText = (typed: string): void => {
    onChange(withText(draft, typed, kinds));
  };
  if (!hasText(kind)) return null;
  if (kind === "reference")
    return <ReferenceInput label={label} className={references} text={text} onChange={setText} />;
  if (kind === "boolean" && draft.isGuessed !== true) {
    return (
      <div class="choices" role="radiogroup" aria-label={label}>
        {["true", "false"].map((choice) => (
          <label>
            <input
              type="radio"
              name={label}
              checked={text === choice}
              onChange={() => {
                setText(choice);
              }}
            />
            {choice}
          </label>
        ))}
      </div>
    );
  }
  if (isLong.current) {
    const submit = (): void => document.activeElement?.closest("form")?.requestSubmit();
    return <CodeEditor label={label} text={text} onChange={setText} onSubmit={submit} extensions={[]} isPlain />;
  }
  // One element serves all kinds, so the focus stays when the kind follows what is typed.
  return (
    <div class="typed">
      <textarea
        class="mono"
        aria-label={label}
        aria-invalid={problemId !== undefined}
        aria-describedby={problemId}
        rows={Math.min(text.slice(0, 2000).split(/\n|.{44}/).length, 12)}
        spellcheck={false}
        value={text}
        placeholder={placeholder ?? EXAMPLES[kind]}
        onKeyDown={submitOnEnter}
        onPaste={(event) => {
          const pasted = event.clipboardData?.getData("text/plain") ?? "";
          if (!pasted.includes("\r") || !["text", "escaped"].includes(kind) || !kinds.includes("escaped")) return;
          event.preventDefault();
          onChange(withPasted(draft, pasted, event.currentTarget.selectionStart, event.currentTarget.selectionEnd));
        }}
        onInput={(event) => {
          setText(event.currentTarget.value);
        }}
      />
      {kind === "date" && (
        <button
          type="button"
          onClick={() => {
            setText(dateText(new Date()));
          }}
        >
          Now
        </button>
      )}
    </div>
  );
}

export function ValueInput(props: ValueInputProps): JSX.Element {
  const { label, draft, onChange, kinds, problemId } = props;
  return (
    <>
      <div class="value-input">
        <Field {...props} />
        <select
          aria-label={`Kind of ${label}`}
          value={draft.kind}
          hidden={kinds.length === 1 && hasText(draft.kind)}
          onChange={(event) => {
            onChange(withKind(draft, event.currentTarget.value as DraftKind));
          }}
        >
          {kinds.map((kind) => (
            <option key={kind} value={kind}>
              {DRAFT_KIND_NAMES[kind]}
            </option>
          ))}
        </select>
      </div>
      {problemId !== undefined && doubtOf(draft) !== undefined && (
        <label class="option">
          <input
            type="checkbox"
            checked={draft.isMeant === true}
            aria-describedby={problemId}
            onChange={(event) => {
              onChange({ ...draft, isMeant: event.currentTarget.checked });
            }}
          />
          I mean this
        </label>
      )}
    </>
  );
}
