"""What docs/guides/queries.md says, over rows that are dicts. It knows nothing of indexes or plans.

A condition has `source(variables)`, `holds(row)` and `has_wrong_kind(rows)`.
A term has `source(variables)` and `value(row)`.
"""

import functools
import math
import operator
from dataclasses import dataclass
from typing import Any

import msgpack

NAN = float("nan")
UNBOUND = object()
RANGES = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

BODY = """slot("serial"); slot("a"); slot("b"); slot("c"); slot("n"); slot("s"); slot("mirror") virtual(method(a))
    isSmall := method(n < 2); isBlank := method(s == nil); twice := method(n * 2)"""


class WrongKind(Exception):
    """A range on a slot that has values, but none of the operand's kind."""


class Variables(dict):
    """The variables of an `eval`."""

    def name(self, value):
        self[f"v{len(self)}"] = value
        return f"v{len(self) - 1}"


def read(row, slot):
    return row.get("a" if slot == "mirror" else slot)


def kind(value):
    return {type(None): "nil", bool: "boolean", int: "number", float: "number", msgpack.Timestamp: "date",
            str: "sequence", bytes: "sequence", list: "list"}[type(value)]


def is_nan(value):
    return isinstance(value, float) and math.isnan(value)


def magnitude(value):
    """Orders the values of one kind. NaN equals itself, and comes last."""
    if kind(value) == "number":
        return (1, 0) if is_nan(value) else (0, value)
    if kind(value) == "date":
        return value.to_unix_nano()
    if kind(value) == "list":
        return len(value), value
    return value.encode() if isinstance(value, str) else value


def compares(value, name, operand):
    if name == "in":
        return any(compares(value, "==", item) for item in operand)
    if name in ("==", "!="):
        return (kind(value) == kind(operand) and magnitude(value) == magnitude(operand)) == (name == "==")
    if kind(value) != kind(operand) or value is None or is_nan(value) or is_nan(operand):
        return False
    return (bytes.startswith if name == "prefix" else RANGES[name])(magnitude(value), magnitude(operand))


def kinds_never_meet(pairs):
    """Whether some pairs have two values, but none has two of one kind."""
    agreements = [kind(one) == kind(other) for one, other in pairs if one is not None and other is not None]
    return bool(agreements) and not any(agreements)


class Condition:
    def has_wrong_kind(self, rows):
        return False


@dataclass
class Comparison(Condition):
    slot: str
    operator: str
    operand: Any
    is_mirrored: bool = False

    def source(self, variables):
        if self.is_mirrored and self.operator in MIRRORED:
            return f"{variables.name(self.operand)} {MIRRORED[self.operator]} {self.slot}"
        return f"{self.slot} {self.operator.replace('prefix', 'beginsWithSeq')}({variables.name(self.operand)})"

    def holds(self, row):
        return compares(read(row, self.slot), self.operator, self.operand)

    def has_wrong_kind(self, rows):
        is_range = self.operator in (*RANGES, "prefix")
        return is_range and kinds_never_meet((read(row, self.slot), self.operand) for row in rows)


@dataclass
class Between(Condition):
    slot: str
    low: Any
    high: Any

    def source(self, variables):
        return f"{self.slot} between({variables.name(self.low)}, {variables.name(self.high)})"

    def holds(self, row):
        return compares(read(row, self.slot), ">=", self.low) and compares(read(row, self.slot), "<=", self.high)

    def has_wrong_kind(self, rows):
        return any(kinds_never_meet((read(row, self.slot), end) for row in rows) for end in (self.low, self.high))


@dataclass
class TwoSlots(Condition):
    operator: str
    left: str
    right: str

    def source(self, variables):
        return f"{self.left} {self.operator} {self.right}"

    def holds(self, row):
        return compares(read(row, self.left), self.operator, read(row, self.right))

    def has_wrong_kind(self, rows):
        pairs = ((read(row, self.left), read(row, self.right)) for row in rows)
        return self.operator in RANGES and kinds_never_meet(pairs)


@dataclass
class Equalities(Condition):
    """A Map."""
    values: dict

    def source(self, variables):
        return variables.name(self.values)

    def holds(self, row):
        return all(compares(read(row, slot), "==", value) for slot, value in self.values.items())


@dataclass
class Not(Condition):
    inner: Condition
    is_prefix: bool

    def source(self, variables):
        return ("not({})" if self.is_prefix else "({}) not").format(self.inner.source(variables))

    def holds(self, row):
        return not self.inner.holds(row)

    def has_wrong_kind(self, rows):
        return self.inner.has_wrong_kind(rows)


@dataclass
class Joint(Condition):
    word: str
    left: Condition
    right: Condition

    def source(self, variables):
        return f"({self.left.source(variables)} {self.word} {self.right.source(variables)})"

    def holds(self, row):
        return (all if self.word == "and" else any)(side.holds(row) for side in (self.left, self.right))

    def has_wrong_kind(self, rows):
        return self.left.has_wrong_kind(rows) or self.right.has_wrong_kind(rows)


@dataclass
class Expression(Condition):
    """Io source and the same in Python, as a condition or a term. Where Python cannot go on with None, Io stops too."""
    text: str
    function: Any

    def source(self, variables):
        return self.text

    def value(self, row):
        try:
            return self.function(row)
        except TypeError:
            return None

    def holds(self, row):
        return self.value(row) is not None and self.value(row) is not False


TESTS = [
    Expression("s size > 1", lambda row: len(row.get("s")) > 1),
    Expression("s size != 1", lambda row: len(row.get("s")) != 1),
    Expression("n + 1 < 3", lambda row: row.get("n") + 1 < 3),
    Expression("n - 1 < 3", lambda row: row.get("n") - 1 < 3),
    Expression("3 > 1 + n", lambda row: 3 > 1 + row.get("n")),
    Expression("n <= s size", lambda row: row.get("n") <= len(row.get("s"))),
    Expression("thisRow n < 2", lambda row: row.get("n") < 2),
    Expression("n ifNilEval(0) == 0", lambda row: row.get("n") in (None, 0)),
    Expression("isSmall", lambda row: row.get("n") < 2),
    Expression("isBlank", lambda row: row.get("s") is None),
    Expression("twice != 2", lambda row: row.get("n") * 2 != 2),
]
TERMS = [
    Expression("s size", lambda row: len(row.get("s"))),
    Expression("n - 1", lambda row: row.get("n") - 1),
    Expression("10 - n", lambda row: 10 - row.get("n")),
    Expression("twice", lambda row: row.get("n") * 2),
]


@dataclass
class Slot:
    name: str
    is_in_variable: bool = False

    def source(self, variables):
        return variables.name(self.name) if self.is_in_variable else self.name

    def value(self, row):
        return read(row, self.name)


def where(rows, *conditions):
    if any(condition.has_wrong_kind(rows) for condition in conditions):
        raise WrongKind
    return [row for row in rows if all(condition.holds(row) for condition in conditions)]


def rank(value):
    """Orders any two values but nil."""
    kinds = [(bool,), (int, float), (msgpack.Timestamp,), (str,), (bytes,), (list,)]
    return next(at for at, types in enumerate(kinds) if type(value) in types), magnitude(value)


def ordered(rows, terms, descending):
    def compare(one, other):
        for left, right in ((term.value(one), term.value(other)) for term in terms):
            if (left is None) != (right is None):
                return 1 if left is None else -1
            if left is not None and rank(left) != rank(right):
                return -1 if (rank(left) < rank(right)) != descending else 1
        return 0

    return sorted(rows, key=functools.cmp_to_key(compare))


def aggregate(name, rows, term):
    values = [value for value in map(term.value, rows) if value is not None]
    return sum(values) if name == "sum" else {"min": min, "max": max}[name](values, key=rank, default=None)


def groups(rows, term):
    keys = [None if term.value(row) is None else rank(term.value(row)) for row in rows]
    distinct = [key for at, key in enumerate(keys) if key not in keys[:at]]
    return [[row for row, own in zip(rows, keys, strict=True) if own == key] for key in distinct]
