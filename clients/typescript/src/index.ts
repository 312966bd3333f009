/** The client of SlotDB, a persistent object database, for Node. Start with `connect`. */
import { node } from "./node/platform.js";
import { install } from "./platform.js";

install(node);

export * from "./api.js";
export { PrivateServer } from "./node/private-server.js";
