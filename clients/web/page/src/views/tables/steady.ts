/** Keeps a table still under the user while its rows change. */
import type { RefObject } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";

import type { Row } from "./question";
import type { RowWindow } from "./window";

export interface SteadyRow {
  row: Row;
  /** It has left the window, and stays only while the user is in it. */
  isGone?: boolean;
}

function hasSelectedText(scroller: HTMLElement | null): boolean {
  const selection = getSelection();
  return selection?.isCollapsed === false && scroller?.contains(selection.anchorNode) === true;
}

/** The id of the row that has the focus, or had it before an editor took it, and whether text is selected. */
function useAttention(scroller: RefObject<HTMLElement | null>): { id?: number; isSelecting: boolean } {
  const [id, setId] = useState<number>();
  const [isSelecting, setSelecting] = useState(false);
  useEffect(() => {
    const look = (): void => {
      const focused = document.activeElement;
      const row = focused?.closest<HTMLElement>("tr[data-id]");
      if (!focused?.closest("dialog")) setId(row == null ? undefined : Number(row.dataset.id));
      setSelecting(hasSelectedText(scroller.current));
    };
    const listening = new AbortController();
    for (const type of ["focusin", "selectionchange"])
      document.addEventListener(type, look, { signal: listening.signal });
    return () => {
      listening.abort();
    };
  }, []);
  return { id, isSelecting };
}

/** While text is selected, values change but rows stay in place. The row with the focus never vanishes. */
export function useSteadyRows(
  scroller: RefObject<HTMLElement | null>,
  { key, after, page }: RowWindow,
): readonly SteadyRow[] {
  const last = useRef({ key, after, rows: [] as readonly SteadyRow[] });
  const { id, isSelecting } = useAttention(scroller);
  const fresh = new Map(page.rows.map((row) => [row["@ref"].id, row]));
  const before = last.current.key === key && last.current.after === after ? last.current.rows : [];
  let rows: SteadyRow[] = page.rows.map((row) => ({ row }));
  if (isSelecting && before.length > 0) {
    rows = before.map(({ row }) => ({ row: fresh.get(row["@ref"].id) ?? row, isGone: !fresh.has(row["@ref"].id) }));
  } else if (id !== undefined && !fresh.has(id)) {
    const at = before.findIndex(({ row }) => row["@ref"].id === id);
    if (at >= 0) rows.splice(at, 0, { row: before[at].row, isGone: true });
  }
  last.current = { key, after, rows };
  return rows;
}

/** After each drawing, puts the first row in sight back where it was, and gives back a focus that a move has lost. */
export function useSteadyScroll(scroller: RefObject<HTMLElement | null>, { key, after }: RowWindow): void {
  const element = scroller.current;
  const last = useRef({ key, after });
  const edge = element?.getBoundingClientRect().top ?? 0;
  const anchor = [...(element?.querySelectorAll("tr[data-id]") ?? [])].find(
    (row) => row.getBoundingClientRect().top >= edge,
  );
  const [anchorTop = 0, scrollTop] = [anchor?.getBoundingClientRect().top, element?.scrollTop];
  const focused = element?.contains(document.activeElement) ? (document.activeElement as HTMLElement) : undefined;
  useLayoutEffect(() => {
    const [hasSlid, isSameList] = [last.current.after !== after, last.current.key === key];
    last.current = { key, after };
    if (element === null) return;
    if (!isSameList || (hasSlid && !anchor?.isConnected)) element.scrollTop = 0;
    else if (hasSlid) element.scrollTop += (anchor?.getBoundingClientRect().top ?? 0) - anchorTop;
    else element.scrollTop = scrollTop ?? 0;
    if (focused !== undefined && document.activeElement === document.body) {
      (focused.isConnected ? focused : element).focus({ preventScroll: true });
    }
  });
}
