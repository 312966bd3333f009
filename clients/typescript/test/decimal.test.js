import assert from "node:assert/strict";
import { test } from "node:test";

import { Decimal } from "../dist/index.js";
import { pack } from "../dist/wire.js";

const d = (value) => new Decimal(value);

test("a Decimal is exact, and keeps its places", () => {
  const results = [d("0.10").plus("0.2"), d("19.90").times(3), d(1).minus("1.01"), d("-0.00"), d("1.5e3"), d(".5e-2"),
    d(10).dividedBy(-3, 2), Decimal.fromUnits(-5n, 2).abs(), d("100.00").trimmed()];
  assert.equal(results.join(" "), "0.30 59.70 -0.01 0.00 1500 0.005 -3.33 0.05 100");
  assert.deepEqual([d("19.90").equals("19.9"), d("9").compare("10"), d("0.1").toNumber()], [true, -1, 0.1]);
  assert.equal(JSON.stringify([d("19.90")]), '["19.90"]');
});

test("each mode of rounding", () => {
  const modes = { halfUp: "3 -3 4 2", halfEven: "2 -2 4 2", halfDown: "2 -2 3 2", up: "3 -3 4 3", down: "2 -2 3 2",
    ceiling: "3 -2 4 3", floor: "2 -3 3 2" };
  for (const [mode, expected] of Object.entries(modes)) {
    assert.equal(["2.5", "-2.5", "3.5", "2.1"].map((text) => d(text).round(0, mode)).join(" "), expected);
  }
});

test("what would not be exact throws", () => {
  for (const text of ["", ".", "1,5", "NaN", " 1", "1e"]) assert.throws(() => d(text), /not a decimal/);
  assert.throws(() => d("1").plus(0.1), /not exact/);
  assert.throws(() => d("9") < d("10"), /operators/);
  assert.throws(() => d("1") + d("2"), /operators/);
  assert.throws(() => d("1").dividedBy(0, 2), RangeError);
  assert.throws(() => d("1").round(2, "bankers"), /halfEven/);
  assert.throws(() => pack(new Map([[d("2.00"), 1], [2, 2]])), /one key/);
});
