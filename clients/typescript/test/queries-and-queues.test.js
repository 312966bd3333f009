import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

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

scenario("a handler's error is stored with its job", async ({ db, root }) => {
  await db.exec('jobs := Queue clone setMaxAttempts(2) setBackoff(0); jobs put("a")');
  const seen = [];
  const done = await db.work(root.jobs, (job) => {
    seen.push(job.error);
    throw new RangeError(`down ${job.attempts}`);
  }, { idleMs: 0, onError: () => undefined });
  assert.deepEqual([done, seen], [0, [undefined, "RangeError: down 1"]]);
  assert.equal((await db.take(await root.jobs.deadLetters())).error, "RangeError: down 2");
});

scenario("a worker that is stopped leaves no lease", async ({ db, root }) => {
  await db.exec("jobs := Queue clone; 300 repeat(n, jobs put(n))");
  const stop = new AbortController();
  const done = await db.work(root.jobs, (job) => { if (job.value === 50) stop.abort(); },
    { concurrency: 16, signal: stop.signal });
  assert.ok(done > 50 && done < 300);
  assert.deepEqual(await db.eval('jobs peek(300) map(at("attempts"))'), Array(300 - done).fill(0));
  await assert.rejects(db.work(root.jobs, () => undefined, { concurrency: 0 }), TypeError);
});

scenario("SIGTERM lets a worker finish the jobs that it does side by side", async ({ server, db }) => {
  await db.exec("jobs := Queue clone; jobs put(1); jobs put(2); finish := Promise clone");
  const program = `import { connect } from ${JSON.stringify(new URL("../dist/index.js", import.meta.url))};
    const db = await connect(${JSON.stringify(server.address)});
    process.exitCode = 10 + await db.work("jobs", () => db.eval("finish await"), { concurrency: 3 });
    await db.close();`;
  const worker = spawn(process.execPath, ["--input-type=module", "-e", program], { stdio: "inherit", timeout: 90_000 });
  const exit = once(worker, "exit");
  const untilWaiting = async (count) => {
    while (await db.eval("Scheduler unfinished size") !== count) await sleep(5);
  };
  await db.eval("yield");
  await untilWaiting(3);
  worker.kill("SIGTERM");
  await untilWaiting(2);
  await db.eval("jobs put(3); finish resolve");
  assert.deepEqual(await exit, [12, null]);
  assert.deepEqual(await db.eval('jobs peek(9) map(at("attempts"))'), [0]);
});
