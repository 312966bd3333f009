/** A Socket to `slotdb gateway`. */
import type { Socket, SocketEvents } from "./platform.js";

const DRAIN_POLL_MS = 20; // a WebSocket has no event for bytes having left
const MOST_UNSENT_BYTES = 1 << 17;

export function hasWebSocket(): boolean {
  return "WebSocket" in globalThis;
}

export function openWebSocket(url: URL, { onData, onClose }: SocketEvents): Socket {
  const socket = new WebSocket(url);
  socket.binaryType = "arraybuffer";
  let cause = "no WebSocket could be opened; check that the gateway runs, and that it allows this page's origin";
  const opened = new Promise<void>((resolve) => {
    const end = (reason: string): void => {
      onClose(reason || cause);
      resolve();
    };
    socket.onopen = () => {
      cause = "the gateway closed the connection";
      resolve();
    };
    socket.onerror = () => { end(""); };
    socket.onclose = ({ reason }) => { end(reason); };
  });
  socket.onmessage = ({ data }) => { onData(new Uint8Array(data as ArrayBuffer)); };
  const isOpen = (): boolean => socket.readyState === WebSocket.OPEN;
  return {
    write: async (bytes) => {
      await opened;
      if (isOpen()) socket.send(bytes);
      while (isOpen() && socket.bufferedAmount > MOST_UNSENT_BYTES) {
        await new Promise((resolve) => setTimeout(resolve, DRAIN_POLL_MS));
      }
    },
    close: () => {
      socket.onerror = null; // closing one that has not opened is reported as an error
      socket.close();
    },
  };
}
