/** Temporal's worker, or its load: node temporal.mjs ADDRESS IN_FLIGHT [SECONDS remote|local] */
import { randomUUID } from "node:crypto";
import { fileURLToPath } from "node:url";

import { load } from "./load.mjs";

const [address, inFlight, seconds, steps] = process.argv.slice(2);
const taskQueue = "orders";
if (seconds === undefined) {
  const { DefaultLogger, NativeConnection, Runtime, Worker } = await import("@temporalio/worker");
  Runtime.install({ logger: new DefaultLogger("ERROR") });
  const worker = await Worker.create({
    connection: await NativeConnection.connect({ address }),
    taskQueue,
    workflowsPath: fileURLToPath(new URL("temporal-order.mjs", import.meta.url)),
    activities: { addOne: async (total) => total + 1, deliver: async (total) => 2 * total },
    maxConcurrentWorkflowTaskExecutions: Number(inFlight),
    maxConcurrentActivityTaskExecutions: Number(inFlight),
  });
  console.log("ready");
  await worker.run();
} else {
  const { Client, Connection } = await import("@temporalio/client");
  const connection = await Connection.connect({ address, channelArgs: { "grpc.enable_http_proxy": 0 } });
  const client = new Client({ connection });
  await load(async (number) => {
    const order = await client.workflow.start("order", { taskQueue, workflowId: randomUUID(), args: [number, steps] });
    await order.signal("approve", 10);
    return await order.result();
  }, Number(inFlight), Number(seconds));
  await connection.close();
}
