/** Takes a Queue's jobs, and acknowledges each when its handler has run to its end. */
import { Is, check, checkFinished, checkOptions, timerMs } from "./arguments.js";
import { Conflict } from "./errors.js";
import { JobCalls } from "./job-calls.js";
import { Job, type Taken } from "./job.js";
import { unlessAborted, type Sending } from "./link.js";
import { LONG_POLL_MS, Use } from "./ops.js";
import { platform } from "./platform.js";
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
  /** How many jobs are handled at once; by default 1. */
  concurrency?: number;
  /** Ends the work after the jobs in hand. */
  signal?: AbortSignal;
  /** Whether SIGTERM does that too; by default true. */
  sigterm?: boolean;
  /** Hears of a handler or call that failed, and of a lost lease. By default they go to standard error. */
  onError?: (error: unknown, job: Job) => unknown;
}

function reportJobError(error: unknown, job: Job): void {
  console.error("slotdb: attempt", job.attempts, "at job", job.id, "failed:", error);
}

export async function take<T>(session: Session, queue: unknown, options: TakeOptions): Promise<Job<T> | undefined> {
  const { leaseMs = LEASE_MS, waitMs = 0, signal } =
    checkOptions("take", options, { leaseMs: Is.period, waitMs: Is.duration, signal: Is.signal });
  return takeJob(session, queue, leaseMs, { waitsMs: waitMs, signal });
}

async function takeJob<T>(session: Session, queue: unknown, leaseMs: number,
  sending: Sending & { waitsMs: number }): Promise<Job<T> | undefined> {
  const request = session.perform(["send", queue, "take", [leaseMs / 1000, sending.waitsMs / 1000]], Use.copy, sending);
  const taken = await unlessAborted(request, sending.signal) as Taken<T> | null | undefined;
  return taken == null ? undefined : new Job(session, queue, taken);
}

export async function work(session: Session, queue: unknown, handler: (job: Job) => unknown,
  options: WorkOptions): Promise<number> {
  check("the handler of work", handler, Is.function);
  const { leaseMs = LEASE_MS, idleMs, concurrency = 1, signal, sigterm = true, onError = reportJobError } =
    checkOptions("work", options, {
      leaseMs: Is.period, idleMs: Is.duration, concurrency: Is.positive, signal: Is.signal, sigterm: Is.boolean,
      onError: Is.function,
    });
  session.checkOutsideTransaction("work()");
  session.checkPresent("work()");
  let done = 0;

  /** Takes a job, does it, and takes the next. A job that is leased just as the work stops is still done. */
  async function lane(stopping: AbortSignal): Promise<void> {
    const sending = { waitsMs: idleMs ?? LONG_POLL_MS, signal: stopping, awaitsAnswer: true };
    while (!stopping.aborted) {
      const job = await takeJob(session, queue, leaseMs, sending);
      if (job === undefined) {
        if (idleMs === undefined) continue;
        break;
      }
      const failure = await handle(job, handler, leaseMs);
      if (failure !== undefined) checkFinished("onError", await onError(failure.error, job));
      if (job.acknowledged) done++;
    }
  }

  // Each lane has a signal of its own, since Node warns of a leak when one signal has many listeners.
  const lanes = Array.from({ length: concurrency }, () => new AbortController());
  const stop = (): void => { for (const each of lanes) each.abort(); };
  const ignoreTermination = sigterm ? platform.onTermination(stop) : undefined;
  signal?.addEventListener("abort", stop);
  if (signal?.aborted) stop();
  const errors: unknown[] = [];
  await Promise.all(lanes.map((each) => lane(each.signal).catch((error: unknown) => {
    errors.push(error);
    stop();
  })));
  signal?.removeEventListener("abort", stop);
  ignoreTermination?.();
  if (errors.length > 0) throw errors[0];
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
    await Job.report(job, error);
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
