/** What the server says of classes and objects. */
import type { Ref } from "slotdb/wire";

import { useLive, type Loaded } from "./live";

export interface SlotInfo {
  name: string;
  keyword: string | null;
  allocation: string;
  stored: boolean;
  required: boolean;
  hasDefault: boolean;
  readOnly: boolean;
  hidden: boolean;
  ofType: string | null;
  /** Only a virtual slot has this. */
  hasSetter?: boolean;
  references?: string;
  onDelete?: string;
  inverse?: { class: string; slot: string };
}

export interface ClassInfo {
  name: string;
  ref: Ref;
  count: number;
  version: number;
  superclasses: string[];
  precedence: string[];
  slots: SlotInfo[];
  members: { name: string; parameters: string[] | null; takesMore: boolean }[];
  indexes: { name: string; slots: string[]; unique: boolean; ready: boolean; duplicates: number }[];
  /** The instances that await an update, those among them whose update has failed, and the first failure. */
  outdated: number;
  failed: number;
  error: string | null;
  rules: { action: string; condition: string; class: string }[];
}

/** The result of `inspect`. */
export interface Inspection {
  id: number | null;
  type: string;
  builtin?: string;
  isClass?: boolean;
  protos: Ref[];
  slots: Record<string, unknown>;
  dirty: string[];
  types: Record<string, string | undefined>;
  source?: string;
  label?: string;
  line?: number;
  value?: unknown;
  size?: number;
  items?: unknown[];
  keys?: "index" | "text" | "any";
  earlier?: boolean;
  changeable?: boolean;
  /** The names of slots, and positions in `items`. */
  protected?: (string | number)[];
  next: unknown;
}

export function useClasses(): Loaded<ClassInfo[]> {
  return useLive(["classes"]);
}
