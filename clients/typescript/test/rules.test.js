import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

import { Denied, PrivateServer, connect } from "../dist/index.js";
import { collect, refused } from "./support.js";

const SECRET = "thirty-two bytes for these tests";
const MINE = 'org == System caller claims at("org")';

function token(org) {
  const body = [{ alg: "HS256", typ: "JWT" }, { sub: "ada", org, exp: Math.floor(Date.now() / 1000) + 3600 }]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  return `${body}.${createHmac("sha256", SECRET).update(body).digest("base64url")}`;
}

test("a tenant reads and writes its own rows through proxies", { timeout: 120_000 }, async (t) => {
  const directory = await mkdtemp(join(tmpdir(), "slotdb-rules-"));
  await writeFile(join(directory, "key"), SECRET);
  const server = await PrivateServer.start(undefined, ["--token-secret", join(directory, "key")]);
  const [admin, db] = [await server.connect(), await connect(server.address, { token: token("a") })];
  t.after(async () => {
    for (const each of [db, admin, server]) await each.close();
    await rm(directory, { recursive: true });
  });
  await admin.exec(`Class define("Note", slot("org"); slot("n"); slot("pin") hidden; uniqueIndex("org", "n")
    slot("parent") references("Note") onDelete("nil"); slot("replies") inverse("Note", "parent")
    allow("read", ${MINE}); allow("write", ${MINE})); Note make(org := "b", n := 0); nil`);
  const numbers = async () => (await collect(db.query("Note", { select: ["n"] }))).map((row) => row.n);

  const note = await db.new("Note", { org: "a", n: 1 });
  await db.transact(async () => { note.n = await note.n + 1; });
  await db.upsert("Note", { org: "a", n: 3, parent: note });
  assert.deepEqual([await note.replies.count(), await (await note.replies).count()], [1, 1]);
  await db.transact(async () => { note.n = await note.replies.count() + await (await note.replies).count(); });
  assert.deepEqual(await numbers(), [2, 3]);
  await refused(() => note.pin, Denied);
  await refused(() => db.set(note, "org", "b"), Denied);
  await note.delete();
  assert.deepEqual(await numbers(), [3]);
});
