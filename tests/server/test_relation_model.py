"""Generated queries over related classes, with every kind of index: each must give what tests/relation_model.py finds
by a plain scan. They are asked in Io, by the `query` request and under `watch`; inside transactions that write or
migrate, after those are undone, and after crashes.

SLOTDB_QUERY_SEEDS=N runs more seeds.
"""

import copy
import itertools
import os
import random
from decimal import Decimal

import msgpack
import pytest

from relation_model import INVERSES, REFERENCES, Tables, io_of, literal
from watched_world import settle

SEEDS = range(int(os.environ.get("SLOTDB_QUERY_SEEDS", "4")))
ROUNDS, QUESTIONS, WATCHES = 12, 15, 8
DECIMAL = 6  # its extension type

VALUES = {
    "org": ["a", "ab", "b"],
    "city": ["Oslo", "Rome", "Riga"],
    "email": ["ann@x", "Ann@X", "zoë@x", "ZOE\u0308@X", "zoe@x", "straße@x", "STRASSE@x"],
    "n": list(range(10)),
    "qty": [1, 2, 2.5, 3, 40],
    "total": [Decimal(text) for text in ("-0.01", "0", "19.9", "19.90", "20.00", "20", "9007199254740992.5")],
}
TAGS = ["late", "paid", "Late", 7]
WORDS = ["refund", "Refunds", "refunded", "parcel", "parcels", "late", "lamp"]

SLOTS = {"Customer": ["city", "email"],
         "Invoice": ["org", "n", "total", "email", "tags", "title", "customer", "parent"],
         "Line": ["qty", "invoice"]}
DECLARATIONS = {
    "Customer": 'slot("city"); slot("email"); slot("invoices") inverse("Invoice", "customer")',
    "Invoice": """slot("org"); slot("n"); slot("total") ofType(Decimal); slot("email"); slot("tags"); slot("title")
        slot("customer") references("Customer") onDelete("nil"); slot("parent") references("Invoice") onDelete("nil")
        slot("lines") inverse("Line", "invoice")""",
    "Line": 'slot("qty"); slot("invoice") references("Invoice") onDelete("cascade")',
}
INDEXES = {
    "Customer": ['index("city")', 'index(caseless("email"))', 'index("city", "email")'],
    "Invoice": ['index("n")', 'index("total")', 'index("org", "n")', 'index("org", "total", "n")', 'indexEach("tags")',
                'index("org", caseless("email"))', 'index(caseless("email"), "n")', 'index("customer", "n")'],
    "Line": ['index("qty")', 'index("invoice", "qty")'],
}

# A class, a slot, and the same change to a value that is not nil in Io and in Python.
STEPS = [("Invoice", "n", "9 - n", lambda n: 9 - n),
         ("Invoice", "total", "total negate", lambda total: 0 - total),
         ("Invoice", "tags", "tags rest", lambda tags: tags[1:]),
         ("Invoice", "title", '"late " .. title', lambda title: "late " + title),
         ("Invoice", "email", "email asLowercase", str.lower),
         ("Customer", "city", 'if(city == "Oslo", "Rome", "Oslo")', lambda city: "Rome" if city == "Oslo" else "Oslo"),
         ("Line", "qty", "qty + 1", lambda qty: qty + 1)]


class World:
    """The model's tables. Each method that changes them gives the Io that does the same."""

    def __init__(self, chance):
        self.chance = chance
        self.tables = Tables({cls: {} for cls in SLOTS})
        self.steps = {cls: [] for cls in SLOTS}
        self.ids = itertools.count(1)

    def value(self, slot):
        chance = self.chance
        if chance.random() < 0.15:
            return None
        if slot in REFERENCES:
            return chance.choice([*self.tables[REFERENCES[slot]]] or [None])
        if slot == "tags":
            return chance.choices(TAGS, k=chance.randrange(4))
        if slot == "title":
            return " ".join(chance.choices(WORDS, k=chance.randrange(4)))
        return chance.choice(VALUES[slot])

    def source(self, slot, value):
        return f"{REFERENCES[slot]} find(id := {value})" if slot in REFERENCES and value else literal(value)

    def keywords(self, values):
        return ", ".join(f"{slot} := {self.source(slot, value)}" for slot, value in values.items())

    def make(self, cls):
        row = {"id": next(self.ids), **{slot: self.value(slot) for slot in SLOTS[cls]}}
        self.tables[cls][row["id"]] = row
        return f"{'Credit' if cls == 'Invoice' and row['id'] % 4 == 0 else cls} make({self.keywords(row)})"

    def write(self):
        chance = self.chance
        cls, fate = chance.choice(["Customer", "Invoice", "Invoice", "Line"]), chance.random()
        if fate < 0.25 or not self.tables[cls]:
            return self.make(cls)
        row, slot = chance.choice([*self.tables[cls].values()]), chance.choice(SLOTS[cls])
        found = f"{cls} find(id := {row['id']})"
        if fate < 0.35:
            self.tables.delete(cls, row["id"])
            return f"{found} delete"
        if fate < 0.55 and row.get("tags") is not None:
            row["tags"] = [*row["tags"], chance.choice(TAGS)][1 if fate < 0.45 else 0:]
            return f"{found} tags copy({literal(row['tags'])})" if fate < 0.45 else \
                f"{found} tags append({literal(row['tags'][-1])})"
        row[slot] = self.value(slot)
        if fate < 0.7:
            return f"{cls} upsert({self.keywords({'id': row['id'], slot: row[slot]})})"
        return f"{found} {slot} = {self.source(slot, row[slot])}"

    def define(self, cls):
        indexes = self.chance.sample(INDEXES[cls], self.chance.randint(0, len(INDEXES[cls])))
        text = ['textIndex("title")'] * (cls == "Invoice")
        body = ['slot("id"); uniqueIndex("id")', DECLARATIONS[cls], *indexes, *text, *self.steps[cls]]
        return f'Class define("{cls}", {"; ".join(body)})'

    def migrate(self):
        cls, slot, source, change = self.chance.choice(STEPS)
        self.steps[cls].append(f"migrate({len(self.steps[cls]) + 1}, method(old, if({slot}, {slot} = {source})))")
        for row in self.tables[cls].values():
            row[slot] = None if row[slot] is None else change(row[slot])
        return self.define(cls)


class Asker:
    def __init__(self, chance):
        self.chance = chance

    def path(self, cls, among):
        slot = self.chance.choice([slot for slot in SLOTS[cls] if slot in among or slot in REFERENCES])
        return [slot, *self.path(REFERENCES[slot], among)] if slot in REFERENCES else [slot]

    def short_path(self, cls, among):
        return next(path for path in iter(lambda: self.path(cls, among), None) if len(path) <= 3)

    def comparison(self, cls):
        chance, path = self.chance, self.short_path(cls, [*VALUES, "tags"])
        if path[-1] == "tags":
            return [path, "contains", chance.choice(TAGS)]
        values = VALUES[path[-1]]
        for_text = ["prefix", "equalsAnyCase", "equalsAnyCase"] if isinstance(values[0], str) else []
        op = chance.choice(["==", "==", "==", "!=", "<", "<=", ">", ">=", "in", *for_text])
        if op == "in":
            return [path, op, chance.sample([None, *values], chance.randrange(4))]
        return [path, op, chance.choice([None, *values] if op in ("==", "!=") else values)]

    def test(self, cls, depth=0):
        fate = self.chance.random()
        if depth == 2 or fate < 0.55:
            return self.comparison(cls)
        if fate < 0.65:
            return {"not": self.test(cls, depth + 1)}
        return {"any" if fate < 0.9 else "all": [self.test(cls, depth + 1) for _ in range(self.chance.randint(2, 3))]}

    def order(self, cls):
        """Often the columns of an index, which few random keys would be."""
        chance = self.chance
        likely = [[["org"], ["n"]], [["org"], ["total"], ["n"]], [["total"], ["n"]], [["n"]], [["total"]]]
        keys = chance.choice([[], [self.short_path(cls, VALUES) for _ in range(chance.randint(1, 3))],
                              chance.choice(likely) if cls == "Invoice" else [[SLOTS[cls][0]]]])
        return [[chance.choice(["", "-"]) + first, *rest] for first, *rest in keys]

    def select(self, cls, depth):
        fields = ["id", self.chance.choice([slot for slot in SLOTS[cls] if slot not in REFERENCES])]
        for slot in SLOTS[cls]:
            if slot in REFERENCES and depth < 2 and self.chance.random() < 0.3:
                fields.append({slot: self.select(REFERENCES[slot], depth + 1)})
        for slot, (other, back) in INVERSES.items():
            if REFERENCES[back] == cls and depth < 2 and self.chance.random() < 0.4:
                fields.append({slot: self.chance.choice([self.question, self.select])(other, depth + 1)})
        return fields

    def question(self, cls, depth=0):
        chance = self.chance
        question = {"where": [self.test(cls) for _ in range(chance.randrange(2 if depth else 3))],
                    "order": self.order(cls), "offset": chance.choice([0, 0, 0, 1, 5]),
                    "limit": chance.choice([1, 3, 7, 1000]), "total": True, "select": self.select(cls, depth)}
        if cls == "Invoice" and chance.random() < 0.25:
            words = " ".join(chance.choices(WORDS, k=chance.randint(1, 2)))
            # The simulation has a model of the order of relevance.
            question.update(search=chance.choice([words, f'"{words}"', "la*", "ref*"]),
                            order=question["order"] or [["id"]])
        return question

    def merging_question(self):
        """Several ranges of an index, in the order of its next columns."""
        chance = self.chance
        orgs = chance.sample([None, *VALUES["org"]], chance.randint(2, 3))
        emails = [["email"], "in", chance.sample(VALUES["email"], 3)]
        through = [["customer", "city"], ">=", chance.choice(VALUES["city"])]
        alternatives = [*([["org"], "==", org] for org in orgs), emails, through]
        slot, op = chance.choice([("email", "equalsAnyCase"), ("email", "=="), ("total", "==")])
        path = ["customer"] * (slot == "email" and chance.random() < 0.4) + [slot]
        alike = {"any": [[path, op, value] for value in chance.sample(VALUES[slot], 3)]}
        pairs = {"any": [{"all": [[[slot], "==", chance.choice([None, *VALUES[slot]])] for slot in ("org", "n")]}
                         for _ in range(chance.choice([17, 40]))]}
        where = [chance.choice([pairs, chance.choice([pairs, {"not": pairs}]), alike, {"not": alike},
                                [["org"], "in", orgs], [["org"], "in", orgs], emails, through,
                                {"any": alternatives[:2]}, {"any": chance.sample(alternatives, 3)}])]
        where += chance.choice([[], [], [self.comparison("Invoice")], [[["n"], chance.choice(["<", ">="]), 4]],
                                [[["total"], "==", chance.choice(VALUES["total"])]]])
        keys = chance.choice([[], ["n"], ["n"], ["total"], ["total", "n"], ["n", "email"], ["org", "n"]])
        return {"where": where, "order": [[chance.choice(["", "-"]) + key] for key in keys], "total": True,
                "offset": chance.choice([0, 0, 5]), "limit": chance.choice([1, 3, 7]), "select": ["id"]}

    def questions(self, count):
        return [("Invoice", self.merging_question()) if self.chance.random() < 0.3 else (cls, self.question(cls))
                for cls in self.chance.choices([*SLOTS], [1, 5, 3], k=count)]


def to_wire(value):
    if isinstance(value, dict):
        return {name: to_wire(part) for name, part in value.items()}
    if isinstance(value, list):
        return [to_wire(item) for item in value]
    return msgpack.ExtType(DECIMAL, str(value).encode()) if isinstance(value, Decimal) else value


def from_wire(value):
    if isinstance(value, dict):
        return {name: from_wire(part) for name, part in value.items() if name not in ("@ref", "next")}
    if isinstance(value, msgpack.ExtType):
        return Decimal(value.data.decode())
    return [from_wire(item) for item in value] if isinstance(value, list) else value


def expected_page(tables, cls, question):
    return tables.page(tables[cls].values(), question)


def check(db, tables, questions, source="nil", **options):
    """Asks in the transaction that runs `source`. Either form may be the first to meet rows that await an update."""
    asked = []
    for number, (cls, question) in enumerate(questions):
        page, query = expected_page(tables, cls, question), io_of(cls, question)
        ids = [row["id"] for row in page["rows"]]
        forms = [(["query", cls, to_wire(question)], page),
                 (["eval", f"rows := {query}; list(rows map(id), rows count, rows sum(id))"],
                  [ids, len(ids), sum(ids)])]
        asked += forms[::-1 if (number + len(source)) % 2 else 1]
    _, *results = db.call("txn", [["exec", f"{source}\nnil"], *(op for op, _ in asked)], options)
    for (op, expected), result in zip(asked, results, strict=True):
        assert from_wire(result) == expected, op


def check_cursors(db, tables, cls, question):
    options = to_wire({**question, "offset": 0, "limit": 7, "select": ["id"]})
    pages = [db.call("query", cls, options)]
    while pages[-1]["next"] is not None:
        pages.append(db.call("query", cls, {**options, "after": pages[-1]["next"]}))
    expected = [row["id"] for row in tables.matches(tables[cls].values(), question)]
    assert [row["id"] for page in pages for row in page["rows"]] == expected, (cls, options)


class Watcher:
    def __init__(self, server, questions):
        self.db, self.questions, self.pages = server.connect(), {}, {}
        for cls, question in questions:
            watch, page = self.db.call("watch", ["query", cls, to_wire(question)])
            self.questions[watch], self.pages[watch] = (cls, question), page

    def check(self, tables):
        settle(self.db)
        self.pages.update((params[0], params[-1]) for _, params in self.db.notifications)
        self.db.notifications.clear()
        for watch, (cls, question) in self.questions.items():
            assert from_wire(self.pages[watch]) == expected_page(tables, cls, question), (cls, question)


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_screens_agree_with_a_plain_scan(make_server, seed):
    chance = random.Random(seed)
    server = make_server("--cache", ["1G", "1K"][seed % 2])
    db, world, asker = server.connect(), World(chance), Asker(chance)
    rows = [world.make(cls) for cls, count in (("Customer", 8), ("Invoice", 50), ("Line", 70)) for _ in range(count)]
    check(db, world.tables, asker.questions(QUESTIONS),
          "\n".join([*map(world.define, SLOTS), 'Class define("Credit", Invoice)', *rows]))
    watcher = Watcher(server, asker.questions(WATCHES))
    for number in range(ROUNDS):
        is_undone, before = number % 3 == 1, copy.deepcopy((world.tables, world.steps))
        changes = [world.migrate if chance.random() < 0.1 else world.write for _ in range(chance.choice([1, 3, 12]))]
        if number % 4 == 1:
            changes.append(world.migrate)
        check(db, world.tables, asker.questions(chance.choice([0, QUESTIONS])),
              "\n".join(change() for change in changes), dryRun=is_undone)
        if is_undone:
            world.tables, world.steps = before
        if number % 6 == 2:
            db.call("sweep")
        if number % 6 == 5:
            db = server.restart(kill=True)
            watcher = Watcher(server, watcher.questions.values())
        check(db, world.tables, asker.questions(QUESTIONS))
        check_cursors(db, world.tables, *asker.questions(1)[0])
        watcher.check(world.tables)
