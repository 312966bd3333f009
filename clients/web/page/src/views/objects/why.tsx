/** What keeps an object alive. The server may have to search the whole database, so this is asked only on demand. */
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { Ref } from "slotdb/wire";

import { request } from "../../data/connection";
import { asOf } from "../../data/moment";
import { labelOf } from "../../editing/editable";
import { Card, Problem, useAction } from "../../ui/parts";
import { Value } from "../../values/value";

interface Reason {
  root: string | null;
  path: { id: number; step: unknown }[];
}

export function WhyAlive({ self }: { self: Ref }): JSX.Element | null {
  const [reason, setReason] = useState<Reason>();
  const { run, isBusy, error } = useAction();
  if (asOf.value !== undefined) return null;
  const ask = (): void => {
    run(async () => {
      setReason(await request<Reason>("why", [self]));
    });
  };
  return (
    <Card title="What keeps it alive">
      <div class="body stack">
        <div aria-live="polite" class="why">
          {reason?.root === null
            ? "Nothing: it will be freed after its grace."
            : reason && (
                <ol>
                  <li>{reason.root}</li>
                  {reason.path.map(({ id, step }) => (
                    <li>
                      {step !== null && <code>{labelOf(step)} </code>}
                      <Value value={new Ref(id)} isBrief />
                    </li>
                  ))}
                </ol>
              )}
        </div>
        <Problem error={error} />
        <button aria-disabled={isBusy} onClick={ask}>
          {isBusy ? "Searching…" : "Find a path from a root"}
        </button>
      </div>
    </Card>
  );
}
