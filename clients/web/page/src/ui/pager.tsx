/** The links below a list that comes in pages. The address holds the page's cursor. */
import type { ComponentChildren, JSX } from "preact";

import { hrefWith, route } from "../router";
import { Icon } from "./icon";

interface Props {
  /** The cursor of the next page. */
  next: string | number | null | undefined;
  /** The parameter that has the cursor. */
  param?: string;
  labels?: readonly [first: string, next: string];
  /** A note on the order. */
  children?: ComponentChildren;
}

export function Pager({ next, param = "after", labels = ["First page", "Next"], children }: Props): JSX.Element | null {
  const isLater = route.value.params.has(param);
  if (!isLater && next == null) return null;
  return (
    <div class="pager">
      <span class="quiet">{children}</span>
      {isLater && (
        <a class="button" href={hrefWith({ [param]: undefined })}>
          {labels[0]}
        </a>
      )}
      {next != null && (
        <a
          class="button"
          href={hrefWith({ [param]: next })}
          onClick={() => {
            scrollTo(0, 0);
          }}
        >
          {labels[1]}
          <Icon name="right" />
        </a>
      )}
    </div>
  );
}
