/**
 * One attempt at an optimistic transaction.
 *
 * Writes are held back. Each result that the user's function sees becomes a `check` at its place among them, so the
 * commit succeeds only if running the whole list at once gives the same results, however they were obtained:
 *
 * - A read that no held write seems to touch is simply asked of the server. That is a guess, since a write can show
 *   through a proto or a virtual slot; if such a check fails, the next attempt is `exact` and guesses nothing.
 * - Any other read, and every call, is the last op of a dry run of the list so far. See draft.ts.
 */
import { bytesAsKey } from "./bytes.js";
import { Draft } from "./draft.js";
import { BadRequest, Conflict, ConstraintViolated, Denied, NotFound, ScriptError, SlotDBError } from "./errors.js";
import type { Exchange } from "./exchange.js";
import { Use, writes, type Op } from "./ops.js";
import { platform } from "./platform.js";
import { AS_VALUE, HeldRef, Kind, Ref, ResultOf, mapLeaves, pack, type Destination } from "./wire.js";

// The fields of an `inspect` result that a check compares.
const LASTING_FIELDS = ["type", "protos", "slots", "size", "items", "source", "value"];
const OUTDATED = [Conflict, NotFound, ScriptError, ConstraintViolated];
/** A read may fail with these only because it has not seen the held writes, as when one replaces a slot on its path. */
const MAY_BE_OF_OLD_VALUES = [BadRequest, ScriptError, ConstraintViolated];

/** An object that the transaction makes: an op's result at first, and a reference after the commit. */
export class Unborn {
  ref: HeldRef | undefined;
  proxy: object | undefined;

  constructor(readonly kind: Kind, readonly index: number, private readonly owner: Transaction) {}

  [AS_VALUE](destination?: Destination): Ref | ResultOf {
    if (this.ref !== undefined) return this.ref[AS_VALUE](destination);
    if (this.owner.ended) throw new NotFound("this object was made by a transaction that did not commit");
    if (destination?.batch === this.owner) return new ResultOf(this.index);
    throw new TypeError("this object exists only inside the transaction that makes it, until that commits");
  }
}

function placeOf(...parts: unknown[]): string {
  return bytesAsKey(pack(...parts));
}

function fieldsOf(inspection: unknown, names: readonly string[]): object {
  return Object.fromEntries(Object.entries(inspection as object).filter(([name]) => names.includes(name)));
}

export class Transaction {
  /** The attempt takes no more ops. */
  ended = false;
  /** A value that the function saw has changed, so it must run again. */
  stale = false;
  /** And that value was a guess. */
  guessedWrong = false;
  readonly born: Unborn[] = [];
  readonly afterCommit: (() => void)[] = [];
  /** The shortest time for retries that a nested `transact` asked for. */
  deadlineMs = Infinity;
  /** Calls of `transact` inside this one that have not returned. */
  nestedUnderWay = 0;
  /** Counts the ops that may write, as they are asked for. */
  writesBegun = 0;
  readonly #ops: Op[] = [];
  readonly #draft: Draft;
  readonly #proven = new Set<number>(); // ops that have succeeded in this attempt
  readonly #guesses = new Set<number>();
  readonly #written = new Set<string>(); // each (target, step), or a target if any of its steps may have changed
  #wrote = false;
  #called = false;
  #failure: SlotDBError | undefined;
  #abandoned: { reason: unknown } | undefined;
  // Caches a collection's type, so that a loop of assignments asks once.
  #lastType: { place: string; result: unknown } | undefined;
  #underWay: Promise<unknown> = Promise.resolve();
  #actionsUnderWay = 0;
  #inTurns = false;

  constructor(private readonly exchange: Exchange, private readonly exact = false) {
    this.#draft = new Draft(exchange);
  }

  get isBusy(): boolean {
    return this.#actionsUnderWay > 0;
  }

  nextAttempt(): Transaction {
    return new Transaction(this.exchange, this.exact || this.guessedWrong);
  }

  /** Reads run side by side until the first action that `changes`. From then on each waits for those before it. */
  schedule<T>(changes: boolean, action: () => Promise<T>): Promise<T> {
    this.#inTurns ||= changes;
    const result = this.#inTurns ? platform.carrier.after(this.#underWay, action) : action();
    this.#actionsUnderWay++;
    this.#underWay = Promise.allSettled([this.#underWay, result]).then(() => { this.#actionsUnderWay--; });
    return result;
  }

  /** Runs an op that is in wire form. Call it within a scheduled action. */
  async perform(op: Op, use: Use, signal?: AbortSignal): Promise<unknown> {
    if (this.#failure !== undefined) throw this.#failure;
    signal?.throwIfAborted();
    if (use === Use.type) return this.#observeType(op);
    if (writes(op) && (op[0] !== "set" || placeOf(op[1]) !== this.#lastType?.place)) this.#lastType = undefined;
    if (op[0] === "new") return this.#make(op);
    if (use !== Use.effect) return this.#observe(op, use, signal);
    this.#hold(op);
    return null;
  }

  /** The index of the check of a read, in wire form, that has just been made. */
  latestCheck(read: Op): number {
    const place = placeOf(read);
    let index = this.#ops.length - 1;
    while (this.#ops[index][0] !== "check" || placeOf(this.#ops[index][1]) !== place) index--;
    return index;
  }

  /** Reads a longer page at the place of a page's check, where it does not show the later writes. */
  async widen(index: number, op: Op, use: Use): Promise<unknown> {
    if (this.#failure !== undefined) throw this.#failure;
    const result = await this.exchange.dryRun([...this.#ops.slice(0, index + 1), op], use).catch((error: unknown) => {
      this.#fail(error, error instanceof SlotDBError && (error.details.op ?? Infinity) <= index);
      throw error;
    });
    this.#ops[index] = ["check", op, op[0] === "inspect" ? fieldsOf(result, LASTING_FIELDS) : result];
    this.#draft.replace(index, this.#ops[index]);
    return result;
  }

  /** Makes the commit throw, for a part of the work that is missing or half done. */
  abandon(reason: unknown): void {
    this.#abandoned ??= { reason };
  }

  async commit(): Promise<void> {
    await this.#quiet();
    const isUnfinished = this.nestedUnderWay > 0;
    await this.#draft.close();
    if (this.#failure !== undefined) throw this.#failure;
    if (isUnfinished) this.abandon(new TypeError("a nested transact() had not ended; await it"));
    if (this.#abandoned !== undefined) {
      await this.verify();
      throw this.#abandoned.reason;
    }
    if (this.#ops.length === 0) return;
    const wanted = this.born.map(({ index }) => index).sort((a, b) => a - b);
    const results = await this.#send({ ...Use.live, results: wanted });
    const { addresses } = this.exchange.link;
    for (const unborn of this.born) unborn.ref = new HeldRef(results[unborn.index] as Ref, addresses);
    for (const action of this.afterCommit) action();
  }

  /** After the user's function threw, finds out whether it had seen inconsistent values, and so should rerun. */
  async verify(): Promise<void> {
    this.ended = true;
    await platform.carrier.after(this.#underWay);
    await this.#draft.close();
    if (this.#ops.length === 0 || this.#failure !== undefined) return;
    await this.#send({ ...Use.effect, dryRun: true }).catch(() => undefined);
  }

  /** Waits for ops that were started and not awaited, and for those that they start in turn. */
  async #quiet(): Promise<void> {
    for (let awaited; awaited !== this.#underWay;) {
      await platform.carrier.after(awaited = this.#underWay);
      await platform.nextTask();
    }
    this.ended = true;
  }

  #hold(op: Op): void {
    // Removing an index shifts a List's later items, so it counts as a write to the whole List.
    const oneStep = op[0] === "set" || (op[0] === "remove" && typeof op[2] !== "number");
    this.#wrote = true;
    this.#written.add(oneStep ? placeOf(op[1], op[2]) : placeOf(op[1]));
    this.#ops.push(op);
  }

  /** Holds back a `new`, and gives an Unborn without asking the server. */
  #make(op: Op): Unborn {
    const unborn = new Unborn(Kind.Object, this.#ops.push(op) - 1, this);
    this.#wrote = true;
    this.born.push(unborn);
    return unborn;
  }

  async #observeType(op: Op): Promise<unknown> {
    const place = placeOf(op[1]);
    if (this.#lastType?.place === place) return this.#lastType.result;
    const result = await this.#observe(op, Use.type);
    this.#lastType = { place, result };
    return result;
  }

  async #observe(op: Op, use: Use, signal?: AbortSignal): Promise<unknown> {
    const changes = writes(op) && use !== Use.read;
    const direct = !changes && (!this.#wrote || this.#seemsUntouched(op));
    return this.#take(op, use, await this.#ask(op, use, changes, direct, signal), changes, direct);
  }

  async #ask(op: Op, use: Use, changes: boolean, direct: boolean, signal?: AbortSignal): Promise<unknown> {
    const last = direct ? 0 : this.#ops.length;
    try {
      if (direct) return (await this.exchange.txn([op], use, { signal }))[0];
      return await this.#draft.ask(this.#ops, op, use, signal);
    } catch (error) {
      if (error instanceof NotFound && !changes && (error.details.op ?? last) === last) {
        this.#record(["check", op], direct);
      } else if (direct && this.#wrote && MAY_BE_OF_OLD_VALUES.some((kind) => error instanceof kind)) {
        return await this.#ask(op, use, changes, false, signal);
      } else if (!this.#namesNoSlot(op, error) || (error.details.op ?? last) !== last) {
        this.#fail(error, !direct);
      }
      throw error;
    }
  }

  /** The role `call` is denied the `get` of an inverse, whatever the data, and then sends to it. */
  #namesNoSlot(op: Op, error: unknown): error is Denied {
    return error instanceof Denied && op[0] === "get" && this.exchange.link.role === "call";
  }

  /** Records an op and its result. `alone` means that it was tried without the ops before it. */
  #take(op: Op, use: Use, result: unknown, changes: boolean, alone: boolean): unknown {
    if (result instanceof Ref && result.kind === Kind.Method && !changes) {
      return result; // the method needs no check, since the result of calling it gets one
    }
    if (result instanceof Ref && result.kind === Kind.Query && op[0] === "get") {
      // An inverse gives a new Query at each read, so only what is asked of the Query can be checked.
      this.#wrote = true;
      const index = this.#record(op);
      return this.#nameUnborn(new Ref(0, Kind.Query), () => index);
    }
    if (op[0] === "inspect") {
      this.#record(["check", op, fieldsOf(result, use === Use.type ? ["type"] : LASTING_FIELDS)], alone);
      return result;
    }
    let index: number | undefined;
    if (changes) {
      this.#wrote = this.#called = true;
      index = this.#record(op);
      this.#record(["check", new ResultOf(index), result], alone);
    } else {
      this.#record(["check", op, result], alone);
    }
    return this.#wrote ? this.#nameUnborn(result, () => index ??= this.#record(op)) : result;
  }

  async #send(options: Record<string, unknown>): Promise<unknown[]> {
    try {
      return await this.exchange.txn(this.#ops, options);
    } catch (error) {
      this.#fail(error, true);
      throw error;
    }
  }

  /** Dooms the attempt. No `check` can assert that an op fails, so after an error it cannot commit. */
  #fail(error: unknown, blame: boolean): void {
    if (!(error instanceof SlotDBError)) return;
    this.#failure = error;
    const index = error.details.op ?? (this.#ops.length === 1 ? 0 : -1);
    if (blame && this.#proven.has(index) && OUTDATED.some((kind) => error instanceof kind)) {
      this.stale = true;
      this.guessedWrong = this.#guesses.has(index);
    }
  }

  #seemsUntouched([method, target, step]: Op): boolean {
    const unborn = (Array.isArray(target) ? target[0] : target) instanceof ResultOf;
    if (this.exact || this.#called || method !== "get" || unborn) return false;
    return !this.#written.has(placeOf(target)) && !this.#written.has(placeOf(target, step));
  }

  #record(op: Op, alone = false): number {
    const index = this.#ops.push(op) - 1;
    this.#proven.add(index);
    if (alone && this.#wrote) this.#guesses.add(index);
    return index;
  }

  /** Replaces each new object in a result, which a dry run gives the id 0, with an Unborn and an op to find it. */
  #nameUnborn(result: unknown, whole: () => number): unknown {
    return mapLeaves(result, (leaf, path) => {
      if (!(leaf instanceof Ref) || leaf.id !== 0) return leaf;
      const index = path.length === 0 ? whole()
        : this.#record(["get", [new ResultOf(whole()), ...path.slice(0, -1)], path.at(-1)]);
      const unborn = new Unborn(leaf.kind, index, this);
      this.born.push(unborn);
      return unborn;
    });
  }
}
