/** Saves all the rows that match, in their order and with the columns that are shown, as they are at one moment. */
import type { JSX } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";

import { link, read } from "../../data/connection";
import { asOf } from "../../data/moment";
import { count, counted } from "../../format";
import { Dialog, toast } from "../../ui/dialog";
import { cellOf } from "./columns";
import { FORMATS, type Format } from "./formats";
import { ordered, selectOf, type Page, type Question } from "./question";

const PAGE_ROWS = 2000;

async function fileOf(
  question: Question,
  format: Format,
  signal: AbortSignal,
  onRows: (done: number) => void,
): Promise<Blob> {
  const { cls, columns } = question;
  const slots = columns.map(({ name }) => name);
  const names = [slots.includes("id") ? "row id" : "id", ...slots];
  const [moment, release] = asOf.value === undefined ? await link.snapshot() : [asOf.value, undefined];
  const parts = [new Blob([format.head(names)])]; // a browser may keep a Blob on disk
  try {
    let done = 0;
    for (let after: string | null | undefined; after !== null;) {
      const options = { ...ordered(question), select: selectOf(question), limit: PAGE_ROWS, after };
      const page: Page = await read<Page>(["query", cls.ref, options], { asOf: moment }, signal);
      parts.push(
        new Blob(
          page.rows.map((row) =>
            format.line(names, [
              row["@ref"].id,
              ...columns.map(({ name, inverse }) =>
                inverse === undefined ? cellOf(row, name) : (row[name] as { total: number }).total,
              ),
            ]),
          ),
        ),
      );
      onRows((done += page.rows.length));
      after = page.next;
    }
  } finally {
    release?.();
  }
  return new Blob(parts, { type: format.type });
}

function save(file: Blob, name: string): void {
  const address = URL.createObjectURL(file);
  Object.assign(document.createElement("a"), { href: address, download: name }).click();
  setTimeout(() => {
    URL.revokeObjectURL(address);
  }, 60_000);
}

export function ExportDialog({
  question,
  total,
  close,
}: {
  question: Question;
  total?: number;
  close: () => void;
}): JSX.Element {
  const [extension, setExtension] = useState("csv");
  const [done, setDone] = useState<number>();
  const closing = useMemo(() => new AbortController(), []);
  useEffect(
    () => () => {
      closing.abort();
    },
    [],
  );
  const run = async (): Promise<void> => {
    let rows = 0;
    setDone(0);
    try {
      const file = await fileOf(question, FORMATS[extension], closing.signal, (number) => {
        setDone((rows = number));
      });
      save(file, `${question.cls.name}.${extension}`);
      toast(`Exported ${counted(rows, "row")}.`);
    } finally {
      setDone(undefined);
    }
  };
  return (
    <Dialog title={`Export ${question.cls.name}`} close={close} action={{ label: "Export", run }}>
      <p>
        {total === undefined ? "All the rows that match" : counted(total, "row")} and{" "}
        {counted(question.columns.length, "column")}, in the order that is shown, and all as of one moment.
      </p>
      {Object.entries(FORMATS).map(([each, { title, note }]) => (
        <label class="option">
          <input
            type="radio"
            name="format"
            checked={each === extension}
            onChange={() => {
              setExtension(each);
            }}
          />
          <span>
            <b>{title}</b>
            <br />
            <span class="quiet">{note}</span>
          </span>
        </label>
      ))}
      {done !== undefined && (
        <label class="field">
          {count(done)} rows so far
          <progress value={total && done} max={total} />
        </label>
      )}
    </Dialog>
  );
}
