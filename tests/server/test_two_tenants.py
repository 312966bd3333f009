"""One tenant sends generated requests of every kind. Whatever the other tenant has, the replies are the same.

Each seed runs twice. The runs differ in the other tenant's rows, in what it writes meanwhile, and in the hidden slots
of the first tenant's own rows. SLOTDB_TENANT_SEEDS asks for more seeds.
"""
import base64
import collections
import json
import os
import random
import re

import msgpack
import pytest
from harness import RpcError, result_of, wait_until
from tokens import log_in, secret_options

SEEDS = int(os.environ.get("SLOTDB_TENANT_SEEDS", 3))
PHASES, REQUESTS_PER_PHASE = 6, 110
ORG = 'System caller claims at("org")'
# Three ways to say one thing: the shortcut, tests that the planner sees, and Io code for each row.
RULES = [f"org == {ORG}", f'org in(list({ORG})) or org == "nobody"', f"org asLowercase == {ORG}"]
WORDS = ["red", "green", "blue", "refund", "late"]

SCHEMA = """
Class define("Project", slot("org"); slot("name"); slot("n"); slot("tickets") inverse("Ticket", "project")
    uniqueIndex("org", caseless("name")); allow("read", {rule}); allow("write", {rule}))
Class define("Ticket", slot("org"); slot("name"); slot("n"); slot("title"); slot("tags") initValue(list)
    slot("pin") hidden; slot("link"); slot("size") validate(block(v, v != 3)); slot("twice") virtual(method(2 * n))
    slot("project") references("Project") onDelete("nil"); slot("notes") inverse("Note", "ticket")
    uniqueIndex("org", "name"); index("n"); index("org", "n"); index("pin"); indexEach("tags"); textIndex("title")
    allow("read", {rule}); allow("write", {rule}); {step}
    rename := method(to, name = to); move := method(to, org = to); linked := method(link n)
    promote := method(self changeClass(Urgent); nil); doom := method(explainDelete at("deletes") map(at("count")))
    list("rename", "move", "linked", "promote", "doom") foreach(each, expose(each, "call")))
Class define("Urgent", Ticket, slot("level"); allow("read", ({rule}) and n != 4))
Class define("Note", slot("ticket") references("Ticket") onDelete("cascade"); slot("name"); slot("n"); slot("org")
    allow("read", ticket org == {org}); allow("write", ticket org == {org}))
Class define("Log", slot("org"); slot("name"); uniqueIndex("org", "name"); allow("read", {rule}))
Class define("Receipt", slot("ticket") references("Ticket") onDelete("cascade"))
nil"""

APP = """
everything := list; kept := list; promises := list; queue := Queue clone
clash := method(Ticket make(org := "b", name := theirs last name))
app := Object clone do(
    counts := method(x, list(Ticket instances count, Urgent instances count, Note where(n > x) count))
    sums := method(x, list(Ticket instances sum(n), Ticket where(n != x) max(n), Ticket instances groupBy(name) keys))
    summary := method(x, Ticket instances summarize(by(org), all := count, least := min(n)))
    found := method(x, list(Ticket find(name := x), Project find(org := "b", name := x) isNil))
    ranked := method(x, Ticket search(x asString) limit(3) map(name))
    odd := method(x, Ticket where(n isOdd or name size > x) orderBy(name) map(name))
    through := method(x, Note where(ticket project n == x) map(n))
    held := method(x, everything map(row, e := try(value := row n); if(e, "none", value)))
    shown := method(x, everything map(asString) size)
    given := method(x, everything)
    put := method(x, Ticket upsert(org := System caller claims at("org"), name := x, n := 1))
    probe := method(x, Ticket upsert(org := "b", name := x, n := 1))
    each := method(x, task := Ticket where(n < x) spawnEach(row, row title = "late"); task await; task progress)
    later := method(x, yield; Ticket where(n >= x) map(n))
    spawned := method(x, spawn(counts(x)) await)
    logged := method(x, Log make(org := list("a", "b") at(x asString size % 2), name := x); Log instances count)
    performed := method(x, list("proto", "slotNames", "asString") map(name, everything map(row,
        try(Object getSlot(name) performOn(row)) isNil)))
    keep := method(x, tags := Ticket find(name := x) tags; kept append(tags); queue put(tags)
        promises append(Promise clone); promises last resolve(tags); nil)
    aside := method(x, list(kept first, promises first await, queue peek(1) first at("value")) at(x % 3))
    touched := method(x, kept at(x % kept size) append("late") size)
    awaited := method(x, list(try(failing await) error, failing error))
    slotNames foreach(name, expose(name, "call"))
    list("counts", "sums", "summary", "ranked") foreach(name, exposeReader(name, "call"))
)
nil"""
METHODS = re.findall(r"^    (\w+) := method", APP, re.M)
ROW_METHODS = ["rename", "move", "linked", "promote", "doom", "delete", "slotValues", "asString"]
SLOTS = {"Project": ["org", "name", "n", "tickets"], "Note": ["ticket", "name", "n"],
         "Ticket": ["org", "name", "n", "title", "tags", "pin", "link", "size", "twice", "project", "notes"]}
SLOTS["Urgent"] = SLOTS["Ticket"] + ["level"]
TARGETS = {"project": "Project", "tickets": "Ticket", "ticket": "Ticket", "notes": "Note", "link": "Ticket"}

ADD_ROWS = """
project := Project make(org := own, name := "p" .. serial, n := rows size % 3)
rows map(values,
    ticket := if(values at("n") == 2, Urgent, Ticket) make(values atPut("org", own) atPut("project", project))
    Note make(ticket := ticket, n := ticket n)
    ticket
)"""
# The slots by name, so that neither the version of an instance nor a failing update matters.
THEIR_DATA = """
read := block(row, name, if(Ticket slotBoundUsingClass(row, name), Ticket slotRefUsingClass(row, name)))
list(theirs map(row, list(row isDeleted, list("org", "name", "n", "title", "tags", "pin", "project") map(name,
    read call(row, name)))), Project where(org == "b") map(row, list(row name, row n)), theirNotes map(row,
    list(row isDeleted, row n, row ticket)), Log where(org == "b") count, Receipt instances count)"""


def without_ids(cursor):
    return cursor[0], re.sub(rb"(?s)\0{5,}..", b"ID", base64.urlsafe_b64decode(cursor[1:] + "=="))


class Run:
    def __init__(self, server, seed, variant):
        self.admin, self.tenant = server.connect(), log_in(server, org="a")
        self.random, self.secretly = random.Random(seed), random.Random(f"{seed} {variant}")
        self.rule = RULES[seed % len(RULES)]
        self.variant, self.serial = variant, 0
        self.numbers, self.references, self.cursors, self.watches = {}, [], [], {}
        self.transcript, self.watched = [], {}
        self.other = log_in(server, "bob", org="b")
        self.examples = [[row["name"], *json.loads(row["example"])] for row in self.admin.call("help")
                         if "." not in row["name"] and row["name"] not in ("auth", "login", "help")]
        self.deploy()
        self.admin.exec(APP + "\ntheirs := list; theirNotes := list; nil")
        self.add_theirs(3)
        self.other.call("send", "app", "keep", [self.admin.eval("theirs first name")])
        self.admin.exec("failing := spawn(clash); nil")
        mine = self.add_rows("a", [self.ticket(self.random, f"t{n}") for n in range(8)])
        self.admin.eval("""everything appendSeq(mine slice(0, 3)) appendSeq(theirs slice(0, 3))
            mine foreach(i, row, row link = everything at(i % 6); row pin = pins at(i))
            Receipt make(ticket := mine last); nil""",
                        mine=mine, pins=[self.secretly.choice([1, 2, "red", None]) for _ in mine])

    def deploy(self, step=""):
        self.admin.call("exec", SCHEMA.format(rule=self.rule, org=ORG, step=step), "schema", {"force": True})

    @staticmethod
    def ticket(chance, name):
        return {"name": name, "n": chance.randrange(5), "title": " ".join(chance.choices(WORDS, k=3)),
                "tags": chance.sample(WORDS, 2)}

    def add_rows(self, org, rows):
        self.serial += 1
        return self.admin.eval(ADD_ROWS, own=org, serial=self.serial, rows=rows)

    def add_theirs(self, least):
        """One variant has few rows. The other has many, under the names that the tenant tries, some with odd values."""
        count = least + self.variant * self.secretly.randrange(20, 60)
        rows = [self.ticket(self.secretly, f"t{n}" if self.variant and least and n < 12 else f"x{self.serial}-{n}")
                for n in range(count)]
        for row in rows[3:8]:
            row.update(self.secretly.choice([{"n": "text"}, {"n": None}, {"tags": 7}, {"title": "red " * 40}]))
        self.admin.eval("theirs appendSeq(rows); rows foreach(row, theirNotes appendSeq(row notes asList)); nil",
                        rows=self.add_rows("b", rows))
        # Under the keys that the first tenant will use.
        for key in range(3 * self.variant):
            self.other.call("txn", [["upsert", "Ticket", {"org": "b", "name": "keyed"}]], {"key": f"k{key}"})

    # ---- Requests ----

    def value(self, slot=None):
        pick = self.random.choice
        if self.random.random() < 0.08:
            slot = pick(["org", "name", "n", "link", "tags"])
        if slot in TARGETS:
            return self.reference() if self.random.random() < 0.9 else None
        return pick({"org": ["a", "a", "a", "b", None], "name": [f"t{n}" for n in range(12)] + ["p1", "P2"],
                     "title": WORDS, "tags": [[word] for word in WORDS] + WORDS}.get(slot, range(6)))

    def reference(self):
        return self.random.choice(self.references[-25:]) if self.references else None

    def target(self):
        pick = self.random.choice
        return pick([self.reference()] * 5 + [["everything", self.random.randrange(7)],
                                              [self.reference(), pick(["link", "project", "tags"])]])

    def slot(self, cls):
        return self.random.choice(SLOTS[cls] if self.random.random() < 0.2 else ["name", "n", SLOTS[cls][0]])

    def test(self, cls, depth=0):
        kind, slot = self.random.random(), self.slot(cls)
        if kind < 0.2 and depth < 2:
            return self.random.choice([{"any": [self.test(cls, depth + 1), self.test(cls, depth + 1)]},
                                       {"not": self.test(cls, depth + 1)}])
        links = [name for name in SLOTS[cls] if name in ("project", "ticket", "link")]
        if kind < 0.45 and links:
            first = self.random.choice(links)
            slot = self.slot(TARGETS[first])
            return [[first, slot], self.random.choice(["==", "!=", ">"]), self.value(slot)]
        if kind < 0.55 and "tags" in SLOTS[cls]:
            return ["tags", "contains", self.random.choice(WORDS)]
        operator = self.random.choice(["==", "==", "!=", "<", ">=", "in", "prefix"])
        return [slot, operator, [self.value(slot), self.value(slot)] if operator == "in" else self.value(slot)]

    def selection(self, cls, depth=0):
        nested = [name for name in SLOTS[cls] if name in TARGETS] if depth < 2 else []
        return [self.slot(cls), *({name: self.selection(TARGETS[name], depth + 1)}
                                  for name in nested if self.random.random() < 0.3)]

    def query(self):
        cls, chance = self.random.choice(["Ticket", "Ticket", "Ticket", *SLOTS]), self.random.random
        options = {"where": [self.test(cls) for _ in range(self.random.randrange(3))]}
        if chance() < 0.2:
            totals = {"all": "count", "x": [self.random.choice(["sum", "min", "max", "average"]), self.slot(cls)]}
            groups = {"by": [self.slot(cls)]} if chance() < 0.5 else {}
            return ["query", cls, {**options, "summarize": {**totals, **groups}}]
        for name, odds, make in [("select", 0.6, lambda: self.selection(cls)), ("order", 0.4, lambda: self.slot(cls)),
                                 ("limit", 0.4, lambda: self.random.randrange(4)), ("total", 0.3, lambda: True),
                                 ("offset", 0.15, lambda: self.random.randrange(3)), ("explain", 0.02, lambda: True),
                                 ("search", 0.2 if cls == "Ticket" else 0,
                                  lambda: " ".join(self.random.sample(WORDS, 2)))]:
            if chance() < odds:
                options[name] = make()
        return ["query", cls, options]

    def keywords(self, cls):
        slots = [*SLOTS[cls][:3], self.random.choice(SLOTS[cls])]
        return {slot: self.value(slot) for slot in slots}

    def read(self):
        return self.query() if self.random.random() < 0.7 else ["get", self.target(), self.slot("Ticket")]

    def op(self):
        pick = self.random.choice
        cls, slot = pick(list(SLOTS)), pick(SLOTS["Ticket"])
        return self.random.choices([
            self.read, lambda: ["set", self.target(), slot, self.value(slot)], lambda: ["remove", self.target(), slot],
            lambda: ["new", cls, self.keywords(cls)],
            lambda: ["upsert", pick([cls, cls, self.target()]), self.keywords(cls),
                     pick([{}, {"outcome": True}, {"reset": [slot]}])],
        ], [10, 4, 1, 3, 2])[0]()

    def request(self):
        kind, pick = self.random.random(), self.random.choice
        if kind < 0.5:
            return self.op()
        if kind < 0.55 and self.cursors:
            return pick(self.cursors[-3:])
        if kind < 0.7:
            return ["send", "app", pick(METHODS), [self.value(pick(["n", "n", "name", "title"]))]]
        if kind < 0.8:
            name = pick(ROW_METHODS)
            arguments = {"rename": [self.value("name")], "move": [self.value("org")]}.get(name, [])
            return ["send", self.target(), name, arguments]
        if kind < 0.9:
            ops = [self.op(), pick([self.op(), ["check", self.read(), pick([None, 1])], ["get", result_of(0), "n"],
                                    ["set", result_of(0), "org", "a"],
                                    ["set", self.reference(), "link", result_of(0)]])]
            key = f"k{self.random.randrange(9)}"
            return ["txn", ops, pick([{}, {}, {"dryRun": True}, {"key": key}, {"asOf": 3}])]
        if kind < 0.95:
            reader = ["send", "app", pick(["counts", "sums", "ranked"]), [1]]
            return ["watch", pick([self.read(), self.query(), reader])]
        return pick([["unwatch", self.random.randrange(1, 9)], ["inspect", self.target()], ["classes"], ["tasks"],
                     ["history", self.target()], ["changes", 0], ["snapshot"], ["stats"], ["complete", "Ticket", ""],
                     ["eval", "1"], ["why", self.target()], ["census"], ["log"], ["get", None, "theirs"]])

    # ---- Replies ----

    def plain(self, value):
        """Without ids: each reference becomes its place among those seen, and a cursor loses those that it holds."""
        if isinstance(value, msgpack.ExtType) and value.code in (1, 7):
            if value not in self.numbers:
                self.numbers[value] = len(self.numbers)
                self.references.append(value)
            return "reference", self.numbers[value]
        if isinstance(value, dict):
            return {name: item and without_ids(item) if name == "next" else self.plain(item)
                    for name, item in value.items()}
        if isinstance(value, list):
            return [self.plain(item) for item in value]
        return re.sub(r"object \d+|@\d+|_0x\w+", "ID", value) if isinstance(value, str) else value

    def send(self, request):
        try:
            reply = self.tenant.call(*request)
        except RpcError as error:
            reply = {"error": error.error}
        if request[0] == "query" and reply.get("next"):
            options = {name: value for name, value in request[2].items() if name != "offset"}
            self.cursors.append(["query", request[1], {**options, "after": reply["next"]}])
        if request[0] == "watch" and isinstance(reply, list):
            self.watched[reply[0]], self.watches[reply[0]] = request[1], reply[1]
        if request[0] == "unwatch":
            self.watched.pop(request[1], None)
        is_dry = request[0] == "txn" and request[2].get("dryRun") and isinstance(reply, list)
        self.transcript.append((request[0], "done" if is_dry else self.plain(reply), self.updates()))
        return reply

    def updates(self):
        """The latest news of each watch: how many updates a request that suspends brings is a matter of timing."""
        wait_until(lambda: self.admin.call("stats")["pending_watches"] == 0)
        self.tenant.call("query", "Project", {"limit": 0})
        self.watches.update((params[0], params[-1]) for _, params in self.tenant.notifications)
        self.tenant.notifications.clear()
        return self.plain([self.watches[number] for number in sorted(self.watches)])

    def check_watches(self):
        for number, op in self.watched.items():
            try:
                now = self.tenant.call(*op)
            except RpcError as error:
                now = error.error
            assert self.watches[number] == now, op

    def play(self):
        requests = []
        for phase in range(PHASES):
            if phase == PHASES // 2:
                self.deploy('migrate(1, method(if(org == "b" and n == "text", Exception raise(name))))')
            elif phase < PHASES // 2:
                self.add_theirs(0)
            before, watched = self.admin.eval(THEIR_DATA), self.updates()
            assert not self.transcript or watched == self.transcript[-1][2], "a watch heard of the other tenant"
            mine = self.send(["query", "Ticket", {"where": [["n", "!=", 4]]}])["rows"]
            assert len(mine) == self.admin.eval(
                'Ticket instances asList select(row, Ticket slotRefUsingClass(row, "org") == "a" and row ?n != 4) size')
            requests.append("all of its own")
            # Each request of the protocol's table is sent at least once, so a new one is not forgotten.
            for example in [None] * REQUESTS_PER_PHASE + self.examples[phase::PHASES]:
                requests.append(example or self.request())
                self.send(requests[-1])
            self.check_watches()
            assert self.admin.eval(THEIR_DATA) == before
        return requests


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_tenant_learns_nothing_of_another_and_changes_nothing_of_it(make_server, tmp_path, seed):
    first, second = (Run(make_server(*secret_options(tmp_path)), seed, variant) for variant in (0, 1))
    requests = first.play()
    second.play()
    for request, one, other in zip(requests, first.transcript, second.transcript, strict=True):
        assert one == other, request
    succeeded = collections.Counter(kind for kind, reply, _ in first.transcript
                                    if not (isinstance(reply, dict) and "error" in reply))
    assert all(succeeded[kind] for kind in ("query", "get", "set", "new", "upsert", "send", "txn", "watch")), succeeded
