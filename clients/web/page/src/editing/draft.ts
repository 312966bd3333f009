/** A value while it is being typed: the kind that was chosen, and the text. */
import { Float, ResultOf } from "slotdb/wire";

import type { SlotInfo } from "../data/schema";
import { floatDoubt, groupingDoubt, spaceDoubt } from "../values/doubts";
import { parseAs } from "../values/parse";
import { KIND_NAMES, bareText, escaped, kindOf, unescaped, type ValueKind } from "../values/text";

/** A list, a map and an object are new and empty. What is "kept" stays as it is. "items" is a List as a key. */
export type DraftKind = ValueKind | "escaped" | "object" | "kept" | "items";

export interface Draft {
  kind: DraftKind;
  text: string;
  /** Until a kind is chosen, it follows what is typed. */
  isGuessed?: boolean;
  /** An integer that became a float by what was typed, and can go back. */
  isWidened?: boolean;
  /** The user has seen the doubt about this text and kind, and stands by them. */
  isMeant?: boolean;
  /** The stored text that is being edited. */
  before?: string;
  /** What other rows hold in this slot. */
  usual?: ValueKind;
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
  items: "List of values",
};

const PLAIN_KINDS: readonly DraftKind[] = [
  "text",
  "escaped",
  "integer",
  "float",
  "decimal",
  "date",
  "bytes",
  "boolean",
];
export const KEY_KINDS: readonly DraftKind[] = [...PLAIN_KINDS, "items", "nil"];
const ANY_KINDS: readonly DraftKind[] = [...PLAIN_KINDS, "reference", "list", "map", "object"];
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

/** Whether the class leaves open what the slot holds. */
export function isUntyped(slot: SlotInfo): boolean {
  return slot.ofType === null && slot.references === undefined;
}

export function hasText(kind: DraftKind): boolean {
  return !["nil", "unbound", "list", "map", "object", "kept"].includes(kind);
}

export function emptyDraft(kinds: readonly DraftKind[]): Draft {
  return { kind: kinds[0], text: "", isGuessed: kinds[0] === "text" && kinds.includes("integer") };
}

export function draftOf(value: unknown): Draft {
  // A text field would turn a carriage return into a line feed, and shows no other control character.
  if (typeof value === "string" && /(?![\n\t])\p{Cc}/u.test(value))
    return { kind: "escaped", text: escaped(value), before: value };
  const kind = kindOf(value);
  if (kind === "list" || kind === "map") return { kind: "kept", text: "" };
  return { kind, text: hasText(kind) ? bareText(value) : "", before: typeof value === "string" ? value : undefined };
}

/** Such as `"eu", 2026`. Text needs its quotes, so that nothing is guessed. */
function itemsOf(text: string): unknown[] {
  const inner = /^list\((.*)\)$/s.exec(text.trim())?.[1] ?? text;
  return (inner.match(/\s*"(?:\\.|[^"\\])*"\s*(?=,|$)|[^,]+/gs) ?? []).map((part) => {
    const item = part.trim();
    if (/^"(?:\\.|[^"\\])*"$/s.test(item)) return unescaped(item.slice(1, -1));
    if (item === "nil") return null;
    if (guessKind(item) === "text")
      throw new Error('Write values with commas between them and text in quotes, such as "eu", 2026.');
    return parseAs(guessKind(item), item);
  });
}

function parsed({ kind, text }: Draft): unknown {
  if (kind === "kept") throw new Error("Choose a kind.");
  if (kind === "items") return itemsOf(text);
  return kind === "object" ? NEW_OBJECT : kind === "escaped" ? unescaped(text) : parseAs(kind, text);
}

function isReadable(draft: Draft): boolean {
  try {
    parsed(draft);
    return true;
  } catch {
    return false;
  }
}

/** Kinds that can share a column have the same family. */
function familyOf(kind: DraftKind): DraftKind {
  return kind === "float" ? "integer" : kind === "escaped" ? "text" : kind === "object" ? "reference" : kind;
}

function kindDoubt({ kind, usual }: Draft): string | undefined {
  if (usual === undefined || [usual, kind].some((each) => each === "nil" || each === "unbound")) return undefined;
  if (familyOf(kind) === familyOf(usual) || (kind === "integer" && usual === "decimal")) return undefined;
  return `Other rows have the kind ${KIND_NAMES[usual]} here, and this has the kind ${DRAFT_KIND_NAMES[kind]}.`;
}

function guessDoubt({ text, isGuessed }: Draft, value: unknown): string | undefined {
  if (isGuessed !== true) return undefined;
  if (text === "") return "The field is empty, so the empty text would be stored.";
  if (value instanceof Float && bareText(value) !== text)
    return `${text} would be the Float ${bareText(value)}. To keep it as it is written, choose another kind.`;
  if (typeof value === "string" && /^[-+]?\d[\d.]*,[\d,.]*\d$/.test(text))
    return `${text} would be text. A number has a point and no commas.`;
  return undefined;
}

/** Why a draft that can be read may not be what the user means. */
export function doubtOf(draft: Draft): string | undefined {
  if (!isReadable(draft)) return undefined;
  const [value, text] = [parsed(draft), draft.text.trim()];
  const doubts = [
    typeof value === "string" && spaceDoubt(value, draft.before),
    (draft.kind === "float" || draft.kind === "decimal") && groupingDoubt(text),
    value instanceof Float && floatDoubt(text, value),
    guessDoubt(draft, value),
    kindDoubt(draft),
  ];
  return doubts.filter(Boolean).join(" ") || undefined;
}

/** Throws an error for the user if the text is not of the kind, or is in doubt. */
export function valueOf(draft: Draft): unknown {
  const doubt = draft.isMeant === true ? undefined : doubtOf(draft);
  if (doubt !== undefined) throw new Error(`${doubt} Change it, or tick “I mean this”.`);
  return parsed(draft);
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
  return isReadable({ kind: "date", text }) ? "date" : "text";
}

export function withText(draft: Draft, text: string, kinds: readonly DraftKind[]): Draft {
  const typed = { ...draft, text, isMeant: false };
  if (draft.isGuessed === true) return kinds.includes(guessKind(text)) ? { ...typed, kind: guessKind(text) } : typed;
  if (!kinds.includes("float") || (draft.kind !== "integer" && draft.isWidened !== true)) return typed;
  const isWidened = /[.,]/.test(text);
  return { ...typed, kind: isWidened ? "float" : "integer", isWidened };
}

export function withKind(draft: Draft, kind: DraftKind): Draft {
  const chosen = { kind, text: draft.text, before: draft.before, usual: draft.usual };
  if (draft.kind === "text" && kind === "escaped") return { ...chosen, text: escaped(draft.text) };
  if (draft.kind === "escaped" && kind === "text" && isReadable(draft))
    return { ...chosen, text: unescaped(draft.text) };
  return chosen;
}

/** A text field would drop the carriage returns of what is pasted between `start` and `end`. Escapes keep them. */
export function withPasted(draft: Draft, pasted: string, start: number, end: number): Draft {
  const [head, tail] = [draft.text.slice(0, start), draft.text.slice(end)];
  const text = draft.kind === "escaped" ? head + escaped(pasted) + tail : escaped(head + pasted + tail);
  return { ...withKind(draft, "escaped"), text };
}
