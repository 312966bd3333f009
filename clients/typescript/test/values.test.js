import assert from "node:assert/strict";
import { inspect } from "node:util";

import * as slotdb from "../dist/index.js";
import { pack, unpack } from "../dist/wire.js";
import { collect, range, refused, scenario } from "./support.js";

const VALUES = [null, false, 0, -0, 2, 0.5, NaN, -Infinity, 2 ** 53, 2 ** 70, 2n ** 53n + 1n, -(2n ** 63n), "", "17",
  "\uFEFF😀\0", Uint8Array.of(255), new Date(-1), new Date(8.64e15), new slotdb.NanoDate(-5, 999_999),
  new slotdb.Decimal("-1234.50")];
const KEYS = [17, "17", -1, "-1", 1.5, 2n ** 60n + 1n, "", "__proto__", "size", "9", "10"];

function generator(seed) {
  let state = seed;
  const below = (count) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor(state / 2 ** 32 * count);
  };
  return { below, pick: (items) => items[below(items.length)] };
}

scenario("values are exact, in a transaction's checks too", async ({ db, root }) => {
  const awkward = JSON.parse('{ "__proto__": { "a": 1 }, "10": 1, "9": 2, "then": 3 }');
  for (const value of [...VALUES, VALUES, awkward]) {
    await db.set(root, "kept", value);
    await db.transact(async (root) => { root.again = await db.copy(root, "kept"); }, { deadlineMs: 0 });
    assert.deepEqual(await db.copy(root, "again"), value);
  }
});

scenario("what would change on its way is refused", async ({ db, root }) => {
  class Point { x = 1; }
  class Labelled extends Map { label = "lost"; }
  const colliding = [[1, 1n], [1, new slotdb.Float(1)], [2 ** 60, 2n ** 60n], [new Date(0), new Date(0)], [[0], [-0]]]
    .map((keys) => new Map(keys.map((key, index) => [key, index])));
  for (const value of [new Map([[undefined, 1]]), Object.assign([1], { extra: 2 }),
    { [Symbol()]: 1 }, Symbol(), "\uD83D", `${"x".repeat(300)}\uDE00`, { "\uD83D": 1 }, new Date(NaN), new Point(),
    new Labelled(), new Set([1]), Float64Array.of(1), Int8Array.of(-1), new ArrayBuffer(1), Object("text"), /x/,
    Promise.resolve(1), ...colliding]) {
    await assert.rejects(db.set(root, "kept", value), TypeError, inspect(value));
  }
  assert.throws(() => new slotdb.Float("4"), TypeError);
  for (const [ms, ns] of [[0, 1e6], [0, -1], [0, 0.5], [0.5, 0]]) {
    assert.throws(() => new slotdb.NanoDate(ms, ns), RangeError);
  }
  await refused(() => root.kept, slotdb.NotFound);
});

scenario("undefined is stored and passed as nil", async ({ db, root }) => {
  const value = { a: undefined, b: [undefined], c: new Array(1) };
  const stored = { a: null, b: [null], c: [null] };
  await db.exec("echo := method(value, value)");
  assert.deepEqual([await root.echo(undefined), await root.echo(value)], [null, stored]);
  assert.equal(await (await db.new(null, value)).a, null);
  await db.set(root, "one", undefined);
  await db.transact((inside) => { inside.two = value; });
  await db.pipeline((batch) => batch.send(["two", "b"], "append", [undefined]), { atomic: true });
  assert.deepEqual(await db.eval("list(one, two)"), [null, { ...stored, b: [null, null] }]);
  for (const target of [[undefined], [undefined, "two"], ["two", undefined]]) {
    await refused(() => db.set(target, "a", 1), slotdb.BadRequest);
  }
});

scenario("a copy that is written back keeps its whole floats", async ({ db }) => {
  const two = new slotdb.Float(2);
  const value = [two, 2, { b: 2, 10: two, 9: 2 }, new Map([[1, two], [2, 2]])];
  const copy = await db.eval("value", { value });
  assert.deepEqual(copy.slice(0, 2), [2, 2]);
  assert.deepEqual(unpack(pack(copy)), value);
});

scenario("an object of another database is no reference here", async ({ server, db, root, keep }) => {
  const foreign = await keep((await keep(slotdb.PrivateServer.start())).connect());
  const [read, made] = [await foreign.new(), await foreign.transact(() => foreign.new())];
  for (const object of [read, made]) {
    await refused(() => db.set(root, "owner", object), /another object's/);
    await refused(() => db.set(object, "value", 1), /another object's/);
  }
  await (await keep(server.connect())).set(await root.counter, "value", 1);
  assert.equal(await root.counter.value, 1);
});

scenario("a number in brackets finds its key, or is refused", async ({ db, root }) => {
  await db.exec(`byId := SortedMap with(17, "number", "18", "text", 19, "number", "19", "text")
    Names := Map clone; byName := Names clone; Tags := List clone; tags := Tags clone append("old")`);
  await db.transact((root) => {
    root.byId[17] = { name: "new number" };
    root.byId[18] = "new text";
    root.byName[17] = root.tags[0] = root.counter[17] = "x";
  });
  for (const assign of [(root) => { root.byId[19] = 1; }, (root) => { root.byId[20] = 1; },
    (root) => { delete root.byId[19]; }, (root) => root.byId[19]]) {
    await assert.rejects(db.transact(assign), /may mean the key/);
  }
  assert.deepEqual(await collect(root.byId.keys()), [17, 19, "18", "19"]);
  assert.deepEqual([await root.byId[17].name, await root.byId[18], await root.byName.get("17"), await root.tags[0],
    await root.counter[17]], ["new number", "new text", "x", "x", "x"]);
  assert.deepEqual(await db.pipeline((batch) => batch.get(root.byId[17], "name"), { atomic: true }), ["new number"]);
  assert.equal((await db.watch(root.byId[17], "name").next()).value, "new number");
  await assert.rejects(db.watch(root.byId[19], "name").next(), /may mean the key/);
  await db.transact((root) => { delete root.byId[17]; });
  await refused(() => root.byId[17], slotdb.NotFound);
});

scenario("a proxy does not pass for an empty object", async ({ db, root }) => {
  await db.exec('items := list(1); byName := Map with("a", 1)');
  const [items, byName, counter] = await Promise.all([root.items, root.byName, root.counter]);
  for (const proxy of [items, byName, counter, root, root.counter]) {
    for (const action of [() => "a" in proxy, () => ({ ...proxy }), () => Object.keys(proxy), () => [...proxy],
      () => Array.from(proxy), () => Object.hasOwn(proxy, "a"), () => Object.defineProperty(proxy, "a", { value: 1 }),
      () => { delete proxy.a; }]) {
      assert.throws(action, TypeError, String(action));
    }
  }
  for (const action of [() => items[0], () => items.length, () => { items.length = 0; }, () => byName.a,
    () => { byName[17] = 1; }, () => JSON.stringify(items), () => items.at(0.5), () => items.at("0"),
    () => items.set(NaN, 1), () => items.insert(0.5, 1), () => items.delete(), () => byName.has()]) {
    await refused(action, TypeError);
  }
  assert.match(inspect(items), /^StoredList @\d+$/);
});

scenario("a call keeps the arguments that it was given", async ({ db, root }) => {
  await db.set(root, "items", []);
  const row = {};
  await Promise.all(range(0, 3).map((n) => root.items.push(Object.assign(row, { n }))));
  assert.deepEqual(await db.copy(root, "items"), [{ n: 0 }, { n: 1 }, { n: 2 }]);
});

/** Each gives the call, and what it does to the model. A model that throws stands for a call that must. */
function listCalls({ below, pick }, model) {
  const [index, value] = [below(2 * model.length + 3) - model.length - 1, pick(VALUES)];
  const exists = index >= -model.length && index < model.length;
  const need = (holds) => assert.ok(holds);
  return [
    ["at", [index], () => model.at(index)],
    ["set", [index, value], () => { need(exists); model.splice(index, 1, value); }],
    ["insert", [index, value], () => { need(index >= 0 && index <= model.length); model.splice(index, 0, value); }],
    ["push", [value, value], () => { model.push(value, value); }],
    ["push", [value], () => { model.push(value); }],
    ["delete", [index], () => exists && model.splice(index, 1).length === 1],
    ["pop", [], () => model.pop()],
    ["shift", [], () => model.shift()],
    ["size", [], () => model.length],
    ["toArray", [], () => [...model]],
    ...below(10) === 0 ? [["clear", [], () => { model.length = 0; }]] : [],
  ];
}

function mapCalls({ below, pick }, model) {
  const [key, value] = [pick(KEYS), pick(VALUES)];
  return [
    ["set", [key, value], () => { model.set(key, value); }],
    ["get", [key], () => model.get(key)],
    ["has", [key], () => model.has(key)],
    ["size", [], () => model.size],
    ["toMap", [], () => new Map(model)],
    ...below(2) === 0 ? [["delete", [key], () => model.delete(key)]] : [],
    ...below(10) === 0 ? [["clear", [], () => model.clear()]] : [],
  ];
}

for (const [source, calls, Model] of [["list", listCalls, Array], ["SortedMap clone", mapCalls, Map]]) {
  const seed = Number(process.env.SLOTDB_SEED ?? 1);
  scenario(`a stored ${source} behaves as ${Model.name} does (SLOTDB_SEED=${seed})`, async ({ db, root }) => {
    await db.exec(`subject := ${source}`);
    const [random, model, handle] = [generator(seed), new Model(), await root.subject];
    for (let round = 0; round < 150; round++) {
      const [made, expected] = [[], []];
      const start = ([name, args]) => random.pick([handle, root.subject])[name](...args);
      for (let count = 1 + random.below(5); count > 0; count--) {
        const call = random.pick(calls(random, model));
        try {
          expected.push(call[2]());
          made.push(call);
        } catch {
          if (made.length === 0) await assert.rejects(start(call), slotdb.SlotDBError, inspect(call));
        }
      }
      const results = [];
      if (round % 2 === 0) results.push(...await db.transact(() => Promise.all(made.map(start)), { deadlineMs: 0 }));
      else for (const call of made) results.push(await start(call));
      assert.deepEqual(results, expected);
    }
  });
}
