import assert from "node:assert/strict";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { scenario } from "./support.js";

scenario("a deploy keeps data unless it is forced", async ({ db }) => {
  const directory = await mkdtemp(join(tmpdir(), "slotdb-"));
  const path = join(directory, "app.io");
  try {
    await writeFile(path, "\ufeffnames := list");
    await db.deploy(path);
    await db.eval("names append(1)");
    await assert.rejects(db.deploy(path), (error) => error.details.report.replaced[0] === "names");
    await db.deploy(path, { force: true });
    assert.equal(await db.eval("names size"), 0);
  } finally {
    await rm(directory, { recursive: true });
  }
});
