/** The keys that make a write take effect once. */
import { platform } from "./platform.js";

const RANDOM_BYTES = 10;
const KEYS_PER_DRAW = 512; // asking the system for randomness costs more than a whole request
const DIGITS = "0123456789abcdef";

let second = 0;
let codes: number[] = []; // of the last key's characters
let random: Uint8Array = new Uint8Array(0);
let used = 0;

/** The time comes first, so that the server adds each key beside the last ones, and not all over its table. */
export function newKey(): string {
  const now = Math.floor(Date.now() / 1000);
  // Old randomness is dropped, since a copy of this process, restored from an image, would have the same.
  if (now !== second || used === random.length) {
    second = now;
    codes = Array.from(now.toString(16) + "0".repeat(2 * RANDOM_BYTES), (digit) => digit.charCodeAt(0));
    random = platform.randomBytes(RANDOM_BYTES * KEYS_PER_DRAW);
    used = 0;
  }
  for (let at = codes.length - 2 * RANDOM_BYTES; at < codes.length; at += 2, used++) {
    codes[at] = DIGITS.charCodeAt(random[used] >> 4);
    codes[at + 1] = DIGITS.charCodeAt(random[used] & 0xf);
  }
  return String.fromCharCode(...codes);
}
