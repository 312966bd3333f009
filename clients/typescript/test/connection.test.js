import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import net from "node:net";
import { dirname, join } from "node:path";

import * as slotdb from "../dist/index.js";
import { pack } from "../dist/wire.js";
import { peer, scenario } from "./support.js";

/** Answers pings, and other requests with `error`, or without one not at all. */
function scripted(error) {
  return peer(([, id, method], socket) => {
    if (method === "ping") socket.write(pack([1, id, null, "pong"]));
    else if (error) socket.write(pack([1, id, error, null]));
  });
}

/** Passes requests on to a server, and loses the replies to the next `faults.lose` keyed ones. */
function relay(server, faults) {
  return peer(([, , , params], socket, frame) => {
    const upstream = net.connect(server.address.slice("unix:".length));
    const lose = params[1]?.key !== undefined && faults.lose-- > 0;
    upstream.write(frame);
    upstream.once("data", (reply) => {
      upstream.destroy();
      if (lose) socket.destroy();
      else socket.write(reply);
    });
  });
}

scenario("a write whose reply is lost runs once", async ({ server, keep }) => {
  const faults = { lose: 2 };
  const { address } = await keep(relay(server, faults));
  assert.equal(await (await keep(slotdb.connect(address))).root.counter.add(1), 1);

  faults.lose = 1;
  const hasty = await keep(slotdb.connect(address, { retryForMs: 0 }));
  const error = await hasty.send("counter", "add", [1]).catch((error) => error);
  assert.ok(error instanceof slotdb.UnknownOutcome);
  assert.equal(await hasty.send("counter", "add", [1], { key: error.details.key }), 2);
});

scenario("writes and watches go on through crashes", async ({ server, db, root }) => {
  const results = [];
  let stopped = false;
  const adders = [1, 2, 3].map(async () => {
    while (!stopped) results.push(await root.counter.add(1));
  });
  let [goal, crashes] = [20, 0];
  try {
    for await (const value of db.watch(root.counter, "value")) {
      if (value < goal) continue;
      if (crashes++ === 3) break;
      await server.restart({ crash: true });
      goal = results.length + 20;
    }
  } finally {
    stopped = true;
  }
  await Promise.all(adders);
  assert.deepEqual(results.sort((a, b) => a - b), Array.from({ length: await root.counter.value }, (_, n) => n + 1));
});

scenario("a watch outlives an error, and ends with its connection", async ({ db }) => {
  const values = db.watchCall("counter", "twice");
  assert.equal((await values.next()).value, 0);
  await db.set("counter", "value", null);
  await assert.rejects(values.next(), slotdb.ScriptError);
  await db.set("counter", "value", 5);
  assert.equal((await values.next()).value, 10);
  const waiting = values.next();
  await db.close();
  assert.equal((await waiting).done, true);
  await assert.rejects(db.ping(), slotdb.ConnectionFailed);
});

scenario("it follows the leader and leaves a silent server", async ({ server, root, keep }) => {
  const silent = await keep(scripted());
  const follower = await keep(scripted({ code: "not_leader", message: "ask the leader", leader: server.address }));
  const db = await keep(slotdb.connect([silent.address, follower.address], { deadAfterMs: 300 }));
  await db.root.counter.add(1);
  assert.equal(await root.counter.value, 1);

  const leaderless = await keep(scripted({ code: "not_leader", message: "an election is on" }));
  const impatient = await keep(slotdb.connect(leaderless.address, { retryForMs: 50 }));
  await assert.rejects(impatient.eval("1"), slotdb.NotLeader);
});

scenario("failures name their cause", async ({ server, root, keep }) => {
  await assert.rejects(slotdb.connect(`${server.address}-not`), /cannot connect to unix:.*ENOENT/);
  await assert.rejects(slotdb.PrivateServer.start(server.directory), /did not start: .*data/);
  const web = await keep(peer((_, socket) => socket.end("HTTP/1.1 400 Bad Request\r\n")));
  await assert.rejects(slotdb.connect(web.address), /does not speak SlotDB's protocol/);
  const hasty = await keep(server.connect({ timeoutMs: 100 }));
  await assert.rejects(hasty.eval("counter add(1); loop(nil)"), slotdb.UnknownOutcome);
  assert.equal(await root.counter.value, 0);
});

scenario("the change feed", async ({ db }) => {
  const stop = new AbortController();
  const feed = db.changes((await db.stats()).commit, { signal: stop.signal });
  await db.set("counter", "value", "novel");
  assert.match(JSON.stringify((await feed.next()).value.changes), /novel/);
  const waiting = feed.next();
  stop.abort();
  assert.equal((await waiting).done, true);
});

scenario("logins and the call role", async ({ server, db, keep }) => {
  await db.exec('counter do(me := method(self); expose("add", "call"); expose("me", "call"))');
  await db.request("user", "add", "root", { password: "a long password", role: "admin" });
  const admin = await keep(server.connect({ user: "root", password: "a long password" }));
  await admin.request("user", "add", "app", { password: "another password", role: "call" });
  await assert.rejects(server.connect({ user: "app", password: "wrong" }), slotdb.Denied);
  const app = await keep(server.connect({ user: "app", password: "another password" }));
  await server.restart();
  assert.deepEqual([app.role, await app.root.counter.add(2)], ["call", 2]);
  const given = await app.root.counter.me();
  assert.deepEqual([await given.add(1), await app.proxy(app.ref(given)).add(1)], [3, 4]);
  await assert.rejects(app.proxy(app.id(given)).add(1), /by its id/);
  await assert.rejects(app.root.counter.twice(), slotdb.Denied);
});

scenario("TLS verifies the certificate and the host", async ({ server, keep }) => {
  const [cert, key, data] = ["cert.pem", "key.pem", "tls-data"].map((name) => join(dirname(server.directory), name));
  execFileSync("openssl", ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj",
    "/CN=localhost", "-addext", "subjectAltName=DNS:localhost", "-out", cert, "-keyout", key], { stdio: "ignore" });
  const child = spawn(process.env.SLOTDB_SERVER,
    ["--data", data, "--listen", "127.0.0.1:0", "--tls-cert", cert, "--tls-key", key]);
  const exited = once(child, "exit");
  await keep({ close: () => child.kill() && exited });
  const port = String(await Promise.race([once(child.stdout, "data"), exited])).trim().split(":").pop();
  const tls = { ca: readFileSync(cert) };
  const db = await keep(slotdb.connect(`tls:localhost:${port}`, { tls }));
  assert.equal(await db.eval("text size", { text: "x".repeat(600_000) }), 600_000);
  await assert.rejects(slotdb.connect(`tls:localhost:${port}`), /self.signed/);
  await assert.rejects(slotdb.connect(`tls:127.0.0.1:${port}`, { tls }), /does not match/);
});
