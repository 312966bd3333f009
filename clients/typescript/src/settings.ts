/** Where and how to connect. */
import { Is, check, checkOptions } from "./arguments.js";
import { platform } from "./platform.js";

export interface HostAddress {
  /** Or the path of a Unix socket. */
  host: string;
  port?: number;
  tls: boolean;
}

/** A server's, or the URL of a gateway's WebSocket. */
export type Address = HostAddress | URL;

export interface Options {
  /** By default $SLOTDB_USER. */
  user?: string;
  /** By default $SLOTDB_PASSWORD. */
  password?: string;
  /** A JSON Web Token, or a function that gives a fresh one whenever that is needed. By default $SLOTDB_TOKEN. */
  token?: string | (() => string | PromiseLike<string>);
  /** For `tls:` addresses: options of Node's `tls.connect`, such as `{ ca }` to trust other certificates. */
  tls?: object;
  /** Accept reads from a follower. */
  stale?: boolean;
  /** For each request. By default there is none. */
  timeoutMs?: number;
  /** How long a request waits for a server to come back: 30,000. */
  retryForMs?: number;
  /** How long a server may be silent: 20,000, or 2,000 with several addresses of servers. */
  deadAfterMs?: number;
  /** Gets what scripts print. By default it goes to standard output, or a browser's console. */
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
  token: { wanted: "a string or a function", fits: (value: unknown) => Is.text.fits(value) || Is.function.fits(value) },
};

export function parseAddress(given: string): HostAddress {
  const text = given.trim();
  if (text.startsWith("unix:")) return { host: text.slice("unix:".length), tls: false };
  const [, host, port] = /^\[?([^/\]]+)\]?:(\d+)$/.exec(text.replace(/^tls:/, "")) ?? [];
  if (!(Number(port) > 0 && Number(port) < 65536)) {
    throw new TypeError(`"${text}" is not an address; write HOST:PORT, tls:HOST:PORT, unix:PATH or wss://HOST/ws`);
  }
  return { host, port: Number(port), tls: text.startsWith("tls:") };
}

/** Leaves out a URL's query, which may hold a secret. */
export function showAddress(address: Address): string {
  if (address instanceof URL) return `${address.protocol}//${address.host}${address.pathname}`;
  const { host, port, tls } = address;
  if (port === undefined) return `unix:${host}`;
  return `${tls ? "tls:" : ""}${host.includes(":") ? `[${host}]` : host}:${port}`;
}

function addressFrom(text: string): Address {
  const address = /^\s*wss?:\/\//i.test(text) ? new URL(text) : parseAddress(text);
  if (address instanceof URL && address.pathname === "/") address.pathname = "/ws";
  platform.checkAddress(address);
  return address;
}

export function settingsFrom(address: string | readonly string[] | undefined, wanted: Options): Settings {
  const options = checkOptions("connect", wanted, RULES);
  const defaults = platform.defaults();
  const given = address ?? defaults.address;
  if (typeof given !== "string") check("an address that is no string", given, Is.array);
  const addresses = (typeof given === "string" ? given.split(",") : given).map(addressFrom);
  const { token, user } = (options.token ?? options.user) === undefined ? defaults : options;
  const { password = defaults.password } = options;
  const plain = addresses.find((each) => each instanceof URL || !each.tls);
  if (addresses.length === 0) throw new TypeError("no address was given");
  if (user !== undefined && token !== undefined) throw new TypeError("log in with a user or with a token, not both");
  if (user !== undefined && password === undefined) {
    throw new TypeError(`the user ${user} needs a password; pass one, or set SLOTDB_PASSWORD`);
  }
  if (user === undefined && options.password !== undefined) {
    throw new TypeError("a password needs a user; pass one, or set SLOTDB_USER");
  }
  if (plain !== undefined && options.tls !== undefined) {
    throw new TypeError(`TLS options were given, but ${showAddress(plain)} would not use them; they are for tls:`);
  }
  return {
    ...options,
    addresses,
    user,
    password,
    token,
    retryForMs: options.retryForMs ?? 30_000,
    deadAfterMs: options.deadAfterMs ?? (addresses.length === 1 || addresses[0] instanceof URL ? 20_000 : 2_000),
    onOutput: options.onOutput ?? ((text) => { platform.print(text); }),
  };
}
