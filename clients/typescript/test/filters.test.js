import assert from "node:assert/strict";

import * as slotdb from "../dist/index.js";
import { collect, range, refused, scenario } from "./support.js";

const INVOICES = `Class define("Inv", slot("org"); slot("n"))
  list("a", "b", "b") foreach(n, org, Inv make(org := org, n := n))`;

const readers = (db) => [
  (query) => collect(db.query("Inv", query)),
  async (query) => (await db.page("Inv", query)).rows,
  async (query) => {
    for await (const rows of db.watchQuery("Inv", query)) return rows;
  },
];

scenario("every form of filter filters", async ({ db }) => {
  await db.exec(INVOICES);
  const bare = Object.create(null, { org: { value: "b", enumerable: false } });
  for (const read of readers(db)) {
    for (const where of [{ org: "b" }, bare, new Map([["org", "b"]]), [["org", "==", "b"]]]) {
      assert.deepEqual((await read({ where, order: "n", select: ["n"] })).map(({ n }) => n), [1, 2]);
    }
    assert.equal((await read({ where: undefined, limit: null, after: null })).length, 3);
    assert.equal((await read({ limit: Infinity })).length, 3);
    assert.equal((await read({ limit: 0 })).length, 0);
  }
});

scenario("what cannot filter is refused", async ({ db, root }) => {
  await db.exec(`${INVOICES}; wanted := Map with("org", "b")`);
  class Filter { get org() { return "b"; } }
  const filters = [(row) => row.org === "b", "org == 'b'", "", 0, true, null, new Filter(), new Set(["org"]),
    new Date(), Promise.resolve({ org: "b" }), Object.create({ org: "b" }), { org: undefined }, { [Symbol()]: "b" },
    new Map([["org", undefined]]), Object.assign(new Map(), { org: "b" }), Object.assign([], { org: "b" }),
    [["org", "==", undefined]], [["org", "in", [undefined]]], { org: () => true }, root.wanted, await root.wanted,
    await root.counter, root];
  const queries = [...filters.map((where) => ({ where })), { org: "b" }, { wher: undefined }, { orderBy: "n" },
    { descending: true }, { limit: -1 }, { limit: NaN }, { limit: 1.5 }, { limit: "1" }, { select: "n" },
    () => true, "org", null, [["org", "==", "b"]], new Map([["where", { org: "b" }]]), new Filter()];
  for (const read of readers(db)) {
    for (const query of queries) await refused(() => read(query), TypeError);
    for (const query of [{ where: ["org", "==", "b"] }, { where: new Map([[1, "b"]]) }, { after: "wA" }]) {
      await refused(() => read(query), slotdb.BadRequest);
    }
  }
  for (const filter of [() => true, undefined, { org: undefined }, new Filter()]) {
    await refused(() => root.Inv.where(filter), TypeError);
    await refused(() => root.Inv.find("org", filter), TypeError);
  }
});

scenario("where and find on a proxy filter, or raise", async ({ db, root }) => {
  await db.exec(INVOICES);
  for (const filter of [{ org: "b" }, new Map([["org", "b"]])]) {
    assert.equal(await (await root.Inv.where(filter)).count(), 2);
    assert.equal(await (await root.Inv.find(filter)).org, "b");
  }
  for (const args of [["org == 'b'"], [[["org", "==", "b"]]], ["org", "b"], [{ orgg: "b" }], []]) {
    await refused(async () => (await root.Inv.where(...args)).count(), slotdb.ScriptError);
    await refused(() => root.Inv.find(...args), slotdb.ScriptError);
  }
});

scenario("a query keeps the filter that it was given", async ({ db }) => {
  await db.exec(INVOICES);
  const query = { where: { org: "a" } };
  const rows = db.query("Inv", query);
  query.where.org = "b";
  assert.equal((await collect(rows)).length, 1);
});

scenario("a watched query shows every row", async ({ db, root }) => {
  await db.exec('Class define("Row", slot("n")); for(n, 0, 1499, Row make(n := n))');
  const watch = db.watchQuery("Row", { order: "n", select: ["n"] });
  assert.deepEqual((await watch.next()).value.map(({ n }) => n), range(0, 1500));
  await root.Row.make({ n: 1500 });
  assert.equal((await watch.next()).value.length, 1501);
  assert.notEqual((await db.page("Row")).next, null);
});

scenario("no option and no argument is dropped", async ({ server, db, root }) => {
  await db.exec('jobs := Queue clone; jobs put(1); items := list(1); byName := Map with("a", 1)');
  const nothing = () => undefined;
  for (const action of [
    () => slotdb.connect(server.address, { timeout: 5 }),
    () => slotdb.connect(server.address, { stale: "false" }),
    () => slotdb.connect(server.address, { password: "of nobody" }),
    () => slotdb.connect(server.address, {}, {}),
    () => server.connect({ onOutput: function* () { yield; } }),
    () => server.restart({ kill: true }),
    () => db.send("counter", "add", [1], { readOnly: true }),
    () => db.send("counter", "add", [1], new Map([["readonly", true]])),
    () => db.get("counter", "value", 0),
    () => db.set(undefined, "value", 1),
    () => db.set("counter", "value"),
    () => db.exec("counter add(1)", "label", { dryRun: true }),
    () => db.txn([["set", "counter", "value", 1]], new Map([["dryRun", true]])),
    () => db.request("txn", [], {}, {}),
    () => db.inspect("counter", { limits: 1 }),
    () => db.transact(nothing, { deadline: 1 }),
    () => db.pipeline(nothing, { atomically: true }),
    () => db.pipeline(nothing, true),
    () => db.watch("counter", "value", nothing),
    () => db.watchCall("counter", "twice", [], nothing),
    () => db.watchQuery("Inv", {}, nothing),
    () => db.changes(0, { limit: 1 }).next(),
    () => db.take("jobs", { lease: 1 }),
    () => db.take("jobs", { leaseMs: "1000" }),
    () => db.work("jobs", nothing, { idle: 0 }),
    () => db.proxy("1"),
    () => root.items.insert(0, 1, 2),
    () => root.items.pop(0),
    () => root.byName.get("b", "a default"),
  ]) await refused(action, TypeError);
  await db.request("exec", "counter add(1)", null, { dryRun: true });
  assert.deepEqual(await db.eval("list(counter value, jobs size, items)"), [0, 1, [1]]);
});

scenario("a time beyond a timer's range is a long time", async ({ server, keep }) => {
  const patient = await keep(server.connect({ timeoutMs: Infinity, deadAfterMs: Infinity }));
  assert.equal(await patient.eval("wait(0.05); 7"), 7);
});
