/** Saves a sheet as a file, all as of one moment. */
import type { JSX } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";

import { atOneMoment } from "../../data/connection";
import { count, counted } from "../../format";
import { Dialog, toast } from "../../ui/dialog";
import { FORMATS } from "./formats";
import { fileOf, type Sheet } from "./sheets";

function save(file: Blob, name: string): void {
  const address = URL.createObjectURL(file);
  Object.assign(document.createElement("a"), { href: address, download: name }).click();
  setTimeout(() => {
    URL.revokeObjectURL(address);
  }, 60_000);
}

export function ExportDialog({
  sheet,
  total,
  close,
}: {
  sheet: Sheet;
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
      const file = await atOneMoment((moment) =>
        fileOf(sheet, FORMATS[extension], moment, closing.signal, (number) => {
          setDone((rows = number));
        }),
      );
      save(file, `${sheet.name}.${extension}`);
      toast(`Exported ${counted(rows, "row")}.`);
    } finally {
      setDone(undefined);
    }
  };
  return (
    <Dialog title={`Export ${sheet.name}`} close={close} action={{ label: "Export", run }}>
      <p>
        {total === undefined ? "All the rows that match" : counted(total, "row")}, with the columns and the order that
        are shown, and all as of one moment. A reference has its row's name beside it.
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
