/** Ops in and out of transactions, and the identity of proxies. */
import { checkFinished } from "./arguments.js";
import { Variable, sleep } from "./context.js";
import { Conflict, Denied, SlotDBError } from "./errors.js";
import { Derived, Exchange, withOrigins, type Moment } from "./exchange.js";
import { isSuspect, makesQuery, refuseIfBuiltIn } from "./expressions.js";
import type { Link, Sending } from "./link.js";
import { numericPlaces, settleSteps } from "./numeric-steps.js";
import { Use, writes, withoutUnsetSlots, type Op } from "./ops.js";
import { checkFilter } from "./query.js";
import { PipelineScope, Scope } from "./scope.js";
import { Strays } from "./strays.js";
import { Transaction, Unborn } from "./transaction.js";
import { Float, HeldRef, Kind, Ref, mapLeaves, snapshot } from "./wire.js";

const TRANSACT_MS = 10_000;
const LONGEST_PAUSE_MS = 100;
const PAUSE_MS_PER_RIVAL = 5; // spreads out retries, which would otherwise conflict with each other

/** The key under which a proxy holds what the protocol calls its target. */
export const TARGET = Symbol("slotdb.target");

export function targetOf(given: unknown): unknown {
  if (given === undefined) throw new TypeError("undefined is no object; for the root, use null or db.root");
  const target = (given as { [TARGET]?: unknown } | null)?.[TARGET];
  return target === undefined ? given : target;
}

export function describe(target: unknown): string {
  if (Array.isArray(target)) return target.map(describe).join(" ");
  const ref = target instanceof Unborn ? target.ref ?? "new" : target instanceof Derived ? "new" : target ?? "Lobby";
  return ref instanceof Ref ? `@${ref.id}` : String(ref as unknown);
}

type Body<T> = (scope: Scope) => T | PromiseLike<T>;

export class Session {
  readonly #current = new Variable<Scope | PipelineScope>();
  readonly #proxies = new Map<string, WeakRef<object>>();
  readonly #forget = new FinalizationRegistry<string>((name) => {
    if (this.#proxies.get(name)?.deref() === undefined) this.#proxies.delete(name);
  });
  readonly #strays = new Strays();
  #pausing = 0; // attempts that wait to begin, after a conflict

  constructor(readonly exchange: Exchange,
    private readonly makeProxy: (session: Session, ref: HeldRef | Unborn | Derived) => object) {}

  get link(): Link {
    return this.exchange.link;
  }

  /** A session on the same connection that reads that moment. It is no part of this one's transactions. */
  at(moment: Moment): Session {
    return new Session(new Exchange(this.link, moment), this.makeProxy);
  }

  checkPresent(what: string): void {
    if (this.exchange.moment === undefined) return;
    throw new TypeError(`${what} cannot read a past moment; use the connection itself`);
  }

  /** Throws, as every request does, if the running code has outlived its transaction. */
  get transaction(): Transaction | undefined {
    return this.#scope?.transaction;
  }

  get #scope(): Scope | undefined {
    const scope = this.#current.get();
    if (scope instanceof PipelineScope) return scope.refuse();
    scope?.checkOpen();
    return scope;
  }

  checkOutsideTransaction(what: string): void {
    if (this.#scope !== undefined) throw new TypeError(`${what} cannot be part of transact()`);
  }

  proxy(ref: Ref | Unborn): object {
    if (ref instanceof Unborn) return ref.proxy ??= this.makeProxy(this, ref);
    return this.#proxies.get(nameOf(ref))?.deref()
      ?? this.#remember(ref, this.makeProxy(this, new HeldRef(ref, this.link.addresses)));
  }

  snapshot<T>(value: T): T {
    return snapshot(value, { addresses: this.link.addresses, batch: this.transaction });
  }

  /** Turns a raw value into what users see. */
  adopt(raw: unknown): unknown {
    if (typeof raw !== "object" || raw === null) return raw;
    return mapLeaves(raw, (leaf) => {
      if (leaf instanceof Ref || leaf instanceof Unborn) return this.proxy(leaf);
      return leaf instanceof Float ? leaf.value : leaf;
    });
  }

  async raw(op: Op, use: Use, sending: Sending = {}): Promise<unknown> {
    return this.#start(op, use, sending);
  }

  async perform(op: Op, use: Use, sending: Sending = {}): Promise<unknown> {
    const isUsersGet = this.link.role === "call" && op[0] === "get";
    const onlyReads = this.exchange.moment !== undefined || this.link.role === "read";
    if (!isUsersGet && (!onlyReads || !(makesQuery(op) || op[0] === "get") || this.transaction !== undefined)) {
      return this.adopt(await this.#start(op, use, sending));
    }
    const query = new Derived([op[0], op[1], ...this.snapshot(op.slice(2))]);
    try {
      return this.adopt(await this.raw(query.op, use, sending));
    } catch (error) {
      if (!(error instanceof Denied) || !(makesQuery(op) || error.message.includes("a new Query"))) throw error;
    }
    // This throws if the call itself was at fault, and not its new result.
    if (!isUsersGet) await this.raw(query.op, Use.effect, sending);
    return this.makeProxy(this, query);
  }

  /** A `set` or a `remove` that was written as a statement. It cannot be awaited, so the commit reports its failure. */
  assign(op: Op): void {
    const { transaction } = this;
    if (transaction === undefined) {
      throw new TypeError(`a statement cannot be awaited; use \`await db.${op[0]}(...)\`, or do it in db.transact`);
    }
    this.#start(op, Use.effect, {}).catch((error: unknown) => { transaction.abandon(error); });
  }

  /** The role `call` may not look at collections, so its steps stay text. */
  async settleSteps(op: Op, places: readonly number[]): Promise<Op> {
    if (places.length === 0 || this.link.role === "call") return op;
    return settleSteps(op, places, (question, use) => this.raw(question, use));
  }

  /** Throws if an op of a `txn` would pass a value in place of an expression. The ops are in wire form. */
  async vet(ops: readonly Op[]): Promise<void> {
    for (const [index, op] of ops.entries()) {
      if (!this.isSuspect(op)) continue;
      const before = op[1] instanceof Ref ? [] : ops.slice(0, index); // earlier ops may make the receiver
      const read = (question: Op): Promise<unknown> => this.exchange.dryRun([...before, question], Use.copy);
      await refuseIfBuiltIn(op, read).catch((error: unknown) => {
        const failsEarlier = error instanceof SlotDBError && (error.details.op ?? Infinity) < before.length;
        if (!failsEarlier) throw error; // otherwise the `txn` itself will report the error
      });
    }
  }

  /** Whether `vet` has to ask the server. The role `call` can send no built-in method. */
  isSuspect(op: Op): boolean {
    return Array.isArray(op) && isSuspect(op) && this.link.role !== "call";
  }

  /** Runs the library's own `steps` so that no other op of the transaction, if there is one, comes between them. */
  inOneTurn<T>(changes: boolean, steps: () => Promise<T>): Promise<T> {
    const scope = this.#scope;
    if (scope === undefined || scope.holdsTurn) return steps();
    const { transaction } = scope;
    if (changes) transaction.writesBegun++;
    return transaction.schedule(changes, () => this.#current.runAsync(new Scope(transaction, scope, true), steps));
  }

  /** As `inOneTurn`. Outside a transaction, the steps run as a transaction of their own. */
  async atomically<T>(steps: () => Promise<T>): Promise<T> {
    return this.#scope === undefined ? this.transact(steps) : this.inOneTurn(true, steps);
  }

  /** Runs `action` as part of the scope's transaction, even in a callback that has lost the async context. */
  enter<T>(scope: Scope, action: () => T): T {
    if (this.#isInside(scope)) return action();
    this.#strays.claim();
    return this.#current.run(scope, action);
  }

  #isInside(scope: Scope): boolean {
    const current = this.#current.get();
    return current instanceof Scope && current.transaction === scope.transaction;
  }

  /** Gives a wrapper that keeps an iterator in the current transaction, if any, whichever code advances it. */
  confinement(): <T>(source: AsyncGenerator<T, void>) => AsyncGenerator<T, void> {
    const scope = this.#current.get();
    return (source) => scope instanceof Scope ? this.#confine(scope, source) : source;
  }

  /** Runs the function of an atomic pipeline. */
  collect(scope: PipelineScope, build: () => unknown): unknown {
    return this.#current.run(scope, build);
  }

  async transact<T>(body: Body<T>, deadlineMs?: number): Promise<T> {
    const outer = this.#scope;
    if (outer !== undefined) return this.#nest(outer, body, deadlineMs);
    const turn = this.#strays.turn();
    if (turn !== undefined) await turn;
    const started = performance.now();
    for (let attempts = 1, transaction = new Transaction(this.exchange); ; attempts++) {
      try {
        return await this.#attempt(transaction, body);
      } catch (error) {
        if (!transaction.stale) throw error;
      }
      const spentMs = Math.ceil(performance.now() - started);
      const allowedMs = Math.min(deadlineMs ?? TRANSACT_MS, transaction.deadlineMs);
      if (spentMs >= allowedMs && !transaction.guessedWrong) {
        throw new Conflict(`the transaction met a conflict in each of ${attempts} attempts in ${spentMs} ms; ` +
          "either others keep changing what it reads, or it calls a method whose result is different each time");
      }
      transaction = transaction.nextAttempt();
      const spreadMs = Math.min(this.#pausing++ * PAUSE_MS_PER_RIVAL, (allowedMs - spentMs) / 2);
      await sleep(Math.random() * Math.max(Math.min(2 ** attempts, LONGEST_PAUSE_MS), spreadMs));
      this.#pausing--;
    }
  }

  /** Throws at once if the op cannot be sent. */
  #start(written: Op, use: Use, sending: Sending): Promise<unknown> {
    const given = withoutUnsetSlots(written);
    const scope = this.#scope;
    if (scope !== undefined && sending.key !== undefined) {
      throw new TypeError("a request inside transact() cannot have a key of its own");
    }
    checkFilter(given);
    if (scope !== undefined && writes(given) && use !== Use.read) scope.transaction.writesBegun++;
    const places = numericPlaces(given);
    if (places.length === 0 && !this.isSuspect(given)) return this.#send(given, use, sending);
    const [method, target, ...params] = given;
    const unsettled: Op = withOrigins(given).length > 1 ? [method, target, ...this.snapshot(params)]
      : this.snapshot(given);
    return this.inOneTurn(writes(unsettled), async () => {
      const op = await this.settleSteps(unsettled, places);
      if (this.isSuspect(op)) await refuseIfBuiltIn(op, (question) => this.raw(question, Use.live));
      return this.#send(op, use, sending);
    });
  }

  #send(given: Op, use: Use, sending: Sending): Promise<unknown> {
    const scope = this.#scope;
    if (scope === undefined) {
      const ops = withOrigins(given);
      const options = ops.length === 1 ? use : { results: [ops.length - 1], ...use };
      const turn = this.#strays.turn();
      if (turn === undefined) return this.exchange.txn(ops, options, sending).then(lastOf);
      const sent = this.snapshot(ops);
      return turn.then(() => this.exchange.txn(sent, options, sending)).then(lastOf);
    }
    const [joined, ...later] = withOrigins(given);
    const op = this.snapshot(later.length === 0 ? joined : given);
    if (writes(op) && use !== Use.read) scope.noteWrite();
    const perform = (): Promise<unknown> => scope.transaction.perform(op, use, sending.signal);
    return scope.holdsTurn ? perform() : scope.transaction.schedule(writes(op), perform);
  }

  async *#confine<T>(scope: Scope, source: AsyncGenerator<T, void>): AsyncGenerator<T, void> {
    for (;;) {
      scope.checkOpen();
      const step = await this.enter(scope, () => source.next());
      if (step.done === true) return;
      yield step.value;
    }
  }

  async #run<T>(scope: Scope, body: Body<T>): Promise<T> {
    const start = async (): Promise<T> => {
      try {
        return await body(scope); // inside the scope, since `body` may return a path that is yet to be read
      } finally {
        if (!this.#isInside(scope)) this.#strays.claim();
      }
    };
    const result = await this.#current.runAsync(scope,
      scope.outer === undefined ? () => this.#strays.during(scope.transaction, start) : start);
    checkFinished("the function of transact", result);
    return result;
  }

  async #nest<T>(outer: Scope, body: Body<T>, deadlineMs = Infinity): Promise<T> {
    const { transaction } = outer;
    const scope = new Scope(transaction, outer);
    transaction.deadlineMs = Math.min(transaction.deadlineMs, deadlineMs);
    transaction.nestedUnderWay++;
    try {
      return await this.#run(scope, body);
    } catch (error) {
      scope.fail(error);
      throw error;
    } finally {
      transaction.nestedUnderWay--;
    }
  }

  async #attempt<T>(transaction: Transaction, body: Body<T>): Promise<T> {
    let result: T;
    try {
      result = await this.#run(new Scope(transaction), body);
    } catch (error) {
      await transaction.verify();
      throw error;
    }
    await transaction.commit();
    for (const { ref, proxy } of transaction.born) {
      if (ref !== undefined && proxy !== undefined && !this.#proxies.has(nameOf(ref))) this.#remember(ref, proxy);
    }
    return result;
  }

  #remember(ref: Ref, proxy: object): object {
    this.#proxies.set(nameOf(ref), new WeakRef(proxy));
    this.#forget.register(proxy, nameOf(ref));
    return proxy;
  }
}

function lastOf(results: unknown[]): unknown {
  return results[results.length - 1];
}

function nameOf({ portable, kind }: Ref): string {
  return `${Kind[kind]} ${portable}`;
}
