/** One socket that speaks MessagePack-RPC, and notices when its peer has gone silent. */
import { timerMs } from "./arguments.js";
import { ConnectionFailed, SlotDBError, type ErrorDetails } from "./errors.js";
import { Framer } from "./frames.js";
import { platform, type Socket } from "./platform.js";
import { Packer } from "./scalars.js";
import { showAddress, type Address, type Settings } from "./settings.js";
import { pack, unpack } from "./wire.js";

export type OnReply = (error: SlotDBError | undefined, result: unknown) => void;

const REQUEST = 0;
const LAST_ID = 2 ** 32 - 1;
const QUIET_TICKS = 3; // one silent tick before the probe is sent, and two more for its answer
const EAGER_BYTES = 1 << 12; // so much is sent at once, so that the server works while the rest is being packed
const SLICE_BYTES = 1 << 18; // a long request is written in slices; each that leaves shows that the peer is alive
const PROBE = pack("cancel", [0]); // cancels nothing, but unlike `ping` it overtakes this connection's other requests

/** When the channel closes, open requests get no reply, and `closed` gives the reason. */
export class Channel {
  readonly closed: Promise<SlotDBError>;
  watching = false;
  /** The server has answered something other than a login or a redirect. */
  served = false;
  readonly #socket: Socket;
  readonly #framer = new Framer();
  readonly #outgoing = new Packer();
  readonly #waiting = new Map<number, OnReply>();
  readonly #timer: ReturnType<typeof setInterval>;
  #announceClosed: (reason: SlotDBError) => void = () => undefined;
  #isFlushDue = false;
  #isSlicing = false;
  #isClosed = false;
  #lastId = 0;
  #quietTicks = 0;

  constructor(readonly address: Address, settings: Settings,
    private readonly onNotification: (method: unknown, params: unknown[]) => void) {
    this.closed = new Promise((resolve) => { this.#announceClosed = resolve; });
    this.#socket = platform.openSocket(address, settings, {
      onData: (chunk) => { this.#receive(chunk); },
      onClose: (cause, permanent) => {
        this.close(new ConnectionFailed(`${showAddress(address)}: ${cause}`, permanent ? { permanent } : {}));
      },
    });
    this.#timer = setInterval(() => { this.#tick(); }, timerMs(settings.deadAfterMs / QUIET_TICKS));
  }

  send(body: Uint8Array, onReply: OnReply = () => undefined): number {
    const id = this.#lastId = this.#lastId % LAST_ID + 1;
    this.#waiting.set(id, onReply);
    this.#outgoing.container("array", 4);
    this.#outgoing.scalar(REQUEST);
    this.#outgoing.scalar(id);
    this.#outgoing.raw(body);
    if (this.#outgoing.size >= EAGER_BYTES) {
      this.#flush();
    } else if (!this.#isFlushDue) { // requests of one tick share one write
      this.#isFlushDue = true;
      void Promise.resolve().then(() => {
        this.#isFlushDue = false;
        this.#flush();
      });
    }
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
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#socket.close();
  }

  #flush(): void {
    if (this.#isSlicing || this.#isClosed || this.#outgoing.size === 0) return;
    const bytes = this.#outgoing.take();
    void (bytes.length <= SLICE_BYTES ? this.#socket.write(bytes) : this.#writeSlices(bytes));
  }

  async #writeSlices(bytes: Uint8Array): Promise<void> {
    this.#isSlicing = true;
    for (let start = 0; start < bytes.length && !this.#isClosed; start += SLICE_BYTES) {
      if (start > 0) this.#quietTicks = 0;
      await this.#socket.write(bytes.subarray(start, start + SLICE_BYTES));
    }
    this.#isSlicing = false;
    this.#flush();
  }

  #receive(chunk: Uint8Array): void {
    this.#quietTicks = 0;
    try {
      this.#framer.feed(chunk, (bytes, start, end) => {
        if (!this.#isClosed) this.#dispatch(unpack(bytes, start, end));
      });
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
