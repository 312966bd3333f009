/** The keyboard in a table: arrows go from cell to cell, and F2 edits. Tab goes through one cell's controls, and then
 * leaves. */

const FOCUSABLE = "a[href], button, input, [tabindex='0']";
const MOVES: Partial<Record<string, [rows: number, columns: number]>> = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
  PageUp: [-15, 0],
  PageDown: [15, 0],
  Home: [0, -Infinity],
  End: [0, Infinity],
};

function clamped<T>(items: ArrayLike<T>, index: number): T {
  return items[Math.max(0, Math.min(items.length - 1, index))];
}

function focusCell(cell: HTMLElement): void {
  const target = cell.querySelector<HTMLElement>(FOCUSABLE) ?? cell;
  if (target === cell) cell.tabIndex = -1;
  target.focus();
}

/** For the element that scrolls. Its last child must take the focus, as the place that Tab goes on from. */
export function handleGridKey(event: KeyboardEvent, scroller: HTMLElement): void {
  const target = event.target as HTMLElement;
  const [table, cell] = [scroller.querySelector("table"), target.closest<HTMLTableCellElement>("td, th")];
  if (table === null || event.defaultPrevented || event.altKey || event.metaKey) return;
  if (event.key === "Tab") {
    const stops = [...(cell?.querySelectorAll(FOCUSABLE) ?? [])];
    if (cell === null || (stops.includes(target) && target !== stops.at(event.shiftKey ? 0 : -1))) return;
    (event.shiftKey ? scroller : (scroller.lastElementChild as HTMLElement)).focus({ preventScroll: true });
    return;
  }
  if (event.key === "F2") cell?.querySelector<HTMLElement>(".editable > button")?.click();
  const move = MOVES[event.key];
  if (move === undefined || cell === null || event.shiftKey) return;
  event.preventDefault();
  const row = clamped(table.rows, (cell.parentElement as HTMLTableRowElement).rowIndex + move[0]);
  focusCell(clamped(row.cells, cell.cellIndex + move[1]));
}
