import assert from "node:assert/strict";

import { Denied, Gap, PrivateServer, ScriptError } from "../dist/index.js";
import { collect, range, refused, scenario } from "./support.js";

const COUNT = 2500;
const SETUP = `Class define("T", slot("n"); index("n"); twice := method(2 * n)); T instances foreach(delete)
  items := list; for(i, 0, ${COUNT - 1}, items append(i); T make(n := i)); nil`;

async function shrinkWhileLooping(db) {
  const seen = [];
  for await (const item of db.root.items) {
    seen.push(item);
    if (item % 500 === 0) await db.eval("items setSize(items size - 500); nil");
  }
  return seen;
}

async function raiseWhileLooping(db) {
  const seen = [];
  for await (const row of db.query("T", { order: "n", select: ["n"] })) {
    seen.push(row.n);
    if (row.n % 100 === 0) await db.set(row["@ref"], "n", row.n + COUNT);
  }
  return seen;
}

/** Whether some connection still holds a snapshot of the latest commit. */
async function isHeld(db) {
  return db.request("release", (await db.stats()).commit).then(() => true, () => false);
}

scenario("a loop does not see its own writes, in a transaction or out of one", async ({ db }) => {
  for (const loop of [shrinkWhileLooping, raiseWhileLooping]) {
    const afterNew = () => db.transact(async () => loop(await db.new() && db));
    for (const run of [() => loop(db), () => db.transact(() => loop(db)), afterNew]) {
      await db.exec(SETUP);
      assert.deepEqual(await run(), range(0, COUNT));
      assert.ok(await db.eval("items isEmpty or T where(n >= 2500) count == 25"));
    }
  }
});

scenario("a loop releases its snapshot however it ends", async ({ db, root }) => {
  await db.exec(SETUP);
  await root.items[Symbol.asyncIterator]().next();
  assert.ok(await isHeld(db));
  assert.equal((await collect(db.query("T", { limit: 2001 }))).length, 2001);
  for await (const item of root.items) if (item === 3) break;
  await refused(async () => {
    for await (const row of db.query("T")) throw new RangeError(String(row));
  }, RangeError);
  await refused(() => db.snapshot(() => { throw new RangeError(); }), RangeError);
  await (await db.snapshot()).close();
  assert.ok(!await isHeld(db));
});

scenario("a loop across a crash goes on at its moment or throws", async ({ server, db, root }) => {
  await db.exec(SETUP);
  const seen = [];
  try {
    for await (const item of root.items) {
      if (seen.push(item) > 1) continue;
      await db.eval("items reverseInPlace; nil");
      await server.restart({ crash: true });
    }
    assert.equal(seen.length, COUNT);
  } catch (error) {
    assert.ok(error instanceof Gap && error.message.includes("moment at which it began"), error);
  }
  assert.deepEqual(seen, range(0, seen.length));
});

scenario("all of a view reads its moment", async ({ db, root }) => {
  await db.exec(SETUP);
  const live = await root.T.find({ n: 7 });
  await db.snapshot(async (view) => {
    await db.exec('Class define("T", slot("n"); twice := method(0)); items empty; T find(n := 7) n = -7');
    const row = view.proxy(live);
    assert.deepEqual([await row.n, await row.twice(), await view.root.items.size()], [7, 14, COUNT]);
    assert.equal(db.proxy(row), live);
    assert.equal(await (await (await view.root.T.where({ n: 7 })).orderBy("n")).first(), row);
    assert.equal(await (await view.root.T.instances()).max("n"), COUNT - 1);
    assert.deepEqual(await collect(db.asOf(view.moment).root.items), range(0, COUNT));
    assert.deepEqual(await view.pipeline((batch) => batch.get("items", 3)), [await view.request("get", "items", 3)]);
    assert.deepEqual(await view.summarize("T", { by: ["n"], rows: "count" }, { where: { n: 7 } }), [{ n: 7, rows: 1 }]);
    await refused(() => view.set(row, "n", 1), Denied);
    await refused(() => view.request("tasks"), /past moment/);
    await refused(() => view.watch(null, "items"), /past moment/);
  });
  assert.equal(await live.n, -7);
  await refused(() => db.asOf("10m"), TypeError);
  await refused(() => db.transact(() => db.snapshot()), TypeError);
  await refused(() => root.T.where({ n: { gt: 5 } }), /db\.query/);
});

scenario("a budget goes with the requests that its function begins", async ({ keep }) => {
  const db = await keep((await keep(PrivateServer.start(undefined, ["--budget-ms", "10"]))).connect());
  const slow = () => db.eval("n := 0; 5000000 repeat(n = n + 1); n");
  assert.equal(await db.withBudget(60_000, slow), 5_000_000);
  await refused(slow, { code: "budget" });
});

scenario("a job is not acknowledged if a call that its handler did not await fails", async ({ db, root }) => {
  const handlers = [
    [0, () => { void root.counter.fail(); }],
    [0, () => { void db.send("counter", "fail"); return db.eval("wait(0.01)"); }],
    [0, () => { void root.counter.add(1).then(() => db.eval("counter fail")).catch(() => undefined); }],
    [1, () => { void root.counter.add(1); }],
    [1, () => root.counter.fail().catch(() => undefined)],
  ];
  for (const [done, handler] of handlers) {
    await db.exec('jobs := Queue clone; jobs put("a")');
    const errors = [];
    assert.equal(await db.work(root.jobs, handler, { idleMs: 0, onError: (error) => errors.push(error) }), done);
    assert.deepEqual(errors.map((error) => error instanceof ScriptError), done ? [] : [true]);
  }
});
