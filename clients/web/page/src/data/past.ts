/** Reads of the past. Each request has the server open that moment anew, so the many small ones of a view share one. */
import { link, read, type Op } from "./connection";
import { asOf } from "./moment";

let batch: { moment: unknown; ops: Op[]; results: Promise<unknown[]> } | undefined;

function join(op: Op): Promise<unknown> {
  const moment = asOf.peek();
  if (batch === undefined || batch.moment !== moment) {
    const ops: Op[] = [];
    const results = new Promise((resolve) => setTimeout(resolve)).then(() => {
      if (batch?.ops === ops) batch = undefined;
      return link.txn(ops, { readonly: true, asOf: moment });
    });
    batch = { moment, ops, results };
  }
  const index = batch.ops.push(op) - 1;
  return batch.results.then((results) => results[index]);
}

/** One op that fails takes its batch with it, so each is then read alone. */
export function readPast(op: Op, signal: AbortSignal): Promise<unknown> {
  const moment = asOf.peek();
  const alone = (): Promise<unknown> => read(op, { asOf: moment }, signal);
  return op[0] === "inspect" ? join(op).catch(alone) : alone();
}
