import assert from "node:assert/strict";

import { range, scenario } from "./support.js";

const BILLS = `Class define("Payer", slot("name"))
  Class define("Bill", slot("n"); slot("payer") references("Payer"); slot("items") inverse("Item", "bill"))
  Class define("Item", slot("bill") references("Bill"); slot("qty"))
  ann := Payer make(name := "Ann")
  for(n, 0, 1099, Bill make(n := n, payer := if(n < 3, ann, nil)))
  3 repeat(qty, Item make(bill := Bill find(n := 2), qty := qty)); nil`;

scenario("a builder asks for a screen", async ({ db }) => {
  await db.exec(BILLS);
  const screen = db.from("Bill")
    .where({ any: [[["payer", "name"], "equalsAnyCase", "ANN"], ["n", "in", new Set([7, 8])]] })
    .where({ not: ["n", "==", 8] }).orderBy("-n").limit(1).offset(1)
    .select("n", { payer: ["name"], items: { select: ["qty"], order: ["-qty"], limit: 1, total: true } });
  const { rows: [row], next, total } = await screen.page({ total: true });
  assert.deepEqual([row.n, row.payer.name, row.items.rows[0].qty, row.items.total], [2, "Ann", 2, 3]);
  assert.deepEqual([total, await screen.count(), await row["@ref"].n], [4, 1, 2]);
  assert.equal((await screen.page({ after: next })).rows[0].n, 1);

  const rest = await db.from("Bill").offset(5).select("n").toArray();
  assert.deepEqual(rest.map(({ n }) => n), range(5, 1100));

  const pages = db.from("Bill").where(["n", ">", 1097]).limit(1).watch({ total: true });
  assert.equal((await pages.next()).value.total, 2);
  await db.root.Bill.make({ n: 2000 });
  assert.equal((await pages.next()).value.total, 3);
  pages.close();

  const bill = row["@ref"];
  assert.equal(await db.transact(async () => (await bill.items).count()), 3);
  assert.equal(await db.snapshot(async (past) => (await past.proxy(bill).items).count()), 3);

  await assert.rejects(db.from("Bill").where({ any: [["n", "==", undefined]] }).count(), /undefined/);
  await assert.rejects(db.from("Bill").select({ items: { where: [["qty", "==", undefined]] } }).page(), /undefined/);
  assert.throws(() => db.from("Bill").limit(undefined), /limit needs a value/);
  assert.throws(() => db.query("Bill", { total: true }), /for page and watchPage/);
});

scenario("a loop that no index orders gives every row as its pages grow", async ({ db }) => {
  await db.exec('Class define("Tick", slot("n")); 6000 repeat(n, Tick make(n := n * 7919 % 6000)); nil');
  assert.deepEqual((await db.from("Tick").orderBy("n").select("n").toArray()).map(({ n }) => n), range(0, 6000));
});

scenario("a builder drops no step", async ({ db }) => {
  await db.exec('Class define("Step", slot("n")); 10 repeat(n, Step make(n := n)); nil');
  const steps = db.from("Step");
  assert.throws(() => steps.search("a").limit(1).search("b"), /one search/);
  assert.throws(() => steps.select("n").select("m"), /one select/);
  assert.throws(() => steps.orderBy("n").orderBy("m"), /one orderBy/);
  assert.throws(() => steps.limit(1).page({ limit: 5 }), /no option limit/);
  assert.throws(() => steps.limit(1).watch({ where: [] }), /no option where/);
  assert.throws(() => steps.offset(5).offset(-1), TypeError);
  const windows = [
    [steps.limit(2).limit(5), [0, 1]], [steps.offset(3).offset(5).limit(4), [8, 9]], [steps.offset(11), []],
  ];
  for (const [query, expected] of windows) {
    assert.deepEqual((await query.select("n").toArray()).map(({ n }) => n), expected);
    assert.equal(await query.count(), expected.length);
  }
});

scenario("an upsert leaves a slot that is undefined as it is", async ({ db }) => {
  await db.exec('Class define("Guest", slot("id"); slot("city"); uniqueIndex("id")); nil');
  const guest = await db.upsert("Guest", { id: 1, city: "Oslo" });
  const unset = { id: 1, city: undefined };
  await db.upsert("Guest", unset);
  await db.root.Guest.upsert(unset);
  await db.transact((root) => root.Guest.upsert(unset));
  await db.pipeline((pipeline) => pipeline.upsert("Guest", unset));
  await db.txn([["upsert", "Guest", unset]]);
  assert.equal(await guest.city, "Oslo");
  await db.upsert("Guest", { id: 1, city: null });
  assert.equal(await guest.city, null);
});
