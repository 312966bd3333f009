"""Generated conditions, orders and aggregates over rows with unbound, nil, NaN and mixed kinds. With indexes, without
them and through the `query` request, each must give what tests/query_model.py does, or raise where that does.

SLOTDB_QUERY_SEEDS=N runs more seeds. To cover a new form, add it to the model and to `Generator`.
"""

import os
import random

import msgpack
import pytest

import query_model as model
from harness import RpcError
from query_model import NAN, UNBOUND

SEEDS = range(int(os.environ.get("SLOTDB_QUERY_SEEDS", "4")))
WORLDS, QUESTIONS = 4, 60

# The same rows go into each family: a class and its subclass.
FAMILIES = ("Plain", "Indexed")
STORED = ("a", "b", "c")
INDEXES = ['index("a")', 'index("b")', 'index("a", "b")', 'index("b", "c")', 'index("c", "a")']

NUMBERS = [-1, 0, 1, 1.0, 1.5, 2, 4, 4.0, NAN, float("inf"), 2**53 + 1, float(2**53)]
SEQUENCES = ["", "a", "ab", "b", "é", b"a", b"ab", b"\xff"]
DATES = [msgpack.Timestamp(-5), msgpack.Timestamp(5), msgpack.Timestamp(5, 1)]
KINDS = [NUMBERS, SEQUENCES, SEQUENCES[:5], DATES, [True, False], [[], [1], [1, 2], [2]]]


class Generator:
    """One world of rows, and questions about it. Each slot has a few kinds, so that some ranges must raise."""

    def __init__(self, chance):
        self.chance = chance
        self.values = {slot: sum(chance.choices(KINDS, [6, 3, 3, 1, 1, 1], k=chance.choice([0, 1, 1, 2, 2, 5])), [])
                       for slot in STORED}
        self.values["mirror"] = self.values["a"]
        self.values["n"] = [-3, 0, 1, 2.5, 7, NAN]
        self.values["s"] = SEQUENCES[:5]

    def cell(self, slot):
        return self.chance.choice([None, UNBOUND] if self.chance.random() < 0.3 else self.values[slot] or [None])

    def row(self, serial):
        cells = {slot: self.cell(slot) for slot in (*STORED, "n", "s")}
        return {"serial": serial, **{slot: value for slot, value in cells.items() if value is not UNBOUND}}

    def slot(self):
        return self.chance.choice([*STORED, *STORED, "mirror"])

    def operand(self, slot):
        fate = self.chance.random()
        own = self.values[slot] if fate < 0.85 else None
        return None if fate < 0.1 else self.chance.choice(own or self.chance.choice(KINDS))

    def comparison(self):
        slot, operator = self.slot(), self.chance.choice(["==", "==", "!=", *model.RANGES, "in", "prefix"])
        if operator == "in":
            return model.Comparison(slot, operator, [self.operand(slot) for _ in range(self.chance.randrange(4))])
        operand = self.chance.choice(SEQUENCES) if operator == "prefix" else self.operand(slot)
        return model.Comparison(slot, operator, operand, is_mirrored=self.chance.random() < 0.3)

    def test(self):
        chance, slot = self.chance, self.slot()
        some_slots = chance.sample(STORED, chance.randint(1, 2))
        return chance.choices([
            self.comparison,
            lambda: model.Between(slot, self.operand(slot), self.operand(slot)),
            lambda: model.TwoSlots(chance.choice(["==", "!=", *model.RANGES]), *chance.sample(STORED, 2)),
            lambda: model.Equalities({name: self.operand(name) for name in some_slots}),
            lambda: model.Expression(f"{slot} isNil", lambda row: model.read(row, slot) is None),
            lambda: model.Expression(slot, lambda row: model.read(row, slot)),
            lambda: chance.choice(model.TESTS),
        ], [10, 1, 1, 2, 1, 1, 4])[0]()

    def condition(self, depth=0):
        fate = self.chance.random()
        if depth == 3 or fate < 0.4:
            return self.test()
        if fate < 0.5:
            return model.Not(self.condition(depth + 1), is_prefix=self.chance.random() < 0.5)
        return model.Joint("and" if fate < 0.85 else "or", self.condition(depth + 1), self.condition(depth + 1))

    def term(self):
        if self.chance.random() < 0.25:
            return self.chance.choice(model.TERMS)
        return model.Slot(self.slot(), is_in_variable=self.chance.random() < 0.3)


def define(db, generator):
    """Gives the rows."""
    chance = generator.chance
    indexes = "; ".join(chance.sample(INDEXES, chance.randrange(1, len(INDEXES) + 1)))
    for name, extra in zip(FAMILIES, ["", indexes], strict=True):
        db.exec(f'Class define("{name}", {model.BODY}; {extra}); Class define("Sub{name}", {name}); nil')
    rows = [generator.row(serial) for serial in range(chance.choice([0, 3, 12, 40, 40]))]
    for name in FAMILIES:
        db.eval(f"""{name} instances foreach(delete)
            rows foreach(row, if(row at("serial") % 3 == 0, Sub{name}, {name}) make(row)); nil""", rows=rows)
    return rows


def outcome(ask):
    """The answer in a form that == can compare, with NaN, and with 4 apart from 4.0."""
    try:
        return repr(ask())
    except model.WrongKind:
        return "wrong kind"
    except RpcError as error:
        if "no instance has" not in error.message:
            raise
        return "wrong kind"


def check_in_io(db, expected, write):
    """`write(variables)` gives the source that follows a class."""
    for name in FAMILIES:
        variables = model.Variables()
        source = f"{name} {write(variables)}"
        assert outcome(lambda: db.call("eval", source, variables)) == outcome(expected), (source, variables)


def serials(rows):
    return [row["serial"] for row in rows]


def check_division(db, rows, condition):
    for side in (condition, model.Not(condition, is_prefix=False)):
        check_in_io(db, lambda: serials(model.where(rows, side)), lambda v: f"where({side.source(v)}) map(serial)")
        check_in_io(db, lambda: len(model.where(rows, side)), lambda v: f"where({side.source(v)}) count")


def check_order(db, rows, condition, generator):
    chance = generator.chance
    keys = [generator.term() for _ in range(chance.choice([1, 1, 2]))]
    descending, limit = chance.random() < 0.5, chance.choice([1, 3, 100])
    check_in_io(db, lambda: serials(model.ordered(model.where(rows, condition), keys, descending))[:limit],
                lambda v: f"where({condition.source(v)}) orderBy({', '.join(key.source(v) for key in keys)}) "
                          f"{'descending' * descending} limit({limit}) map(serial)")


def check_aggregates(db, rows, condition, generator):
    term, number = generator.term(), generator.chance.choice([model.Slot("n"), *model.TERMS])
    for name, key in (("min", term), ("max", term), ("sum", number)):
        check_in_io(db, lambda: model.aggregate(name, model.where(rows, condition), key),
                    lambda v: f"where({condition.source(v)}) {name}({key.source(v)})")
    check_in_io(db, lambda: list(map(serials, model.groups(model.where(rows, condition), term))),
                lambda v: f"where({condition.source(v)}) groupBy({term.source(v)}) "
                          "values map(map(serial)) sortByKey(first)")


def all_pages(db, name, options):
    pages = [db.call("query", name, options)]
    while pages[-1]["next"] is not None:
        pages.append(db.call("query", name, {**options, "after": pages[-1]["next"]}))
    return [row["serial"] for page in pages for row in page["rows"]]


def check_request(db, rows, generator):
    chance = generator.chance
    tests = [generator.comparison() for _ in range(chance.randrange(3))]
    order = chance.choice([None, generator.slot()])
    descending = order is not None and chance.random() < 0.5
    options = {"where": [[test.slot, test.operator, test.operand] for test in tests], "order": order,
               "descending": descending, "limit": chance.choice([1, 4, 100]), "select": ["serial"]}
    keys = [model.Slot(order)] if order else []
    expected = outcome(lambda: serials(model.ordered(model.where(rows, *tests), keys, descending)))
    for name in FAMILIES:
        assert outcome(lambda: all_pages(db, name, options)) == expected, (name, options)


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_queries_agree_with_the_model(db, seed):
    chance = random.Random(seed)
    for _ in range(WORLDS):
        generator = Generator(chance)
        rows = define(db, generator)
        for _ in range(QUESTIONS):
            condition = generator.condition()
            check_division(db, rows, condition)
            check_order(db, rows, condition, generator)
            check_aggregates(db, rows, condition, generator)
            check_request(db, rows, generator)
