import assert from "node:assert/strict";

import * as slotdb from "../dist/index.js";
import { gate, range, refused, scenario } from "./support.js";

const ENDED = /began inside a transact\(\) that has ended/;

/** Each way to reach the database. */
const uses = (db, root, items) => [
  () => db.set("counter", "value", 9),
  () => db.get("counter", "value"),
  () => db.root.counter.add(1),
  () => root.counter.add(1),
  () => { root.counter.value = 9; },
  () => items.push(9),
  () => items.pop(),
  () => db.transact(() => db.set("counter", "value", 9)),
  () => db.txn([["set", "counter", "value", 9]]),
  () => db.request("set", "counter", "value", 9),
  () => db.pipeline((batch) => batch.set("counter", "value", 9)),
];

for (const outcome of ["throws", "commits"]) {
  scenario(`work that outlives a transaction that ${outcome} is refused`, async ({ db }) => {
    await db.set(null, "items", [1]);
    const [items, end] = [await db.root.items, gate()];
    let late;
    await db.transact(async (root) => {
      late = uses(db, root, items).map((use) => end.opened.then(use));
      late.push(new Promise((resolve) => { setTimeout(() => resolve(end.opened.then(() => items.push(9)))); }));
      if (outcome === "throws") await Promise.all([...late, Promise.reject(new RangeError("one branch"))]);
    }).catch((error) => assert.ok(error instanceof RangeError));
    end.open();
    await Promise.all(late.map((use) => assert.rejects(use, ENDED)));
    assert.deepEqual(await db.eval("list(counter value, items)"), [0, [1]]);
  });
}

scenario("work of an attempt that met a conflict does not reach the next", async ({ server, db, root, keep }) => {
  const [other, second] = [await keep(server.connect()), gate()];
  let late;
  await db.transact(async (root) => {
    root.seen = await root.counter.value;
    if (late === undefined) {
      late = second.opened.then(() => db.set(null, "leak", 1));
      await other.root.counter.add(1);
    } else {
      second.open();
      await assert.rejects(late, ENDED);
    }
  });
  assert.equal(await root.seen, 1);
  await refused(() => root.leak, slotdb.NotFound);
});

scenario("a transaction's root and iterators belong to it, wherever they are used", async ({ db, root }) => {
  await db.exec('items := list(1, 2); Class define("Row", slot("n")); Row make(n := 1)');
  const handed = gate();
  const outside = handed.opened.then((action) => action());
  const escaped = {};
  await assert.rejects(db.transact(async (root) => {
    Object.assign(escaped, { root, rows: db.query("Row"), items: root.items[Symbol.asyncIterator]() });
    await escaped.items.next();
    handed.open(() => root.counter.add(1));
    assert.equal(await outside, 1);
    throw new RangeError("mine");
  }), RangeError);
  for (const action of [() => escaped.root.counter.add(1), () => escaped.rows.next(), () => escaped.items.next()]) {
    await refused(action, ENDED);
  }
  assert.equal(await root.counter.value, 0);
});

scenario("an object that is not yet committed cannot be used elsewhere", async ({ db, root }) => {
  const [made, end] = [gate(), gate()];
  const making = db.transact(async () => {
    made.open(await db.new(null, { name: "first" }));
    await end.opened;
  });
  const unborn = await made.opened;
  await refused(() => db.transact(async (root) => {
    await db.new(null, { name: "second" });
    root.kept = unborn;
  }), /only inside the transaction/);
  end.open();
  await making;
  await db.set(root, "kept", unborn);
  assert.equal(await root.kept.name, "first");
});

scenario("an assignment that fails makes the commit fail", async ({ db, root }) => {
  await db.set(root, "items", [1]);
  for (const [assign, expected] of [
    [(root) => { root.missing.value = 1; }, slotdb.NotFound],
    [(root) => { root.items[5] = 1; }, slotdb.NotFound],
    [(root) => { root.items[-1] = 1; }, /no index/],
    [(root) => { root.items[0.5] = 1; }, /no index/],
    [(root) => { root.items.length = 0; }, slotdb.BadRequest],
    [(root) => { delete root.items[0]; }, /no hole/],
    [(root) => { root.items[0] = new Set(); }, /a Set/],
    [(root) => { root.counter[Symbol()] = 1; }, /a Symbol/],
  ]) {
    await assert.rejects(db.transact((root) => {
      root.counter.value = 1;
      assign(root);
    }), expected);
  }
  assert.deepEqual(await db.eval("list(counter value, items)"), [0, [1]]);
});

scenario("a nested transaction is stored whole or not at all", async ({ db, root }) => {
  const failing = (write) => db.transact(async (root) => {
    if (write) root.counter.value = 5;
    throw new RangeError("inner");
  }).catch(() => undefined);
  await assert.rejects(db.transact(() => failing(true)), (error) => error.cause instanceof RangeError);
  const end = gate();
  let floating;
  await assert.rejects(db.transact(() => {
    floating = db.transact(async (root) => {
      root.counter.value = 5;
      await end.opened;
      root.second = 5;
    });
  }), /had not ended/);
  end.open();
  await assert.rejects(floating, ENDED);
  assert.equal(await root.counter.value, 0);
  await db.transact(async () => {
    await failing(false);
    await db.transact((root) => root.counter.add(1));
  });
  assert.equal(await root.counter.value, 1);
});

scenario("calls in a transaction take effect in their order, awaited or not", async ({ db, root }) => {
  await db.set(root, "items", [1, 2, 3]);
  const items = await root.items;
  assert.deepEqual(await db.transact((root) => Promise.all([items.shift(), items.shift(), root.items.push(4),
    items.push(5), root.items.pop(), db.copy(root, "items")])), [1, 2, undefined, undefined, 5, [3, 4]]);
});

scenario("requests in a transaction are part of it, or refused", async ({ db }) => {
  await db.exec("jobs := Queue clone");
  await db.transact(async (root) => {
    root.counter.value = 3;
    assert.equal(await db.request("get", "counter", "value"), 3);
    assert.deepEqual(await db.request("complete", "counter", "twi"), ["twice"]);
    for (const action of [() => db.request("gc"), () => db.watch("counter", "value"), () => db.changes(0).next(),
      () => db.work("jobs", () => undefined, { idleMs: 0 }), () => db.txn([]), () => db.pipeline(() => undefined)]) {
      await refused(action, /cannot be part of transact/);
    }
    await refused(() => db.send("counter", "add", [1], { signal: AbortSignal.abort() }), { name: "AbortError" });
  });
  await refused(() => db.transact(() => db.send("counter", "add", [1], { readonly: true })), slotdb.Denied);
  assert.equal(await db.root.counter.value, 3);
});

scenario("a function that would not be run is refused", async ({ db, root }) => {
  function* steps() { yield; }
  async function* asyncSteps() { yield; }
  for (const body of [steps, asyncSteps, () => steps(), async () => asyncSteps()]) {
    await refused(() => db.transact(body), /generator/);
    await refused(() => db.pipeline(body), /generator/);
  }
  await refused(() => db.transact((root) => {
    root.counter.value = 1;
    return steps();
  }), /generator/);
  assert.equal(await root.counter.value, 0);
});

scenario("a pipeline is sent when its function has ended", async ({ db, root }) => {
  const build = (fails) => async (batch) => {
    batch.send("counter", "add", [1]);
    await new Promise((resolve) => { setTimeout(resolve); });
    if (fails) throw new RangeError("mine");
    batch.send("counter", "add", [1]);
  };
  assert.deepEqual(await db.pipeline(build(false), { atomic: true }), [1, 2]);
  await assert.rejects(db.pipeline(build(true), { atomic: true }), RangeError);
  let kept, placeholder;
  await db.pipeline((batch) => { [kept, placeholder] = [batch, batch.new()]; }, { atomic: true });
  assert.throws(() => kept.set("counter", "value", 9), /has ended/);
  for (const misuse of [
    (batch) => batch.set("counter", "value", placeholder),
    (batch) => batch.set("counter", "value", batch.get("counter", "value") + 1),
    async (batch) => { await batch.get("counter", "value"); },
    (batch) => batch.send("counter", "add", [1], { readonly: true }),
    () => db.set("counter", "value", 9),
    () => { root.counter.add(1).catch(() => undefined); },
  ]) {
    await assert.rejects(db.pipeline((batch) => {
      batch.send("counter", "add", [1]);
      return misuse(batch);
    }, { atomic: true }), TypeError);
  }
  await assert.rejects(db.pipeline((batch) => batch.send("counter", "add", [1], { signal: AbortSignal.abort() }),
    { atomic: true }), { name: "AbortError" });
  assert.equal(await root.counter.value, 2);
});

scenario("a pipeline with a plain function is not overtaken", async ({ db }) => {
  for (const [value, atomic] of [[1, false], [2, true]]) {
    const sending = db.pipeline((batch) => batch.set("counter", "value", value), { atomic });
    assert.equal(await db.get("counter", "value"), value);
    await sending;
  }
});

scenario("a long transaction can assign to indexes", async ({ db, root }) => {
  await db.set(root, "items", range(0, 600));
  await db.transact(async (root) => {
    for (const index of range(0, 600)) root.items[index] = await root.items[index] + 1;
  });
  assert.deepEqual(await root.items.toArray(), range(1, 601));
});

scenario("a read does not fail for a value that the transaction has replaced", async ({ db }) => {
  await db.exec(`shape := list(1); Class define("Mean", slot("sum"); slot("half") virtual(method(sum / 2)))
    mean := Mean make(sum := "none")`);
  assert.equal(await db.transact((root) => {
    root.shape = { side: 2 };
    return root.shape.side;
  }), 2);
  assert.equal(await db.transact((root) => {
    root.mean.sum = 8;
    return root.mean.half;
  }), 4);
});
