"""SlotDB, with its default options unless a part says otherwise."""
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from systems import (BUILD, ID_BINARY, KEY, KEY_BINARY, OPENING_BALANCE, OTHER, VALUE_BINARY, System, messages_from,
                     output_of, packed, require, spans)

BATCH = 5000

BANK = """
accounts := Map clone
bank := Object clone do(
    transfer := method(payer, payee, amount,
        source := accounts at(payer)
        target := accounts at(payee)
        if(source balance < amount, Exception raise("not enough money"))
        source balance = source balance - amount
        target balance = target balance + amount
    )
)
nil"""

ADD_ACCOUNTS = """
for(number, first, last,
    account := Object clone
    account name := "Owner " .. number
    account email := "" .. number .. "@example.org"
    account tier := number % 3
    account visits := 0
    account balance := opening
    accounts atPut("a:" .. number, account)
)
nil"""

AUDIT = """
money := 0; moved := 0; visited := 0
for(number, first, last,
    account := accounts at("a:" .. number)
    money = money + account balance
    if(account balance != opening, moved = moved + 1)
    if(account visits > 0, visited = visited + 1)
)
list(money, moved, visited)"""

PERSON = 'Class define("Person", slot("name"); slot("email"); slot("score"); uniqueIndex("email"); index("score")); nil'

ADD_PEOPLE = """
for(number, first, last,
    Person make(name := "Owner " .. number, email := "" .. number .. "@example.org",
                score := 10000000 + number * 7919 % count)
)
nil"""

ORDER = 'Class define("Order", slot("org"); slot("n"); index("org", "n")); orders := Map clone; nil'

# Each watched tenant has more orders than its page shows. As many other tenants lie between them in the index.
ADD_TENANTS = """
for(number, first, last,
    for(n, 1, 22, Order make(org := 2 * number, n := n))
    orders atPut("o:" .. number, Order make(org := 2 * number + 1, n := 0))
)
nil"""

REQUESTS: dict[str, tuple[str, list[object]]] = {
    "read": ("get", [["accounts", f"a:{KEY}"], "balance"]),
    "write": ("set", [["accounts", f"a:{KEY}"], "visits", VALUE_BINARY]),
    "transfer": ("send", ["bank", "transfer", [f"a:{KEY}", f"a:{OTHER}", 1]]),
    "reorder": ("set", [["orders", f"o:{KEY}"], "n", VALUE_BINARY]),
    "lookup": ("query", ["Person", {"where": [["email", "==", f"{KEY}@example.org"]], "select": ["name", "score"]}]),
    "top10": ("query", ["Person", {"where": [["score", ">=", KEY_BINARY]], "order": "score", "limit": 10,
                                   "select": ["name", "score"]}]),
}


class SlotDB(System):
    name = "SlotDB"
    protocol = "slotdb"

    def __init__(self, parent: Path) -> None:
        super().__init__(parent)
        self.options: list[object] = []

    def version(self) -> str:
        return "SlotDB " + output_of(self.command()[0], "--version").split()[-1]

    def command(self) -> Sequence[object]:
        return [BUILD / "server/slotdb-server", "--data", "data", "--listen", f"127.0.0.1:{self.port}", *self.options]

    def call(self, method: str, *params: object) -> Any:
        with self.connect() as stream:
            stream.sendall(packed([0, 1, method, params]))
            _, _, error, result = next(messages_from(stream))
        require(error is None, f"SlotDB's {method} failed: {error}")
        return result

    def ping(self) -> None:
        self.call("ping")

    def in_batches(self, source: str, start: int, end: int) -> list[Any]:
        return [self.call("eval", source, {"first": first, "last": last, "count": end, "opening": OPENING_BALANCE})
                for first, last in spans(start, end, BATCH)]

    def add_accounts(self, count: int) -> None:
        if not self.size:
            self.call("exec", BANK)
        self.in_batches(ADD_ACCOUNTS, self.size, count)
        self.call("sweep")

    def add_people(self, count: int) -> None:
        self.call("exec", PERSON)
        self.in_batches(ADD_PEOPLE, 0, count)
        self.call("sweep")

    def add_tenants(self, count: int) -> None:
        self.call("exec", ORDER)
        for first, last in spans(0, count, BATCH // 25):
            self.call("eval", ADD_TENANTS, {"first": first, "last": last})
        self.call("sweep")

    def rows(self, kind: str, number: int) -> list[str]:
        """What a query gives for one key, as psql would print it."""
        options: Any = REQUESTS[kind][1][1]
        slot, operator, value = options["where"][0]
        where = [[slot, operator, number if value == KEY_BINARY else value.replace(KEY, str(number))]]
        page = self.call("query", "Person", {**options, "where": where})
        return [f"{row['name']}|{row['score']}" for row in page["rows"]]

    def audit(self) -> Sequence[int]:
        return [sum(column) for column in zip(*self.in_batches(AUDIT, 0, self.size))]

    def template(self, kind: str) -> bytes:
        return packed([0, ID_BINARY, *REQUESTS[kind]])
