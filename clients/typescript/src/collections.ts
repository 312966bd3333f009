/** Stored lists and maps. They hold no data: each call is one transaction, and a loop sees one moment. */
import { Is, check, takes } from "./arguments.js";
import { NotFound } from "./errors.js";
import { JobCalls } from "./job-calls.js";
import { Use } from "./ops.js";
import { itemsOf, sizeOf } from "./paging.js";
import { INSPECT, refuseReflection } from "./reflection.js";
import { TARGET, describe, type Session } from "./session.js";
import type { Unborn } from "./transaction.js";
import type { Dynamic } from "./types.js";
import { AS_VALUE, Float, type Destination, type HeldRef } from "./wire.js";

const SESSION = Symbol("slotdb.session"); // a private field could not be reached through the Proxy
const REMEDY = "use the collection's methods, such as at() or get(), set(), delete(), size() and toArray()";

function refuseProperty(_: object, name: string | symbol): never {
  throw new TypeError(`a stored collection has no property ${String(name)}; ${REMEDY}`);
}

/** `list[0]` and `list.length` must throw, where a plain handle would give undefined or change only itself. */
const ONLY_METHODS: ProxyHandler<object> = {
  ...refuseReflection(REMEDY),
  get: (handle, name, receiver): unknown => {
    const isKnown = typeof name === "symbol" || name === "then" || name === "toJSON" || name in handle;
    return isKnown ? Reflect.get(handle, name, receiver) : refuseProperty(handle, name);
  },
  set: refuseProperty,
  deleteProperty: refuseProperty,
};

function checkIndex(given: number | Float): number {
  const index = given instanceof Float ? given.value : given; // `snapshot` turns -0 into a Float
  check("an index", index, Is.integer);
  return index + 0;
}

abstract class Collection<Item> implements AsyncIterable<Item> {
  readonly [TARGET]: HeldRef | Unborn;
  readonly [SESSION]: Session;

  constructor(session: Session, target: HeldRef | Unborn) {
    this[SESSION] = session;
    this[TARGET] = target;
    return new Proxy<this>(this, ONLY_METHODS);
  }

  @takes(0)
  size(): Promise<number> {
    return sizeOf(this[SESSION], this[TARGET]);
  }

  [Symbol.asyncIterator](): AsyncGenerator<Item, void> {
    return itemsOf(this[SESSION], this[TARGET]) as AsyncGenerator<Item, void>;
  }

  @takes(0)
  async toArray(): Promise<Item[]> {
    const items: Item[] = [];
    for await (const item of this) items.push(item);
    return items;
  }

  [AS_VALUE](destination?: Destination): unknown {
    return this[TARGET][AS_VALUE](destination);
  }

  [INSPECT](): string {
    return `${this.constructor.name} ${describe(this[TARGET])}`;
  }

  /** Undefined if there is no such step. */
  protected async read(step: unknown): Promise<unknown> {
    try {
      return await this[SESSION].perform(["get", this, step], Use.live);
    } catch (error) {
      if (!(error instanceof NotFound)) throw error;
      await this.size(); // throws if it is the collection itself that is gone
      return undefined;
    }
  }

  protected async change(method: string, ...params: unknown[]): Promise<void> {
    await this[SESSION].raw([method, this, ...params], Use.effect);
  }

  /** Removes a step, and gives what it held. */
  protected async take(given: unknown): Promise<unknown> {
    const step = this[SESSION].snapshot(given);
    return this[SESSION].atomically(async () => {
      const value = await this.read(step);
      if (value !== undefined) await this.change("remove", step);
      return value;
    });
  }
}

/** In `at`, `set` and `delete`, a negative index counts from the end. */
export class StoredList<T = Dynamic> extends Collection<T> {
  @takes(1)
  async at(index: number): Promise<T | undefined> {
    return await this.read(checkIndex(index)) as T | undefined;
  }

  @takes(2, 2)
  async set(index: number, value: T): Promise<void> {
    await this.change("set", checkIndex(index), value);
  }

  push(...values: T[]): Promise<void> {
    return JobCalls.track(this.change("send", "appendSeq", [values]));
  }

  @takes(2, 2)
  async insert(index: number, value: T): Promise<void> {
    await this.change("send", "atInsert", [checkIndex(index), value]);
  }

  @takes(0)
  async pop(): Promise<T | undefined> {
    return await this.take(-1) as T | undefined;
  }

  @takes(0)
  async shift(): Promise<T | undefined> {
    return await this.take(0) as T | undefined;
  }

  /** Removes an item, and tells whether there was one. */
  @takes(1)
  async delete(index: number): Promise<boolean> {
    return await this.take(checkIndex(index)) !== undefined;
  }

  @takes(0)
  clear(): Promise<void> {
    return this.change("send", "removeAll");
  }
}

export class StoredMap<K = Dynamic, V = Dynamic> extends Collection<[K, V]> {
  @takes(1, 1)
  async get(key: K): Promise<V | undefined> {
    return await this.read(key) as V | undefined;
  }

  @takes(1, 1)
  async has(key: K): Promise<boolean> {
    return await this.read(key) !== undefined;
  }

  @takes(2, 2)
  set(key: K, value: V): Promise<void> {
    return this.change("set", key, value);
  }

  /** Removes a key, and tells whether it was there. */
  @takes(1, 1)
  async delete(key: K): Promise<boolean> {
    return await this.take(key) !== undefined;
  }

  @takes(0)
  clear(): Promise<void> {
    return this.change("send", "empty");
  }

  @takes(0)
  async *entries(): AsyncGenerator<[K, V], void> {
    yield* this;
  }

  @takes(0)
  async *keys(): AsyncGenerator<K, void> {
    for await (const [key] of this) yield key;
  }

  @takes(0)
  async *values(): AsyncGenerator<V, void> {
    for await (const [, value] of this) yield value;
  }

  @takes(0)
  async toMap(): Promise<Map<K, V>> {
    return new Map(await this.toArray());
  }
}
