"""Random writes under many kinds of watch. After each, every watch's last value must equal a fresh read."""
import random

from harness import RpcError, wait_until

TENANTS = [f"tenant {number} " + "-" * 60 for number in range(4)] + ["long " * 60 + end for end in "ab"]
INDEXES = 'index("org", "n")'
SETUP = """
rows := Map clone; marks := SortedMap clone; names := Map clone
add := method(class, id, org, n,
    rows atPut(id, class make(org := org, n := n, v := 0))
    marks atPut(list(org, n), id); names atPut(org .. (n % 5), n))
drop := method(id, row := rows at(id)
    rows removeAt(id); marks removeAt(list(row org, row n)); names removeAt(row org .. (row n % 5)); row delete)
nil"""


def tenant_ops(org):
    def page(*where, **options):
        return ["query", "Row", {"where": [["org", "==", org], *where], "select": ["n", "v"], **options}]

    def io(source):
        return ["eval", source, {"x": org}]

    return [
        page(order="n", limit=5), page(order="n", limit=5, descending=True), page(order="n", limit=500),
        page(["n", ">=", 40], ["n", "<", 60], order="n", limit=3), page(["v", ">", 1], order="n", limit=2),
        page(["n", "in", [3, 50, 97]]), page(order="v", limit=3),
        io("Row where(org == x) count"), io("Row where(org == x and n > 70) sum(v)"),
        io("Row where(org == x) orderBy(n) descending limit(2) map(list(n, v, type))"),
        io("Sub where(org == x) orderBy(n) limit(1) map(n)"),
        io("marks range(list(x, 20), list(x, 80), 4) values"), io("marks hasKey(list(x, 50))"),
        io("marks range(list(x, 0), list(x, 100), -2) values"), io("names at(x .. 3)"),
    ]


GLOBAL_OPS = [["eval", source] for source in [
    "Row instances count", "Row instances sum(v)", "marks size", "marks firstKey", "marks lastKey",
    "names values sum", "names clone size", "Row orderBy(v) descending limit(3) map(n)",
]] + [["get", None, "names"]]


def settle(client):
    """Waits until the client has had the updates of all commits so far, and gives `stats`."""
    def is_quiet():
        stats.update(client.call("stats"))
        return stats["pending_watches"] == stats["migration_pending"] == stats["index_pending"] == 0

    stats = {}
    wait_until(is_quiet)
    client.call("eval", "nil")
    return stats


class WatchedWorld:
    """`write` runs Io as `Client.eval` does."""

    def __init__(self, write, seed):
        self.write, self.random = write, random.Random(seed)
        self.tenants = {}  # of the rows, by their keys in `rows`
        self.made = self.steps = 0
        self.ops, self.values = {}, {}
        self.define()
        write(f"Lobby do({SETUP}); nil")
        write("; ".join(self.insert(TENANTS[i % len(TENANTS)]) for i in range(300)) + "; nil")

    def define(self, indexes=INDEXES):
        steps = "".join(f"migrate({step}, method(old, n = (n + 7) % 100));" for step in range(1, self.steps + 1))
        self.write(f'Lobby do(Class define("Row", slot("org"); slot("n"); slot("v"); {steps} {indexes})\n'
                   'Class define("Sub", Row)); nil')

    def watch(self, client, catch_up=lambda: None):
        """`catch_up` waits until the client's server has every commit."""
        self.client, self.catch_up = client, catch_up
        for org, op in [(org, op) for org in TENANTS for op in tenant_ops(org)] + [(None, op) for op in GLOBAL_OPS]:
            watch, self.values[watch] = client.call("watch", op)
            self.ops[watch] = org, op

    def watches_of(self, *tenants):
        """How many watches a write for these tenants may run. The long names differ too late to be told apart."""
        if set(tenants) & set(TENANTS[-2:]):
            tenants += tuple(TENANTS[-2:])
        return sum(org is None or org in tenants for org, _ in self.ops.values())

    def runs(self):
        return self.client.call("stats")["watch_runs"]

    def insert(self, org):
        self.made += 1
        self.tenants[str(self.made)] = org
        return f'add({self.random.choice(["Row", "Row", "Sub"])}, "{self.made}", "{org}", {self.random.randrange(100)})'

    def change(self):
        """Gives the source of a write to rows, and their tenants."""
        key, other = self.random.choice(list(self.tenants)), self.random.choice(TENANTS)
        org, row, kind = self.tenants[key], f'rows at("{key}")', self.random.randrange(8)
        if kind == 0:
            return "; ".join(self.insert(org) for _ in range(self.random.choice([1, 1, 30]))), [org]
        if kind == 1:
            keys = [each for each, its in self.tenants.items() if its == org][:self.random.choice([1, 1, 30])]
            return "; ".join(f'drop("{each}")' for each in keys if self.tenants.pop(each)), [org]
        if kind == 2:
            self.tenants[key] = other
            return f'{row} org = "{other}"', [org, other]
        if kind == 3:
            return f'{row} changeClass({self.random.choice(["Row", "Sub"])})', [org]
        if kind == 4:
            return f"{row} v = {self.random.randrange(4)}", [org]
        return f"{row} n = {self.random.randrange(100)}", [org]

    def step(self):
        """Makes one change and checks it. Gives the most runs that it should cause, or None for any number."""
        kind, most = self.random.randrange(24), None
        if kind == 0:
            self.steps += 1
            self.define()
        elif kind == 1:
            self.define(self.random.choice(["nil", 'index("n")', INDEXES + '; index("v")']))
            self.write(self.change()[0] + "; nil")
            self.check()
            self.define()
        elif kind == 2:
            self.write(self.random.choice(["marks", "names"]) + " empty; nil")
        elif kind == 3:
            try:
                self.write(f'add(Row, "undone", "{TENANTS[0]}", 0); marks empty; Exception raise("undo")')
            except RpcError:
                most = 0
        else:
            source, tenants = self.change()
            self.write(source + "; nil")
            most = self.watches_of(*tenants)
        self.check()
        return most

    def check(self):
        self.catch_up()
        settle(self.client)
        while self.client.notifications:
            method, params = self.client.notification()
            assert method == "update", (params, self.ops[params[0]])
            self.values[params[0]] = params[2]
        fresh = {watch: self.client.start(*op) for watch, (_, op) in self.ops.items()}
        for watch, request in fresh.items():
            assert self.values[watch] == self.client.finish(request), self.ops[watch]
