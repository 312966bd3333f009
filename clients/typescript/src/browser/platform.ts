/** A page or a worker, which reaches the database through `slotdb gateway`. */
import type { Platform } from "../platform.js";
import { showAddress } from "../settings.js";
import { openWebSocket } from "../websocket.js";
import { carrier, nextTask } from "./carrier.js";

export const browser: Platform = {
  carrier,
  defaults: () => ({
    // Only a page has a `location`, and a program that gives an address needs none.
    get address() { return `${location.protocol === "https:" ? "wss" : "ws"}://${location.host}/ws`; },
  }),
  checkAddress: (address) => {
    if (address instanceof URL) return;
    throw new TypeError(`a browser cannot reach ${showAddress(address)}; give a gateway's address, as wss://HOST/ws`);
  },
  openSocket: (address, _, events) => openWebSocket(address as URL, events),
  randomBytes: (count) => crypto.getRandomValues(new Uint8Array(count)),
  readFile: () => { throw new TypeError("a browser has no files; use exec() with the source"); },
  print: (text) => { console.log("%s", text); },
  nextTask,
  onTermination: () => () => undefined,
};
