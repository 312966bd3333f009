/** A value while it is being typed: the kind that was chosen, and the text. */
import { ResultOf } from "slotdb/wire";

import type { SlotInfo } from "../data/schema";
import { parseAs } from "../values/parse";
import { KIND_NAMES, bareText, escaped, kindOf, unescaped, type ValueKind } from "../values/text";

/** A list, a map and an object are new and empty. What is "kept" stays as it is. */
export type DraftKind = ValueKind | "escaped" | "object" | "kept";

export interface Draft {
  kind: DraftKind;
  text: string;
  /** Until a kind is chosen, it follows what is typed. */
  isGuessed?: boolean;
}

/** Stands for an object that the first op of the same transaction makes. */
export const NEW_OBJECT = new ResultOf(0);

export const DRAFT_KIND_NAMES: Record<DraftKind, string> = {
  ...KIND_NAMES,
  escaped: "Text with escapes",
  list: "New List",
  map: "New Map",
  object: "New object",
  kept: "As it is",
};

export const KEY_KINDS: readonly DraftKind[] = ["text", "escaped", "integer", "float", "decimal", "date", "bytes"];
const ANY_KINDS: readonly DraftKind[] = [...KEY_KINDS, "boolean", "reference", "list", "map", "object"];
const KINDS_OF_TYPES = new Map<unknown, readonly DraftKind[]>([
  ["Sequence", ["text", "escaped", "bytes"]],
  ["Number", ["integer", "float", "decimal"]],
  ["Integer", ["integer"]],
  ["Decimal", ["decimal"]],
  ["Date", ["date"]],
  ["List", ["list", "reference"]],
  ["Map", ["map", "reference"]],
]);

/** What a slot can hold, likeliest first. */
export function kindsFor(slot: SlotInfo | undefined): DraftKind[] {
  const kinds =
    slot?.references === undefined ? (KINDS_OF_TYPES.get(slot?.ofType) ?? ANY_KINDS) : ["reference" as const];
  if (slot === undefined) return [...kinds, "nil"];
  return slot.required ? [...kinds] : [...kinds, "nil", "unbound"];
}

export function hasText(kind: DraftKind): boolean {
  return !["nil", "unbound", "list", "map", "object", "kept"].includes(kind);
}

export function emptyDraft(kinds: readonly DraftKind[]): Draft {
  return { kind: kinds[0], text: "", isGuessed: kinds[0] === "text" && kinds.includes("integer") };
}

export function draftOf(value: unknown): Draft {
  // A text field would turn a carriage return into a line feed, and shows no other control character.
  if (typeof value === "string" && /(?![\n\t])\p{Cc}/u.test(value)) return { kind: "escaped", text: escaped(value) };
  const kind = kindOf(value);
  if (kind === "list" || kind === "map") return { kind: "kept", text: "" };
  return { kind, text: hasText(kind) ? bareText(value) : "" };
}

/** Throws an error for the user if the text is not of the kind. */
export function valueOf({ kind, text }: Draft): unknown {
  if (kind === "kept") throw new Error("Choose a kind.");
  return kind === "object" ? NEW_OBJECT : kind === "escaped" ? unescaped(text) : parseAs(kind, text);
}

export function problemOf(draft: Draft): Error | undefined {
  try {
    valueOf(draft);
    return undefined;
  } catch (error) {
    return error as Error;
  }
}

/** Only what is plainly something else is not text: 007 and +49 stay text. */
export function guessKind(text: string): ValueKind {
  if (text.length > 64) return "text";
  if (/^-?(0|[1-9]\d{0,14})$/.test(text)) return "integer";
  if (/^-?(0|[1-9]\d*)\.\d+$/.test(text)) return "float";
  if (text === "true" || text === "false") return "boolean";
  return problemOf({ kind: "date", text }) === undefined ? "date" : "text";
}

export function withText(draft: Draft, text: string, kinds: readonly DraftKind[]): Draft {
  const guess = guessKind(text);
  const follows = draft.isGuessed === true || (draft.kind === "integer" && guess === "float");
  return { ...draft, text, kind: follows && kinds.includes(guess) ? guess : draft.kind };
}

export function withKind(draft: Draft, kind: DraftKind): Draft {
  if (draft.kind === "text" && kind === "escaped") return { kind, text: escaped(draft.text) };
  if (draft.kind === "escaped" && kind === "text" && problemOf(draft) === undefined) {
    return { kind, text: valueOf(draft) as string };
  }
  return { kind, text: draft.text };
}
