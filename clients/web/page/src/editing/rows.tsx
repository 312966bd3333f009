/** Making and deleting instances. */
import type { Ref } from "slotdb/wire";

import type { ClassInfo } from "../data/schema";
import { toast } from "../ui/dialog";

export function openNewRow(cls: ClassInfo): void {
  toast(cls.name);
}

export function openDeleteRows(rows: readonly Ref[]): void {
  toast(String(rows.length));
}
