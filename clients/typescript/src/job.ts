/** An item taken from a Queue. */
import { Is, check, takes } from "./arguments.js";
import { Denied } from "./errors.js";
import { Use } from "./ops.js";
import type { Session } from "./session.js";
import type { Dynamic } from "./types.js";
import { isPlainObject } from "./wire.js";

const ERROR_CHARACTERS = 2000;

/** Anything can be thrown, and `String` says nothing of a plain object, or even throws. */
function describe(error: unknown): string {
  try {
    return isPlainObject(error) ? JSON.stringify(error) : String(error);
  } catch {
    return "an error that cannot be shown as text";
  }
}

function errorText(error: unknown): string {
  // Encoding replaces half a surrogate pair, which the cut may leave.
  return new TextDecoder().decode(new TextEncoder().encode(describe(error).slice(0, ERROR_CHARACTERS)));
}

type Outcome = "ack" | "release" | "fail";

export interface Taken<T> {
  id: unknown;
  receipt: unknown;
  value: T;
  attempts: number;
  error?: string;
}

/** Each method rejects with Conflict if the lease ran out and another worker has the item. */
export class Job<T = Dynamic> {
  readonly id: unknown;
  readonly receipt: unknown;
  readonly value: T;
  readonly attempts: number;
  /** Of its last failed attempt. */
  readonly error: string | undefined;
  #outcome: Outcome | undefined;
  #underWay: Promise<unknown> | undefined;
  readonly #session: Session;
  readonly #queue: unknown;

  constructor(session: Session, queue: unknown, taken: Taken<T>) {
    ({ id: this.id, receipt: this.receipt, value: this.value, attempts: this.attempts, error: this.error } = taken);
    this.#session = session;
    this.#queue = queue;
  }

  /** For `work`: acknowledges the job, unless its handler has settled it. */
  static async finish(job: Job): Promise<void> {
    await job.#underWay;
    if (!job.settled) await job.ack();
  }

  /** For `work`: stores a handler's error. If that cannot be done, the attempt ends with its lease. */
  static async report(job: Job, error: unknown): Promise<void> {
    await job.#underWay;
    if (!job.settled) await job.fail(error).catch(() => undefined);
  }

  /** Whether the job was acknowledged, released or failed. Inside `transact`, that happens at the commit. */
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

  /** Ends this attempt, and stores the error with the item, as text. */
  @takes(1)
  async fail(error: unknown): Promise<void> {
    await this.#settle("fail", errorText(error));
  }

  @takes(1)
  async extend(leaseMs: number): Promise<void> {
    check("a lease", leaseMs, Is.period);
    await this.#send("extend", leaseMs / 1000);
  }

  async #settle(name: Outcome, ...args: unknown[]): Promise<void> {
    const { transaction } = this.#session;
    const record = (): void => { this.#outcome ??= name; };
    // Even if the request fails, the job must not be acknowledged.
    if (transaction === undefined && name !== "ack") record();
    const sent = this.#send(name, ...args).then(() => {
      if (transaction === undefined) record();
      else transaction.afterCommit.push(record);
    });
    this.#underWay = sent.catch(() => undefined);
    await sent;
  }

  async #send(name: string, ...args: unknown[]): Promise<void> {
    try {
      await this.#session.raw(["send", this.#queue, name, [this.receipt, ...args]], Use.effect);
    } catch (error) {
      if (error instanceof Denied) {
        error.message = `job ${String(this.id)} stays in its queue, whose '${name}' was denied: ${error.message}`;
      }
      throw error;
    }
  }
}
