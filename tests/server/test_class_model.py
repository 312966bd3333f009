"""Seeded histories of writes, definitions, rollbacks and crashes, in which every query and every uniqueness check
must agree with a plain scan of a model. SLOTDB_MODEL_SEEDS=N runs more of them.

Each transaction is a few random actions followed by random queries, so those see migrations and index builds that
have only begun, or that `Class catchUp` has taken part of the way. Ballast keeps indexes from being built at once.
"""

import copy
import os
import random

import pytest

import query_model

SEEDS = range(int(os.environ.get("SLOTDB_MODEL_SEEDS", "3")))
TRANSACTIONS = 120
BALLAST = 1050
CLASSES = ("Top", "Left", "Right", "Both")
FAMILIES = {"Top": CLASSES, "Left": ("Left", "Both"), "Right": ("Right", "Both"), "Both": ("Both",)}
SUPERS = {"Top": "", "Left": "Top, ", "Right": "Top, ", "Both": "Left, Right, "}
INDEXES = ['index("a")', 'index("b")', 'index("a", "b")', 'index("b", "u")', 'index("c")']
VALUES = [None, True, -1, 0, 1, 1.0, 1.5, 2, 3, 2**53 + 1, float(2**53), "", "a", "ab", "b", "é", b"a"]


def kind(value):
    return {bool: 0, int: 1, float: 1, str: 2, bytes: 3, type(None): 4}[type(value)]


def key(value):
    return kind(value), 0 if value is None else value


def holds(row, slot, op, operand):
    return query_model.compares(row.get(slot), op, operand)


def shifted(value, by):
    return value + by if kind(value) == 1 else value


class Model:
    """Instances, always at the newest version, and what the classes declare."""

    def __init__(self):
        self.rows = {}  # by serial number, which rises as ids do
        self.next_serial = 0
        self.steps = {name: [] for name in CLASSES}
        self.indexes = {name: [] for name in CLASSES}
        self.is_unique = True
        self.default = None

    def definition(self, name):
        body = [*self.indexes[name], "nil"]
        if name == "Top":
            default = "" if self.default is None else f" initValue({self.default})"
            body += ['slot("serial")', 'slot("a")', 'slot("b")', 'slot("u")', f'slot("c"){default}']
            body += ['uniqueIndex("u")'] * self.is_unique
        for number, (slot, by) in enumerate(self.steps[name], 1):
            step = f'if(old slotBound("{slot}") and old {slot} isKindOf(Number), {slot} = old {slot} + {by})'
            body.append(f"migrate({number}, method(old, {step}))")
        return f'Class define("{name}", {SUPERS[name]}{"; ".join(body)}); nil'

    def is_taken(self, value, serial):
        others = (row.get("u") for other, row in self.rows.items() if other != serial)
        return self.is_unique and value is not None and value in others

    def has_duplicates(self):
        values = [row["u"] for row in self.rows.values() if row.get("u") is not None]
        return len(values) != len(set(values))

    def is_wrong_kind(self, name, conditions):
        rows = [row for row in self.rows.values() if row["class"] in FAMILIES[name]]
        return any(query_model.Comparison(*condition).has_wrong_kind(rows) for condition in conditions)

    def scan(self, name, matches, order=None, descending=False):
        serials = [serial for serial, row in self.rows.items() if row["class"] in FAMILIES[name] and matches(row)]
        if order is None:
            return serials
        valued = [serial for serial in serials if self.rows[serial].get(order) is not None]
        valued.sort(key=lambda serial: key(self.rows[serial][order]), reverse=descending)
        return valued + [serial for serial in serials if self.rows[serial].get(order) is None]


class Transaction:
    """Ops, and for each a function that is true of the right result."""

    def __init__(self, chance, model):
        self.chance, self.model = chance, model
        self.ops, self.checks = [], []

    def run(self, source, expected=None, **variables):
        self.ops.append(["eval", source, variables])
        self.checks.append((lambda result: result, expected))

    def attempt(self, source, is_refused, **variables):
        self.run(f"try({source}) ?type == \"Constraint\"", is_refused, **variables)
        return not is_refused

    def value_for(self, slot):
        return self.chance.choice([None, *range(25)] if slot == "u" else VALUES)

    def make(self):
        model, name = self.model, self.chance.choice(CLASSES)
        slots = {slot: self.value_for(slot) for slot in "abcu" if self.chance.random() < 0.8}
        slots["serial"] = serial = model.next_serial
        model.next_serial += 1
        if self.attempt(f"byserial atPut(slots at(\"serial\"), {name} make(slots))",
                        model.is_taken(slots.get("u"), serial), slots=slots):
            model.rows[serial] = {**({} if model.default is None else {"c": model.default}), **slots, "class": name}

    def change(self):
        serials = [serial for serial in self.model.rows if serial >= BALLAST or serial % 200 == 0]
        serial, slot, action = self.chance.choice(serials), self.chance.choice("abcuu"), self.chance.random()
        row, target, value = self.model.rows[serial], f"byserial at({serial})", self.value_for(slot)
        if action < 0.7:
            is_refused = slot == "u" and value != row.get("u") and self.model.is_taken(value, serial)
            if self.attempt(f"{target} {slot} = value", is_refused, value=value):
                row[slot] = value
        elif action < 0.8:
            self.run(f'{target} removeSlot("{slot}"); nil')
            row.pop(slot, None)
        elif action < 0.9:
            name = self.chance.choice(CLASSES)
            self.run(f"{target} changeClass({name}); nil")
            if name != row["class"] and self.model.default is not None:
                row.setdefault("c", self.model.default)
            row["class"] = name
        elif serial >= BALLAST:
            self.run(f"{target} delete; nil")
            del self.model.rows[serial]

    def redefine(self):
        model, name, action = self.model, self.chance.choice(CLASSES), self.chance.random()
        if action < 0.45:
            model.indexes[name] = self.chance.sample(INDEXES, self.chance.randrange(4))
        elif action < 0.6:
            name, model.is_unique = "Top", not model.is_unique and not model.has_duplicates()
        elif action < 0.7:
            name, model.default = "Top", (model.default or 0) + 1
            for row in model.rows.values():
                row.setdefault("c", model.default)
        else:
            slot, by = self.chance.choice("abu" if name == "Top" else "ab"), self.chance.choice([1, -1])
            model.steps[name].append((slot, by))
            for row in model.rows.values():
                if row["class"] in FAMILIES[name] and slot in row:
                    row[slot] = shifted(row[slot], by)
        self.ops.append(["exec", model.definition(name)])
        self.checks.append((lambda result: result, None))

    def catch_up(self):
        self.run(f"Class catchUp({self.chance.choice([1, 30, 600, 1100])}); nil")

    def undone(self):
        slot = self.chance.choice("abc")
        writes = f'Top where({slot} in(list(1, 2, 3))) limit(9) foreach(row, row {slot} = "x")'
        self.run(f'try(atomic({writes}; Exception raise("undo"))) error', "undo")

    def condition(self):
        slot = self.chance.choice("aabbcu")
        op = self.chance.choice(["==", "==", "!=", *query_model.RANGES, "in", "prefix"])
        if op == "in":
            return [slot, op, [self.value_for(slot) for _ in range(3)]]
        return [slot, op, self.chance.choice(["", "a", b"a"]) if op == "prefix" else self.value_for(slot)]

    def query(self):
        name, conditions = self.chance.choice(CLASSES), [self.condition() for _ in range(self.chance.randrange(3))]
        order = self.chance.choice([None, *"abcu"])
        descending, must_raise = bool(order) and self.chance.random() < 0.5, self.model.is_wrong_kind(name, conditions)
        limit = self.chance.choice([1, 3, 40])
        joins = all if self.chance.random() < 0.8 or not conditions else any
        serials = self.model.scan(
            name, lambda row: joins(holds(row, *condition) for condition in conditions), order, descending
        )
        if joins is all and not must_raise and self.chance.random() < 0.5:
            options = {"where": conditions, "order": order, "descending": descending, "limit": limit}
            self.ops.append(["query", name, {**options, "select": ["serial"]}])
            self.checks.append((lambda page: ([row["serial"] for row in page["rows"]], page["next"] is not None),
                                (serials[:limit], len(serials) > limit)))
            return
        words = {"prefix": "beginsWithSeq"}
        tests = [f"({slot} {words.get(op, op)}(v{at}))" for at, (slot, op, _) in enumerate(conditions)]
        query = f"{name} where({(' and ' if joins is all else ' or ').join(tests) or 'true'})"
        variables = {f"v{at}": condition[2] for at, condition in enumerate(conditions)}
        if must_raise:
            self.run(f'try({query} first) error containsSeq("no instance has one")', True, **variables)
            return
        ordered = query + (f" orderBy({order}){' descending' * descending}" if order else "")
        slot = order or "a"
        values = [value for serial in serials if (value := self.model.rows[serial].get(slot)) is not None]
        self.run(f"list({query} count, {ordered} limit({limit}) map(serial), {query} min({slot}), {query} max({slot}))",
                 [len(serials), serials[:limit], *(end(values, key=key, default=None) for end in (min, max))],
                 **variables)


def check_paging(db, chance, model):
    name, order = chance.choice(CLASSES), chance.choice([None, *"abcu"])
    condition, descending = Transaction(chance, model).condition(), bool(order) and chance.random() < 0.5
    expected = model.scan(name, lambda row: holds(row, *condition), order, descending)
    options = {"where": [condition], "order": order, "descending": descending, "select": ["serial"],
               "limit": len(expected) // 5 + 1}
    if model.is_wrong_kind(name, [condition]):
        assert db.fails("query", name, options).code == "bad_request"
        return
    pages = [db.call("query", name, options)]
    while pages[-1]["next"] is not None:
        pages.append(db.call("query", name, {**options, "after": pages[-1]["next"]}))
    assert [row["serial"] for page in pages for row in page["rows"]] == expected, options


def start(db):
    model = Model()
    db.exec(";".join(map(model.definition, CLASSES)) + "; byserial := SortedMap clone; nil")
    db.exec(f"{BALLAST} repeat(i, byserial atPut(i, Left make(serial := i, a := i % 5, u := 1000 + i))); nil")
    model.rows = {i: {"class": "Left", "serial": i, "a": i % 5, "u": 1000 + i} for i in range(BALLAST)}
    model.next_serial = BALLAST
    return model


@pytest.mark.parametrize("seed", SEEDS)
def test_queries_and_uniqueness_equal_a_plain_scan(make_server, seed):
    server = make_server("--budget-ms", "60000", *(["--cache", "1M"] if seed % 2 else []))
    db, chance = server.connect(), random.Random(seed)
    model = start(db)
    for _ in range(TRANSACTIONS):
        fate = chance.random()
        is_rolled_back = fate < 0.15
        txn = Transaction(chance, copy.deepcopy(model) if is_rolled_back else model)
        actions = [txn.make, txn.change, txn.redefine, txn.catch_up, txn.undone, txn.query]
        for action in chance.choices(actions, [4, 6, 1.2, 1, 0.5, 5], k=8) + [txn.query]:
            action()
        results = db.call("txn", txn.ops, {"dryRun": is_rolled_back})
        for op, result, (view, expected) in zip(txn.ops, results, txn.checks, strict=True):
            assert view(result) == expected, op
        if fate > 0.95:
            db = server.restart(kill=True)
        if fate > 0.8:
            check_paging(db, chance, model)
    stored = db.call("query", "Top", {"select": ["serial", *"abcu"], "limit": 10000})["rows"]
    assert [{**row, "@ref": None} for row in stored] == [
        {"@ref": None, **{slot: value for slot, value in row.items() if slot != "class"}} for row in model.rows.values()
    ]
