/** What the inspector makes of typed text. test_inspector_typing.py runs this. */
import assert from "node:assert/strict";
import { test } from "node:test";

import * as drafts from "../../clients/web/page/src/editing/draft";
import { indexAfter } from "../../clients/web/page/src/editing/shifts";
import { exactText } from "../../clients/web/page/src/values/text";
import { testOf } from "../../clients/web/page/src/views/tables/filters";
import { periodsOf, sortedBy } from "../../clients/web/page/src/views/tables/groups";

const ANY = drafts.kindsFor(undefined);
const typed = (text, draft = drafts.emptyDraft(ANY), kinds = ANY) => drafts.withText(draft, text, kinds);
const stored = (draft) => exactText(drafts.valueOf(draft));
const filter = (kind, text, operator = "is") => testOf({ path: ["n"], kind, operator, typed: text });

test("what is in doubt is stored only once it is confirmed", () => {
  for (const [draft, doubt, value] of [
    [{ kind: "decimal", text: "1.000" }, /could mean 1 or 1000/, "Decimal(1.000)"],
    [{ kind: "float", text: " -12.500" }, /could mean -12.5 or -12500/, "-12.5"],
    [{ kind: "float", text: "9007199254740993" }, /9007199254740992.0/, "9007199254740992.0"],
    [{ kind: "float", text: "NaN" }, /no ordinary number/, "nan"],
    [typed("1.10"), /would be the Float 1.1\./, "1.1"],
    [typed("1,5"), /would be text/, '"1,5"'],
    [typed("paid "), /ends with a space/, '"paid "'],
    [typed("\u200bpaid"), /starts with/, '"\\u200bpaid"'],
    [drafts.withPasted(typed("a\\z"), "b\r\n", 2, 3), /ends with/, '"a\\\\b\\r\\n"'],
    [{ ...typed("a, b"), usual: "list" }, /kind List here/, '"a, b"'],
    [{ ...typed("10115"), usual: "text" }, /kind Text here/, "10115"],
  ]) {
    assert.throws(() => stored(draft), doubt);
    assert.equal(stored({ ...draft, isMeant: true }), value);
  }
  assert.throws(() => stored(typed("b ", { ...typed("a "), isMeant: true })), /ends with/);
});

test("what is plain is stored at once", () => {
  for (const [draft, value] of [
    [{ kind: "decimal", text: "0.125" }, "Decimal(0.125)"],
    [{ kind: "decimal", text: "1000.000" }, "Decimal(1000.000)"],
    [{ kind: "float", text: "19.90" }, "19.9"],
    [{ kind: "float", text: "1200e-2" }, "12.0"],
    [{ ...typed("1.5"), usual: "integer" }, "1.5"],
    [{ kind: "nil", text: "", usual: "text" }, "nil"],
    [typed("two\nlines\n", drafts.draftOf("one\n")), '"two\\nlines\\n"'],
    [typed("2027-1-5"), "2027-01-05 00:00:00 UTC"],
    [typed("7", typed("7,5", drafts.draftOf(19))), "7"],
  ])
    assert.equal(stored(draft), value);
});

test("a refusal fits what the slot allows", () => {
  assert.throws(() => stored(typed("7,5", drafts.draftOf(19))), /with a point/);
  assert.throws(() => stored(typed("7,5", drafts.draftOf(19), ["integer"])), /whole number/);
  assert.throws(() => stored({ kind: "decimal", text: `0.${"1".repeat(40)}` }), /34/);
});

test("a filter refuses a point that may mark thousands", () => {
  for (const kind of ["number", "decimal", "mixed"]) {
    assert.throws(() => filter(kind, "1.000"), /Write 1000 or 1.0000/);
    assert.throws(() => filter(kind, "5, 1.000", "is one of"), /could mean/);
  }
  assert.throws(() => filter("list", "1.000", "contains"), /could mean/);
  assert.equal(filter("number", "1.2500")[2].value, 1.25);
  assert.equal(filter("text", "1.000")[2], "1.000");
  assert.deepEqual(filter("date", "2027-1"), filter("date", "2027-01"));
});

test("a List as a key guesses no text", () => {
  assert.equal(stored({ kind: "items", text: ' "a, \\"b", 5, "5", nil, true' }), 'list("a, \\"b", 5, "5", nil, true)');
  assert.throws(() => stored({ kind: "items", text: "eu, 5" }), /text in quotes/);
});

test("an item is followed through the edits of its List", () => {
  const after = (...changes) => indexAfter(2, [{ commit: 1, changes: changes.map(([op, key]) => ({ op, key })) }]);
  assert.equal(after(["atInsert", 2], ["atInsert", 4], ["atPut", 0]), 3);
  assert.equal(after(["atPut", 2]), 2);
  assert.equal(after(["atPut", 1], ["atPut", 2]), "lost");
  assert.equal(after(["removeAt", 3], ["removeAt", 0]), 1);
  assert.equal(after(["removeAt", 0], ["removeAt", 1], ["atInsert", 1]), "removed");
  assert.equal(after(["empty"]), "removed");
  assert.equal(after(["rewrite"]), "lost");
  assert.equal(indexAfter(2, [{ commit: 1, changes: [], more: 1 }]), "lost");
});

test("groups are sorted exactly, with nil last", () => {
  const sums = [["decimal", "10.5"], ["nil", ""], ["integer", "9007199254740993"], ["integer", "9007199254740992"],
    ["float", "-inf"], ["integer", "9"]].map(([kind, text]) => drafts.valueOf({ kind, text, isMeant: true }));
  assert.equal(exactText(sortedBy(sums, (sum) => sum, true)),
    "list(9007199254740993, 9007199254740992, Decimal(10.5), 9, -inf, nil)");
});

test("periods cover the dates, and are bounded", () => {
  const labels = (period, ...days) => periodsOf(period, ...days.map((day) => new Date(day))).map(({ label }) => label);
  assert.deepEqual(labels("month", "2024-12-31T23:00Z", "2025-02-01"), ["2024-12", "2025-01", "2025-02"]);
  assert.deepEqual(labels("day", "2024-02-28T09:00Z", "2024-03-01"), ["2024-02-28", "2024-02-29", "2024-03-01"]);
  assert.throws(() => labels("day", "2020-01-01", "2025-01-01"), /longer period/);
});
