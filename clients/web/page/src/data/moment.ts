/** The moment that the whole page shows. */
import { computed, signal } from "@preact/signals";

import { asOfText } from "../router";

/** The `--as-of` of the command that served the page. The page cannot leave that moment. */
export const commandMoment = signal<string>();

export async function learnCommandMoment(): Promise<void> {
  const response = await fetch(`/moment${location.search}`);
  const { result } = (await response.json()) as { result?: number | { "@date": string } | null };
  if (result != null) commandMoment.value = typeof result === "number" ? String(result) : result["@date"];
}

/** A commit's number or a time, or undefined for the present. Other text goes to the server, which refuses it. */
export const asOf = computed((): number | Date | string | undefined => {
  const text = commandMoment.value ?? asOfText.value;
  if (text === undefined) return undefined;
  if (/^\d{1,15}$/.test(text)) return Number(text);
  return /^\d{4}-.*Z$/.test(text) && !Number.isNaN(Date.parse(text)) ? new Date(text) : text;
});
