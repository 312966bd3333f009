import assert from "node:assert/strict";
import { test } from "node:test";

import { ConnectionFailed, Denied, connect } from "../dist/index.js";
import { pack } from "../dist/wire.js";
import { gate, peer, refused } from "./support.js";

/** A server that takes any token but "bad", and answers other requests with the connection's token. */
async function withServer(body) {
  const state = { logins: [], expired: new Set(), socket: undefined, onLogin: () => undefined };
  const server = await peer(([, id, method, [given, options]], socket) => {
    const denied = (more) => socket.write(pack([1, id, { code: "denied", message: "no", ...more }, null]));
    if (method !== "login") {
      if (state.expired.has(socket.token)) return denied({ expired: true });
      return socket.write(pack([1, id, null, socket.token]));
    }
    state.logins.push([given, options.remind]);
    if (given === "bad" || state.expired.has(given)) return denied();
    state.socket = Object.assign(socket, { token: given });
    socket.write(pack([1, id, null, "call"]));
    return state.onLogin();
  });
  try {
    await body(server.address, state);
  } finally {
    server.close();
  }
}

test("a reminder brings a fresh token on the same connection, even if the function fails at first", () =>
  withServer(async (address, state) => {
    const answers = [() => "one", () => { throw new Error("offline"); }, () => "two"];
    const db = await connect(address, { token: async () => answers.shift()() });
    const [first, renewed] = [state.socket, gate()];
    state.onLogin = renewed.open;
    first.write(pack([2, "expiring", [30]]));
    await renewed.opened;
    assert.deepEqual([await db.stats(), db.role, state.socket === first], ["two", "call", true]);
    assert.deepEqual(state.logins, [["one", true], ["two", true]]);
    await db.close();
  }));

test("a request that meets an expired token is sent again with a fresh one", () =>
  withServer(async (address, state) => {
    const tokens = ["one", "two", "bad"];
    const db = await connect(address, { token: () => tokens.shift() });
    const fixed = await connect(address, { token: "one" });
    state.expired.add("one");
    assert.equal(await db.stats(), "two");
    await refused(() => fixed.stats(), Denied);
    state.expired.add("two");
    await refused(() => db.stats(), Denied);
    await Promise.all([db.close(), fixed.close()]);
  }));

test("a wrong way to give a token is named", () =>
  withServer(async (address) => {
    await refused(() => connect(address, { token: 7 }), /a string or a function/);
    await refused(() => connect(address, { token: "one", user: "ada", password: "x" }), /not both/);
    await refused(() => connect(address, { token: () => undefined }), /did not give a string/);
    await refused(() => connect(address, { token: () => Promise.reject(new Error("offline")) }), ConnectionFailed);
  }));
