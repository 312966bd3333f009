/** What differs between Node and a browser. The package's entry point installs one of the two. */
import type { Carrier } from "./context.js";
import type { Address, Settings } from "./settings.js";

export interface SocketEvents {
  /** Gets the bytes that arrive, however they are cut. They are valid only during the call. */
  onData: (bytes: Uint8Array) => void;
  /** `permanent` means that connecting again cannot help. */
  onClose: (cause: string, permanent?: boolean) => void;
}

export interface Socket {
  /** Settles once the bytes have left, or the socket has closed. */
  write(bytes: Uint8Array): Promise<unknown>;
  close(): void;
}

export interface Platform {
  carrier: Carrier;
  /** What `connect` takes where its caller gives nothing. */
  defaults(): { address: string; user?: string; password?: string; token?: string };
  /** Throws a TypeError if this platform cannot reach such an address. */
  checkAddress(address: Address): void;
  openSocket(address: Address, settings: Settings, events: SocketEvents): Socket;
  randomBytes(count: number): Uint8Array;
  readFile(path: string): Uint8Array;
  /** Shows what a script printed. */
  print(text: string): void;
  /** Settles once all promise callbacks that are due have run. */
  nextTask(): Promise<unknown>;
  /** Calls `stop` when the process is told to end, until the function that it gives is called. */
  onTermination(stop: () => void): () => void;
}

export let platform: Platform;

export function install(chosen: Platform): void {
  platform = chosen;
}
