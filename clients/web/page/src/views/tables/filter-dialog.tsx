/** Adding and changing filters. */
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { Ref } from "slotdb/wire";

import { read } from "../../data/connection";
import { useLive } from "../../data/live";
import { useClasses, type ClassInfo, type Inspection, type SlotInfo } from "../../data/schema";
import { ReferenceInput } from "../../editing/picker";
import { navigate } from "../../router";
import { Dialog, openDialog } from "../../ui/dialog";
import { IconButton } from "../../ui/parts";
import { glanceOp, nameOf } from "../../values/glance";
import { useColumnKind } from "./columns";
import { KINDS, OPERATORS, takesValue, testOf, type ColumnKind, type Filter, type Operator } from "./filters";
import { withFilters, type Question } from "./question";

const HINTS: Record<ColumnKind, string> = {
  text: 'Case counts. Quotes keep spaces at the ends, and "" is the empty text.',
  number: "Such as 1200 or 19.9.",
  decimal: "Such as 19.90.",
  date: "Such as 2025-01-31 or 2025-01-31 14:00, in UTC. A year, a month or a day stands for all of it.",
  boolean: "true or false.",
  reference:
    "Choose an object, or write its id, such as @1043. To go by a slot of the target, choose that as the column.",
  bytes: "Hex digits, such as 00 ff.",
  list: 'One item. 42 finds both the number and the text, and "42" only the text.',
  mixed: '42 finds both the number and the text, and "42" only the text. For a range, choose a kind.',
};

interface Choice {
  path: readonly string[];
  cls: ClassInfo;
  slot: SlotInfo;
}

function choicesOf(cls: ClassInfo, classes: readonly ClassInfo[]): Choice[] {
  const own = (holder: ClassInfo, before: readonly string[]): Choice[] =>
    holder.slots
      .filter(({ inverse }) => inverse === undefined)
      .map((slot) => ({ path: [...before, slot.name], cls: holder, slot }));
  return own(cls, []).flatMap((choice) => {
    const target = classes.find(({ name }) => name === choice.slot.references);
    return [choice, ...(target === undefined ? [] : own(target, choice.path))];
  });
}

export function pathText(path: readonly string[]): string {
  return path.join(" › ");
}

function FilterDialog({
  question: { cls, filters },
  index,
  close,
}: {
  question: Question;
  index: number;
  close: () => void;
}): JSX.Element {
  const choices = choicesOf(cls, useClasses().value ?? []);
  const [draft, setDraft] = useState<Partial<Filter>>(filters.at(index) ?? {});
  const at = Math.max(
    0,
    choices.findIndex(({ path }) => pathText(path) === pathText(draft.path ?? [])),
  );
  const choice = choices[at];
  const found = useColumnKind(choice.cls, choice.slot);
  const kind = draft.kind ?? found ?? "mixed";
  const operators: readonly Operator[] = OPERATORS[kind];
  const operator = operators.find((each) => each === draft.operator) ?? operators[0];
  const filter = { path: choice.path, kind, operator, typed: takesValue(operator) ? (draft.typed ?? "") : "" };
  const isPicked = kind === "reference" && (operator === "is" || operator === "is not");
  const change = (part: Partial<Filter>): void => {
    setDraft({ ...draft, ...part });
  };
  const apply = async (): Promise<void> => {
    // The server refuses an operand that the slot's type rules out.
    await read(["query", cls.ref, { where: [testOf(filter)], limit: 0 }]);
    navigate(withFilters(index < filters.length ? filters.with(index, filter) : [...filters, filter]));
  };
  return (
    <Dialog
      title={index < filters.length ? "Change the filter" : "Add a filter"}
      close={close}
      action={{ label: "Apply", run: apply, isDisabled: (draft.kind ?? found) === undefined }}
    >
      <div class="filter-fields">
        <label class="field">
          Column
          <select
            value={at}
            onChange={({ currentTarget: { selectedIndex } }) => {
              change({ path: choices[selectedIndex].path, kind: undefined });
            }}
          >
            {choices.map(({ path }, each) => (
              <option value={each}>{pathText(path)}</option>
            ))}
          </select>
        </label>
        <label class="field">
          Test
          <select
            value={operator}
            onChange={(event) => {
              change({ operator: event.currentTarget.value as Operator });
            }}
          >
            {operators.map((each) => (
              <option value={each}>{each}</option>
            ))}
          </select>
        </label>
        {isPicked && (
          <div class="field">
            Value
            <ReferenceInput
              label="Value"
              className={choice.slot.references}
              text={draft.typed ?? ""}
              onChange={(typed) => {
                change({ typed });
              }}
            />
          </div>
        )}
        <label class="field" hidden={!takesValue(operator) || isPicked}>
          {operator === "is one of" ? "Values, between commas" : "Value"}
          <input
            value={draft.typed ?? ""}
            spellcheck={false}
            aria-describedby="filter-hint"
            onInput={(event) => {
              change({ typed: event.currentTarget.value });
            }}
          />
        </label>
        <label class="field" hidden={!takesValue(operator)}>
          Read as
          <select
            value={kind}
            onChange={(event) => {
              change({ kind: event.currentTarget.value as ColumnKind });
            }}
          >
            {Object.entries(KINDS).map(([each, title]) => (
              <option value={each}>{title}</option>
            ))}
          </select>
        </label>
      </div>
      <p class="quiet" id="filter-hint">
        {takesValue(operator) ? HINTS[kind] : "An unbound slot counts as nil."}
      </p>
    </Dialog>
  );
}

export function openFilter(question: Question, index = question.filters.length): void {
  openDialog((close) => <FilterDialog question={question} index={index} close={close} />);
}

export function FilterText({ filter: { path, kind, operator, typed } }: { filter: Filter }): JSX.Element {
  const id = kind === "reference" ? /^@(\d{1,15})$/.exec(typed.trim())?.[1] : undefined;
  const glance = useLive<Inspection>(id === undefined ? undefined : glanceOp(new Ref(Number(id)))).value;
  return (
    <span class="filter-text">
      <b>{pathText(path)}</b> {operator}{" "}
      {glance && (
        <>
          <bdi>{nameOf(glance)}</bdi>{" "}
        </>
      )}
      <code>{typed.trim()}</code>
    </span>
  );
}

export function FilterChips({ question }: { question: Question }): JSX.Element {
  const { filters } = question;
  return (
    <>
      {filters.map((filter, index) => (
        <span class="chip">
          <button
            class="plain"
            title="Change this filter"
            onClick={() => {
              openFilter(question, index);
            }}
          >
            <FilterText filter={filter} />
          </button>
          <IconButton
            icon="close"
            label={`Remove the filter on ${pathText(filter.path)}`}
            onClick={() => {
              document.querySelector<HTMLElement>("#add-filter")?.focus();
              navigate(withFilters(filters.toSpliced(index, 1)));
            }}
          />
        </span>
      ))}
    </>
  );
}
