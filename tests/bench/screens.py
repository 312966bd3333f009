"""The part `screens`: a page of invoices with their lines and a total, in one request, beside PostgreSQL."""
import json
import statistics
from decimal import Decimal
from typing import Any

import msgpack

from ours import SlotDB
from peers import PostgreSQL
from report import against, figure, median_ratio, table
from session import Session, say
from systems import FIRST_NUMBER, ID_BINARY, KEY, KEY_BINARY, Work, packed, require, spans

BATCH = 2000
INVOICES_PER_ORG = 500
LINES = 5
PAGE = 20

CLASSES = """
Class define("Invoice", slot("org"); slot("number"); slot("title"); slot("total") ofType(Decimal)
    slot("lines") inverse("Line", "invoice"); index("org", "number"))
Class define("Line", slot("invoice") references("Invoice") onDelete("cascade"); slot("product"); slot("qty")
    slot("price") ofType(Decimal))
nil"""

# The organizations take turns, so in neither database do the rows of a page lie together.
ADD_INVOICES = f"""
for(n, first, last,
    invoice := Invoice make(org := {FIRST_NUMBER} + n % orgs, number := n, title := "Invoice " .. n,
                            total := (n % 90000) asDecimal * "0.01" asDecimal)
    for(qty, 1, {LINES}, Line make(invoice := invoice, product := "Product " .. (n + qty) % 1000, qty := qty,
                                   price := (n % 9000 + qty) asDecimal * "0.01" asDecimal))
)
nil"""

TABLES = """
create table invoices (id bigint primary key, org int, number int, title text, total numeric);
create table lines (id bigint primary key, invoice bigint, product text, qty int, price numeric)"""
KEYS = """
create index on invoices (org, number);
create index on lines (invoice);
alter table lines add foreign key (invoice) references invoices on delete cascade"""

# Of the usual forms, this plain join is the fastest. Building JSON in the server is slower.
STATEMENT = f"""
select (select count(*) from invoices where org = $1), page.id, number, title, total, line.id, product, qty, price
from (select * from invoices where org = $1 order by number desc limit {PAGE}) page
left join lateral (select * from lines where invoice = page.id offset 0) line on true"""


def screen(org: int) -> dict[str, Any]:
    return {"where": [["org", "==", org]], "order": "-number", "limit": PAGE, "total": True,
            "select": ["number", "title", "total", {"lines": ["product", "qty", "price"]}]}


class OurScreens(SlotDB):
    def add_invoices(self, count: int, orgs: int) -> None:
        self.call("exec", CLASSES)
        for first, last in spans(0, count, BATCH):
            self.call("eval", ADD_INVOICES, {"first": first, "last": last, "orgs": orgs})
        self.call("sweep")

    def answer(self, org: int) -> list[list[Any]]:
        def money(digits: msgpack.ExtType) -> Decimal:
            return Decimal(digits.data.decode())

        page = self.call("query", "Invoice", screen(org))
        return [[page["total"], row["number"], row["title"], money(row["total"]), line["product"], line["qty"],
                 money(line["price"])] for row in page["rows"] for line in row["lines"]]

    def template(self, kind: str) -> bytes:
        return packed([0, ID_BINARY, "query", ["Invoice", screen(KEY_BINARY)]])


class TheirScreens(PostgreSQL):
    STATEMENTS = {"screen": (STATEMENT, [KEY])}

    def add_invoices(self, count: int, orgs: int) -> None:
        numbers = f"generate_series({FIRST_NUMBER}, {FIRST_NUMBER + count - 1}) n"
        self.call(TABLES, f"""
            insert into invoices select n, {FIRST_NUMBER} + n % {orgs}, n, 'Invoice ' || n, n % 90000 * 0.01
            from {numbers};
            insert into lines select n::bigint * {LINES} + qty, n, 'Product ' || (n + qty) % 1000, qty,
                                     (n % 9000 + qty) * 0.01
            from {numbers}, generate_series(1, {LINES}) qty order by n, qty""", KEYS, "vacuum analyze", "checkpoint")

    def answer(self, org: int) -> list[list[Any]]:
        rows = f"({STATEMENT.replace('$1', str(org))}) rows (n, id, number, title, total, line, product, qty, price)"
        text = self.call(f"select json_agg(json_build_array(n, number, title, total, product, qty, price)) from {rows}")
        answer: list[list[Any]] = json.loads(text, parse_float=Decimal)
        return answer


def screens(session: Session) -> str:
    """a page of 20 invoices with their lines and a total, beside PostgreSQL"""
    orgs = session.rows // INVOICES_PER_ORG
    systems: list[OurScreens | TheirScreens] = [session.make(OurScreens), session.make(TheirScreens)]
    answers = []
    for system in systems:
        say(f"  {system.name}: making {session.rows:,} invoices")
        system.start()
        system.size = orgs
        with system.awake():
            system.add_invoices(session.rows, orgs)
            answers.append(system.answer(FIRST_NUMBER + orgs // 2))
            system.drive(Work("screen", 4, 1), 5 * session.seconds)  # fills the caches
    require(answers[0] == answers[1] and len(answers[0]) == PAGE * LINES, f"the answers differ: {answers}")
    rows = []
    for work in Work("screen", 1, 1), Work("screen", 50, 1):
        results = session.compare(systems, work)
        rates = [[figures.per_second for figures in rounds] for rounds in results]
        rows.append([work.shape, *(figure(statistics.median(each)) for each in rates),
                     against(median_ratio(*rates), least=2),
                     *(figure(statistics.median(figures.cpu_us for figures in rounds)) for rounds in results)])
    return table(["Clients × depth", "SlotDB, pages a second", "PostgreSQL", "Ratio (goal)", "SlotDB's CPU, µs",
                  "PostgreSQL's"], rows)
