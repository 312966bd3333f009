/** Finds the objects that someone may mean by a few typed characters. */
import { Ref } from "slotdb/wire";

import { read } from "../data/connection";
import type { ClassInfo, Inspection } from "../data/schema";
import { stepsOf, targetOf } from "../data/paths";
import { kindOf, type ValueKind } from "../values/text";

export const MOST_CANDIDATES = 8;

async function rowsOf<Row>(cls: ClassInfo, options: object, signal?: AbortSignal): Promise<Row[]> {
  return (await read<{ rows: Row[] }>(["query", cls.ref, { limit: MOST_CANDIDATES, ...options }], {}, signal)).rows;
}

/** A value from each slot that has one in the first few rows. It tells what an untyped slot is for. */
export async function sampleOf(cls: ClassInfo, signal?: AbortSignal): Promise<Map<string, unknown>> {
  const select = cls.slots.filter(({ stored }) => stored).map(({ name }) => name);
  const rows = await rowsOf<object>(cls, { select, tolerant: true, copyLimit: 50 }, signal);
  const cells = rows.reverse().flatMap((row) => Object.entries(row) as [string, unknown][]);
  // A long List comes as a reference, so any other value tells more. The last for a slot stays.
  const references = cells.filter(([, value]) => value instanceof Ref);
  return new Map([...references, ...cells.filter(([, value]) => value !== null && !(value instanceof Ref))]);
}

/** What the first rows of an instance's class hold in a slot. */
export async function usualKind(instance: Ref, slot: string): Promise<ValueKind> {
  const { type } = await read<Inspection>(["inspect", instance, { limit: 0, cut: 0 }]);
  const cls = (await read<ClassInfo[]>(["classes"])).find(({ name }) => name === type);
  return kindOf(cls && (await sampleOf(cls)).get(slot));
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
  const any = [...equalities, ...texts.map((slot) => [slot, "mentions", text])];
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
