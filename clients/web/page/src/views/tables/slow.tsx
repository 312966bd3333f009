/** Says so when a read takes long. */
import type { ComponentChildren, JSX } from "preact";
import { useEffect, useState } from "preact/hooks";

import { counted } from "../../format";
import { route } from "../../router";
import { asking, type Question } from "./question";

/** Shows its children from a second after it is first drawn. */
export function Slow({ children }: { children: ComponentChildren }): JSX.Element | null {
  const [seconds, setSeconds] = useState(0);
  useEffect(() => {
    const started = performance.now();
    const timer = setInterval(() => {
      setSeconds(Math.round((performance.now() - started) / 1000));
    }, 1000);
    return () => {
      clearInterval(timer);
    };
  }, []);
  if (seconds === 0) return null;
  return (
    <div class="notice slow">
      <span role="status">{children}</span>
      <span class="quiet">{seconds} s</span>
    </div>
  );
}

/** Each link leads to another question, which cancels this one on the server. */
export function SlowRows({
  question: { cls, order, filters, search, sortsByName },
}: {
  question: Question;
}): JSX.Element {
  const isPlain = order.length + filters.length === 0 && search === undefined;
  return (
    <Slow>
      Still looking through {counted(cls.count, "row")}.{" "}
      {sortsByName && (
        <>
          No index sorts references by name. <a href={asking({ byId: "" })}>Sort them by id</a>.{" "}
        </>
      )}
      {(!isPlain || route.value.params.has("row")) && (
        <a href={asking({ where: undefined, search: undefined, order: undefined })}>Stop, and show the first rows</a>
      )}
    </Slow>
  );
}
