/** All of a value, to read and to copy. */
import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";

import { counted } from "../format";
import { Dialog, openDialog, toast } from "../ui/dialog";
import { Icon } from "../ui/icon";
import { KIND_NAMES, bareText, kindOf } from "./text";
import { MarkedText, Value } from "./value";

const CHARACTERS_AT_ONCE = 20_000; // a browser takes seconds to lay out megabytes

/** Text is copied as it is, with no quotes or escapes. */
export function copyValue(value: unknown): void {
  navigator.clipboard.writeText(bareText(value)).then(
    () => {
      toast("Copied");
    },
    (error: unknown) => {
      toast(`The browser did not copy it: ${(error as Error).message}`);
    },
  );
}

function describe(value: unknown): string {
  const kind = KIND_NAMES[kindOf(value)];
  if (typeof value === "string") return `${kind}, ${counted(new TextEncoder().encode(value).length, "byte")} of UTF-8`;
  return value instanceof Uint8Array ? counted(value.length, "byte") : kind;
}

function Whole({ value }: { value: unknown }): JSX.Element {
  const [room, setRoom] = useState(CHARACTERS_AT_ONCE);
  const text = useMemo(() => bareText(value), [value]);
  const shown = text.slice(0, room).replace(/\p{Surrogate}$/u, "");
  return (
    <>
      <div class="row spread">
        <span class="quiet">{describe(value)}</span>
        <button
          type="button"
          onClick={() => {
            copyValue(value);
          }}
        >
          <Icon name="copy" />
          Copy
        </button>
      </div>
      <pre class="whole">
        {kindOf(value) === "reference" ? (
          <Value value={value} />
        ) : typeof value !== "string" ? (
          shown
        ) : (
          shown.split(/(?<=\n)/).map((line) => (
            <div>
              <MarkedText text={line} />
            </div>
          ))
        )}
      </pre>
      {shown !== text && (
        <button
          type="button"
          onClick={() => {
            setRoom(2 * room);
          }}
        >
          Show more
        </button>
      )}
    </>
  );
}

export function openWhole(title: string, value: unknown): void {
  openDialog((close) => (
    <Dialog title={title} close={close}>
      <Whole value={value} />
    </Dialog>
  ));
}
