/** Paths as people type them: `accounts/a:17`, or `@17/owner`. */
import { Ref } from "slotdb/wire";

export function stepsOf(typed: string): string[] {
  return typed.trim().split("/").filter(Boolean);
}

/** The protocol's target for these steps. */
export function targetOf(steps: readonly string[]): unknown[] {
  return steps.map((step, index) => (index === 0 && /^@\d{1,15}$/.test(step) ? new Ref(Number(step.slice(1))) : step));
}
