import assert from "node:assert/strict";

import { Conflict } from "../dist/index.js";
import { collect, range, scenario } from "./support.js";

scenario("history and log iterate over all pages", async ({ db }) => {
  await Promise.all(range(0, 130).map((number) => db.set(null, "gauge", number)));
  const rows = await collect(db.history(db.root, { slot: "gauge" }));
  assert.deepEqual(rows.map((row) => row.changes[0].value), range(0, 130).reverse());
  const recent = await collect(db.log({ label: "set", since: new Date(Date.now() - 3600e3), limit: 105 }));
  assert.equal(recent.length, 105);
});

scenario("a revert is tried, refused or made", async ({ db }) => {
  await db.exec("level := 1");
  await db.set(null, "level", 2);
  const [{ commit }] = await collect(db.history("level", { limit: 1 }));
  assert.equal((await db.revert(commit, { dryRun: true })).counts.changes, 1);
  await db.revert(commit);
  assert.equal(await db.root.level, 1);
  await assert.rejects(db.revert(commit), (error) => error instanceof Conflict && error.details.conflicts.length === 1);
});
