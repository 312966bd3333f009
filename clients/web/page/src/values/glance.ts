/** A few slots of an object, by which a reference to it is named. */
import type { Ref } from "slotdb/wire";

import type { Op } from "../data/connection";
import type { Inspection } from "../data/schema";
import { counted, cut } from "../format";
import { escaped, exactText, kindOf } from "./text";

export const NAMING_SLOTS = ["name", "title", "label", "email", "number", "code", "key", "id"];

export function glanceOp(ref: Ref): Op {
  return ["inspect", ref, { limit: 20, cut: 200 }];
}

function isPlain(value: unknown): boolean {
  return !["nil", "reference"].includes(kindOf(value));
}

function brief(value: unknown): string {
  return cut(exactText(value), 28);
}

export function typeNameOf({ builtin, type }: Inspection): string {
  return builtin ?? type;
}

/** What an object is called, if one of its slots says. */
export function wholeNameOf({ slots, isClass, builtin }: Inspection): string | undefined {
  if (isClass) return "class";
  if (builtin !== undefined) return undefined;
  for (const slot of NAMING_SLOTS) {
    const value = slots[slot];
    if (typeof value === "string" && value.trim() !== "") return value;
    if (kindOf(value) === "integer") return String(value);
  }
  return undefined;
}

export function nameOf(glance: Inspection): string | undefined {
  const name = wholeNameOf(glance);
  return name && cut(escaped(name), 48);
}

export function sizeText({ size, keys, builtin }: Inspection): string | undefined {
  if (size === undefined || builtin !== undefined) return undefined;
  return keys === "index" ? counted(size, "item") : counted(size, "entry", "entries");
}

/** A line on what is inside an object. */
export function gistOf(glance: Inspection): string {
  const { items, size = 0, keys, slots, source } = glance;
  if (glance.builtin !== undefined || glance.isClass) return "";
  if (source !== undefined) return cut(source.replace(/\s+/g, " "), 120);
  if (items === undefined) {
    return Object.entries(slots)
      .filter(([name, value]) => name !== "type" && isPlain(value))
      .filter(([name, value]) => nameOf({ ...glance, slots: { [name]: value } }) !== (nameOf(glance) ?? ""))
      .map(([name, value]) => `${escaped(name)} ${brief(value)}`)
      .join(" · ");
  }
  const shown = items.slice(0, 8).map((item) => brief(keys === "index" ? item : (item as unknown[])[0]));
  return [...shown, ...(size > shown.length ? ["…"] : [])].join(", ");
}
