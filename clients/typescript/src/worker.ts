/** Takes a Queue's jobs, and acknowledges each when its handler has run to its end. */
import { Is, check, checkFinished, checkOptions, timerMs } from "./arguments.js";
import { Conflict } from "./errors.js";
import { JobCalls } from "./job-calls.js";
import { Job, type Taken } from "./job.js";
import { unlessAborted } from "./link.js";
import { LONG_POLL_MS, Use } from "./ops.js";
import type { Session } from "./session.js";

const LEASE_MS = 30_000;

export interface TakeOptions {
  leaseMs?: number;
  waitMs?: number;
  signal?: AbortSignal;
}

export interface WorkOptions {
  leaseMs?: number;
  /** Ends the work once the queue has been empty for this long. */
  idleMs?: number;
  /** Ends the work after the job in hand. */
  signal?: AbortSignal;
  /** Hears of a handler or call that failed, and of a lost lease. By default they go to standard error. */
  onError?: (error: unknown, job: Job) => unknown;
}

function reportJobError(error: unknown, job: Job): void {
  console.error("slotdb: job", job.id, job.settled ? "failed:" : "will be delivered again:", error);
}

export async function take<T>(session: Session, queue: unknown, options: TakeOptions): Promise<Job<T> | undefined> {
  const { leaseMs = LEASE_MS, waitMs = 0, signal } =
    checkOptions("take", options, { leaseMs: Is.period, waitMs: Is.duration, signal: Is.signal });
  const request = session.perform(["send", queue, "take", [leaseMs / 1000, waitMs / 1000]], Use.copy,
    { waitsMs: waitMs, signal });
  const taken = await unlessAborted(request, signal) as Taken<T> | null | undefined;
  return taken == null ? undefined : new Job(session, queue, taken);
}

export async function work(session: Session, queue: unknown, handler: (job: Job) => unknown,
  options: WorkOptions): Promise<number> {
  check("the handler of work", handler, Is.function);
  const { leaseMs = LEASE_MS, idleMs, signal, onError = reportJobError } = checkOptions("work", options,
    { leaseMs: Is.period, idleMs: Is.duration, signal: Is.signal, onError: Is.function });
  session.checkOutsideTransaction("work()");
  session.checkPresent("work()");
  let done = 0;
  while (signal?.aborted !== true) {
    const job = await take(session, queue, { leaseMs, waitMs: idleMs ?? LONG_POLL_MS, signal });
    if (job === undefined) {
      if (idleMs === undefined) continue;
      break;
    }
    const failure = await handle(job, handler, leaseMs);
    if (failure !== undefined) checkFinished("onError", await onError(failure.error, job));
    if (job.acknowledged) done++;
  }
  return done;
}

/** Gives the error of a handler that threw, or of a lease that was lost. */
async function handle(job: Job, handler: (job: Job) => unknown,
  leaseMs: number): Promise<{ error: unknown } | undefined> {
  const renewal = setInterval(() => {
    job.extend(leaseMs).catch((error: unknown) => {
      if (error instanceof Conflict) clearInterval(renewal); // the acknowledgement reports a lost lease
    });
  }, timerMs(leaseMs / 3));
  let result: unknown;
  try {
    result = await JobCalls.run(() => handler(job));
  } catch (error) {
    return { error };
  } finally {
    clearInterval(renewal);
  }
  // Throws and so ends the work, since every job would fail in the same way.
  checkFinished("the handler of work", result);
  try {
    await Job.finish(job);
    return undefined;
  } catch (error) {
    if (error instanceof Conflict) return { error };
    throw error;
  }
}
