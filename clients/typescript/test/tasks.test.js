import assert from "node:assert/strict";

import { collect, scenario } from "./support.js";

scenario("tasks are found, retried and cancelled over all pages", async ({ db }) => {
  await db.exec(`broken := true; gate := Promise clone; shop := Object clone
    shop job := method(n, if(broken, Exception raise("no")); gate await)
    600 repeat(n, shop spawn(job(n))); Scheduler waitForCorosToComplete`);
  const receiver = await db.root.shop;
  assert.deepEqual((await collect(db.tasks({ receiver, argument: 7 }))).map((row) => [...row.arguments]), [[7]]);
  await db.set(null, "broken", false);
  assert.equal(await db.retryTasks({ method: "job" }), 600);
  await db.exec("Scheduler waitForCorosToComplete");
  assert.equal((await collect(db.tasks({ waitsFor: await db.root.gate }))).length, 600);
  await assert.rejects(db.cancelTasks({ method: "job", receiver: undefined }), /receiver of cancelTasks is undefined/);
  assert.equal(await db.cancelTasks({ receiver }), 600);
  await db.exec("Scheduler waitForCorosToComplete");
  assert.deepEqual(await collect(db.tasks({ method: "job" })), []);
});

scenario("whatever a handler throws is stored with its job", async ({ db, root }) => {
  const circle = {};
  circle.next = circle;
  const bare = Object.assign(Object.create(null), { code: 6 });
  for (const [thrown, text] of [[{ code: 5 }, '{"code":5}'], [bare, '{"code":6}'], [circle, "cannot be shown"]]) {
    await db.exec('jobs := Queue clone setMaxAttempts(1); jobs put("a")');
    await db.work(root.jobs, () => { throw thrown; }, { idleMs: 0, onError: () => undefined });
    assert.ok((await db.eval('jobs deadLetters take(5) at("error")')).includes(text));
  }
});
