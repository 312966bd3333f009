/** Any value, exactly. */
import type { JSX } from "preact";
import { Ref } from "slotdb/wire";

import { href } from "../router";
import { exactText, kindOf } from "./text";

export function objectHref(ref: Ref | number): string {
  return href("objects", [`@${ref instanceof Ref ? ref.id : ref}`]);
}

export interface ValueProps {
  /** In wire form. `undefined` is an unbound slot. */
  value: unknown;
  /** On one line, as in a table's cell. */
  isBrief?: boolean;
}

export function Value({ value }: ValueProps): JSX.Element {
  if (value instanceof Ref) return <a href={objectHref(value)}>@{value.id}</a>;
  return <span class={`value ${kindOf(value)}`}>{exactText(value)}</span>;
}
