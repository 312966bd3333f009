/** A stored value that can be changed where it is shown. */
import type { JSX } from "preact";
import { useEffect, useId, useMemo, useRef, useState } from "preact/hooks";
import type { Ref } from "slotdb/wire";

import { keyOf, useLoad } from "../data/live";
import { hasRole, mayChange } from "../data/rights";
import type { SlotInfo } from "../data/schema";
import { cut } from "../format";
import { href } from "../router";
import { Dialog, openDialog, toast } from "../ui/dialog";
import { Icon } from "../ui/icon";
import { IconButton, Problem, useAction } from "../ui/parts";
import { escaped, exactText } from "../values/text";
import { Value, type ValueProps } from "../values/value";
import { copyValue, openWhole } from "../values/whole";
import { usualKind } from "./candidates";
import { draftOf, emptyDraft, guessKind, hasText, isUntyped, kindsFor, valueOf, type Draft } from "./draft";
import { ValueInput } from "./input";
import type { SeenItem } from "./item";
import { ChangedMeanwhile, denialOf, isSame, replace, type Place } from "./place";

export interface EditableProps extends ValueProps {
  holder: Ref;
  /** A slot's name, a key or an index. */
  step: unknown;
  /** If the holder is an instance, what its class says of the slot. */
  slot?: SlotInfo;
  /** The server has said that this user may not write here. */
  isProtected?: boolean;
  /** What the place is called, if it can be removed. */
  noun?: string;
  /** In a List: notes which item this is, when the user chooses it. */
  seeItem?: () => SeenItem;
}

/** Text has no quotes, unless it would then look like something else. */
export function labelOf(step: unknown): string {
  const isPlain = typeof step === "string" && /^\S(.*\S)?$/.test(step) && guessKind(step) === "text";
  return cut(isPlain ? escaped(step) : exactText(step), 60);
}

function mayEdit({ slot, isProtected }: EditableProps): boolean {
  const isComputed = slot?.inverse !== undefined || slot?.hasSetter === false;
  return mayChange("write") && !isProtected && !isComputed && (!slot?.readOnly || hasRole("admin"));
}

/** Says what another has written, and lets the user write over that, now that it has been seen. */
function Overwrite({ error, onOverwrite }: { error: ChangedMeanwhile; onOverwrite: () => void }): JSX.Element {
  return (
    <div class="notice warn conflict" role="alert">
      <span>{error.message}</span>
      <span>
        {error.now === undefined ? (
          "It has been removed."
        ) : (
          <>
            It is now <Value value={error.now} isBrief />
          </>
        )}
      </span>
      <button type="button" onClick={onOverwrite}>
        Overwrite it with mine
      </button>
    </div>
  );
}

/** It has its own copy of what was seen, and lives outside the view, so no update disturbs it. */
function ValueEditor({
  place,
  seen,
  slot,
  anchor,
  close,
}: {
  place: Place;
  seen: unknown;
  slot?: SlotInfo;
  anchor: Element;
  close: () => void;
}): JSX.Element {
  const [kinds, label, problemId, saving] = [kindsFor(slot), labelOf(place.step), useId(), useAction()];
  const [first] = useState(() => (seen == null && hasText(kinds[0]) ? emptyDraft(kinds) : draftOf(seen)));
  const [draft, setDraft] = useState<Draft>(first);
  const denial = useLoad((signal) => denialOf(place, seen, signal), []).value;
  const isUnchanged = draft === first || (seen != null && draft.kind === first.kind && draft.text === first.text);
  const save = (expected: unknown): void => {
    saving.run(async () => {
      if (!isUnchanged) {
        const isOpen = seen == null && slot !== undefined && isUntyped(slot);
        const usual = isOpen ? await usualKind(place.holder, slot.name) : undefined;
        setDraft((now) => ({ ...now, usual }));
        const value = valueOf({ ...draft, usual });
        if (!isSame(value, expected)) await replace(place, expected, value);
      }
      close();
    });
  };
  const { error } = saving;
  return (
    <Dialog
      title={label}
      close={close}
      anchor={anchor}
      hasChanges={!isUnchanged}
      action={{
        label: "Save",
        run: () => {
          save(seen);
        },
        isDisabled: saving.isBusy || denial !== undefined,
        staysOpen: true,
      }}
      aside={
        seen !== undefined && (
          <button
            type="button"
            class="plain"
            onClick={() => {
              copyValue(seen);
            }}
          >
            <Icon name="copy" />
            Copy
          </button>
        )
      }
    >
      {first.kind === "kept" && (
        <a href={href("objects", [`@${place.holder.id}`, String(place.step)])}>Open it to edit what it holds</a>
      )}
      <Problem error={denial} />
      <ValueInput
        label={label}
        draft={draft}
        onChange={setDraft}
        references={slot?.references}
        kinds={kinds.includes(first.kind) ? kinds : [first.kind, ...kinds]}
        placeholder={seen == null && isUnchanged ? `It is ${exactText(seen)}` : undefined}
        problemId={error && problemId}
      />
      <div id={problemId} hidden={error === undefined}>
        {error instanceof ChangedMeanwhile ? (
          <Overwrite
            error={error}
            onOverwrite={() => {
              save(error.now);
            }}
          />
        ) : (
          <Problem error={error} />
        )}
      </div>
    </Dialog>
  );
}

function Removal({
  place,
  seen,
  noun,
  close,
}: {
  place: Place;
  seen: unknown;
  noun: string;
  close: () => void;
}): JSX.Element {
  const denial = useLoad((signal) => denialOf(place, seen, signal), []).value;
  const run = async (): Promise<void> => {
    await replace(place, seen, undefined);
    toast(`Removed the ${noun} ${labelOf(place.step)}`);
  };
  return (
    <Dialog
      title={`Remove the ${noun} ${labelOf(place.step)}?`}
      close={close}
      action={{ label: "Remove", run, isDangerous: true, isDisabled: denial !== undefined }}
    >
      <p>
        It holds <Value value={seen} isBrief />
      </p>
      <Problem error={denial} />
    </Dialog>
  );
}

export function confirmRemoval(place: Place, seen: unknown, noun: string): void {
  openDialog((close) => <Removal place={place} seen={seen} noun={noun} close={close} />);
}

export function Editable(props: EditableProps): JSX.Element {
  const { holder, step, slot, value, isBrief, to } = props;
  const element = useRef<HTMLSpanElement>(null);
  const [place, state] = [keyOf(holder, step), useMemo(() => keyOf(value), [value])];
  const before = useRef({ place, state });
  useEffect(() => {
    if (before.current.place === place && before.current.state !== state) element.current?.classList.add("changed");
    before.current = { place, state };
  }, [place, state]);
  const isEditable = mayEdit(props);
  const open = (): void => {
    const anchor = element.current;
    if (!isEditable || anchor === null) {
      openWhole(labelOf(step), value);
      return;
    }
    const chosen = { holder, step, item: props.seeItem?.() };
    openDialog((close) => <ValueEditor place={chosen} seen={value} slot={slot} anchor={anchor} close={close} />);
  };
  return (
    <span
      class="editable"
      ref={element}
      onDblClick={isEditable ? open : undefined}
      onAnimationEnd={() => element.current?.classList.remove("changed")}
    >
      <Value value={value} isBrief={isBrief} to={to} />
      <IconButton
        icon={isEditable ? "edit" : "expand"}
        label={`${isEditable ? "Edit" : "Show"} ${labelOf(step)}`}
        onClick={open}
      />
    </span>
  );
}
