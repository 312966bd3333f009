/** Finds the objects that someone may mean by a few typed characters. */
import { Ref } from "slotdb/wire";

import { read } from "../data/connection";
import type { ClassInfo, Inspection } from "../data/schema";
import { stepsOf, targetOf } from "../data/paths";
import { kindOf } from "../values/text";

export const MOST_CANDIDATES = 8;

async function rowsOf<Row>(cls: ClassInfo, options: object, signal: AbortSignal): Promise<Row[]> {
  return (await read<{ rows: Row[] }>(["query", cls.ref, { limit: MOST_CANDIDATES, ...options }], {}, signal)).rows;
}

/** A value from each slot that has one in the first few rows. It tells what an untyped slot is for. */
export async function sampleOf(cls: ClassInfo, signal: AbortSignal): Promise<Map<string, unknown>> {
  const rows = await Promise.all(
    (await rowsOf<Ref>(cls, {}, signal)).map((row) =>
      read<Inspection>(["inspect", row, { cut: 1 }], {}, signal).catch(() => ({ slots: {} })),
    ),
  );
  return new Map(
    rows
      .reverse()
      .flatMap(({ slots }) => Object.entries(slots))
      .filter(([, value]) => value !== null),
  );
}

/** Instances with the text in a slot, or with that number. Whole values come first, as an index may find those. */
async function search(cls: ClassInfo, text: string, signal: AbortSignal): Promise<Ref[]> {
  const sample = await sampleOf(cls, signal);
  const slotsOf = (kind: string, type: string): string[] =>
    cls.slots
      .filter(({ name, stored, ofType }) => stored && (kindOf(sample.get(name)) === kind || ofType === type))
      .map(({ name }) => name);
  const texts = slotsOf("text", "Sequence");
  const equalities = [
    ...texts.map((slot) => [slot, "==", text] as const),
    ...(/^-?\d{1,15}$/.test(text)
      ? slotsOf("integer", "Integer").map((slot) => [slot, "==", Number(text)] as const)
      : []),
  ];
  const indexed = equalities.filter(([slot]) => cls.indexes.some(({ slots }) => slots[0] === slot));
  const exact = (await Promise.all(indexed.map((test) => rowsOf<Ref>(cls, { where: [test] }, signal)))).flat();
  if (exact.length > 0) return exact;
  const capitalised = text.toLowerCase().replace(/(?<!\S)\p{L}/gu, (letter) => letter.toUpperCase());
  const spellings = [...new Set([text, text.toLowerCase(), text.toUpperCase(), capitalised])];
  const any = [...equalities, ...texts.flatMap((slot) => spellings.map((part) => [slot, "contains", part]))];
  return rowsOf(cls, { where: [{ any }] }, signal);
}

/** With no class, the text is a path from Lobby. `@17` is always an id. */
export async function candidatesFor(cls: ClassInfo | undefined, typed: string, signal: AbortSignal): Promise<Ref[]> {
  const text = typed.trim();
  if (cls !== undefined && !/^@\d+$/.test(text)) {
    const found = await (text === "" ? rowsOf<Ref>(cls, {}, signal) : search(cls, text, signal));
    return [...new Map(found.map((row) => [row.id, row])).values()].slice(0, MOST_CANDIDATES);
  }
  if (text === "") return [];
  const { id } = await read<Inspection>(["inspect", targetOf(stepsOf(text)), { limit: 0, cut: 0 }], {}, signal);
  return id === null ? [] : [new Ref(id)];
}
