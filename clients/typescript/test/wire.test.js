import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { Framer } from "../dist/frames.js";
import { BadRequest, Decimal, Float, NanoDate, Ref, connect } from "../dist/index.js";
import { ResultOf, pack, unpack } from "../dist/wire.js";

const vectors = JSON.parse(readFileSync(new URL("../../../tests/clients/wire-vectors.json", import.meta.url)));

const hexOf = (bytes) => Buffer.from(bytes).toString("hex");

const builders = {
  int: (text) => Number.isSafeInteger(Number(text)) ? Number(text) : BigInt(text),
  float: (text) => Number.isSafeInteger(Number(text)) ? new Float(Number(text)) : Number(text),
  decimal: (digits) => new Decimal(digits),
  bytes: (hex) => new Uint8Array(Buffer.from(hex, "hex")),
  list: (items) => items.map(build),
  map: (pairs) => {
    const built = pairs.map((pair) => pair.map(build));
    return pairs.every(([key]) => "text" in key) ? Object.fromEntries(built) : new Map(built);
  },
  date: ([seconds, nanoseconds]) => {
    const milliseconds = seconds * 1000 + Math.floor(nanoseconds / 1e6);
    return nanoseconds % 1e6 === 0 ? new Date(milliseconds) : new NanoDate(milliseconds, nanoseconds % 1e6);
  },
  ref: (id) => new Ref(Number(id)),
  result: (index) => new ResultOf(index),
};

function build(description) {
  const [[kind, value]] = Object.entries(description);
  return kind in builders ? builders[kind](value) : value;
}

for (const { name, hex, value } of vectors.values) {
  test(`vector: ${name}`, () => {
    assert.equal(hexOf(pack(build(value))), hex);
    assert.deepEqual(unpack(Buffer.from(hex, "hex")), build(value));
  });
}

for (const { name, hex } of vectors.malformed) {
  test(`malformed: ${name}`, () => assert.throws(() => unpack(Buffer.from(hex, "hex"))));
}

test("frames are found however the stream is cut", () => {
  const long = ["x".repeat(70_000), new Array(70_000).fill(1), new Uint8Array(300)].map((value) => pack(value));
  const expected = [...vectors.values.map(({ hex }) => hex), ...long.map(hexOf)];
  const stream = Buffer.from(expected.join(""), "hex");
  for (const size of [1, 7, 4096, stream.length]) {
    const [framer, found] = [new Framer(), []];
    for (let start = 0; start < stream.length; start += size) {
      framer.feed(stream.subarray(start, start + size), (bytes, ...span) => found.push(hexOf(bytes.subarray(...span))));
    }
    assert.deepEqual(found, expected);
  }
});

test("what cannot be stored is named", () => {
  const cycle = [];
  cycle.push(cycle);
  assert.throws(() => pack(new Set()), /a Set cannot be stored/);
  assert.throws(() => pack(() => 1), /a Function cannot be stored/);
  assert.throws(() => pack(new Date(NaN)), /invalid Date/);
  assert.throws(() => pack(2n ** 63n), BadRequest);
  assert.throws(() => pack(cycle), /holds itself/);
});

test("a bad address is refused", async () => {
  for (const address of ["db", ":1", "db:0", "db:65536", "http://db:80", "tls:db"]) {
    await assert.rejects(connect(address), /HOST:PORT/);
  }
});
