/** Finds where MessagePack values end, in time that grows with their size however they are cut into chunks. */

export interface Header {
  kind: "array" | "map" | "text" | "float" | "other";
  /** Bytes before the payload. */
  size: number;
  /** Bytes of payload, or the items of an array, or the pairs of a map. */
  length: number;
}

type Shape = [kind: Header["kind"], lengthBytes: number, fixedBytes: number];

// From the type byte 0xc0 on. An extension's type counts among its fixed bytes.
const SHAPES: (Shape | undefined)[] = [
  ["other", 0, 0], undefined, ["other", 0, 0], ["other", 0, 0], // nil, unused, false, true
  ["other", 1, 0], ["other", 2, 0], ["other", 4, 0], // bin
  ["other", 1, 1], ["other", 2, 1], ["other", 4, 1], // ext
  ["float", 0, 4], ["float", 0, 8],
  ["other", 0, 1], ["other", 0, 2], ["other", 0, 4], ["other", 0, 8], // uint
  ["other", 0, 1], ["other", 0, 2], ["other", 0, 4], ["other", 0, 8], // int
  ["other", 0, 2], ["other", 0, 3], ["other", 0, 5], ["other", 0, 9], ["other", 0, 17], // fixext
  ["text", 1, 0], ["text", 2, 0], ["text", 4, 0],
  ["array", 2, 0], ["array", 4, 0], ["map", 2, 0], ["map", 4, 0],
];

/** The header at `offset`, or undefined if it does not fit before `end`. */
export function readHeader(bytes: Uint8Array, offset: number, end: number): Header | undefined {
  if (offset >= end) return undefined;
  const type = bytes[offset];
  if (type < 0x80 || type >= 0xe0) return { kind: "other", size: 1, length: 0 };
  if (type < 0x90) return { kind: "map", size: 1, length: type & 0x0f };
  if (type < 0xa0) return { kind: "array", size: 1, length: type & 0x0f };
  if (type < 0xc0) return { kind: "text", size: 1, length: type & 0x1f };
  const shape = SHAPES[type - 0xc0];
  if (shape === undefined) throw new RangeError("the byte 0xc1 starts no MessagePack value");
  const [kind, lengthBytes, fixedBytes] = shape;
  if (offset + lengthBytes >= end) return undefined;
  let declared = 0;
  for (let index = 1; index <= lengthBytes; index++) declared = 256 * declared + bytes[offset + index];
  return { kind, size: 1 + lengthBytes, length: declared + fixedBytes };
}

const KEPT_BYTES = 1 << 17;

export class Framer {
  #buffer = new Uint8Array(0);
  #start = 0;
  #scanned = 0; // may lie beyond #end, inside a payload that is still arriving
  #end = 0;
  #valuesLeft = 1;

  /** Copies a chunk, and visits the values that it completes. Their bytes are valid during the visit. */
  feed(chunk: Uint8Array, visit: (bytes: Uint8Array, start: number, end: number) => void): void {
    this.#append(chunk);
    for (;;) {
      while (this.#valuesLeft > 0) {
        const header = readHeader(this.#buffer, this.#scanned, this.#end);
        if (header === undefined) return;
        const children = header.kind === "array" ? header.length : header.kind === "map" ? 2 * header.length : 0;
        this.#scanned += header.size + (children === 0 ? header.length : 0);
        this.#valuesLeft += children - 1;
      }
      if (this.#scanned > this.#end) return;
      const start = this.#start;
      this.#start = this.#scanned;
      this.#valuesLeft = 1;
      visit(this.#buffer, start, this.#scanned);
    }
  }

  #append(chunk: Uint8Array): void {
    if (this.#start === this.#end) {
      this.#start = this.#scanned = this.#end = 0;
      if (this.#buffer.length > KEPT_BYTES) this.#buffer = new Uint8Array(0);
    }
    if (this.#end + chunk.length > this.#buffer.length) {
      const kept = this.#buffer.subarray(this.#start, this.#end);
      this.#buffer = new Uint8Array(2 * kept.length + chunk.length);
      this.#buffer.set(kept);
      this.#end = kept.length;
      this.#scanned -= this.#start;
      this.#start = 0;
    }
    this.#buffer.set(chunk, this.#end);
    this.#end += chunk.length;
  }
}
