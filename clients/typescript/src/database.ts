/** A connection that reconnects by itself. */
import { Is, check, checkCount, checkFinished, checkOptions, takes } from "./arguments.js";
import { QueryBuilder, type ClassName, type InstanceOf } from "./builder.js";
import { Exchange, Moment } from "./exchange.js";
import { JobCalls } from "./job-calls.js";
import {
  commits, type HistoryOptions, type HistoryRow, type LogOptions, type LogRow, type RevertReport,
} from "./history.js";
import { type TaskFilter, type TaskRow, findTasks, steerTasks } from "./tasks.js";
import type { Job } from "./job.js";
import { Link, unlessAborted, type Sending } from "./link.js";
import { Operations } from "./operations.js";
import { LONG_POLL_MS, PAGE_SIZE, Use, reads, writes, withoutUnsetSlots, type Op } from "./ops.js";
import { queryRows } from "./paging.js";
import { Pipeline, type PipelineOptions } from "./pipeline.js";
import { makeProxy, proxyOf } from "./proxy.js";
import {
  checkFilter, filterOptions, pageFrom, queryOptions, rowsOptions, summaryOptions, type Filter, type Page, type Query,
  type Summary,
} from "./query.js";
import { Session, targetOf } from "./session.js";
import { settingsFrom, type Options } from "./settings.js";
import { Unborn } from "./transaction.js";
import type { Dynamic, QueueRow, SchedulePage, Stored } from "./types.js";
import { Watch } from "./watch.js";
import { Ref } from "./wire.js";
import { take, work, type TakeOptions, type WorkOptions } from "./worker.js";

/** These requests neither read nor change stored data, so they may bypass an open transaction. */
const ABOUT_THE_SERVER = ["ping", "stats", "help"];
const TXN_RULES = {
  readonly: Is.boolean, refs: Is.boolean, kinds: Is.boolean, dryRun: Is.boolean, results: Is.array, key: Is.text,
  asOf: Is.anything, budgetMs: Is.count,
};

export interface ChangeBatch {
  commit: number;
  changes: readonly Dynamic[];
  /** From a cluster. Keep it with `commit`, and give both to go on later. */
  timeline?: number;
}

export class Database<Root = Dynamic> extends Operations<Promise<Dynamic>> {
  readonly root: Stored<Root>;
  readonly #session: Session;

  /** Use `connect`. */
  constructor(session: Session) {
    super();
    this.#session = session;
    this.root = proxyOf(this.#session, null) as Stored<Root>;
  }

  /** The role of the user who logged in. */
  get role(): string | undefined {
    return this.#session.link.role;
  }

  /** The object with this id, or this text of `ref`. Given a proxy of another moment, the same object at this one. */
  @takes(1)
  proxy(id: number | string | Ref | object): Dynamic {
    const target = typeof id === "object" ? targetOf(id) : typeof id === "string" ? Ref.fromText(id) : id;
    const ref = target instanceof Unborn ? target.ref : target;
    if (!(ref instanceof Ref)) check("an id", id, Is.integer);
    this.#session.snapshot(ref); // throws for an object of another database
    return this.#session.proxy(ref instanceof Ref ? ref : new Ref(id as number));
  }

  /**
   * A view of the database as it is now, which the server holds until the view is closed. Given a function, it runs
   * that with the view, closes the view, and gives the function's result.
   */
  snapshot(): Promise<View<Root>>;
  snapshot<T>(body: (view: View<Root>) => T | PromiseLike<T>): Promise<T>;
  @takes(1)
  async snapshot<T>(body?: (view: View<Root>) => T | PromiseLike<T>): Promise<T | View<Root>> {
    if (body !== undefined) check("the argument of snapshot", body, Is.function);
    this.#session.checkOutsideTransaction("a snapshot");
    this.#session.checkPresent("a new snapshot");
    const view = new View<Root>(this.#session, await this.#session.exchange.hold());
    if (body === undefined) return view;
    try {
      const result = await body(view);
      checkFinished("the function of snapshot", result);
      return result;
    } finally {
      await view.close();
    }
  }

  /** A view of the database as it was at that commit or time. */
  @takes(1)
  asOf(when: number | Date): View<Root> {
    if (!(when instanceof Date)) check("a commit's number", when, Is.integer);
    return new View(this.#session, new Moment(this.#session.snapshot(when)));
  }

  /** Runs `body`, giving each long read that it begins this much time. It needs the role admin. */
  @takes(2)
  async withBudget<T>(budgetMs: number, body: () => T | PromiseLike<T>): Promise<T> {
    check("a budget", budgetMs, Is.period);
    check("the second argument of withBudget", body, Is.function);
    return this.#session.exchange.withBudget(Math.ceil(budgetMs), async () => await body());
  }

  /** A stored object's id, which stays the same for ever. */
  @takes(1)
  id(proxy: unknown): number {
    return refOf(proxy).id;
  }

  /** What `proxy` takes: the id or, for the role `call`, a text that serves only this user. */
  @takes(1)
  ref(proxy: unknown): number | string {
    return refOf(proxy).portable;
  }

  /** Sends any request of the protocol. One that writes gets an idempotency key, like all writes. */
  request(method: string, ...params: unknown[]): Promise<Dynamic> {
    return JobCalls.track(this.#request(method, params));
  }

  async #request(method: string, params: unknown[]): Promise<Dynamic> {
    while (params.length > 0 && params.at(-1) === undefined) params.pop();
    if (method === "txn") return this.txn(...params as [Op[]]);
    const op: Op = [method, ...params];
    checkFilter(op);
    const isDryRun = method === "exec" && (params[2] as { dryRun?: unknown } | null | undefined)?.dryRun === true;
    if (writes(op) ? !isDryRun : reads(op) && (this.#session.transaction ?? this.#session.exchange.hasOptions)) {
      return this.#session.perform(op, Use.copy);
    }
    if (!ABOUT_THE_SERVER.includes(method)) {
      this.#session.checkOutsideTransaction(`this ${method} request`);
      this.#session.checkPresent(`this ${method} request`);
    }
    return this.#session.adopt(await this.#session.link.request(method, params));
  }

  @takes(0)
  ping(): Promise<string> {
    return this.request("ping") as Promise<string>;
  }

  @takes(0)
  stats(): Promise<Record<string, Dynamic>> {
    return this.request("stats") as Promise<Record<string, Dynamic>>;
  }

  /** A page of the schedules. `next` is null, or the `after` of the next page. */
  @takes(1)
  schedules(options: { after?: string; limit?: number } = {}): Promise<SchedulePage> {
    return this.request("schedules", options) as Promise<SchedulePage>;
  }

  /** The queues that have been used. `omitted` says whether there are more. */
  @takes(0)
  queues(): Promise<{ rows: QueueRow[]; omitted: boolean }> {
    return this.request("queues") as Promise<{ rows: QueueRow[]; omitted: boolean }>;
  }

  /** Moves a server's test clock by so many seconds, or to a time, and runs all that comes due. Gives the time. */
  @takes(1)
  advance(amount: number | Date): Promise<Date> {
    return this.request("advance", amount) as Promise<Date>;
  }

  /** Removes the history before a commit or a time from the server's files, for good. */
  @takes(1)
  forget(before: number | Date): Promise<{ oldest: number }> {
    return this.request("forget", before) as Promise<{ oldest: number }>;
  }

  /** Runs ops and checks, in the protocol's own form, as one transaction. */
  @takes(2)
  async txn(written: readonly Op[], given: Record<string, unknown> = {}): Promise<Dynamic[]> {
    const { key, ...options } = checkOptions("txn", given, TXN_RULES);
    this.#session.checkOutsideTransaction("txn()");
    check("the ops of txn", written, Is.array);
    const ops = written.map(withoutUnsetSlots);
    ops.forEach(checkFilter);
    const hasSuspect = ops.some((op) => this.#session.isSuspect(op));
    const sent = hasSuspect ? this.#session.snapshot(ops) : ops;
    if (hasSuspect) await this.#session.vet(sent);
    const results = await this.#session.exchange.txn(sent, options, { key: key as string | undefined });
    return results.map((raw) => this.#session.adopt(raw));
  }

  /** Runs `body` as one serializable transaction, and again after a conflict, until the deadline. */
  @takes(2)
  async transact<T>(body: (root: Stored<Root>) => T | PromiseLike<T>,
    options: { deadlineMs?: number } = {}): Promise<T> {
    check("the first argument of transact", body, Is.function);
    const { deadlineMs } = checkOptions("transact", options, { deadlineMs: Is.duration });
    return this.#session.transact((scope) => body(proxyOf(this.#session, null, scope) as Stored<Root>), deadlineMs);
  }

  /** Sends the requests that `build` makes, once it ends: each as its own transaction or, with `atomic`, all as one. */
  @takes(2)
  pipeline(build: (pipeline: Pipeline) => unknown, options: PipelineOptions = {}): Promise<Dynamic[]> {
    return Pipeline.run(this.#session, build, options);
  }

  /** Starts a query of the class of this name, to be built step by step. */
  @takes(1)
  from<Name extends ClassName<Root>>(cls: Name): QueryBuilder<InstanceOf<Root[Name & keyof Root]>> {
    return new QueryBuilder(this as Database, cls, { where: [] });
  }

  /** How many instances of a class match. */
  @takes(2)
  async count(cls: unknown, filter: Filter = {}): Promise<number> {
    const op: Op = ["query", targetOf(cls), { ...filterOptions("count", filter), limit: 0, total: true }];
    return (await this.#session.raw(op, Use.copy) as { total: number }).total;
  }

  /** One page of a query. Pass its `next` as `after` for the following one. */
  @takes(2)
  async page<Row = Dynamic>(cls: unknown, query: Query = {}): Promise<Page<Row>> {
    const op: Op = ["query", targetOf(cls), queryOptions(query, PAGE_SIZE)];
    return pageFrom(await this.#session.raw(op, Use.copy), (raw) => this.#session.adopt(raw));
  }

  /** The matching instances of a class, as they were when the loop began. */
  @takes(2)
  query<Row = Dynamic>(cls: unknown, query: Query = {}): AsyncGenerator<Row, void> {
    const options = this.#session.snapshot(rowsOptions(query));
    return queryRows(this.#session, targetOf(cls), options) as AsyncGenerator<Row, void>;
  }

  /** A row for each group of the matching instances, as for `{ by: ["org"], n: "count", sum: ["sum", "price"] }`. */
  @takes(3)
  async summarize<Row = Dynamic>(cls: unknown, summary: Summary, filter: Filter = {}): Promise<Row[]> {
    const page = await this.#session.perform(["query", targetOf(cls), summaryOptions(summary, filter)], Use.copy);
    return (page as { rows: Row[] }).rows;
  }

  /** Batches of the change feed, without end. */
  @takes(2)
  async *changes(afterCommit: number, options: { signal?: AbortSignal; timeline?: number } = {}):
    AsyncGenerator<ChangeBatch, void> {
    const { signal } = checkOptions("changes", options, { signal: Is.signal, timeline: Is.integer });
    for (let commit = afterCommit, timeline = options.timeline; ;) {
      this.#session.checkOutsideTransaction("changes()");
      this.#session.checkPresent("changes()");
      const asked = { wait_ms: LONG_POLL_MS, ...(timeline === undefined ? {} : { timeline }) };
      const request = this.#session.link.request("changes", [commit, asked], { waitsMs: LONG_POLL_MS, signal });
      const batch = this.#session.adopt(await unlessAborted(request, signal)) as ChangeBatch | undefined;
      if (batch === undefined) return;
      ({ commit, timeline } = batch);
      if (batch.changes.length > 0) yield batch;
    }
  }

  /** The commits that changed an object, newest first, each with its changes and their old values. */
  @takes(2)
  history(target: unknown, options: HistoryOptions = {}): AsyncGenerator<HistoryRow, void> {
    return commits(this.#session, "history", [targetOf(target)], options);
  }

  /** The database's commits, newest first. */
  @takes(1)
  log(options: LogOptions = {}): AsyncGenerator<LogRow, void> {
    return commits(this.#session, "log", [], options);
  }

  /** The unfinished tasks that match, oldest first. */
  @takes(1)
  tasks(filter: TaskFilter & { limit?: number } = {}): AsyncGenerator<TaskRow, void> {
    return findTasks(this.#session, filter);
  }

  /** Retries the failed tasks that match, or with `all` every one. Gives their number. */
  @takes(1)
  retryTasks(filter: TaskFilter & { all?: boolean }): Promise<number> {
    return steerTasks(this, "retry", filter);
  }

  /** Cancels the tasks that match, and gives their number. `force` also ends those that are cleaning up. */
  @takes(1)
  cancelTasks(filter: TaskFilter & { all?: boolean; force?: boolean }): Promise<number> {
    return steerTasks(this, "cancel", filter);
  }

  /** Undoes a commit. A `Conflict` lists the later changes in `details.conflicts`. */
  @takes(2)
  async revert(commit: number, options: { dryRun?: boolean; skipConflicts?: boolean } = {}): Promise<RevertReport> {
    check("a commit's number", commit, Is.integer);
    const checked = checkOptions("revert", options, { dryRun: Is.boolean, skipConflicts: Is.boolean });
    return await this.request("revert", commit, checked) as RevertReport;
  }

  /** A slot's value now, and again whenever a commit changes it. */
  @takes(2)
  watch<T = Dynamic>(target: unknown, step: unknown): Watch<T> {
    return new Watch(this.#session, ["get", targetOf(target), step]);
  }

  /** Watches the result of a method that only reads. */
  @takes(3)
  watchCall<T = Dynamic>(target: unknown, name: string, args: readonly unknown[] = []): Watch<T> {
    return new Watch(this.#session, ["send", targetOf(target), name, args]);
  }

  /** Watches the rows of a query: all of them, unless it has a `limit`. */
  @takes(2)
  watchQuery<Row = Dynamic>(cls: unknown, query: Query = {}): Watch<readonly Row[]> {
    return new Watch(this.#session, ["query", targetOf(cls), rowsOptions(query)],
      (page) => this.#session.adopt((page as { rows: unknown }).rows));
  }

  /** Watches what `page` gives. */
  @takes(2)
  watchPage<Row = Dynamic>(cls: unknown, query: Query = {}): Watch<Page<Row>> {
    return new Watch(this.#session, ["query", targetOf(cls), queryOptions(query, PAGE_SIZE)],
      (page) => pageFrom(page, (raw) => this.#session.adopt(raw)));
  }

  /** A job from a Queue, or undefined if it stays empty for `waitMs`. */
  @takes(2)
  take<T = Dynamic>(queue: unknown, options: TakeOptions = {}): Promise<Job<T> | undefined> {
    return take(this.#session, targetOf(queue), options);
  }

  /** Handles a Queue's jobs, renewing each lease. Gives the number that were acknowledged. */
  @takes(3)
  work(queue: unknown, handler: (job: Job) => unknown, options: WorkOptions = {}): Promise<number> {
    return work(this.#session, targetOf(queue), handler, options);
  }

  /** Requests that are still unanswered fail, and watches end. */
  close(): Promise<void> {
    this.#session.link.close();
    return Promise.resolve();
  }

  protected perform(op: Op, use: Use, sending?: Sending): Promise<unknown> {
    return this.#session.perform(op, use, sending);
  }
}

/** One moment of a database, over the same connection. Its proxies, queries and calls all read that moment. */
export class View<Root = Dynamic> extends Database<Root> {
  readonly #moment: Moment;

  /** Use `snapshot` or `asOf`. */
  constructor(present: Session, moment: Moment) {
    super(present.at(moment));
    this.#moment = moment;
  }

  /** The commit's number, or the time that `asOf` was given. */
  get moment(): number | Date {
    return this.#moment.when;
  }

  /** Releases the snapshot, and leaves the connection open. */
  override close(): Promise<void> {
    this.#moment.release();
    return Promise.resolve();
  }
}

/** Connects to `address`, by default $SLOTDB_ADDRESS or 127.0.0.1:7568. `Root` describes the root's slots. */
export async function connect<Root = Dynamic>(address?: string | readonly string[],
  options: Options = {}, ...surplus: never[]): Promise<Database<Root>> {
  checkCount("connect", [address, options, ...surplus], 2);
  const link = new Link(settingsFrom(address, options));
  await link.open();
  return new Database(new Session(new Exchange(link), makeProxy));
}

function refOf(proxy: unknown): Ref {
  const target = targetOf(proxy);
  const ref = target instanceof Unborn ? target.ref : target;
  if (!(ref instanceof Ref)) throw new TypeError("only an object that has been read or committed has an id");
  return ref;
}
