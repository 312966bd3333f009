import assert from "node:assert/strict";
import net from "node:net";
import { inspect } from "node:util";

import * as slotdb from "../dist/index.js";
import { collect, peer, range, scenario } from "./support.js";

scenario("values come back exactly", async ({ db, root }) => {
  const values = [null, true, 2 ** 53 - 1, 2n ** 63n - 1n, 0.5, "世界", Uint8Array.of(0, 255), new Date(-1),
    new slotdb.NanoDate(5, 999), [1, [2]], { a: { b: 1 } }, "x".repeat(3_000_000)];
  for (const value of values) {
    await db.set(root, "kept", value);
    assert.deepEqual(await db.copy(root, "kept"), value);
  }
  assert.deepEqual([...await db.eval("map", { map: new Map([[1, "a"]]) })], [[1, "a"]]);
});

scenario("paths read, call and keep identity", async ({ db, root }) => {
  assert.deepEqual(await Promise.all(range(0, 200).map(() => root.counter.add(1))), range(1, 201));
  const counter = await root.counter;
  assert.equal(await counter.value, 200);
  assert.equal(counter, await db.eval("counter"));
  assert.equal(counter, db.proxy(db.id(counter)));
  assert.equal(await (await db.new(counter, { value: 4 })).twice(), 8);
  assert.match(inspect(counter), /^Stored @\d+$/);
  assert.throws(() => { counter.value = 1; }, /await db.set/);
  await assert.rejects(db.set(root, "alias", root.counter), /await it first/);
  await assert.rejects(async () => await counter.missing, slotdb.NotFound);
  await assert.rejects(db.exec("1 +("), slotdb.ScriptSyntaxError);
  await assert.rejects(counter.fail(), (error) => error instanceof slotdb.ScriptError && error.code === "exception");
});

scenario("collections are the stored ones, and results are frozen", async ({ db, root }) => {
  await db.set(root, "shelf", { books: [{ tags: [] }], numbers: [1, 2, 3] });
  await root.shelf.books[0].tags.push("old", "thick");
  for await (const book of root.shelf.books) await book.set("read", true);
  const [shelf, numbers] = [await root.shelf, await root.shelf.numbers];
  assert.ok(shelf instanceof slotdb.StoredMap && numbers instanceof slotdb.StoredList);
  assert.deepEqual([await numbers.at(-1), await numbers.at(9), await numbers.pop(), await numbers.shift()],
    [3, undefined, 3, 1]);
  await numbers.insert(0, 7);
  await numbers.set(1, 8);
  await root.shelf.set("spare", 1);
  assert.deepEqual([await shelf.delete("spare"), await shelf.delete("spare"), await shelf.has("books")],
    [true, false, true]);
  assert.deepEqual(await collect(root.shelf.keys()), ["books", "numbers"]);
  const copy = await db.eval("shelf");
  assert.deepEqual(copy, { books: [{ tags: ["old", "thick"], read: true }], numbers: [7, 8] });
  assert.throws(() => copy.numbers.push(1), TypeError);
  assert.throws(() => { numbers[0] = 1; }, TypeError);
  await db.set(root, "big", range(0, 2500));
  assert.deepEqual(await root.big.toArray(), range(0, 2500));
});

scenario("concurrent transactions lose no update", async ({ db, root }) => {
  const bump = async (root) => { root.counter.value = await root.counter.value + 1; };
  await Promise.all(range(0, 12).map(() => db.transact(bump, { deadlineMs: 60_000 })));
  assert.equal(await root.counter.value, 12);
});

scenario("a transaction sees its own writes, and nobody else does", async ({ server, db, root, keep }) => {
  const other = await keep(server.connect());
  await db.exec("child := counter clone; moment := Date now; whole := 4.0");
  const made = await db.transact(async (root) => {
    await Promise.all([root.moment, root.whole]);
    root.counter.value = 7;
    assert.equal(await root.child.value, 7);
    assert.deepEqual(await Promise.all([root.counter.add(1), root.counter.add(1)]), [8, 9]);
    assert.equal(await other.root.counter.value, 0);
    const node = await db.new(null, { notes: [] });
    node.next = root.node = node;
    node.notes.push("not awaited");
    return node;
  });
  assert.equal(made, await root.node.next);
  assert.deepEqual([await root.counter.value, await made.notes.toArray()], [9, ["not awaited"]]);
});

const LONG_BODIES = {
  "each call takes the last result": async (root, count) => {
    for (let total = 0, round = 0; round < count; round++) total = await root.counter.add(total % 2 + 1);
    assert.equal(await root.counter.value, 2 * count - 1);
  },
  "each call goes to the last result": async (root, count) => {
    let last = await root.counter;
    for (let round = 1; round <= count; round++) assert.equal(await (last = await last.clone()).add(1), round);
  },
  "it branches on its own writes": async (root, count) => {
    for (let round = 0; round < 2 * count; round++) {
      const name = `seen${round >> 1}`;
      if (await root.counter[name].then(() => true, () => false)) await root.counter.add(1);
      root.counter[name] = true;
    }
    assert.equal(await root.counter.value, count);
  },
};

for (const [shape, body] of Object.entries(LONG_BODIES)) {
  scenario(`a long transaction sends each op only a few times if ${shape}`, async ({ server, keep }) => {
    const upstream = net.connect(server.address.slice("unix:".length));
    await keep({ close: () => upstream.destroy() });
    const sent = [];
    const { address } = await keep(peer(([, , method, params], socket, frame) => {
      if (method === "ping") upstream.pipe(socket);
      if (method === "txn" && (params[0].length > 260 || "draft" in params[1])) sent.push(params[0].length);
      upstream.write(frame);
    }));
    const db = await keep(slotdb.connect(address));
    await db.transact((root) => body(root, 200));
    const whole = sent.at(-1);
    assert.ok(whole > 400 && sent.reduce((sum, count) => sum + count) < 4 * whole, String(sent));
    assert.equal((await db.stats()).drafts, 0);
  });
}

scenario("a transaction that throws or keeps conflicting stores nothing", async ({ server, db, root, keep }) => {
  const other = await keep(server.connect());
  await assert.rejects(db.transact(async (root) => {
    await root.counter.add(1);
    throw new RangeError("mine");
  }), RangeError);
  await assert.rejects(db.transact(async (root) => {
    await root.counter.fail().catch(() => undefined);
    root.counter.value = 5;
  }), slotdb.ScriptError);
  assert.equal(await root.counter.value, 0);
  await assert.rejects(db.transact(async (root) => {
    root.copied = await root.counter.value;
    await other.root.counter.add(1);
  }, { deadlineMs: 30 }), slotdb.Conflict);
  await assert.rejects(db.get(root, "copied"), slotdb.NotFound);
});

scenario("pipelines", async ({ db, root }) => {
  const [node] = await db.pipeline((batch) => {
    const made = batch.new();
    batch.set(made, "next", made);
  }, { atomic: true });
  assert.equal(await node.next, node);
  const build = (batch) => {
    batch.send("counter", "add", [1]);
    batch.send("counter", "fail");
  };
  await assert.rejects(db.pipeline(build, { atomic: true }), slotdb.ScriptError);
  await assert.rejects(db.pipeline(build), slotdb.ScriptError);
  assert.equal(await root.counter.value, 1);
});
