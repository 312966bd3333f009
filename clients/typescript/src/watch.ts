/** A value and its changes. */
import { takes } from "./arguments.js";
import { equalBytes } from "./bytes.js";
import type { Subscription } from "./link.js";
import { numericPlaces } from "./numeric-steps.js";
import type { Op } from "./ops.js";
import { platform } from "./platform.js";
import { checkFilter } from "./query.js";
import type { Session } from "./session.js";
import type { Dynamic } from "./types.js";
import { pack } from "./wire.js";

/** Gives the value now, and again whenever a commit changes it. A slow reader skips to the latest. */
export class Watch<T = Dynamic> implements AsyncIterableIterator<T> {
  readonly #session: Session;
  readonly #subscription: Subscription;
  readonly #show: (raw: unknown) => unknown;
  #latest: { value: unknown } | Error | undefined;
  #unseen = false;
  #ended = false;
  readonly #readers: (() => void)[] = [];

  constructor(session: Session, given: Op, show = (raw: unknown): unknown => session.adopt(raw)) {
    session.checkOutsideTransaction("a watch");
    session.checkPresent("a watch");
    checkFilter(given);
    const op = session.snapshot(given);
    this.#session = session;
    this.#show = show;
    this.#subscription = {
      body: pack("watch", [op]),
      offer: (latest, onlyIfNew) => {
        if (onlyIfNew && this.#isLatest(latest)) return;
        this.#latest = latest;
        this.#unseen = true;
        this.#wake();
      },
      end: () => {
        this.#ended = true;
        this.#wake();
      },
    };
    const places = numericPlaces(given);
    if (places.length === 0 && !session.isSuspect(op)) session.link.subscribe(this.#subscription);
    else void this.#subscribeSettled(op, places);
  }

  /** Rejects if the watched read failed. After a failure of any but the first read, the watch goes on. */
  @takes(0)
  async next(): Promise<IteratorResult<T, undefined>> {
    while (!this.#unseen && !this.#ended) {
      await platform.carrier.after(new Promise<void>((resolve) => this.#readers.push(resolve)));
    }
    if (!this.#unseen || this.#latest === undefined) return { done: true, value: undefined };
    this.#unseen = false;
    if (this.#latest instanceof Error) throw this.#latest;
    return { done: false, value: this.#show(this.#latest.value) as T };
  }

  close(): void {
    this.#unseen = false;
    this.#session.link.unsubscribe(this.#subscription);
  }

  /** Leaving a `for await` loop closes the watch. */
  async *[Symbol.asyncIterator](): AsyncGenerator<T, undefined> {
    try {
      for (let step = await this.next(); step.done !== true; step = await this.next()) yield step.value;
      return undefined;
    } finally {
      this.close();
    }
  }

  async #subscribeSettled(op: Op, places: readonly number[]): Promise<void> {
    try {
      const settled = await this.#session.settleSteps(op, places);
      await this.#session.vet([settled]);
      this.#subscription.body = pack("watch", [settled]);
      if (!this.#ended) this.#session.link.subscribe(this.#subscription);
    } catch (error) {
      if (!this.#ended) this.#subscription.offer(error as Error);
      this.#subscription.end();
    }
  }

  #isLatest(other: { value: unknown } | Error): boolean {
    const latest = this.#latest;
    if (latest === undefined || latest instanceof Error || other instanceof Error) return false;
    return equalBytes(pack(latest.value), pack(other.value));
  }

  #wake(): void {
    for (const reader of this.#readers.splice(0)) reader();
  }
}
