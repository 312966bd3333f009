/** Many requests in one round trip. */
import { Is, check, checkFinished, checkOptions } from "./arguments.js";
import type { Sending } from "./link.js";
import { numericPlaces } from "./numeric-steps.js";
import { Operations } from "./operations.js";
import { Use, writes, withoutUnsetSlots, type Op } from "./ops.js";
import { checkFilter } from "./query.js";
import { PipelineScope } from "./scope.js";
import type { Session } from "./session.js";
import { AS_VALUE, ResultOf, snapshot, type Destination } from "./wire.js";

export interface PipelineOptions {
  atomic?: boolean;
  key?: string;
}

interface Request {
  op: Op;
  use: Use;
  sending: Sending;
  numericPlaces: number[];
}

function refuseAsValue(): never {
  throw new TypeError("a request of a pipeline has no result until the pipeline is sent; to compute with a result, " +
    "use transact()");
}

/** Stands for a request's result in the later requests of its atomic pipeline. */
export class Placeholder {
  readonly then: unknown;
  readonly [Symbol.toPrimitive] = refuseAsValue;
  readonly toJSON = refuseAsValue;

  constructor(private readonly index: number, private readonly owner: Pipeline, hasResult: boolean) {
    if (hasResult) this.then = refuseAsValue; // otherwise `await` would give the placeholder as if it were the result
  }

  [AS_VALUE](destination?: Destination): ResultOf {
    if (destination?.batch === this.owner) return new ResultOf(this.index);
    throw new TypeError("a request can stand for its result only inside its own atomic pipeline");
  }
}

/** Collects requests. */
export class Pipeline extends Operations<Placeholder> {
  readonly #requests: Request[] = [];
  readonly #destination: Destination;
  #ended = false;

  private constructor(session: Session, atomic: boolean) {
    super();
    this.#destination = { addresses: session.link.addresses, batch: atomic ? this : undefined };
  }

  static async run(session: Session, build: (pipeline: Pipeline) => unknown,
    options: PipelineOptions): Promise<unknown[]> {
    check("the first argument of pipeline", build, Is.function);
    const { atomic = false, key } = checkOptions("pipeline", options, { atomic: Is.boolean, key: Is.text });
    session.checkOutsideTransaction("a pipeline");
    const pipeline = new Pipeline(session, atomic);
    const scope = new PipelineScope();
    const start = (): unknown => {
      const result = build(pipeline);
      // Starts a lazy thenable while the scope is still current.
      return isPending(result) ? Promise.resolve(result) : result;
    };
    try {
      const result = atomic ? session.collect(scope, start) : start();
      // If `build` was synchronous, nothing is awaited, so these requests are sent before the caller's next ones.
      checkFinished("the function of a pipeline", isPending(result) ? await result : result);
    } finally {
      pipeline.#ended = true;
    }
    if (scope.refusal !== undefined) throw scope.refusal;
    const requests = pipeline.#requests;
    if (atomic ? requests.some(({ sending }) => sending.key !== undefined) : key !== undefined) {
      throw new TypeError("a key belongs to a whole atomic pipeline, or to one request of a pipeline that is not");
    }
    const settling = requests.filter((request) => request.numericPlaces.length > 0).map(async (request) => {
      request.op = await session.settleSteps(request.op, request.numericPlaces);
    });
    if (settling.length > 0) await Promise.all(settling);
    const ops = requests.map(({ op }) => op);
    const suspects = ops.filter((op) => session.isSuspect(op));
    if (suspects.length > 0) await (atomic ? session.vet(ops) : Promise.all(suspects.map((op) => session.vet([op]))));
    return atomic ? sendAsOne(session, requests, key) : sendEach(session, requests);
  }

  protected perform(op: Op, use: Use, sending: Sending = {}): Placeholder {
    if (this.#ended) throw new TypeError("this pipeline's function has ended; await all work on the pipeline there");
    checkFilter(op);
    const sent = withoutUnsetSlots(op);
    const request = { op: snapshot(sent, this.#destination), use, sending, numericPlaces: numericPlaces(sent) };
    return new Placeholder(this.#requests.push(request) - 1, this, use !== Use.effect);
  }
}

function isPending(result: unknown): boolean {
  return !(result instanceof Placeholder) && typeof (result as { then?: unknown } | null)?.then === "function";
}

/** Rejects with the first error, once every request has been answered. */
async function sendEach(session: Session, requests: readonly Request[]): Promise<unknown[]> {
  const replies = requests.map(({ op, use, sending }) => session.exchange.txn([op], use, sending));
  const outcomes = await Promise.allSettled(replies);
  return outcomes.map((outcome) => {
    if (outcome.status === "rejected") throw outcome.reason;
    return session.adopt(outcome.value[0]);
  });
}

async function sendAsOne(session: Session, requests: readonly Request[], key: string | undefined): Promise<unknown[]> {
  if (requests.length === 0) return [];
  const readonly = requests.some(({ use }) => use === Use.read);
  if (readonly && requests.some(({ op, use }) => writes(op) && use !== Use.read)) {
    throw new TypeError("`readonly` holds for a whole transaction, so such an atomic pipeline can only read");
  }
  const signals = new Set(requests.flatMap(({ sending }) => sending.signal ?? []));
  if (signals.size > 1) throw new TypeError("an atomic pipeline is one request, so it can have only one signal");
  const [signal] = signals;
  const results = requests.flatMap(({ use }, index) => use === Use.effect ? [] : [index]);
  const replies = await session.exchange.txn(requests.map(({ op }) => op), { results, readonly }, { key, signal });
  return replies.map((raw) => session.adopt(raw));
}
