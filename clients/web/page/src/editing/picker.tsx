/** Choosing an object by typing some of what it holds. */
import "./editing.css";

import type { JSX } from "preact";
import { useId, useState } from "preact/hooks";
import { Ref } from "slotdb/wire";

import { useLive, useLoad } from "../data/live";
import { useClasses, type Inspection } from "../data/schema";
import { gistOf, glanceOp, nameOf, sizeText } from "../values/glance";
import { candidatesFor } from "./candidates";

const TYPING_PAUSE_MS = 120;

/** Like a reference's usual look, but no link: following one would leave the form. */
export function ObjectLabel({ target }: { target: Ref }): JSX.Element {
  const { value: glance, error } = useLive<Inspection>(glanceOp(target));
  return (
    <span class="object-label">
      <bdi>{glance && (sizeText(glance) ?? nameOf(glance) ?? "")}</bdi>
      <span class="quiet">
        {glance?.type} @{target.id}
      </span>
      <span class="quiet gist">{error?.message ?? (glance && gistOf(glance))}</span>
    </span>
  );
}

interface PickerProps {
  label?: string;
  /** With none, any object can be chosen. */
  className?: string;
  onPick: (picked: Ref) => void;
  /** With these two, the caller keeps what is typed. */
  text?: string;
  onText?: (text: string) => void;
}

export function ReferencePicker({
  label = "Object",
  className,
  onPick,
  text: given,
  onText,
}: PickerProps): JSX.Element {
  const [ownText, setOwnText] = useState("");
  const [chosenClass, setChosenClass] = useState("");
  const [{ isOpen, active }, setList] = useState({ isOpen: false, active: 0 });
  const [isTyped, setTyped] = useState(false);
  const [listId, classes, text] = [useId(), useClasses().value ?? [], given ?? ownText];
  const cls = classes.find(({ name }) => name === (className ?? chosenClass));
  const isId = /^@\d+$/.test(text);
  // Opening the list on the id that was there shows what else there is.
  const wanted = isId && !isTyped && cls !== undefined ? "" : text;
  const { value: found, error } = useLoad(
    async (signal) => {
      if (!isOpen) return undefined;
      await new Promise((resolve) => setTimeout(resolve, TYPING_PAUSE_MS));
      signal.throwIfAborted();
      return candidatesFor(cls, wanted, signal);
    },
    [cls?.name, wanted, isOpen],
  );
  const pick = (picked: Ref): void => {
    setList({ isOpen: false, active: 0 });
    setTyped(false);
    onPick(picked);
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    const step = Number(event.key === "ArrowDown") - Number(event.key === "ArrowUp");
    const candidate = found?.at(active);
    if (step !== 0)
      setList({ isOpen: true, active: Math.max(0, Math.min(isOpen ? active + step : 0, (found?.length ?? 1) - 1)) });
    else if (event.key === "Escape" && isOpen) setList({ isOpen: false, active: 0 });
    else if (event.key !== "Enter" || !isOpen || (isId && isTyped && given !== undefined)) return;
    else if (candidate !== undefined) pick(candidate);
    event.preventDefault();
  };
  const hasOptions = found !== undefined && found.length > 0;
  return (
    <div class="picker">
      {className === undefined && (
        <select
          aria-label={`Where to find ${label}`}
          value={chosenClass}
          onChange={(event) => {
            setChosenClass(event.currentTarget.value);
          }}
        >
          <option value="">By path or id</option>
          {classes.map(({ name }) => (
            <option key={name} value={name}>
              {name}
            </option>
          ))}
        </select>
      )}
      <input
        role="combobox"
        aria-label={label}
        aria-autocomplete="list"
        aria-expanded={hasOptions}
        aria-controls={listId}
        aria-activedescendant={hasOptions ? `${listId}-${active}` : undefined}
        autocomplete="off"
        value={text}
        placeholder={cls === undefined ? "accounts/a:17 or @17" : `Search ${cls.name}`}
        onKeyDown={onKeyDown}
        onClick={() => {
          setList({ isOpen: true, active: 0 });
        }}
        onInput={(event) => {
          (onText ?? setOwnText)(event.currentTarget.value);
          setTyped(true);
          setList({ isOpen: true, active: 0 });
        }}
      />
      <ul role="listbox" id={listId} aria-label={`Matches for ${label}`} hidden={!hasOptions}>
        {found?.map((candidate, index) => (
          <li
            key={candidate.id}
            role="option"
            id={`${listId}-${index}`}
            aria-selected={index === active}
            onMouseDown={(event) => {
              event.preventDefault();
            }}
            onClick={() => {
              pick(candidate);
            }}
          >
            <ObjectLabel target={candidate} />
          </li>
        ))}
      </ul>
      {isOpen && !hasOptions && (text !== "" || cls !== undefined) && (
        <p class="quiet" role="status">
          {error?.message ?? (found === undefined ? "Searching…" : "Nothing matches.")}
        </p>
      )}
    </div>
  );
}

/** The field of a draft, whose text is `@17` once an object is chosen. */
export function ReferenceInput({
  label,
  className,
  text,
  onChange,
}: {
  label: string;
  className?: string;
  text: string;
  onChange: (text: string) => void;
}): JSX.Element {
  const id = /^@(\d{1,15})$/.exec(text)?.[1];
  return (
    <div class="reference-input">
      <ReferencePicker
        label={label}
        className={className}
        text={text}
        onText={onChange}
        onPick={(picked) => {
          onChange(`@${picked.id}`);
        }}
      />
      {id !== undefined && <ObjectLabel target={new Ref(Number(id))} />}
    </div>
  );
}
