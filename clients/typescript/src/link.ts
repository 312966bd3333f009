/** Keeps a connection to the leader: reconnects, logs in, resends what was not answered and resumes watches. */
import { timerMs } from "./arguments.js";
import { Channel } from "./channel.js";
import { sleep } from "./context.js";
import {
  BadRequest, ConnectionFailed, Denied, NotLeader, SlotDBError, Timeout, UnknownOutcome, type ErrorDetails,
} from "./errors.js";
import { newKey } from "./keys.js";
import { Login } from "./login.js";
import { writes, type Op } from "./ops.js";
import { platform } from "./platform.js";
import { parseAddress, showAddress, type Address, type Settings } from "./settings.js";
import { pack, packFor, packTxn } from "./wire.js";

const FIRST_PAUSE_MS = 20;
const LONGEST_PAUSE_MS = 1000;
const WRITING_WITHOUT_KEY = ["user", "task", "cluster", "revert"];

export interface Sending {
  key?: string;
  /** How long the server was asked to hold the request. This time is added to the timeout. */
  waitsMs?: number;
  signal?: AbortSignal;
  /** The signal only asks the server to cancel the request, whose answer may still be a result. */
  awaitsAnswer?: boolean;
  /** Gets the notifications `output` and `progress` of this request, less its id. */
  onNotification?: (method: string, params: unknown[]) => void;
}

/** A request, across connections. */
interface Call {
  readonly body: Uint8Array;
  /** Without a key, such a request is never sent twice. */
  readonly writes: boolean;
  readonly key: string | undefined;
  readonly onNotification: Sending["onNotification"];
  readonly resolve: (result: unknown) => void;
  readonly reject: (error: SlotDBError) => void;
  /** Set while the request is open on the current channel. */
  requestId: number | undefined;
  /** Takes back its timer, and its listener for the signal. */
  disarm?: () => void;
  /** An earlier attempt may have taken effect. */
  inDoubt?: boolean;
  isCalledOff?: boolean;
  failingSince?: number;
}

/** A watch, across connections. */
export interface Subscription {
  body: Uint8Array;
  watchId?: number;
  offer: (latest: { value: unknown } | Error, onlyIfNew?: boolean) => void;
  end: () => void;
}

/** The request's result, or undefined if `signal` ended it. */
export async function unlessAborted(request: Promise<unknown>, signal: AbortSignal | undefined): Promise<unknown> {
  try {
    return await request;
  } catch (error) {
    if (signal?.aborted) return undefined;
    throw error;
  }
}

export class Link {
  readonly addresses: readonly string[];
  /** Is called with the reason when a connection is lost or cannot be made, and with none when there is one. */
  onStatus: (failure?: SlotDBError) => void = () => undefined;
  readonly #login: Login;
  #channel: Channel | undefined;
  #connecting: Channel | undefined;
  #keeping = false;
  #isClosed = false;
  readonly #calls = new Set<Call>(); // in the order of submission
  readonly #subscriptions = new Set<Subscription>();
  readonly #watches = new Map<unknown, Subscription>();
  readonly #closing = new AbortController();
  #leader: Address | undefined;
  #turn = 0;
  #pauseMs = 0;

  constructor(private readonly settings: Settings) {
    this.addresses = settings.addresses.map(showAddress);
    this.#login = new Login(settings);
  }

  get role(): string | undefined {
    return this.#login.role;
  }

  /** Tries each address once, so that a wrong address or password is reported at once. */
  async open(): Promise<void> {
    const failures: string[] = [];
    while (failures.length < this.settings.addresses.length) {
      try {
        this.#adopt(await this.#connect());
        void this.#keepConnected();
        return;
      } catch (error) {
        if (!(error instanceof ConnectionFailed || error instanceof NotLeader)) throw error;
        failures.push(error.message);
      }
    }
    throw new ConnectionFailed(`cannot connect to ${failures.join("; ")}`);
  }

  close(): void {
    const reason = new ConnectionFailed("the connection is closed");
    this.#isClosed = true;
    this.#closing.abort();
    this.#connecting?.close(reason);
    this.#channel?.close(reason);
    this.#channel = undefined;
    for (const call of this.#calls) this.#giveUp(call, reason);
    for (const subscription of this.#subscriptions) this.unsubscribe(subscription);
  }

  request(method: string, params: unknown[], sending: Sending = {}): Promise<unknown> {
    const changes = WRITING_WITHOUT_KEY.includes(method);
    return this.#submit(() => packFor(this, method, params), changes, sending.key, sending);
  }

  txn(ops: readonly Op[], options: Record<string, unknown>, sending: Sending = {}): Promise<unknown[]> {
    const changes = ops.some(writes) && options.dryRun !== true && options.readonly !== true && options.asOf == null;
    const key = sending.key ?? (changes ? newKey() : undefined);
    return this.#submit(() => packTxn(this, ops, options, key), changes, key, sending) as Promise<unknown[]>;
  }

  /** Takes a snapshot. Gives its commit, and a function that releases it unless it has ended with its connection. */
  async snapshot(): Promise<[number, () => void]> {
    const commit = await this.request("snapshot", []) as number;
    const holder = this.#channel;
    return [commit, () => { if (holder === this.#channel) holder?.send(pack("release", [commit])); }];
  }

  subscribe(subscription: Subscription): void {
    if (this.#isClosed) throw new ConnectionFailed("the connection is closed");
    this.#subscriptions.add(subscription);
    if (this.#channel !== undefined) this.#startWatch(this.#channel, subscription);
    void this.#keepConnected();
  }

  unsubscribe(subscription: Subscription): void {
    subscription.end();
    this.#subscriptions.delete(subscription);
    if (this.#watches.delete(subscription.watchId) && this.#channel !== undefined) {
      this.#channel.send(pack("unwatch", [subscription.watchId]));
      this.#channel.watching = this.#watches.size > 0;
    }
    subscription.watchId = undefined;
  }

  #submit(packBody: () => Uint8Array, changes: boolean, key: string | undefined, sending: Sending): Promise<unknown> {
    return platform.carrier.after(new Promise((resolve, reject) => {
      const { signal, onNotification } = sending;
      const body = packBody();
      const call: Call = { body, writes: changes, key, onNotification, resolve, reject, requestId: undefined };
      if (this.#isClosed) throw new ConnectionFailed("the connection is closed");
      if (signal !== undefined || this.settings.timeoutMs !== undefined) this.#arm(call, sending);
      this.#calls.add(call);
      if (this.#channel !== undefined) this.#send(this.#channel, call);
      if (!this.#keeping) void this.#keepConnected();
    }));
  }

  /** Has the call end at its timeout, or when its signal aborts. */
  #arm(call: Call, { waitsMs = 0, signal, awaitsAnswer }: Sending): void {
    signal?.throwIfAborted();
    const { timeoutMs } = this.settings;
    const timer = timeoutMs === undefined ? undefined : setTimeout(() => {
      this.#giveUp(call, new Timeout(`the server did not answer within ${timeoutMs} ms`));
    }, timerMs(timeoutMs + waitsMs));
    const abandon = (): void => {
      call.isCalledOff = true;
      if (awaitsAnswer && call.requestId !== undefined) this.#channel?.send(pack("cancel", [call.requestId]));
      else this.#giveUp(call, new Timeout("the request was aborted"));
    };
    signal?.addEventListener("abort", abandon);
    call.disarm = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abandon);
    };
  }

  #settle(call: Call, error: SlotDBError | undefined, result?: unknown): void {
    this.#calls.delete(call);
    call.disarm?.();
    if (error === undefined) call.resolve(result);
    else call.reject(error);
  }

  /** Runs while there is a connection, or anything that needs one. */
  async #keepConnected(): Promise<void> {
    if (this.#keeping) return;
    this.#keeping = true;
    while (this.#channel !== undefined || this.#calls.size > 0 || this.#subscriptions.size > 0) {
      const channel = this.#channel;
      if (channel !== undefined) {
        const reason = await channel.closed;
        this.#forgetChannel(reason, channel.served);
        this.#expire(reason);
        continue;
      }
      try {
        await sleep(this.#pauseMs * (1 + Math.random()) / 2, this.#closing.signal);
        this.#pauseMs = Math.min(Math.max(2 * this.#pauseMs, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
        this.#adopt(await this.#connect());
      } catch (error) {
        this.#expire(error as SlotDBError);
      }
    }
    this.#keeping = false;
  }

  async #connect(): Promise<Channel> {
    const { addresses, stale } = this.settings;
    this.#closing.signal.throwIfAborted();
    const token = await this.#login.fetchToken(this.#closing.signal);
    this.#closing.signal.throwIfAborted();
    const address = this.#leader ?? addresses[this.#turn++ % addresses.length];
    this.#leader = undefined;
    const channel: Channel = this.#connecting = new Channel(address, this.settings, (method, params) => {
      if (method === "expiring") void this.#login.renew(channel);
      else this.#onNotification(method, params);
    });
    try {
      await this.#login.greet(channel, token);
      if (stale) await channel.ask("stale", true);
      return channel;
    } catch (error) {
      this.#leave(channel, error as SlotDBError);
      throw error;
    }
  }

  #adopt(channel: Channel): void {
    this.#channel = channel;
    for (const call of this.#calls) this.#send(channel, call);
    for (const subscription of this.#subscriptions) this.#startWatch(channel, subscription);
    this.onStatus();
  }

  #forgetChannel(reason: SlotDBError, served: boolean): void {
    if (served) this.#pauseMs = 0;
    this.#channel = undefined;
    this.#watches.clear();
    for (const subscription of this.#subscriptions) subscription.watchId = undefined;
    for (const call of this.#calls) {
      call.inDoubt ||= call.writes && call.requestId !== undefined;
      call.requestId = undefined;
      if (served) call.failingSince = undefined;
      if (call.isCalledOff === true || (call.inDoubt && call.key === undefined)) this.#giveUp(call, reason);
    }
  }

  /** Fails the calls that have waited too long for a server, or all calls if retrying cannot help. */
  #expire(reason: SlotDBError): void {
    if (this.#isClosed) return;
    this.onStatus(reason);
    const now = performance.now();
    const refused = reason instanceof Denied || reason instanceof BadRequest;
    const hopeless = refused || (this.settings.addresses.length === 1 && reason.details.permanent === true);
    for (const call of this.#calls) {
      call.failingSince ??= now;
      if (hopeless || now - call.failingSince >= this.settings.retryForMs) this.#giveUp(call, reason);
    }
    for (const subscription of hopeless ? this.#subscriptions : []) {
      subscription.offer(reason);
      this.unsubscribe(subscription);
    }
  }

  #send(channel: Channel, call: Call): void {
    call.requestId = channel.send(call.body, (error, result) => {
      call.requestId = undefined;
      if (this.#needsNewChannel(error)) {
        call.inDoubt ||= error instanceof UnknownOutcome;
        this.#leave(channel, error);
      } else {
        channel.served = true;
        this.#settle(call, error, result);
      }
    });
  }

  #needsNewChannel(error: SlotDBError | undefined): error is SlotDBError {
    if (error === undefined) return false;
    return error instanceof NotLeader || error instanceof UnknownOutcome || this.#login.curesWithFreshToken(error);
  }

  #leave(channel: Channel, reason: SlotDBError): void {
    const { leader } = reason.details;
    const { address } = channel;
    // A redirect never switches TLS off. A gateway follows the leader itself.
    if (leader && !(address instanceof URL)) this.#leader = { ...parseAddress(leader), tls: address.tls };
    channel.close(this.#login.curesWithFreshToken(reason) ? reason.message : reason);
  }

  #giveUp(call: Call, reason: SlotDBError): void {
    if (call.requestId !== undefined) this.#channel?.send(pack("cancel", [call.requestId]));
    const unknown = call.inDoubt === true || (call.writes && call.requestId !== undefined);
    this.#settle(call, unknown
      ? new UnknownOutcome(`the write may or may not have happened: ${reason.message}`, { key: call.key }) : reason);
  }

  #startWatch(channel: Channel, subscription: Subscription): void {
    channel.send(subscription.body, (error, result) => {
      if (error !== undefined) {
        if (!this.#tell(channel, subscription, error)) return;
        this.unsubscribe(subscription);
        return;
      }
      const [watchId, value] = result as [number, unknown];
      subscription.watchId = watchId;
      this.#watches.set(watchId, subscription);
      channel.watching = channel.served = true;
      if (this.#subscriptions.has(subscription)) subscription.offer({ value }, true);
      else this.unsubscribe(subscription);
    });
  }

  /** Passes a watch's error on, unless it only means that another server must be asked, or another token shown. */
  #tell(channel: Channel, subscription: Subscription, error: SlotDBError): boolean {
    const elsewhere: boolean = this.#needsNewChannel(error);
    if (elsewhere) this.#leave(channel, error);
    else subscription.offer(error);
    return !elsewhere;
  }

  #listenerOf(requestId: unknown): Sending["onNotification"] {
    for (const call of this.#calls) if (call.requestId === requestId) return call.onNotification;
    return undefined;
  }

  #onNotification(method: unknown, params: unknown[]): void {
    const subscription = this.#watches.get(params[0]);
    const listener = method === "output" || method === "progress" ? this.#listenerOf(params[0]) : undefined;
    if (listener !== undefined) {
      listener(method as string, params.slice(1));
    } else if (method === "output") {
      queueMicrotask(() => { this.settings.onOutput(params[1] as string); });
    } else if (method === "update") {
      subscription?.offer({ value: params[2] });
    } else if (method === "watch_error" && subscription !== undefined && this.#channel !== undefined) {
      const error = SlotDBError.from(params[1] as ErrorDetails);
      if (this.#tell(this.#channel, subscription, error) && error.details.ended) this.unsubscribe(subscription);
    }
  }
}
