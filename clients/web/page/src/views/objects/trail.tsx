/** The way that the user came to an object. The address keeps it, as `via=ID:STEP` for each object on the way. */
import type { JSX } from "preact";
import { Ref } from "slotdb/wire";

import { labelOf } from "../../editing/editable";
import { href, route } from "../../router";
import { Icon } from "../../ui/icon";

const LONGEST_TRAIL = 8;

function hops(): { label: string; path: string[]; via: string[] }[] {
  const { path, params } = route.value;
  const via = params.getAll("via").filter((hop) => /^\d+:/.test(hop));
  if (via.length === 0) return path.map((label, index) => ({ label, path: path.slice(0, index + 1), via: [] }));
  return via.map((hop, index) => ({
    label: hop.slice(hop.indexOf(":") + 1),
    path: [`@${parseInt(hop, 10)}`],
    via: via.slice(0, index + 1),
  }));
}

/** The slot or key by which the user came, which names an object that has no name of its own. */
export function lastStep(): string | undefined {
  const label = hops().at(-1)?.label;
  return label?.startsWith("@") ? undefined : label?.split("/").at(-1);
}

/** The address of what `holder` has at that step, with the trail made longer. Undefined for a plain value. */
export function onwardHref(holder: Ref, step: unknown, value: unknown): string | undefined {
  if (!(value instanceof Ref)) return undefined;
  const { path, params } = route.value;
  const via = params.has("via") || path.length === 0 ? params.getAll("via") : [`${holder.id}:${path.join("/")}`];
  const seen = via.findIndex((hop) => parseInt(hop, 10) === value.id);
  const longer = seen >= 0 ? via.slice(0, seen + 1) : [...via, `${value.id}:${labelOf(step)}`];
  return href("objects", [`@${value.id}`], { via: longer.slice(-LONGEST_TRAIL) });
}

export function Trail(): JSX.Element {
  return (
    <nav class="trail" aria-label="Path">
      <a href={href("objects")}>Lobby</a>
      {hops().map(({ label, path, via }) => (
        <>
          <Icon name="right" />
          <a href={href("objects", path, { via })}>{label}</a>
        </>
      ))}
    </nav>
  );
}
