/** Stored objects, and paths from them. A property extends the path; awaiting reads it, and calling sends. */
import { StoredList, StoredMap } from "./collections.js";
import { Derived } from "./exchange.js";
import { JobCalls } from "./job-calls.js";
import { stepFrom } from "./numeric-steps.js";
import { Use } from "./ops.js";
import { itemsOf } from "./paging.js";
import { INSPECT, refuseReflection } from "./reflection.js";
import type { Scope } from "./scope.js";
import { TARGET, describe, type Session } from "./session.js";
import { Unborn } from "./transaction.js";
import { AS_VALUE, HeldRef, Kind, type Destination } from "./wire.js";

type Target = HeldRef | Unborn | Derived | null | unknown[];

const COLLECTION_METHODS = new Set(["size", "toArray", "at", "set", "push", "insert", "pop", "shift", "delete", "clear",
  "get", "has", "toMap"]);
const MAP_ITERATORS = new Set(["entries", "keys", "values"]);
const NO_REFLECTION = refuseReflection("await a slot, or use db.inspect() or db.copy()");

/** The prototype of a stored object's proxy, so that the proxy is not mistaken for an empty plain object. */
const STORED_OBJECT = Object.freeze({});

export function makeProxy(session: Session, ref: HeldRef | Unborn | Derived): object {
  if (ref instanceof Derived) return proxyOf(session, ref);
  if (ref.kind === Kind.List) return new StoredList(session, ref);
  return ref.kind === Kind.Map ? new StoredMap(session, ref) : proxyOf(session, ref);
}

/** Splits a path into the target before its last step, and that step. */
function split(path: unknown[]): [Target, unknown] {
  const before = path.slice(0, -1);
  const [first] = before;
  const isObject = first instanceof HeldRef || first instanceof Unborn || first instanceof Derived;
  return [isObject && before.length === 1 ? first : before.length === 0 ? null : before, path.at(-1)];
}

function read(session: Session, path: unknown[]): Promise<unknown> {
  return session.perform(["get", ...split(path)], Use.live);
}

/** Names that lists and maps have in JavaScript mean the same whether or not the path was awaited first. */
async function callOrSend(session: Session, receiver: Target, name: string, given: unknown[]): Promise<unknown> {
  const send = (args: unknown[]): Promise<unknown> => session.perform(["send", receiver, name, args], Use.copy);
  const native = COLLECTION_METHODS.has(name) || MAP_ITERATORS.has(name);
  if (!native || !Array.isArray(receiver) || session.link.role === "call") return send(given);
  const args = session.snapshot(given);
  return session.inOneTurn(true, async () => {
    const found = await read(session, receiver);
    const isCollection = found instanceof StoredList || found instanceof StoredMap;
    const method: unknown = isCollection ? Reflect.get(Object.getPrototypeOf(found) as object, name) : null;
    return typeof method === "function" ? Reflect.apply(method, found, args) as unknown : send(args);
  });
}

function call(session: Session, path: unknown[], args: unknown[]): Promise<unknown> {
  const [receiver, step] = split(path);
  const name = String(step);
  const result = JobCalls.track(callOrSend(session, receiver, name, args));
  if (!MAP_ITERATORS.has(name)) return result;
  async function* iterate(): AsyncGenerator<unknown, void> {
    yield* await result as AsyncIterable<unknown>;
  }
  const confine = session.confinement();
  return Object.assign(result, { [Symbol.asyncIterator]: () => confine(iterate()) });
}

/** With a `scope`, all use of the proxy and its paths is part of that transaction, whichever code uses them. */
export function proxyOf(session: Session, target: Target, scope?: Scope): object {
  const isPath = Array.isArray(target);
  const show = (): string => `${isPath ? "Path" : "Stored"} ${describe(target)}`;
  const within = <T>(action: () => T): T => scope === undefined ? action() : session.enter(scope, action);
  const assign = (method: string, name: string | symbol, ...value: unknown[]): boolean => {
    const step = typeof name === "symbol" || target === null ? name : stepFrom(name);
    within(() => { session.assign([method, target, step, ...value]); });
    return true;
  };
  const asValue = (destination?: Destination): unknown => {
    if (isPath) throw new TypeError(`${show()} has not been read; await it first`);
    if (target === null) throw new TypeError("the root cannot be passed as a value; read its slot Lobby and pass that");
    return target[AS_VALUE](destination);
  };
  const then = (...handlers: []): unknown => within(() => read(session, target as unknown[])).then(...handlers);
  const special = (name: string | symbol): unknown => {
    switch (name) {
      case TARGET: return target;
      case AS_VALUE: return asValue;
      case Symbol.asyncIterator: return () => within(() => itemsOf(session, target));
      case Symbol.toPrimitive: case "toJSON": return isPath ? asValue : show;
      case "then": return isPath ? then : undefined;
      default: return undefined;
    }
  };
  const blank = isPath ? () => undefined : Object.create(STORED_OBJECT) as object;
  return new Proxy(Object.assign(blank, { [INSPECT]: show }), {
    ...NO_REFLECTION,
    get: (_, name) => {
      if (typeof name === "symbol" || name === "then" || name === "toJSON") return special(name);
      if (target === null) return proxyOf(session, [name], scope);
      return proxyOf(session, isPath ? [...target, stepFrom(name)] : [target, stepFrom(name)], scope);
    },
    set: (_, name, value) => assign("set", name, value),
    deleteProperty: (_, name) => assign("remove", name),
    apply: (_, __, args) => within(() => call(session, target as unknown[], args)),
  });
}
