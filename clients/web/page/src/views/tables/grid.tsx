/** The rows of a table. */
import type { Signal } from "@preact/signals";
import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useMemo, useRef } from "preact/hooks";

import { keyOf } from "../../data/live";
import { mayChange } from "../../data/rights";
import type { ClassInfo, SlotInfo } from "../../data/schema";
import { Editable } from "../../editing/editable";
import { counted } from "../../format";
import { href, navigate } from "../../router";
import { Icon } from "../../ui/icon";
import { objectHref } from "../../values/value";
import { cellOf, kindOfColumn } from "./columns";
import { handleGridKey } from "./grid-keys";
import { CLASS_COLUMN, asking, referrersHref, slotOfRow, titleOf, type Question, type Row } from "./question";
import { useSteadyRows, useSteadyScroll, type SteadyRow } from "./steady";
import { STEP_ROWS, rowHref, type RowWindow } from "./window";

/** The window slides once the user is this close to its end. */
const MARGIN_PX = 500;

export type Selection = Signal<ReadonlySet<number>>;

/** Ascending, then descending, then not at all. */
function turned(order: readonly string[], name: string, keepsOthers: boolean): string[] {
  const others = keepsOthers ? order : order.filter((key) => key === name || key === `-${name}`);
  if (others.includes(name)) return others.map((key) => (key === name ? `-${name}` : key));
  return others.includes(`-${name}`) ? others.filter((key) => key !== `-${name}`) : [...others, name];
}

function ColumnHead({
  slot,
  order,
  isNumeric,
  isSortable,
}: {
  slot: SlotInfo;
  order: readonly string[];
  isNumeric: boolean;
  isSortable: boolean;
}): JSX.Element {
  const { name, inverse } = slot;
  const at = order.findIndex((key) => key === name || key === `-${name}`);
  const direction = at < 0 ? undefined : order[at] === name ? "ascending" : "descending";
  const type = inverse?.class ?? slot.ofType ?? (slot.stored ? undefined : slot.allocation);
  const content = (
    <>
      <b>{titleOf(slot)}</b>
      {type && <small>{type}</small>}
    </>
  );
  return (
    <th scope="col" class={isNumeric ? "numeric" : undefined} aria-sort={direction}>
      {!isSortable ? (
        <span class="column">{content}</span>
      ) : (
        <button
          class="column"
          title="Order by this column. With Shift, add it to the order."
          onClick={(event) => {
            navigate(asking({ order: turned(order, name, event.shiftKey) }));
          }}
        >
          {content}
          {direction && (
            <span class="order">
              <Icon name={direction === "ascending" ? "up" : "down"} />
              {order.length > 1 && at + 1}
            </span>
          )}
        </button>
      )}
    </th>
  );
}

function Unreadable({ row, message }: { row: Row; message: string }): JSX.Element {
  return (
    <a class="cell-error" href={objectHref(row["@ref"])} title={message}>
      <Icon name="warning" />
      <span>{message}</span>
    </a>
  );
}

function Cell({ row, slot }: { row: Row; slot: SlotInfo | undefined }): JSX.Element | null {
  if (slot === undefined) return null;
  const [errors = {}, value] = [row["@errors"], cellOf(row, slot.name)];
  if (Object.hasOwn(errors, slot.name)) return <Unreadable row={row} message={errors[slot.name]} />;
  if (slot === CLASS_COLUMN) return <a href={href("tables", [value as string])}>{value as string}</a>;
  if (slot.inverse === undefined)
    return <Editable holder={row["@ref"]} step={slot.name} value={value} slot={slot} isBrief />;
  const { total } = value as { total: number };
  return (
    <a
      class={total === 0 ? "quiet" : undefined}
      href={referrersHref(slot.inverse.class, slot.inverse.slot, row["@ref"])}
    >
      {counted(total, "row")}
    </a>
  );
}

function toggle(selection: Selection, ids: readonly number[], isOn: boolean): void {
  selection.value = new Set(
    isOn ? [...selection.value, ...ids] : [...selection.value].filter((id) => !ids.includes(id)),
  );
}

function Tick({ selection, ids, label }: { selection: Selection; ids: readonly number[]; label: string }): JSX.Element {
  return (
    <input
      type="checkbox"
      aria-label={label}
      checked={ids.length > 0 && ids.every((id) => selection.value.has(id))}
      onChange={(event) => {
        toggle(selection, ids, event.currentTarget.checked);
      }}
    />
  );
}

interface RowProps extends SteadyRow {
  family: readonly ClassInfo[];
  columns: readonly SlotInfo[];
  numeric: readonly boolean[];
  selection?: Selection;
}

function GridRow({ row, isGone, family, columns, numeric, selection }: RowProps): JSX.Element {
  const { id } = row["@ref"];
  const messages = Object.values(row["@errors"] ?? {});
  const isLost = columns.length > 1 && messages.length >= columns.length && new Set(messages).size === 1;
  const slots = columns.map((column) => slotOfRow(family, row, column));
  // An update brings every row anew, and most are as they were.
  return useMemo(
    () => (
      <tr
        data-id={id}
        class={isGone ? "gone" : undefined}
        title={isGone ? "This row is no longer among these." : undefined}
      >
        {selection && (
          <td class="tick">
            <Tick selection={selection} ids={[id]} label={`Select @${id}`} />
          </td>
        )}
        <th scope="row" class="id">
          <a href={objectHref(id)}>@{id}</a>
        </th>
        {isLost ? (
          <td colSpan={columns.length} class="lost">
            <Unreadable row={row} message={messages[0]} />
          </td>
        ) : (
          columns.map((slot, at) => (
            <td key={slot.name} class={numeric[at] ? "numeric" : undefined}>
              <Cell row={row} slot={slots[at]} />
            </td>
          ))
        )}
      </tr>
    ),
    [keyOf(row, numeric, objectHref(id)), JSON.stringify(slots), isGone, selection],
  );
}

/** The last child of what scrolls, from which Tab goes on. */
export function GridEnd({ label }: { label: string }): JSX.Element {
  return (
    <span
      tabIndex={0}
      class="grid-end"
      role="note"
      aria-label={label}
      onKeyDown={(event) => {
        if (event.key === "Tab" && event.shiftKey) event.currentTarget.parentElement?.focus({ preventScroll: true });
      }}
    />
  );
}

interface GridProps {
  question: Question;
  shown: RowWindow;
  isStale: boolean;
  selection: Selection;
}

export function Grid({ question, shown, isStale, selection }: GridProps): JSX.Element {
  const scroller = useRef<HTMLDivElement>(null);
  const rows = useSteadyRows(scroller, shown);
  useSteadyScroll(scroller, shown);
  const { columns, start, page } = shown;
  const numeric = columns.map((slot) =>
    ["number", "decimal"].includes(
      kindOfColumn(
        slot,
        page.rows.map((row) => cellOf(row, slot.name)),
      ) ?? "",
    ),
  );
  const ticks = mayChange("write") ? selection : undefined;
  const slide = (isGoingUp: boolean): void => {
    const element = scroller.current;
    if (element === null || isStale) return;
    const isAtEdge = isGoingUp
      ? start > 0 && element.scrollTop < MARGIN_PX
      : page.next !== null && element.scrollHeight - element.scrollTop - element.clientHeight < MARGIN_PX;
    const next = isGoingUp ? Math.max(0, start - STEP_ROWS) : start + STEP_ROWS;
    if (isAtEdge) navigate(rowHref(next), { replace: true });
  };
  const lastTop = useRef(0);
  // Only the user's own scrolling slides the window.
  useLayoutEffect(() => {
    lastTop.current = scroller.current?.scrollTop ?? 0;
  }, [shown.after, shown.key]);
  useEffect(() => {
    if (lastTop.current > 0) slide(false);
  }, [isStale]);
  return (
    <div
      ref={scroller}
      class="grid scrolls"
      tabIndex={0}
      role="region"
      aria-label={`Rows of ${question.cls.name}`}
      aria-busy={isStale}
      onScroll={({ currentTarget: { scrollTop } }) => {
        if (scrollTop !== lastTop.current) slide(scrollTop < lastTop.current);
        lastTop.current = scrollTop;
      }}
      onWheel={(event) => {
        if (event.deltaY < 0) slide(true);
      }}
      onKeyDown={(event) => {
        if (event.key === "ArrowUp" || event.key === "PageUp") slide(true);
        handleGridKey(event, event.currentTarget);
      }}
    >
      <table>
        <thead>
          <tr>
            {ticks && (
              <td class="tick">
                <Tick
                  selection={ticks}
                  ids={page.rows.map((row) => row["@ref"].id)}
                  label="Select the rows that are loaded"
                />
              </td>
            )}
            <th scope="col" class="id">
              id
            </th>
            {columns.map((slot, at) => (
              <ColumnHead
                key={slot.name}
                slot={slot}
                order={question.order}
                isNumeric={numeric[at]}
                isSortable={slot.inverse === undefined && question.cls.slots.some(({ name }) => name === slot.name)}
              />
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((each) => (
            <GridRow
              key={each.row["@ref"].id}
              {...each}
              family={question.family}
              columns={columns}
              numeric={numeric}
              selection={ticks}
            />
          ))}
        </tbody>
      </table>
      <GridEnd label="End of the loaded rows" />
    </div>
  );
}
