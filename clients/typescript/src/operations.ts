/** The ops of the protocol, for a database and for a pipeline alike. */
import { Is, checkOptions, takes } from "./arguments.js";
import type { Sending } from "./link.js";
import { Use, type Op } from "./ops.js";
import { platform } from "./platform.js";
import { targetOf } from "./session.js";

/** A target is a proxy or a path, null for the root, the name of a slot of the root, or an array of steps. */
export abstract class Operations<Result> {
  protected abstract perform(op: Op, use: Use, sending?: Sending): Result;

  /** A slot, a map's key or a list's index. A List or a Map comes as a StoredList or a StoredMap. */
  @takes(2)
  get(target: unknown, step: unknown): Result {
    return this.perform(["get", targetOf(target), step], Use.live);
  }

  /** Like `get`, but a List or a Map comes whole, as a frozen copy. */
  @takes(2)
  copy(target: unknown, step: unknown): Result {
    return this.perform(["get", targetOf(target), step], Use.copy);
  }

  @takes(3, 3)
  set(target: unknown, step: unknown, value: unknown): Result {
    return this.perform(["set", targetOf(target), step, value], Use.effect);
  }

  @takes(2)
  remove(target: unknown, step: unknown): Result {
    return this.perform(["remove", targetOf(target), step], Use.effect);
  }

  /** A clone of `proto`, or an instance if that is a class. */
  @takes(2)
  new(proto: unknown = null, slots: Readonly<Record<string, unknown>> = {}): Result {
    return this.perform(["new", targetOf(proto), slots], Use.live);
  }

  /**
   * Writes the instance of the class that has these values in a unique index, or makes one, and gives it. A slot that
   * is undefined is left as it is.
   */
  @takes(2)
  upsert(target: unknown, slots: Readonly<Record<string, unknown>>): Result {
    return this.perform(["upsert", targetOf(target), slots], Use.live);
  }

  /**
   * Calls a stored method. With a `key` of your own it runs once even if this process sends it again. A `readonly`
   * call may not write, so it needs no key, costs no sync of the disk, and can go to a follower.
   */
  @takes(4)
  send(target: unknown, name: string, args: readonly unknown[] = [],
    options: { key?: string; readonly?: boolean; signal?: AbortSignal } = {}): Result {
    const { readonly, ...sending } =
      checkOptions("send", options, { key: Is.text, readonly: Is.boolean, signal: Is.signal });
    return this.perform(["send", targetOf(target), name, args], readonly ? Use.read : Use.copy, sending);
  }

  /** Runs Io source with these variables as its locals. */
  @takes(2)
  eval(source: string, variables: Readonly<Record<string, unknown>> = {}): Result {
    return this.perform(["eval", source, variables], Use.copy);
  }

  /** Runs Io source as a file in the root, so that what it defines is stored. */
  @takes(2)
  exec(source: string, label?: string): Result {
    return this.perform(["exec", source, label ?? null], Use.copy);
  }

  /** Runs an Io file as `slotdb exec` does. Unless it is forced, a file that would lose data is refused. */
  @takes(2)
  deploy(path: string, options: { force?: boolean } = {}): Result {
    const checked = checkOptions("deploy", options, { force: Is.boolean });
    const source = new TextDecoder("utf-8", { fatal: true }).decode(platform.readFile(path));
    return this.perform(["exec", source, path, { ...checked, deploy: true }], Use.copy);
  }

  /** An object's id, type and protos, and a page of its slots and items, whose `next` is null if it is the last. */
  @takes(2)
  inspect(target: unknown, options: { after?: unknown; limit?: number } = {}): Result {
    const page = checkOptions("inspect", options, { after: Is.anything, limit: Is.count });
    return this.perform(["inspect", targetOf(target), page], Use.live);
  }
}
