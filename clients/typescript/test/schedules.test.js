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
