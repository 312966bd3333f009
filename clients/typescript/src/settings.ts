/** Where and how to connect. */
import type { ConnectionOptions } from "node:tls";

import { Is, check, checkOptions } from "./arguments.js";

export interface Address {
  /** Or the path of a Unix socket. */
  host: string;
  port?: number;
  tls: boolean;
}

export interface Options {
  /** By default $SLOTDB_USER. */
  user?: string;
  /** By default $SLOTDB_PASSWORD. */
  password?: string;
  /** For `tls:` addresses, such as `{ ca }` to trust other certificates than Node's. */
  tls?: ConnectionOptions;
  /** Accept reads from a follower. */
  stale?: boolean;
  /** For each request. By default there is none. */
  timeoutMs?: number;
  /** How long a request waits for a server to come back: 30,000. */
  retryForMs?: number;
  /** How long a server may be silent: 20,000 with one address and 2,000 with several. */
  deadAfterMs?: number;
  /** Gets what scripts print. By default it goes to standard output. */
  onOutput?: (text: string) => void;
}

export interface Settings extends Options {
  addresses: Address[];
  retryForMs: number;
  deadAfterMs: number;
  onOutput: (text: string) => void;
}

const RULES = {
  user: Is.text, password: Is.text, tls: Is.object, stale: Is.boolean, timeoutMs: Is.period, retryForMs: Is.duration,
  deadAfterMs: Is.period, onOutput: Is.function,
};

export function parseAddress(given: string): Address {
  const text = given.trim();
  if (text.startsWith("unix:")) return { host: text.slice("unix:".length), tls: false };
  const [, host, port] = /^\[?([^/\]]+)\]?:(\d+)$/.exec(text.replace(/^tls:/, "")) ?? [];
  if (!(Number(port) > 0 && Number(port) < 65536)) {
    throw new TypeError(`"${text}" is not an address; write HOST:PORT, tls:HOST:PORT or unix:PATH`);
  }
  return { host, port: Number(port), tls: text.startsWith("tls:") };
}

export function showAddress({ host, port, tls }: Address): string {
  if (port === undefined) return `unix:${host}`;
  return `${tls ? "tls:" : ""}${host.includes(":") ? `[${host}]` : host}:${port}`;
}

export function settingsFrom(address: string | readonly string[] | undefined, wanted: Options): Settings {
  const options = checkOptions("connect", wanted, RULES);
  const { SLOTDB_ADDRESS = "", SLOTDB_USER = "", SLOTDB_PASSWORD } = process.env;
  const given = address ?? (SLOTDB_ADDRESS || "127.0.0.1:7568");
  if (typeof given !== "string") check("an address that is no string", given, Is.array);
  const addresses = (typeof given === "string" ? given.split(",") : given).map(parseAddress);
  const { user = SLOTDB_USER || undefined, password = SLOTDB_PASSWORD } = options;
  const plain = addresses.find(({ tls }) => !tls);
  if (addresses.length === 0) throw new TypeError("no address was given");
  if (user !== undefined && password === undefined) {
    throw new TypeError(`the user ${user} needs a password; pass one, or set SLOTDB_PASSWORD`);
  }
  if (user === undefined && options.password !== undefined) {
    throw new TypeError("a password needs a user; pass one, or set SLOTDB_USER");
  }
  if (plain !== undefined && options.tls !== undefined) {
    throw new TypeError(`TLS options were given, but ${showAddress(plain)} would not use TLS; put tls: before it`);
  }
  return {
    ...options,
    addresses,
    user,
    password,
    retryForMs: options.retryForMs ?? 30_000,
    deadAfterMs: options.deadAfterMs ?? (addresses.length === 1 ? 20_000 : 2_000),
    onOutput: options.onOutput ?? ((text) => process.stdout.write(text)),
  };
}
