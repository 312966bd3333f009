"""`slotdb types`, judged by mypy and tsc with the real clients. Each line that ends in WRONG must be refused."""
import os
import re
import subprocess
import sys

from harness import ROOT, slotdb

SCHEMA = r'''
Class define("Party", slot("name") required ofType(Sequence); slot("note") ofType(Number); greet := method(to, to))
Class define("Tagged", slot("tags") required ofType(List) initValue(list); slot("facts") ofType(Map); most := 3)
Class define("Person", Party, Tagged,
    slot("age") ofType(Number) initKeyword("years")
    slot("note") ofType(Sequence)
    slot("email") readOnly ofType(Sequence)
    slot("boss") ofType("Person")
    slot("born") ofType(Date); slot("pay") ofType(Decimal)
    log := method(call evalArgs size)
)
Class define("Odd",
    slot("class"); slot("from") required; slot("first name"); slot("then"); slot("new"); slot("é"); slot("_x")
    slot("str") ofType(Sequence); slot("property") readOnly; slot("Person") ofType(Person); slot("self")
    slot("a\"\n*/ \\ \e \u2028 \u{1F600} \"\"\"")
    import := method(in, function, in, self, nil)
)
Class define("Root"); Class define("RootClass"); Class define("Date"); Class define("my class"); Class define("None")
Class define("Own", slot("a") required; initialize := method(args, resend))
Class define("Shelf", slot("books") inverse("Book", "shelf"))
Class define("Book", slot("isbn") ofType(Number); slot("shelf") references("Shelf") required; uniqueIndex("isbn"))
Class define("Bill", slot("to") references("Person"); slot("sum") ofType(Decimal) required; slot("memo")
    slot("items") inverse("Item", "bill"))
Class define("Item", slot("bill") references("Bill"); slot("qty") ofType(Integer) required)
total := 0
writeln("not a declaration")
'''

PYTHON = """
import decimal
import slotdb
from decimal import Decimal
from shop import Odd, Party, Person, Queries, Root

db = slotdb.connect()
root: Root = db.root
ada = root.Person.make(name="Ada", years=36)
bob: Person = root.Person.make(name="Bob", boss=ada)
party: Party = bob
bob.age = 3
bob.pay = decimal.Decimal("19.90")
bob.tags.append(ada.name.upper())
assert bob.boss and bob.boss.greet("x") == "x" and bob.log(1, 2) == 2 and bob.most == 3 and root.total == 0
assert root.Person.find(age=3) == bob
odd: Odd = root.Odd.make({"from": 1})
odd["first name"] = odd["from"]
odd.Person = ada
shelf = root.Shelf.make()
book = root.Book.upsert(isbn=1, shelf=shelf)
assert root.Book.upsert(isbn=1).shelf.books.count() == 1 and shelf.books.asList() == [book]
root.Item.make(bill=root.Bill.make(to=ada, sum=Decimal("2.50")), qty=2)
bills = Queries.Bill.where(lambda b: (b.sum > 1) & b.to.name.starts_with("A") | (b.memo == 1) | (b.to == bob))
ordered = bills.order_by(lambda b: [-b.sum, b.to.name])
screen = ordered.select(lambda b: [b.sum, slotdb.nested(b.items, lambda i: i.qty)])
amount: Decimal = screen.page(db).rows[0]["sum"]
assert [bill.sum for bill in bills.rows(db)] == [amount] and bills.count(db) == 1
assert Queries.Odd.where(lambda row: row["from"] == 1).count(db) == 1
async def later(other: slotdb.AsyncDatabase) -> Decimal:
    return (await screen.page(other)).rows[0]["sum"]
print("ran")
def mistakes() -> None:
    ada.nmae  # WRONG
    ada.nmae = 1  # WRONG
    ada.age = "old"  # WRONG
    ada.name = None  # WRONG
    ada.pay = 19.9  # WRONG
    ada.email = "a"  # WRONG
    ada.boss.name  # WRONG
    ada.greet()  # WRONG
    party.nope  # WRONG
    root.Persn  # WRONG
    root.Person.make(years=1)  # WRONG
    root.Person.make(name="a", age=1)  # WRONG
    odd["frist name"]  # WRONG
    root.Book.upsert(isbn=1, shelf=ada)  # WRONG
    shelf.books = shelf.books  # WRONG
    shelf.books.asList()[0].ibsn  # WRONG
    Queries.Bil  # WRONG
    bills.where(lambda b: b.summ > 1)  # WRONG
    bills.where(lambda b: b.sum > 1.5)  # WRONG
    bills.where(lambda b: b.to.name == 3)  # WRONG
    bills.where(lambda b: b.to.nmae == "a")  # WRONG
    bills.where(lambda b: b.sum.starts_with("1"))  # WRONG
    bills.select(lambda b: [slotdb.nested(b.items, lambda i: i.sum)])  # WRONG
    screen.page(db).rows[0]["summ"]  # WRONG
    next(bills.rows(db)).qty  # WRONG
"""

TYPESCRIPT = """
import { Decimal, connect, type Stored } from "slotdb";
import type { Root, Tagged } from "./shop.js";

const db = await connect<Root>();
const ada = await db.root.Person.make({ name: "Ada", years: 36, pay: new Decimal("19.90") });
console.log((await ada.pay)?.times(2));
await db.root.Person.make({ name: "a", pay: 19.9 }); // WRONG
const bob = await db.root.Person.make({ name: "Bob", boss: ada, facts: { a: 1 }, tags: ["a"] });
const tagged: Stored<Tagged> = bob;
const name: string = await bob.boss.name;
await tagged.tags.push(name);
await bob.greet("x");
await bob.log(1, 2);
const odd = await db.root.Odd.make({ from: 1, "first name": 2 });
console.log(await odd["first name"], await odd.class, await db.root.total);
const book = await db.root.Book.upsert({ isbn: 1, shelf: await db.root.Shelf.make() });
export const books: number = await book.shelf.books.count();
await db.root.Book.upsert({ isbn: 1, shelf: ada }); // WRONG
const bills = db.from("Bill").where(["sum", ">", 1], { any: [[["to", "name"], "prefix", "A"], ["to", "==", bob]] });
const screen = await bills.orderBy("-sum", ["to", "name"]).where({ not: ["memo", "==", 1] })
  .select("sum", { to: ["name"], items: { select: ["qty", { bill: ["sum"] }], total: true } }).page({ total: true });
export const shown: [number, string | undefined, number, number, string] = [screen.total, screen.rows[0].to?.name,
  screen.rows[0].items.total, screen.rows[0].items.rows[0].qty, screen.rows[0].sum.toString()];
export const counts: number[] = (await bills.select({ items: ["qty"] }).toArray()).map((row) => row.items[0].qty);
db.from("Bil"); // WRONG
bills.where(["summ", ">", 1]); // WRONG
bills.where(["sum", ">", "1"]); // WRONG
bills.where(["sum", "prefix", "1"]); // WRONG
bills.where({ not: [["to", "nmae"], "==", "a"] }); // WRONG
bills.orderBy("-items"); // WRONG
bills.select({ items: ["sum"] }); // WRONG
bills.select({ sum: ["qty"] }); // WRONG
screen.rows[0].memo; // WRONG
screen.rows[0].to.name; // WRONG
await ada.nmae; // WRONG
export const age: number = await ada.age; // WRONG
await ada.greet(); // WRONG
await db.root.Persn; // WRONG
await db.root.Person.make({ years: 1 }); // WRONG
await db.root.Person.make({ name: "a", age: 1 }); // WRONG
await db.root.Person.make({ name: "a", boss: odd }); // WRONG
"""


def wrong_lines(program):
    return {("use", number) for number, line in enumerate(program.split("\n"), 1) if line.endswith("WRONG")}


def test_mypy_accepts_what_runs_and_refuses_mistakes(tmp_path, server):
    server.connect().exec(SCHEMA)
    module = server.slotdb("types", "--python").stdout
    assert slotdb("types", "--python", "-", input=SCHEMA).stdout == module
    (tmp_path / "shop.py").write_text(module)
    (tmp_path / "use.py").write_text(PYTHON)
    client = str(ROOT / "clients/python")
    env = {**os.environ, "MYPYPATH": client, "PYTHONPATH": client, "SLOTDB_ADDRESS": server.address}
    checked = subprocess.run([sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "use.py", "shop.py"],
                             cwd=tmp_path, env=env, capture_output=True, text=True)
    found = {(name, int(line)) for name, line in re.findall(r"(?m)^(\w+)\.py:(\d+): error", checked.stdout)}
    assert found == wrong_lines(PYTHON), checked.stdout + checked.stderr
    assert subprocess.check_output([sys.executable, "use.py"], cwd=tmp_path, env=env, text=True) == "ran\n"


def test_tsc_accepts_the_declarations_and_refuses_mistakes(tmp_path):
    client = ROOT / "clients/typescript"
    (tmp_path / "shop.ts").write_text(slotdb("types", "--typescript", "-", input=SCHEMA).stdout)
    (tmp_path / "use.ts").write_text(TYPESCRIPT)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    (tmp_path / "node_modules").mkdir()
    (tmp_path / "node_modules/slotdb").symlink_to(client)
    checked = subprocess.run([client / "node_modules/.bin/tsc", "--strict", "--noEmit", "--skipLibCheck",
                              "--noUnusedLocals", "--module", "nodenext", "--target", "esnext", "--types", "node",
                              "--typeRoots", client / "node_modules/@types", "use.ts"],
                             cwd=tmp_path, capture_output=True, text=True)
    found = {(name, int(line)) for name, line in re.findall(r"(?m)^(\w+)\.ts\((\d+),", checked.stdout)}
    assert found == wrong_lines(TYPESCRIPT), checked.stdout


def test_one_language_must_be_chosen(server):
    assert server.slotdb("types", check=False).returncode == 2
    assert "class Root" in server.slotdb("types", "--python").stdout
