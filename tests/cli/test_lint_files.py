"""`slotdb lint FILE...`, and the findings that a deploy prints."""
import json
import re

import pytest

from harness import ROOT, slotdb

SHOP = """Class define("Order", slot("item"); slot("total") initKeyword("cents"); describe := method(item))
Class define("User", slot("login"))
count := 0
"""

# A finding is expected at each `§`, which is taken out.
MISTAKES = [
    ("undefined-name", "f := method(amount, if(amount > 9, §amuont))"),
    ("undefined-name", "f := method(a := 1); g := method(§a)"),
    ("undefined-name", "§Ordr make"),
    ("undefined-name", "§login"),
    ("undefined-name", "f := method(x, x §fulfill)"),
    ("undefined-name", "f := method(§totl = 1)"),
    ("undefined-name", "list(1) §sizee"),
    ("undefined-name", "stock := Map clone; f := method(stock §append(1))"),
    ("undefined-name", 'Class define("A", slot("x"); f := method(§login))'),
    ("undefined-name", 'Class define("A", slot("x") §requird)'),
    ("undefined-name", 'f := method(name, "é #{name} #{§nmae}" interpolate)'),
    ("undefined-name", 'f := method(name, """a\n  #{name §sizee}""" interpolate)'),
    ("undefined-name", "f := method(a, b, §a..b)"),
    ("undefined-name", "f := method(x, x§=-1)"),
    ("undefined-name", "f := method(o, o spawn(§fulfill(1)))"),
    ("undefined-name", "f := method(o, o ?anything(§nope))"),
    ("undefined-name", 'f := method(n, doString(n); list(1) §appnd(2))'),
    ("arguments", "list(1) §size(3)"),
    ("arguments", "list(1) §at(0, 1)"),
    ("arguments", "f := method(m, m §atPut(1))"),
    ("arguments", "f := method(§if(1, 2, 3, 4))"),
    ("arguments", "f := method(§for(i, 1, 2))"),
    ("arguments", "Order make §item(1)"),
    ("arguments", "§2 (3)"),
    ("unknown-slot", "Order make(§itme := 1)"),
    ("unknown-slot", "Order make(§total := 1)"),
    ("unknown-slot", "Order upsert(§total := 1)"),
    ("unknown-slot", 'Class define("A", slot("orders") inverse("Order", §"item"))'),
    ("unknown-slot", 'Class define("A", slot("a") references("A"); slot("b") inverse("A", "a")); A make(§b := 1)'),
    ("unknown-class", 'Class define("A", slot("order") references(§"Ordr") onDelete("nil"))'),
    ("unknown-slot", "Order find(§cents := 1)"),
    ("unknown-slot", "f := method(Order where(item == 1 and §login == 2))"),
    ("unknown-slot", "Order where(item == 1) orderBy(§totl)"),
    ("unknown-slot", 'Order orderBy(§"totl")'),
    ("unknown-slot", "Order instances sum(§totl)"),
    ("unknown-slot", "f := method(o := Order find(item := 1); o §login)"),
    ("unknown-slot", "Order instances foreach(o, o §login = 1)"),
    ("unknown-slot", 'Class define("A", Order, index("item", §"itme"))'),
    ("unknown-slot", 'Class define("A", Order, uniqueIndex(caseless(§"itme")))'),
    ("unknown-slot", 'Class define("A", Order, textIndex("item", §"itme") language("german"))'),
    ("unknown-slot", 'Class define("A", Order, indexEach(§"itme"))'),
    ("unknown-slot", 'Class define("A", Order, textIndex("item")) ; A search("x") where(§itme == 1)'),
    ("unknown-slot", 'Class define("A", Order, expose(§"descrbe", "call"))'),
    ("unknown-slot", 'Class define("A", Order, f := method(self §phone := 1))'),
    ("hidden-slot", 'Class define("A", Order, f := method(§item := 1))'),
    ("hidden-slot", "A := Object clone do(n := 0; f := method(§n := n + 1))"),
    ("hidden-slot", "f := method(§count := count + 1)"),
    ("hidden-local", "f := method(x := 0; block(§x := 1) call; x)"),
    ("global-update", "A := Object clone do(f := method(§count = count + 1))"),
    ("global-update", 'Class define("A", f := method(§count = 1))'),
    ("global-update", "bump := method(§count = 1); A := Object clone do(f := method(bump))"),
    ("shared-collection", "A := Object clone do(§items := list; add := method(x, items append(x)))"),
    ("shared-collection", "A := Object clone; A §m := Map clone; A add := method(self m atPut(\"a\", 1))"),
    ("precedence", "§-2 abs"),
    ("precedence", "x := 1 + §-2 abs"),
    ("precedence", '"a" .. 1 §== 2'),
    ("precedence", "12 / §-2 * 3"),
    ("compound-assignment", "f := method(n, n §+= 1)"),
    ("locals-slot", "A := Object clone do(f := method(§type))"),
    ("lost-return", "f := method(try(§return 1))"),
    ("lost-return", "f := method(list(1) map(x, §return x))"),
    ("lost-return", "f := method(block(§return 1) call)"),
    ("lost-return", "f := method(loop(try(§break)))"),
    ("do-local", "f := method(n, Object clone do(x := §n))"),
    ("assigned-condition", 'f := method(status, if(§status = "paid", 1))'),
    ("assigned-condition", "f := method(n, Order where(§total = n))"),
    ("defined-twice", 'Class define("A", f := method(1); slot("n"); §f := method(2))'),
    ("defined-twice", "f := method(1); g := method(2); §f := method(3)"),
    ("wait-in-atomic", "f := method(atomic(if(count, §wait(1))))"),
    ("undefined-name", 'Class define("A", slot("of") ofType(§"Ordre"))'),
    ("default-type", 'Class define("A", slot("name") ofType(Sequence) initValue(§0))'),
    ("required-slot", 'Class define("A", slot("a") required; slot("b")); A §make(b := 1)'),
    ("try-await", "f := method(p, try(p §await(5)))"),
    ("try-await", "f := method(p, late := try(got := p §await(5)); if(late, 0, got))"),
    ("try-await", "f := method(p, try(p §await(5)) catch(Timeout, 0))"),
    ("or-default", 'f := method(a, a §or "none")'),
    ("decimal-float", 'Class define("A", slot("x") ofType(Decimal) initValue(§0.5))'),
    ("decimal-float", 'Class define("A", slot("x") ofType(Decimal); f := method(x = x * §1.2))'),
    ("decimal-float", 'Class define("A", slot("x") ofType(Decimal)); A where(x > §19.99)'),
    ("decimal-float", 'Class define("A", slot("x") ofType(Decimal)); A make(x := §0.5)'),
    ("decimal-float", "f := method(a, §0.5 * a asDecimal + 0.5 asDecimal)"),
    ("decimal-float", "§12345678901234567.89 asDecimal"),
    ("self-comparison", "f := method(item, Order where(§item == item))"),
    ("not", "f := method(a, §not a)"),
    ("changed-list", "f := method(l, l foreach(x, l §remove(x)))"),
    ("syntax", "f := method§("),
]

SOUND = [
    "f := method(items, item := nil; while(item = items pop, item println))",
    'f := method(1); old := getSlot("f"); f := method(old + 1)',
    "f := method(atomic(spawn(wait(1))))",
    'Class define("A", slot("a") required initValue(1); slot("b") required initKeyword("c")); A make(c := 1)',
    'Class define("A", slot("a") required); A make(Map with("a", 1)); assertRaises("required", A make)',
    "f := method(g); g := method(1)",
    "f := method(count = count + 1)",
    "A := Object clone do(f := method(Lobby count = count + 1))",
    "A := Object clone do(count := 0; f := method(count = count + 1))",
    "A := Object clone do(items := list; init := method(items = list); add := method(items append(1)))",
    "A := Object clone do(names := list(1); f := method(names first))",
    "registry := Object clone do(items := list; add := method(items append(1)))",
    "A := Object clone do(n ::= 0); A clone setN(1) n",
    "A := Object clone do(n := 0; f := method(n := self n; n); setN := method(n, self n = n))",
    "A := Object clone do(f := method(hook)); B := A clone do(hook := 1)",
    'Class define("A", f := method(hook)); Class define("B", A, slot("hook"))',
    'Class define("A", slot("type"); f := method(type))',
    'Class define("A", slot("b"); dropSlot("a"); migrate(1, method(old, b = old a; a = 1)))',
    'Class define("A", initialize := method(args, args removeAt("x"); resend)); A make(x := 1)',
    'Class define("A", list("a", "b") foreach(n, slot(n)); f := method(a)); A make(b := 1)',
    "f := method(least, Order where(total > least and describe size > count) orderBy(-total) map(item))",
    "Order instances summarize(by(item), n := count, most := max(total)) map(at(\"n\"))",
    "f := method(rows, rows where(login == 1) map(login size) select(> 1) reduce(+))",
    "P := Object clone do(forward := method(call message name)); P anything; f := method(p, p whatever)",
    'f := method(o, k, o setSlot(k, 1); o colour)',
    'f := method(o, if(o hasSlot("colour"), o colour); o ?shade)',
    "quote := method(call argAt(0) name); quote(some words); message(other words)",
    'f := method(Map with("colour", 1) asObject colour)',
    "f := method(n, Object clone lexicalDo(x := n))",
    "f := method(x := 0; block(x = 1) call; list(1) foreach(y, if(y, return y)); try(loop(break)))",
    '(-2) abs; -(2 abs); 3 - 2 abs; -2 * 3; 12 / (-2) * 3; 12 / (-2 * 3); "a" .. (1 == 2)',
    "f := method(d, d += Duration fromNumber(1))",
    '"a" findRegex("a") start; System caller role; try(1) ?error',
    "List second2 := method(at(1)); list(1) second2",
    "Order make spawn(describe) onFailure(describe); 3 @negate",
    'Class define("Heir", Order); Heir make(item := 1) describe',
    "f := method(m, m foreach(k, v, m removeAt(k)))",
    "nope // lint: ignore",
    "// lint: ignore arguments, undefined-name\nnope",
]


def findings(db, *sources):
    files = [[f"{number}.io", source] for number, source in enumerate(sources)]
    return db.eval("Compiler lint(files)", files=files)


def places(rows):
    return [(row["line"], row["column"], row["rule"]) for row in rows]


@pytest.fixture(scope="module", params=["from a file", "from the database"])
def lint(request, shared_server):
    """Lints source that relies on SHOP."""
    with shared_server.connect() as db:
        is_stored = request.param == "from the database"
        if is_stored:
            db.exec(SHOP)
        yield lambda source: findings(db, source) if is_stored else findings(db, SHOP, source)


def test_each_mistake_is_found_at_its_place(lint):
    wrong = []
    for rule, marked in MISTAKES:
        lines = marked.partition("§")[0].split("\n")
        rows = lint(marked.replace("§", ""))
        if places(rows) != [(len(lines), len(lines[-1]) + 1, rule)]:
            wrong.append((marked, rows))
    assert wrong == []


def test_sound_code_has_no_findings(lint):
    assert [(source, rows) for source in SOUND if (rows := lint(source))] == []


def test_a_comment_silences_only_its_own_line_and_rules(db):
    source = 'a // lint: ignore\nb\nc // lint: ignore arguments\n"lint: ignore" d\n# lint: ignore\ne\nf'
    assert [row["line"] for row in findings(db, source)] == [2, 3, 4, 7]


def test_stored_objects_count_and_a_file_replaces_a_stored_class(db):
    db.exec(SHOP + "accounts := list(Object clone do(balance := 1))")
    assert findings(db, "f := method(accounts first balance)") == []
    rows = findings(db, 'Class define("User", slot("name"); dropSlot("login"))\nUser make(login := 1)')
    assert places(rows) == [(2, 11, "unknown-slot")]


def test_the_docs_have_no_findings(db):
    pages = [ROOT / "README.md", *ROOT.glob("docs/guides/*.md"), ROOT / "docs/tutorial.md"]
    wrong = []
    for page in pages:
        blocks = re.findall(r"(?ms)^```io(?: file=\S+)?\n(.*?)^```$", page.read_text())
        sources = [re.sub(r"// raises:.*", "// lint: ignore", block) for block in blocks]
        wrong += [(page.name, row, sources[int(row["file"][:-3])].splitlines()[row["line"] - 1])
                  for row in findings(db, *sources)]
    # Two pages show what becomes of a misspelling.
    assert [(name, row["message"], line) for name, row, line in wrong if not re.search("lettre|balence", line)] == []


def test_the_command_needs_no_server_and_leaves_no_files(tmp_path):
    (tmp_path / "tmp").mkdir()
    (tmp_path / "a.io").write_bytes(b"\xef\xbb\xbftotal := 1\r\nf := method(totl)\r\n")
    (tmp_path / "b.io").write_text("f; total")
    env = {"SLOTDB_ADDRESS": f"unix:{tmp_path}/none", "TMPDIR": tmp_path / "tmp"}
    done = slotdb("lint", "a.io", "b.io", cwd=tmp_path, env=env, check=False)
    assert done.returncode == 1
    assert done.stdout == "a.io:2:13: Nothing defines 'totl'. Did you mean 'total'? [undefined-name]\n"
    assert "only the files count" in done.stderr
    assert list((tmp_path / "tmp").iterdir()) == []
    named = slotdb("--connect", env["SLOTDB_ADDRESS"], "lint", "b.io", cwd=tmp_path, check=False)
    assert (named.returncode, named.stdout) == (1, "")


def test_the_command_reads_the_database_and_runs_nothing_in_it(server, db):
    db.exec(SHOP)
    commit = db.call("stats")["commit"]
    source = 'Lobby count = 5; Order make(item := 1); writeln("ran"); loop(nil)'
    assert server.slotdb("lint", "-", input=source).stdout == ""
    assert (db.eval("count"), db.call("stats")["commit"]) == (0, commit)
    answer = json.loads(server.slotdb("lint", "--json", "--files-only", "-", input="Order", check=False).stdout)
    assert (answer["total"], places(answer["rows"])) == (1, [(1, 1, "undefined-name")])


def test_a_deploy_prints_its_findings_and_succeeds(server):
    done = server.slotdb("exec", "-", input="f := method(list(1) sizee); nil")
    assert done.stdout == ""
    assert done.stderr.startswith("stdin:1:21: warning: Nothing defines 'sizee'. Did you mean 'size'?")


def test_large_and_deep_files_are_linted(make_server):
    db = make_server("--budget-ms", "60000").connect()
    wide = "".join(f"m{i} := method(a, m{i // 2}(a + 1))\n" for i in range(2000))
    assert places(findings(db, wide + "(" * 5000 + "nope" + ")" * 5000)) == [(2001, 5001, "undefined-name")]
