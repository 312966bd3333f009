/**
 * The items of a List or the entries of a Map, of any number.
 *
 * One watch holds a window of them. When the user scrolls near its edge, the window moves to be around the first row
 * that is visible, and that row stays where it is on the screen. So the page's memory does not depend on the size.
 */
import type { JSX, TargetedSubmitEvent } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Ref } from "slotdb/wire";

import { read } from "../../data/connection";
import { keyOf, useLive } from "../../data/live";
import { targetOf } from "../../data/paths";
import { mayChange } from "../../data/rights";
import type { Inspection } from "../../data/schema";
import { openAddition } from "../../editing/additions";
import { guessKind } from "../../editing/draft";
import { labelOf, type EditableProps } from "../../editing/editable";
import { SeenItem } from "../../editing/item";
import { count } from "../../format";
import { hrefWith, navigate, route } from "../../router";
import { Icon } from "../../ui/icon";
import { Card, Empty, IconButton, Problem, useAction } from "../../ui/parts";
import { parseAs, refuseGrouping } from "../../values/parse";
import { exactText } from "../../values/text";
import { Value } from "../../values/value";
import { copyValue, openWhole } from "../../values/whole";
import { PlaceRow } from "./slots";

const WINDOW = 120;
const BEFORE = 45;
const EDGE = 15;
const SHORT_KEY = 12; // characters that fit even in a narrow window
const MOST_COPIED = 100_000;

/** The options `from` and `before` of `inspect`. With no `from`, the place is the end. */
interface Place {
  from?: unknown;
  before: number;
}

const END: Place = { before: WINDOW };

/** With no `after`, the first page of a collection that has slots would begin with those. */
function startOf(keys: Inspection["keys"]): unknown {
  return keys === "index" ? ["item", 0] : ["key", new Uint8Array()];
}

/** What was typed as a key. In a SortedMap, quotes make a number text. */
function placeOf(typed: string, keys: Inspection["keys"]): Place | undefined {
  if (typed === "") return undefined;
  if (keys === "text") return { from: typed, before: 0 };
  if (keys === "index" && !/^\d{1,15}$/.test(typed.trim())) throw new Error("Write an index, counting from 0.");
  if (keys === "index") return { from: Number(typed), before: 0 };
  const quoted = /^"(.*)"$/s.exec(typed)?.[1];
  if (quoted === undefined) refuseGrouping(typed.trim());
  return { from: quoted ?? parseAs(guessKind(typed.trim()), typed), before: 0 };
}

function entriesOf({ items = [], keys, size = 0 }: Inspection, place: Place | undefined): [unknown, unknown][] {
  if (keys !== "index") return items as [unknown, unknown][];
  const start = place === undefined ? 0 : Math.max(0, Math.min(Number(place.from ?? size), size) - place.before);
  return items.map((item, index) => [start + index, item]);
}

function Key({ value }: { value: unknown }): JSX.Element {
  return (
    <span class="editable">
      <Value value={value} isBrief />
      {exactText(value).length > SHORT_KEY && (
        <IconButton
          icon="expand"
          label={`Show the key ${labelOf(value)}`}
          onClick={() => {
            openWhole("Key", value);
          }}
        />
      )}
    </span>
  );
}

/** Most rows are the same after the window has moved, and are not drawn again. */
function Entry(props: EditableProps & { mayInsert?: boolean }): JSX.Element {
  return useMemo(
    () => <PlaceRow {...props} name={<Key value={props.step} />} isBrief />,
    [keyOf(props.value), props.isProtected, props.mayInsert],
  );
}

async function copyAll(self: Ref, { keys, size }: Inspection): Promise<void> {
  const { items = [] } = await read<Inspection>(["inspect", self, { after: startOf(keys), limit: size }]);
  copyValue(keys === "index" ? items : new Map(items as [unknown, unknown][]));
}

/** Keeps the first visible row still while rows come and go around it. */
class Anchor {
  #row: Element | undefined;
  #offset = 0;

  /** Gives the index of that row. */
  note(scroller: HTMLElement): number {
    const rows = [...scroller.querySelectorAll("tr")];
    const { top } = scroller.getBoundingClientRect();
    const index = rows.findIndex((row) => row.getBoundingClientRect().bottom > top);
    this.#row = index < 0 ? undefined : rows[index];
    this.#offset = (this.#row?.getBoundingClientRect().top ?? top) - top;
    return index;
  }

  restore(scroller: HTMLElement): void {
    if (!this.#row?.isConnected) return;
    const drift = this.#row.getBoundingClientRect().top - scroller.getBoundingClientRect().top - this.#offset;
    if (Math.abs(drift) >= 1) scroller.scrollTop += drift;
  }
}

function Entries({
  self,
  head,
  first,
  onJump,
}: {
  self: Ref;
  head: Inspection;
  first: Place | undefined;
  onJump: (place?: Place) => void;
}): JSX.Element {
  const [place, setPlace] = useState(first);
  const [anchor] = useState(() => new Anchor());
  const scroller = useRef<HTMLDivElement>(null);
  const loaded = useLive<Inspection>([
    "inspect",
    self,
    { limit: WINDOW, rights: true, ...(place ?? { after: startOf(head.keys) }) },
  ]);
  const held = useRef<{ page: Inspection; entries: [unknown, unknown][] }>(null);
  const isFirstPage = held.current === null;
  if (loaded.value !== undefined && loaded.value !== held.current?.page) {
    if (scroller.current) anchor.note(scroller.current);
    held.current = { page: loaded.value, entries: entriesOf(loaded.value, place) };
  }
  const { page, entries = [] } = held.current ?? {};
  const moveIfNearEdge = (): void => {
    if (page === undefined || page !== loaded.value || scroller.current === null) return;
    const index = anchor.note(scroller.current);
    const isNear = (page.earlier === true && index < EDGE) || (page.next !== null && index > BEFORE + 2 * EDGE);
    const from = index < 0 ? place?.from : entries[index][0];
    if (isNear && keyOf(from, BEFORE) !== keyOf(place?.from, place?.before)) setPlace({ from, before: BEFORE });
  };
  useLayoutEffect(() => {
    if (scroller.current === null) return;
    if (isFirstPage && first === END) scroller.current.scrollTop = scroller.current.scrollHeight;
    else anchor.restore(scroller.current);
    moveIfNearEdge();
  }, [page]);
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.key !== "Home" && event.key !== "End") return;
    event.preventDefault();
    onJump(event.key === "End" ? END : undefined);
  };
  const seeItem = (index: number): SeenItem => {
    const { page: { size = 0, items = [] } = {}, entries: shown = [] } = held.current ?? {};
    return new SeenItem(self, index, { target: targetOf(route.peek().path), size, items, start: Number(shown[0][0]) });
  };
  const noun = head.keys === "index" ? "item" : "entry";
  return (
    <>
      <Problem error={loaded.error} />
      <div
        class="entries scrolls"
        ref={scroller}
        tabIndex={0}
        role="region"
        aria-label={`The ${head.type}'s contents`}
        onScroll={moveIfNearEdge}
        onKeyDown={onKeyDown}
      >
        <table class="places">
          <tbody>
            {entries.map(([key, value], position) => (
              <Entry
                key={keyOf(key)}
                noun={noun}
                holder={self}
                step={key}
                value={value}
                seeItem={head.keys === "index" ? () => seeItem(key as number) : undefined}
                mayInsert={head.changeable}
                isProtected={!head.changeable || page?.protected?.includes(position)}
              />
            ))}
          </tbody>
        </table>
      </div>
    </>
  );
}

export function Collection({ self, head }: { self: Ref; head: Inspection }): JSX.Element {
  const { keys = "index", size = 0 } = head;
  const typed = route.value.params.get("from") ?? "";
  const [jump, setJump] = useState<{ place?: Place; typed: string; number: number }>();
  const [card, action] = [useRef<HTMLDivElement>(null), useAction()];
  const jumpTo = (place?: Place): void => {
    setJump({ place, typed, number: (jump?.number ?? 0) + 1 });
  };
  const jumpByKey = (place?: Place): void => {
    jumpTo(place);
    requestAnimationFrame(() => card.current?.querySelector<HTMLElement>(".entries")?.focus());
  };
  const goTo = (event: TargetedSubmitEvent<HTMLFormElement>): void => {
    event.preventDefault();
    const from = event.currentTarget.querySelector("input")?.value ?? "";
    action.run(() => {
      setJump({ place: placeOf(from, keys), typed: from, number: (jump?.number ?? 0) + 1 });
      navigate(hrefWith({ from: from || undefined }), { replace: true });
    });
  };
  const showAdded = (from: unknown): void => {
    const isFirst = from === null || typeof from === "boolean";
    if (size > EDGE) jumpTo(from === undefined ? END : isFirst ? undefined : { from, before: 0 });
  };
  const what = keys === "index" ? "index" : "key";
  return (
    <Card
      title={keys === "index" ? "Items" : "Entries"}
      detail={count(size)}
      actions={
        <>
          {(size > EDGE || typed !== "") && (
            <form class="jump" onSubmit={goTo}>
              <input aria-label={`Go to ${what}`} placeholder={`Go to ${what}`} defaultValue={typed} />
              <IconButton
                icon="up"
                label="Go to the start"
                onClick={() => {
                  jumpTo();
                }}
              />
              <IconButton
                icon="down"
                label="Go to the end"
                onClick={() => {
                  jumpTo(END);
                }}
              />
            </form>
          )}
          {size > 0 && size <= MOST_COPIED && (
            <IconButton
              icon="copy"
              label="Copy all"
              onClick={() => {
                action.run(() => copyAll(self, head));
              }}
            />
          )}
          {head.changeable && mayChange("write") && (
            <button
              onClick={() => {
                openAddition(self, keys, showAdded);
              }}
            >
              <Icon name="add" />
              Add {keys === "index" ? "item" : "entry"}
            </button>
          )}
        </>
      }
    >
      <Problem error={action.error} />
      <div ref={card}>
        {size === 0 ? (
          <Empty>It is empty.</Empty>
        ) : (
          <Entries
            key={`${jump?.number ?? 0} ${typed}`}
            self={self}
            head={head}
            onJump={jumpByKey}
            first={jump?.typed === typed ? jump.place : placeOf(typed, keys)}
          />
        )}
      </div>
    </Card>
  );
}
