/** The workflow of order.io, for Temporal. */
import { condition, defineSignal, proxyActivities, proxyLocalActivities, setHandler } from "@temporalio/workflow";

const remote = proxyActivities({ startToCloseTimeout: "5 minutes" });
const local = proxyLocalActivities({ startToCloseTimeout: "5 minutes" });

export async function order(number, steps) {
  let approval;
  setHandler(defineSignal("approve"), (amount) => { approval = amount; });
  let total = number;
  for (let step = 0; step < 3; step++) total = await (steps === "local" ? local : remote).addOne(total);
  await condition(() => approval !== undefined);
  return await remote.deliver(total + approval);
}
