/** The moment that the whole page shows. */
import { computed, effect, signal } from "@preact/signals";

import { asOfText, hrefWith, navigate } from "../router";
import { parseMoment } from "../values/parse";

/** The `--as-of` of the command that served the page. The page cannot leave that moment. */
export const commandMoment = signal<string>();

export async function learnCommandMoment(): Promise<void> {
  const response = await fetch(`/moment${location.search}`);
  const { result } = (await response.json()) as { result?: number | { "@date": string } | null };
  if (result != null) commandMoment.value = typeof result === "number" ? String(result) : result["@date"];
}

function isExactTime(text: string): boolean {
  return /^\d{4}-.*Z$/.test(text) && !Number.isNaN(Date.parse(text));
}

const parsed = computed((): number | Date | Error | undefined => {
  const text = commandMoment.value ?? asOfText.value;
  try {
    return text === undefined ? undefined : isExactTime(text) ? new Date(text) : parseMoment(text);
  } catch (error) {
    return error as Error;
  }
});

/** Why the address's moment cannot be read. */
export const momentError = computed(() => (parsed.value instanceof Error ? parsed.value : undefined));

/** A commit's number or a time, or undefined for the present. Text that names no moment stays text, and so is not the
 * present. */
export const asOf = computed((): number | Date | string | undefined =>
  parsed.value instanceof Error ? asOfText.value : parsed.value,
);

// An age such as 2h would name another moment at each reload, so the address gets the time instead.
effect(() => {
  const [moment, text] = [parsed.value, asOfText.value];
  if (moment instanceof Date && commandMoment.value === undefined && text !== undefined && !isExactTime(text))
    navigate(hrefWith({ asOf: moment.toISOString() }), { replace: true });
});
