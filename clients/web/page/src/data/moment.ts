/** The moment that the whole page shows. */
import { computed } from "@preact/signals";

import { asOfText } from "../router";

/** A commit's number or a time, or undefined for the present. Other text goes to the server, which refuses it. */
export const asOf = computed((): number | Date | string | undefined => {
  const text = asOfText.value;
  if (text === undefined) return undefined;
  if (/^\d{1,15}$/.test(text)) return Number(text);
  return /^\d{4}-.*Z$/.test(text) && !Number.isNaN(Date.parse(text)) ? new Date(text) : text;
});
