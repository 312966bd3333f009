/** Dialogs for a table's order and its columns. */
import type { JSX } from "preact";
import { useState } from "preact/hooks";

import { hrefWith, navigate, route } from "../../router";
import { Dialog } from "../../ui/dialog";
import { asking, titleOf, type Question } from "./question";

interface Props {
  question: Question;
  close: () => void;
}

export function OrderDialog({ question: { cls, order }, close }: Props): JSX.Element {
  const names = cls.slots.filter(({ inverse }) => inverse === undefined).map(({ name }) => name);
  const [keys, setKeys] = useState(
    order.map((key) => ({ name: key.replace(/^-/, ""), descends: key.startsWith("-") })),
  );
  const [isById, setById] = useState(route.value.params.has("byId"));
  const hasReference = cls.slots.some(
    (slot) => slot.references !== undefined && keys.some(({ name }) => name === slot.name),
  );
  const run = (): void => {
    navigate(
      asking({
        byId: isById && hasReference ? "" : undefined,
        order: keys.filter(({ name }) => name !== "").map(({ name, descends }) => (descends ? `-${name}` : name)),
      }),
    );
  };
  return (
    <Dialog title="Order" close={close} action={{ label: "Apply", run }}>
      {[...keys, ...(keys.at(-1)?.name === "" ? [] : [{ name: "", descends: false }])].map((key, at) => {
        const change = (part: Partial<typeof key>): void => {
          setKeys(keys.toSpliced(at, 1, { ...key, ...part }));
        };
        return (
          <div class="order-key">
            <label class="field">
              {at === 0 ? "First by" : "Then by"}
              <select
                value={key.name}
                onChange={(event) => {
                  change({ name: event.currentTarget.value });
                }}
              >
                <option value="">nothing</option>
                {names.map((name) => (
                  <option value={name}>{name}</option>
                ))}
              </select>
            </label>
            <label class="option">
              <input
                type="checkbox"
                checked={key.descends}
                onChange={(event) => {
                  change({ descends: event.currentTarget.checked });
                }}
              />
              Descending
            </label>
          </div>
        );
      })}
      {hasReference && (
        <label class="option">
          <input
            type="checkbox"
            checked={isById}
            onChange={(event) => {
              setById(event.currentTarget.checked);
            }}
          />
          Sort references by id, which is faster than by name
        </label>
      )}
      <p class="quiet">Nil comes last, and ties go by id.</p>
    </Dialog>
  );
}

export function ColumnsDialog({ question: { allColumns, columns }, close }: Props): JSX.Element {
  const [shown, setShown] = useState(columns.map(({ name }) => name));
  const names = allColumns.map(({ name }) => name);
  const run = (): void => {
    navigate(hrefWith({ hide: names.filter((name) => !shown.includes(name)) }));
  };
  return (
    <Dialog title="Columns" close={close} action={{ label: "Apply", run }}>
      {names.map((name, at) => (
        <label class="option">
          <input
            type="checkbox"
            checked={shown.includes(name)}
            onChange={(event) => {
              setShown(event.currentTarget.checked ? [...shown, name] : shown.filter((other) => other !== name));
            }}
          />
          {titleOf(allColumns[at])}
        </label>
      ))}
    </Dialog>
  );
}
