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
    for (const where of [{ org: "b" }, bare, new Map([["org", "b"]]), [["org", "==", "b"]],
      [["org", "in", new Set(["b", "c"])]]]) {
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
    await root.counter, root, { n: { gt: 0 } }, { n: { $in: [1] } }, { n: { ">=": 1, "<": 2 } }];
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
    await refused(() => root.Inv.find(filter), TypeError);
  }
});

/** Every way to make a call. */
const senders = (db) => [
  (...call) => db.send(...call),
  (...call) => db.transact(() => db.send(...call)),
  async (...call) => (await db.pipeline((batch) => batch.send(...call)))[0],
  async (...call) => (await db.pipeline((batch) => batch.send(...call), { atomic: true }))[0],
  async (...call) => (await db.txn([["send", ...call]]))[0],
  (...call) => db.request("send", ...call),
  async (...call) => {
    for await (const result of db.watchCall(...call)) return result;
  },
];

scenario("undefined in a filter is refused, however that is sent", async ({ db }) => {
  await db.exec(INVOICES);
  for (const send of senders(db)) {
    for (const name of ["where", "find"]) await refused(() => send("Inv", name, [{ org: undefined }]), /undefined/);
    assert.equal(await send("Inv", "find", [{ org: null }]), null);
  }
  const query = ["query", "Inv", { where: [["org", "!=", undefined]] }];
  await refused(() => db.request(...query), /undefined/);
  await refused(() => db.txn([["check", query, {}]]), /undefined/);
});

scenario("a value cannot stand for an expression", async ({ db, root }) => {
  await db.exec(`${INVOICES}; all := Inv instances; numbers := list(3, 1, 2)
    menu := Object clone do(select := method(choice, choice); where := method(place, place))`);
  for (const send of senders(db)) {
    for (const call of [["Inv", "where", [true]], ["all", "where", [null]], ["all", "select", [{ org: "b" }]],
      ["all", "map", ["n"]], ["Inv", "orderBy", ["n", { descending: true }]], ["numbers", "detect", [1]],
      [await root.numbers, "selectInPlace", [false]], ["numbers", "max", ["abs"]], ["numbers", "reduce", ["+"]]]) {
      await refused(() => send(...call), { name: "TypeError", message: /takes/ });
    }
    assert.deepEqual([await send("menu", "select", ["soup"]), await send("menu", "where", [true]),
      await send("all", "max", ["n"]), await send(["numbers", 0], "max", [7])], ["soup", true, 2, 7]);
  }
  await refused(() => db.pipeline((batch) => batch.send(batch.send("Inv", "instances"), "select", [1]),
    { atomic: true }), /expression/);
  assert.deepEqual(await root.numbers.toArray(), [3, 1, 2]);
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
