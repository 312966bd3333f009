/** Text that can be read as a value, but may well mean another. Each function gives the doubt in words, if any. */
import { Float } from "slotdb/wire";

import { bareText } from "./text";

const UNSEEN = /[\s\u200b\u200e\u200f\u202a-\u202e\u2060]/;

/** Much of the world writes a thousand as 1.000. */
export function groupingDoubt(text: string): string | undefined {
  if (!/^[-+]?[1-9]\d{0,2}\.\d{3}$/.test(text)) return undefined;
  return `${text} could mean ${Number(text)} or ${text.replace(".", "")}. The point is read as a decimal point.`;
}

export function significantDigits(text: string): string {
  return text.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");
}

export function floatDoubt(text: string, { value }: Float): string | undefined {
  const stored = bareText(new Float(value));
  if (!Number.isFinite(value)) return `${stored} is no ordinary number, and would spoil any sum or average.`;
  if (significantDigits(text) === significantDigits(stored)) return undefined;
  return `A Float cannot hold all these digits. It would be ${stored}.`;
}

/** An end that the text had `before` is in no doubt. */
export function spaceDoubt(text: string, before = ""): string | undefined {
  const isNew = (at: number): boolean => UNSEEN.test(text.at(at) ?? "") && text.at(at) !== before.at(at);
  if (!isNew(0) && !isNew(-1)) return undefined;
  return `The text ${isNew(0) ? "starts" : "ends"} with a space, a line break or the like, which would be stored.`;
}
