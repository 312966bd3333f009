/** The client of SlotDB, a persistent object database, for browsers. Start with `connect`. */
import { browser } from "./browser/platform.js";
import { install } from "./platform.js";

install(browser);

export * from "./api.js";
