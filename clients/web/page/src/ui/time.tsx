/** The time of an event, for people. */
import { signal } from "@preact/signals";
import type { JSX } from "preact";

import { duration } from "../format";
import { dateText } from "../values/text";

const now = signal(Date.now());
setInterval(() => {
  now.value = Date.now();
}, 10_000);

/** What is drawn by this is drawn again as time passes. */
export function isToCome(date: Date): boolean {
  return date.getTime() > Math.max(now.value, Date.now());
}

/** Such as "3 min ago" and "in 2 d". */
export function relative(date: Date): string {
  const seconds = (Math.max(now.value, Date.now()) - date.getTime()) / 1000;
  if (Math.abs(seconds) < 10) return seconds < -1 ? "in a moment" : "just now";
  const length = duration(Math.round(Math.abs(seconds)));
  return seconds > 0 ? `${length} ago` : `in ${length}`;
}

export function Time({ date, isExact }: { date: Date; isExact?: boolean }): JSX.Element {
  const toTheSecond = dateText(new Date(Math.floor(date.getTime() / 1000) * 1000));
  return (
    <time dateTime={date.toISOString()} title={dateText(date)}>
      {isExact ? (
        <>
          {toTheSecond} <span class="quiet">· {relative(date)}</span>
        </>
      ) : (
        relative(date)
      )}
    </time>
  );
}
