/** Any value, told apart from all that look like it. */
import "./values.css";

import type { ComponentChildren, JSX } from "preact";
import { Ref } from "slotdb/wire";

import { useLive } from "../data/live";
import type { Inspection } from "../data/schema";
import { bytes, count } from "../format";
import { href } from "../router";
import { gistOf, glanceOp, nameOf, sizeText, typeNameOf } from "./glance";
import { bareText, escaped, hexOf, kindOf, pairsOf } from "./text";

/** How many characters, bytes or items are drawn. */
interface Room {
  characters: number;
  bytes: number;
  items: number;
}

const BRIEF: Room = { characters: 160, bytes: 16, items: 8 };
const ROOMY: Room = { characters: 320, bytes: 48, items: 100 };
const MARKED = /(\\(?:u.{4}|U.{8}|.)|^ +| +$| {2,})/;

export function objectHref(ref: Ref | number): string {
  return href("objects", [`@${ref instanceof Ref ? ref.id : ref}`]);
}

export interface ValueProps {
  /** In wire form. `undefined` is an unbound slot. */
  value: unknown;
  /** On one line, as in a table's cell. */
  isBrief?: boolean;
  /** Where a reference leads, if not plainly to its object. */
  to?: string;
}

/** Text with its escapes and its doubtful spaces marked, and no quotes. */
export function MarkedText({ text }: { text: string }): JSX.Element {
  const pieces = escaped(text).split(MARKED);
  return (
    <bdi class="marked-text">
      {pieces.map((piece, index) =>
        index % 2 === 0 ? piece : <span class={piece.startsWith(" ") ? "spaces" : "escape"}>{piece}</span>,
      )}
    </bdi>
  );
}

function Reference({ target, to, hasGist }: { target: Ref; to?: string; hasGist: boolean }): JSX.Element {
  const { value: glance, error } = useLive<Inspection>(glanceOp(target));
  const name = glance && (sizeText(glance) ?? nameOf(glance));
  return (
    <span class={hasGist ? "value reference with-gist" : "value reference"}>
      <a href={to ?? objectHref(target)} title={error?.message} class={error && "unreadable"}>
        {glance && <span class="type">{typeNameOf(glance)} </span>}
        {name && <bdi class="name">{name} </bdi>}
        <span class="id">@{target.id}</span>
      </a>
      {hasGist && glance && <span class="gist">{gistOf(glance)}</span>}
    </span>
  );
}

function Nested({ value, room }: { value: unknown; room: Room }): JSX.Element {
  const isList = Array.isArray(value);
  const entries: unknown[] = isList ? value : pairsOf(value);
  const inner = { ...BRIEF, items: Math.floor(room.items / Math.max(entries.length, 2)) };
  const draw = (part: unknown): ComponentChildren => <Drawn value={part} room={inner} />;
  return (
    <span class="value nested">
      {isList ? "list(" : "{"}
      {entries.slice(0, room.items).map((entry, index) => (
        <>
          {index > 0 && ", "}
          {isList ? (
            draw(entry)
          ) : (
            <>
              {draw((entry as unknown[])[0])}: {draw((entry as unknown[])[1])}
            </>
          )}
        </>
      ))}
      {entries.length > room.items && `${room.items > 0 ? ", " : ""}… ${count(entries.length - room.items)} more`}
      {isList ? ")" : "}"}
    </span>
  );
}

function Drawn({ value, room, to }: { value: unknown; room: Room; to?: string }): JSX.Element {
  const kind = kindOf(value);
  if (value instanceof Ref) return <Reference target={value} to={to} hasGist={room === ROOMY} />;
  if (kind === "list" || kind === "map") return <Nested value={value} room={room} />;
  if (typeof value === "string") {
    const shown = value.slice(0, room.characters).replace(/\p{Surrogate}$/u, "");
    return (
      <span class="value text">
        <span class="quote">"</span>
        <MarkedText text={shown} />
        {shown === value ? <span class="quote">"</span> : <span class="unit">…</span>}
      </span>
    );
  }
  if (value instanceof Uint8Array) {
    const rest = value.length > room.bytes && ` … ${bytes(value.length)}`;
    return (
      <span class="value bytes">
        bytes({hexOf(value.subarray(0, room.bytes))}
        {rest})
      </span>
    );
  }
  return (
    <span class={`value ${kind}`}>
      {bareText(value)}
      {kind === "decimal" && (
        <span class="unit" title="An exact Decimal">
          {" "}
          dec
        </span>
      )}
    </span>
  );
}

/** A long value is cut. `openWhole` shows all of it. */
export function Value({ value, isBrief = false, to }: ValueProps): JSX.Element {
  return (
    <span class={isBrief ? "shown brief" : "shown"}>
      <Drawn value={value} room={isBrief ? BRIEF : ROOMY} to={to} />
    </span>
  );
}
