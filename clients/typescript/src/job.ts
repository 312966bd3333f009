/** An item taken from a Queue. */
import { Is, check, takes } from "./arguments.js";
import { Use } from "./ops.js";
import type { Session } from "./session.js";
import type { Dynamic } from "./types.js";

export interface Taken<T> {
  id: unknown;
  receipt: unknown;
  value: T;
  attempts: number;
}

/** Each method rejects with Conflict if the lease ran out and another worker has the item. */
export class Job<T = Dynamic> {
  readonly id: unknown;
  readonly receipt: unknown;
  readonly value: T;
  readonly attempts: number;
  #outcome: "ack" | "release" | undefined;
  #underWay: Promise<unknown> | undefined;
  readonly #session: Session;
  readonly #queue: unknown;

  constructor(session: Session, queue: unknown, taken: Taken<T>) {
    ({ id: this.id, receipt: this.receipt, value: this.value, attempts: this.attempts } = taken);
    this.#session = session;
    this.#queue = queue;
  }

  /** For `work`: acknowledges the job, unless its handler has settled it. */
  static async finish(job: Job): Promise<void> {
    await job.#underWay;
    if (!job.settled) await job.ack();
  }

  /** Whether the job was acknowledged or released. Inside `transact`, that happens at the commit. */
  get settled(): boolean {
    return this.#outcome !== undefined;
  }

  get acknowledged(): boolean {
    return this.#outcome === "ack";
  }

  @takes(0)
  async ack(): Promise<void> {
    await this.#settle("ack");
  }

  @takes(0)
  async release(): Promise<void> {
    await this.#settle("release");
  }

  @takes(1)
  async extend(leaseMs: number): Promise<void> {
    check("a lease", leaseMs, Is.period);
    await this.#send("extend", leaseMs / 1000);
  }

  async #settle(name: "ack" | "release"): Promise<void> {
    const { transaction } = this.#session;
    const record = (): void => { this.#outcome ??= name; };
    // Even if the release fails, the job must not be acknowledged.
    if (transaction === undefined && name === "release") record();
    const sent = this.#send(name).then(() => {
      if (transaction === undefined) record();
      else transaction.afterCommit.push(record);
    });
    this.#underWay = sent.catch(() => undefined);
    await sent;
  }

  async #send(name: string, ...args: unknown[]): Promise<void> {
    await this.#session.raw(["send", this.#queue, name, [this.receipt, ...args]], Use.effect);
  }
}
