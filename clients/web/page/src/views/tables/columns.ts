/** What a table's columns hold. */
import { read } from "../../data/connection";
import { useLoad } from "../../data/live";
import { useClasses, type ClassInfo, type SlotInfo } from "../../data/schema";
import { kindOf, type ValueKind } from "../../values/text";
import type { ColumnKind } from "./filters";
import type { Page, Row, Searched } from "./question";

const SAMPLED_ROWS = 200;

const DECLARED = new Map<string, ColumnKind>([
  ["Number", "number"],
  ["Integer", "number"],
  ["Decimal", "decimal"],
  ["Date", "date"],
  ["List", "list"],
]);
const SEEN: Partial<Record<ValueKind, ColumnKind>> = {
  integer: "number",
  float: "number",
  decimal: "decimal",
  text: "text",
  bytes: "bytes",
  date: "date",
  boolean: "boolean",
  reference: "reference",
  list: "list",
  map: "mixed",
};

export function cellOf(row: Row, name: string): unknown {
  return Object.hasOwn(row, name) ? row[name] : undefined;
}

/** Undefined if neither the slot's type nor any of the values says. */
export function kindOfColumn(slot: SlotInfo, values: readonly unknown[]): ColumnKind | undefined {
  const declared = slot.references !== undefined ? "reference" : DECLARED.get(slot.ofType ?? "");
  if (declared !== undefined) return declared;
  const seen = new Set(values.flatMap((value) => SEEN[kindOf(value)] ?? []));
  if (seen.has("list")) seen.delete("reference"); // a long List comes as a reference
  if (seen.has("decimal") && !values.some((value) => kindOf(value) === "float")) seen.delete("number");
  return seen.size > 1 ? "mixed" : ([...seen].at(0) ?? (slot.ofType === "Sequence" ? "text" : undefined));
}

async function sample(cls: ClassInfo, options: object, signal: AbortSignal): Promise<readonly Row[]> {
  const op = ["query", cls.ref, { limit: SAMPLED_ROWS, tolerant: true, copyLimit: 50, ...options }] as const;
  return (await read<Page>([...op], {}, signal)).rows;
}

/** By the first values that the column has, however far down those are. Undefined until it is known. */
export function useColumnKind(cls: ClassInfo, slot: SlotInfo): ColumnKind | undefined {
  const { value, error } = useLoad(
    async (signal) => {
      const select = [slot.name];
      const kindBy = async (options: object): Promise<ColumnKind | undefined> =>
        kindOfColumn(
          slot,
          (await sample(cls, options, signal)).map((row) => cellOf(row, slot.name)),
        );
      return (await kindBy({ select })) ?? (await kindBy({ select, where: [[slot.name, "!=", null]] })) ?? "mixed";
    },
    [cls.ref, cls.version, slot.name],
  );
  return value ?? (error && "mixed");
}

/** Where a search looks if the class has no text index. The first rows say what each column holds. */
export function useSearched(cls: ClassInfo, isWanted: boolean): Searched | undefined {
  const classes = useClasses().value ?? [];
  const { value, error } = useLoad(
    async (signal) => {
      const searched: Searched = { texts: [], numbers: [] };
      const survey = async (holder: ClassInfo, before: readonly string[]): Promise<void> => {
        const slots = holder.slots.filter(({ stored }) => stored);
        const rows = await sample(holder, { select: slots.map(({ name }) => name) }, signal);
        for (const slot of slots) {
          const kind =
            kindOfColumn(
              slot,
              rows.map((row) => cellOf(row, slot.name)),
            ) ?? "mixed";
          const [path, target] = [[...before, slot.name], classes.find(({ name }) => name === slot.references)];
          // A slot with no type may hold text in any row, whatever the first ones hold.
          if (kind === "text" || (slot.ofType === null && slot.references === undefined)) searched.texts.push(path);
          if (before.length === 0 && (kind === "number" || (kind === "mixed" && slot.ofType === null)))
            searched.numbers.push(path);
          else if (before.length === 0 && target !== undefined) await survey(target, path);
        }
      };
      if (isWanted) await survey(cls, []);
      return searched;
    },
    [cls.ref, cls.version, isWanted],
  );
  return value ?? (error && { texts: [], numbers: [] });
}
