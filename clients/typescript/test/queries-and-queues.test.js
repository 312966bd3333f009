import assert from "node:assert/strict";

import * as slotdb from "../dist/index.js";
import { collect, range, scenario } from "./support.js";

scenario("queries iterate by cursor", async ({ db, root }) => {
  await db.exec('Class define("Point", slot("x"); uniqueIndex("x")); for(n, 0, 2499, Point make(x := n))');
  const rows = await collect(db.query("Point", { where: [["x", ">=", 100]], order: "x", select: ["x"] }));
  assert.deepEqual(rows.map(({ x }) => x), range(100, 2500));
  assert.equal((await collect(db.query(root.Point, { limit: 1001 }))).length, 1001);
  await assert.rejects(root.Point.make({ x: 1 }), slotdb.ConstraintViolated);
});

scenario("upsert writes or makes, in a transaction too", async ({ db, root }) => {
  await db.exec('Class define("Tag", slot("name"); slot("uses") initValue(0); uniqueIndex("name"))');
  await db.upsert("Tag", { name: "a", uses: 1 });
  await db.transact(async () => {
    for (const name of "abb") {
      const tag = await db.upsert(root.Tag, { name });
      await db.set(tag, "uses", await tag.uses + 1);
    }
  });
  const rows = await collect(db.query("Tag", { select: ["uses"] }));
  assert.deepEqual(rows.map(({ uses }) => uses), [2, 2]);
});

scenario("a worker meets a failed job again, and stops when told", async ({ db, root }) => {
  await db.exec('jobs := Queue clone; jobs put("flaky")');
  const [stop, attempts, errors] = [new AbortController(), [], []];
  const done = await db.work(root.jobs, (job) => {
    attempts.push(job.attempts);
    if (job.attempts === 1) throw new Error("try again");
    stop.abort();
  }, { leaseMs: 100, signal: stop.signal, onError: (error) => errors.push(error.message) });
  assert.deepEqual([done, attempts, errors], [1, [1, 2], ["try again"]]);
  assert.equal(await db.take(root.jobs, { waitMs: 150 }), undefined);
});

scenario("a handler that would not be run acknowledges nothing", async ({ db, root }) => {
  function* steps() { yield; }
  async function* asyncSteps() { yield; }
  for (const handler of [steps, asyncSteps, () => steps(), async () => asyncSteps(), undefined, "handle"]) {
    await db.exec("jobs := Queue clone; jobs put(1)");
    await assert.rejects(db.work(root.jobs, handler, { idleMs: 0 }), TypeError);
    assert.equal(await root.jobs.size(), 1);
  }
});

scenario("a job is acknowledged exactly when its handler has ended well", async ({ db, root }) => {
  const undone = (job) => db.transact(async () => {
    await job.ack();
    throw new RangeError("undo");
  });
  for (const [handler, acknowledged, failed] of [
    [() => ({ then: (resolve) => { setTimeout(resolve); } }), 1, 0],
    [() => ({ then: (_, reject) => { setTimeout(reject); } }), 0, 1],
    [() => Promise.reject(new RangeError("mine")), 0, 1],
    [(job) => { job.ack(); }, 1, 0],
    [(job) => db.transact(() => job.ack()), 1, 0],
    [(job) => undone(job).catch(() => undefined), 1, 0],
    [undone, 0, 1],
    [(job) => job.release(), 0, 0],
  ]) {
    await db.exec("jobs := Queue clone; jobs put(1)");
    const stop = new AbortController();
    const errors = [];
    const onError = async (error) => { errors.push(await db.ping() && error); };
    const done = await db.work(root.jobs, (job) => {
      stop.abort();
      return handler(job);
    }, { signal: stop.signal, onError });
    assert.deepEqual([done, await root.jobs.size(), errors.length], [acknowledged, 1 - acknowledged, failed],
      String(handler));
  }
});
