import assert from "node:assert/strict";
import { once } from "node:events";
import net from "node:net";
import { test } from "node:test";

import { Framer } from "../dist/frames.js";
import { PrivateServer } from "../dist/index.js";
import { unpack } from "../dist/wire.js";

const COUNTER = `counter := Object clone do(
  value := 0
  add := method(n, value = value + n)
  twice := method(value * 2)
  fail := method(value = -1; Exception raise("no luck"))
)`;

/** A test with a new server, which holds a counter. What it opens through `keep` is closed afterwards. */
export function scenario(name, body) {
  test(name, { timeout: 120_000 }, async () => {
    const opened = [];
    const keep = async (opening) => {
      opened.unshift(await opening);
      return opened[0];
    };
    try {
      const server = await keep(PrivateServer.start(undefined, ["--budget-ms", "60000"]));
      const db = await keep(server.connect());
      await db.exec(COUNTER);
      await body({ server, db, root: db.root, keep });
    } finally {
      for (const each of opened) await each.close();
    }
  });
}

/** Listens on loopback, and gives each request to `onRequest(message, socket, frame)`. */
export async function peer(onRequest) {
  const listener = net.createServer((socket) => {
    const framer = new Framer();
    socket.on("error", () => socket.destroy());
    socket.on("data", (chunk) => {
      framer.feed(chunk, (bytes, ...span) => onRequest(unpack(bytes, ...span), socket, bytes.slice(...span)));
    });
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  return { address: `127.0.0.1:${listener.address().port}`, close: () => listener.close() };
}

export async function collect(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}

export const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);

/** A promise, and the function that fulfils it. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => { open = resolve; });
  return { open, opened };
}

/** Asserts that `action` throws or rejects. */
export function refused(action, expected) {
  return assert.rejects(async () => { await action(); }, expected, String(action));
}
