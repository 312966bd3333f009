/** Logs a channel in, and logs it in again before its token expires. */
import { timerMs } from "./arguments.js";
import type { Channel } from "./channel.js";
import { sleep } from "./context.js";
import { ConnectionFailed, Denied, type SlotDBError } from "./errors.js";
import type { Settings } from "./settings.js";

const RETRY_RENEWAL_MS = 1000;

export class Login {
  role: string | undefined;
  #token: string | undefined;
  #renewing: Channel | undefined;

  constructor(private readonly settings: Settings) {}

  /** Whether the error would not have come with a fresh token, and one can be had. */
  curesWithFreshToken(error: SlotDBError | undefined): boolean {
    return error instanceof Denied && error.details.expired === true && typeof this.settings.token === "function";
  }

  /** The token for a new channel, if the login is by token. A failure of the user's function counts as an outage. */
  async fetchToken(closing: AbortSignal): Promise<string | undefined> {
    const { token: source, retryForMs } = this.settings;
    if (typeof source !== "function") return source;
    const done = new AbortController();
    closing.addEventListener("abort", () => { done.abort(); }, { signal: done.signal });
    const overdue = sleep(timerMs(Math.max(retryForMs, RETRY_RENEWAL_MS)), done.signal)
      .then(() => { throw new Error("it did not return in time"); });
    try {
      const token: unknown = await Promise.race([overdue, (async () => source())()]);
      if (typeof token !== "string") throw new TypeError("it did not give a string");
      return token;
    } catch (cause) {
      throw Object.assign(new ConnectionFailed(`the function for a token failed: ${String(cause)}`), { cause });
    } finally {
      done.abort();
    }
  }

  async greet(channel: Channel, token: string | undefined): Promise<void> {
    const { user, password, token: source } = this.settings;
    if (token !== undefined) {
      this.role = await channel.ask("login", token, { remind: typeof source === "function" }) as string;
      this.#token = token;
    } else if (user !== undefined) {
      this.role = await channel.ask("auth", user, password) as string;
    } else {
      await channel.ask("ping");
    }
  }

  /** After the server's reminder. Tries until the channel has a new token, or has closed. */
  async renew(channel: Channel): Promise<void> {
    if (this.#renewing === channel) return;
    this.#renewing = channel;
    const closing = new AbortController();
    void channel.closed.then(() => { closing.abort(); });
    while (!closing.signal.aborted) {
      const token = await this.fetchToken(closing.signal).catch(() => this.#token);
      if (token !== this.#token) {
        this.#renewing = undefined; // the new token's reminder may come with the reply
        if (await this.greet(channel, token).then(() => true, () => false)) return;
        this.#renewing = channel;
      }
      await sleep(RETRY_RENEWAL_MS, closing.signal);
    }
  }
}
