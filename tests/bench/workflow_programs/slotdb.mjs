/** SlotDB's worker, or its load: node slotdb.mjs ADDRESS IN_FLIGHT [SECONDS] */
import { connect } from "../../../clients/typescript/dist/index.js";
import { load } from "./load.mjs";

const [address, inFlight, seconds] = process.argv.slice(2);
const db = await connect(address);
if (seconds === undefined) {
  console.log("ready");
  await db.work("jobs", async ({ value: [order, total] }) => { await order.deliver(2 * total); },
    { concurrency: Number(inFlight) });
} else {
  await load(async (number) => {
    const order = await db.root.start(number);
    await order.approve(10);
    return await order.outcome();
  }, Number(inFlight), Number(seconds));
}
await db.close();
