import assert from "node:assert/strict";

import { PrivateServer } from "../dist/index.js";
import { scenario } from "./support.js";

scenario("a test clock runs a schedule, which is then listed", async ({ keep }) => {
  const server = await keep(PrivateServer.start(undefined, ["--test-clock"]));
  const db = await keep(server.connect());
  await db.advance(new Date("2080-01-01T00:00Z"));
  await db.exec('schedule("tidy", "0 3 * * *", "Europe/Paris", list)');
  assert.deepEqual(await db.advance(3 * 86400), new Date("2080-01-04T00:00Z"));
  const { rows: [row], next } = await db.schedules({ limit: 1 });
  assert.deepEqual([row.runs, row.outcome, row.next, next], [3, "done", new Date("2080-01-04T02:00Z"), null]);
});

scenario("queues, the log's changes and tolerant pages have their own forms", async ({ keep }) => {
  const db = await keep((await keep(PrivateServer.start())).connect());
  await db.exec(`Class define("Port", slot("name"); slot("ships"); slot("tide") virtual(method(Exception raise("fog"))))
    Port make(name := "Tromsø", ships := list(1, 2, 3)); mail := Queue clone; mail put(1); nil`);
  await db.exec("other := 1");
  assert.deepEqual((await db.queues()).rows.map(({ name, depth }) => [name, depth]), [["mail", 1]]);
  const { rows: [row] } = await db.page("Port",
    { where: [["name", "mentions", "romso"]], select: ["ships", "tide"], tolerant: true, copyLimit: 2 });
  assert.match(row["@errors"].tide, /fog/);
  assert.ok(!Array.isArray(row.ships));
  const commits = [];
  for await (const commit of db.log({ class: "Port", changes: true })) commits.push(commit);
  assert.deepEqual(commits.map(({ changes }) => changes.find(({ slot }) => slot === "name").value), ["Tromsø"]);
});
