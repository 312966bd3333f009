/** One socket that speaks MessagePack-RPC, and notices when its peer has gone silent. */
import net from "node:net";
import tls from "node:tls";

import { timerMs } from "./arguments.js";
import { ConnectionFailed, SlotDBError, type ErrorDetails } from "./errors.js";
import { Framer } from "./frames.js";
import { showAddress, type Address, type Settings } from "./settings.js";
import { pack, unpack } from "./wire.js";

export type OnReply = (error: SlotDBError | undefined, result: unknown) => void;

const LAST_ID = 2 ** 32 - 1;
const QUIET_TICKS = 3; // one silent tick before the probe is sent, and two more for its answer
const SLICE_BYTES = 1 << 18; // a long request is written in slices; each that leaves shows that the peer is alive
const PROBE = pack("cancel", [0]); // cancels nothing, but unlike `ping` it overtakes this connection's other requests

function openSocket({ host, port, tls: secure }: Address, settings: Settings): net.Socket {
  if (port === undefined) return net.connect(host);
  if (!secure) return net.connect(port, host).setNoDelay();
  return tls.connect({ host, port, servername: net.isIP(host) ? undefined : host, ...settings.tls }).setNoDelay();
}

/** When the channel closes, open requests get no reply, and `closed` gives the reason. */
export class Channel {
  readonly closed: Promise<SlotDBError>;
  watching = false;
  /** The server has answered something other than a login or a redirect. */
  served = false;
  readonly #socket: net.Socket;
  readonly #framer = new Framer();
  readonly #waiting = new Map<number, OnReply>();
  readonly #timer: NodeJS.Timeout;
  #announceClosed: (reason: SlotDBError) => void = () => undefined;
  #outgoing: Buffer[] = [];
  #writing = false;
  #lastId = 0;
  #quietTicks = 0;

  constructor(readonly address: Address, settings: Settings,
    private readonly onNotification: (method: unknown, params: unknown[]) => void) {
    this.closed = new Promise((resolve) => { this.#announceClosed = resolve; });
    const socket = this.#socket = openSocket(address, settings);
    socket.on("data", (chunk) => { this.#receive(chunk); });
    socket.on("close", () => { this.close("the server closed the connection"); });
    socket.on("error", (error: NodeJS.ErrnoException) => {
      const permanent = Boolean((socket as Partial<tls.TLSSocket>).authorizationError);
      const cause = error.message || String(error.code);
      this.close(new ConnectionFailed(`${showAddress(address)}: ${cause}`, { permanent }));
    });
    this.#timer = setInterval(() => { this.#tick(); }, timerMs(settings.deadAfterMs / QUIET_TICKS));
  }

  send(body: Buffer, onReply: OnReply = () => undefined): number {
    const id = this.#lastId = this.#lastId % LAST_ID + 1;
    const head = Buffer.from([0x94, 0, 0xce, id >>> 24, id >>> 16, id >>> 8, id]);
    this.#waiting.set(id, onReply);
    // Requests of one tick share one write.
    if (this.#outgoing.push(head, body) === 2) process.nextTick(() => void this.#flush());
    return id;
  }

  ask(method: string, ...params: unknown[]): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.send(pack(method, params), (error, result) => {
        if (error === undefined) resolve(result);
        else reject(error);
      });
      void this.closed.then(reject);
    });
  }

  close(reason: SlotDBError | string): void {
    this.#announceClosed(typeof reason === "string" ? new ConnectionFailed(`${showAddress(this.address)}: ${reason}`)
      : reason);
    clearInterval(this.#timer);
    this.#socket.destroy();
  }

  async #flush(): Promise<void> {
    if (this.#writing) return;
    this.#writing = true;
    while (this.#outgoing.length > 0) {
      const bytes = Buffer.concat(this.#outgoing);
      this.#outgoing = [];
      for (let start = 0; start < bytes.length && !this.#socket.destroyed; start += SLICE_BYTES) {
        if (start > 0) this.#quietTicks = 0;
        await new Promise((resolve) => this.#socket.write(bytes.subarray(start, start + SLICE_BYTES), resolve));
      }
    }
    this.#writing = false;
  }

  #receive(chunk: Buffer): void {
    this.#quietTicks = 0;
    try {
      for (const frame of this.#framer.feed(chunk)) {
        if (this.#socket.destroyed) return;
        this.#dispatch(unpack(frame));
      }
    } catch (error) {
      this.close(`the peer does not speak SlotDB's protocol (${(error as Error).message})`);
    }
  }

  #dispatch(message: unknown): void {
    const [type, id, details, result] = Array.isArray(message) ? message as unknown[] : [];
    if (type === 2) {
      this.onNotification(id, details as unknown[]);
      return;
    }
    const error = details == null ? undefined : SlotDBError.from(details as ErrorDetails);
    const onReply = type === 1 ? this.#waiting.get(id as number) : undefined;
    this.#waiting.delete(id as number);
    if (onReply !== undefined) onReply(error, result);
    else if (id === 0 && error !== undefined) this.close(error);
    else throw new RangeError("a message is neither a notification nor a response to a request");
  }

  #tick(): void {
    this.#quietTicks = this.#waiting.size > 0 || this.watching ? this.#quietTicks + 1 : 0;
    if (this.#quietTicks > QUIET_TICKS) this.close("the server stopped answering");
    else if (this.#quietTicks === 1) this.send(PROBE, (error) => { this.served ||= error === undefined; });
  }
}
