"""Customers, invoices and lines as plain dicts, and what a query of them must give, found by looking at every row.

A question is the options of the `query` request, with Python's Decimals. `io_of` writes the same question in Io.
"""

import functools
import json
import operator
import re
import unicodedata
from decimal import Decimal

REFERENCES = {"customer": "Customer", "invoice": "Invoice", "parent": "Invoice"}
INVERSES = {"invoices": ("Invoice", "customer"), "lines": ("Line", "invoice")}
CASCADES = {"invoice"}  # the other references become nil

RANGES = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
METHODS = {"in": "in", "prefix": "beginsWithSeq", "contains": "contains", "equalsAnyCase": "isEqualAnyCase"}
STEMS = {"refunds": "refund", "refunded": "refund", "parcels": "parcel"}

BROKEN = object()  # a path that meets nil before its end


def folded(text):
    return unicodedata.normalize("NFC", text.casefold())


def words_of(text):
    return re.findall(r"\w+", (text or "").lower())


def stems_of(text):
    return [STEMS.get(word, word) for word in words_of(text)]


def is_found(title, search):
    """`search` is some words, one phrase or one prefix."""
    wanted, stems = stems_of(search), stems_of(title)
    if search.endswith("*"):
        return any(word.startswith(search[:-1]) for word in words_of(title))
    if search.startswith('"'):
        return any(stems[at:at + len(wanted)] == wanted for at in range(len(stems)))
    return set(wanted) <= set(stems)


def compares(value, op, operand):
    if op in ("==", "!="):
        return (value == operand) == (op == "==")
    if op == "in":
        return value in operand
    if value is None or operand is None:
        return False
    if op in RANGES:
        return RANGES[op](value, operand)
    if op == "contains":
        return operand in value
    return value.startswith(operand) if op == "prefix" else folded(value) == folded(operand)


class Tables(dict):
    """For each class, its rows by `id` in the order of their making. A reference is the `id` of its target."""

    def delete(self, cls, id):
        del self[cls][id]
        for name, rows in self.items():
            for row in list(rows.values()):
                for slot in [slot for slot in row if REFERENCES.get(slot) == cls and row[slot] == id]:
                    if slot in CASCADES:
                        self.delete(name, row["id"])
                    else:
                        row[slot] = None

    def read(self, row, path):
        for slot in path[:-1]:
            if row[slot] is None:
                return BROKEN
            row = self[REFERENCES[slot]][row[slot]]
        return row[path[-1]]

    def passes(self, row, test):
        match test:
            case {"not": negated}:
                return not self.passes(row, negated)
            case {"any": tests}:
                return any(self.passes(row, each) for each in tests)
            case {"all": tests}:
                return all(self.passes(row, each) for each in tests)
        value = self.read(row, test[0])
        return value is not BROKEN and compares(value, *test[1:])

    def compare(self, keys, left, right):
        for first, *rest in keys:
            a, b = (self.read(row, [first.lstrip("-"), *rest]) for row in (left, right))
            a_is_nil, b_is_nil = (value is None or value is BROKEN for value in (a, b))
            if a_is_nil != b_is_nil:
                return 1 if a_is_nil else -1
            if not a_is_nil and a != b:
                return 1 if (a > b) != first.startswith("-") else -1
        return 0

    def select(self, row, fields):
        selected = {}
        for field in fields:
            if isinstance(field, str):
                selected[field] = row[field]
                continue
            ((slot, nested),) = field.items()
            if slot in INVERSES:
                cls, back = INVERSES[slot]
                rows = [each for each in self[cls].values() if each[back] == row["id"]]
                is_list = isinstance(nested, list)
                selected[slot] = [self.select(each, nested) for each in rows] if is_list else self.page(rows, nested)
            else:
                selected[slot] = row[slot] and self.select(self[REFERENCES[slot]][row[slot]], nested)
        return selected

    def matches(self, rows, question):
        found = [row for row in rows if self.passes(row, {"all": question["where"]})
                 and ("search" not in question or is_found(row["title"], question["search"]))]
        return sorted(found, key=functools.cmp_to_key(functools.partial(self.compare, question["order"])))

    def page(self, rows, question):
        found = self.matches(rows, question)
        shown = found[question["offset"]:][:question["limit"]]
        return {"rows": [self.select(row, question["select"]) for row in shown], "total": len(found)}


def literal(value):
    if isinstance(value, list):
        return f"list({', '.join(map(literal, value))})"
    if isinstance(value, Decimal):
        return f'"{value}" asDecimal'
    return "nil" if value is None else json.dumps(value, ensure_ascii=False)


def condition_of(test):
    match test:
        case {"not": negated}:
            return f"not({condition_of(negated)})"
        case {"any": tests} | {"all": tests}:
            return f"({(' or ' if 'any' in test else ' and ').join(map(condition_of, tests))})"
    path, op, operand = test
    message = f"{METHODS[op]}({literal(operand)})" if op in METHODS else f"{op} {literal(operand)}"
    return " ".join([*path, message])


def io_of(cls, question):
    """A Query for the question's rows."""
    keys = [" ".join(key) for key in question["order"]]
    keys = [f"descending({key[1:]})" if key.startswith("-") else key for key in keys]
    return " ".join([cls, f"search({literal(question['search'])})" if "search" in question else "instances",
                     *(f"where({condition_of(test)})" for test in question["where"]),
                     f"orderBy({', '.join(keys)})" * bool(keys),
                     f"offset({question['offset']}) limit({question['limit']})"])
