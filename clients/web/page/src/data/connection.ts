/** The page's one connection, through the WebSocket of the `slotdb web` that served it. Values stay in wire form. */
import "slotdb/browser";

import { signal } from "@preact/signals";
import { Link, type Sending } from "slotdb/link";
import type { Op } from "slotdb/ops";
import { settingsFrom } from "slotdb/settings";

import { asOf } from "./moment";

export type { Op };

/** Collections come as references, which say whether they lead to a List, a Map or a method. */
export const SHALLOW = { refs: true, kinds: true } as const;

/** A further connection, for requests that would hold up the page's others. It opens when it is first used. */
export function newLink(): Link {
  return new Link(settingsFrom(`ws://${location.host}/ws${location.search}`, { retryForMs: 4000, deadAfterMs: 9000 }));
}

export const link = newLink();

/** Why there is no connection, or undefined while there is one. */
export const outage = signal<string>();
/** Counts the connections that were made. What is not watched is read again when this changes. */
export const connections = signal(0);

link.onStatus = (failure) => {
  outage.value = failure?.message;
  if (failure === undefined) connections.value++;
};

/** Any request of the protocol, about the present. For ops, use `read` and `write`. */
export function request<T>(method: string, params: unknown[] = [], sending?: Sending): Promise<T> {
  return link.request(method, params, sending) as Promise<T>;
}

/** One op that only reads, at the page's moment. `options` are those of `txn`. */
export async function read<T>(op: Op, options: object = {}, signal?: AbortSignal): Promise<T> {
  const [result] = await link.txn([op], { readonly: true, asOf: asOf.peek(), ...options }, { signal });
  return result as T;
}

/** Gives `look` an `asOf` for several reads: the page's moment, or else a snapshot of the present. */
export async function atOneMoment<T>(look: (moment: unknown) => Promise<T>): Promise<T> {
  const moment = asOf.peek();
  return moment === undefined ? withSnapshot(look) : look(moment);
}

export async function withSnapshot<T>(look: (commit: number) => Promise<T>): Promise<T> {
  const [commit, release] = await link.snapshot();
  try {
    return await look(commit);
  } finally {
    release();
  }
}

/** Ops and checks as one transaction, which takes effect once even if the connection is lost meanwhile. */
export function write(ops: readonly Op[], options: object = {}, sending?: Sending): Promise<unknown[]> {
  return link.txn(ops, { ...SHALLOW, ...options }, sending);
}
