/** Node's sockets, files and environment. */
import { AsyncLocalStorage } from "node:async_hooks";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import net from "node:net";
import { setImmediate } from "node:timers/promises";
import tls from "node:tls";

import type { Carrier, Context } from "../context.js";
import type { Platform, Socket, SocketEvents } from "../platform.js";
import type { HostAddress, Settings } from "../settings.js";
import { hasWebSocket, openWebSocket } from "../websocket.js";
import { onTermination } from "./termination.js";

const READ_BYTES = 1 << 16;

const storage = new AsyncLocalStorage<Context>();

const carrier: Carrier = {
  isComplete: true,
  current: () => storage.getStore(),
  run: (context, action) => storage.run(context, action),
  runAsync: (context, action) => storage.run(context, action),
  after: (promise, action) => action === undefined ? promise as never : promise.then(action),
};

function connectTo({ host, port, tls: secure }: HostAddress, settings: Settings, onread: net.OnReadOpts): net.Socket {
  if (port === undefined) return net.connect({ path: host, onread });
  if (!secure) return net.connect({ host, port, onread }).setNoDelay();
  const options = { host, port, servername: net.isIP(host) ? undefined : host, ...settings.tls, onread };
  return tls.connect(options).setNoDelay();
}

function openStream(address: HostAddress, settings: Settings, { onData, onClose }: SocketEvents): Socket {
  // Reading into one buffer saves making a new one, and a stream's work, for each reply.
  const buffer = new Uint8Array(READ_BYTES);
  const callback = (size: number): boolean => {
    onData(buffer.subarray(0, size));
    return true;
  };
  const socket = connectTo(address, settings, { buffer, callback });
  socket.on("close", () => { onClose("the server closed the connection"); });
  socket.on("error", (error: NodeJS.ErrnoException) => {
    onClose(error.message || String(error.code), Boolean((socket as Partial<tls.TLSSocket>).authorizationError));
  });
  return {
    write: (bytes) => new Promise((resolve) => socket.write(bytes, resolve)),
    close: () => { socket.destroy(); },
  };
}

function variable(name: string): string | undefined {
  return process.env[name] === "" ? undefined : process.env[name];
}

export const node: Platform = {
  carrier,
  defaults: () => ({
    address: variable("SLOTDB_ADDRESS") ?? "127.0.0.1:7568",
    user: variable("SLOTDB_USER"),
    password: process.env.SLOTDB_PASSWORD,
    token: variable("SLOTDB_TOKEN"),
  }),
  checkAddress: (address) => {
    if (!(address instanceof URL) || hasWebSocket()) return;
    throw new TypeError("this Node has no WebSocket; use Node 22 or later, or connect to the server itself");
  },
  openSocket: (address, settings, events) =>
    address instanceof URL ? openWebSocket(address, events) : openStream(address, settings, events),
  randomBytes,
  readFile: (path) => readFileSync(path),
  print: (text) => { process.stdout.write(text); },
  nextTask: () => setImmediate(),
  onTermination,
};
