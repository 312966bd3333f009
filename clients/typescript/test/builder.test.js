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
  assert.deepEqual([total, await screen.count(), await row["@ref"].n], [4, 4, 2]);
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
  assert.deepEqual((await db.from("Tick").orderBy("n").select("n").toArray()).map(({ n }) => n), range(6000));
});
