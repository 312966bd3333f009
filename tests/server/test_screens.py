"""The `query` request as a screen uses it: nested selects, totals, and what it says to sloppy options."""

import pytest

from harness import RpcError, result_of

SHOP = """
Class define("Customer", slot("name"); slot("city"); index("city"))
Class define("Invoice", slot("org"); slot("n"); slot("customer") references("Customer"); slot("tags"); slot("seen")
    slot("lines") inverse("Line", "invoice")
    slot("large") virtual(method(lines where(qty > 1)))
    slot("top") virtual(method(lines orderBy(-qty) limit(2)))
    slot("payer") virtual(method(customer))
    index("org", "n"); indexEach("tags")
)
Class define("Line", slot("invoice") references("Invoice") onDelete("cascade"); slot("qty"))
ann := Customer make(name := "Ann", city := "Oslo"); bob := Customer make(name := "Bob", city := "Rome")
for(i, 1, 6,
    invoice := Invoice make(org := if(i < 5, "a", "b"), n := i, customer := list(nil, ann, bob) at(i % 3),
        tags := list("t" .. i % 2), seen := list(bob, ann, bob))
    (i % 4) repeat(j, Line make(invoice := invoice, qty := j + 1))
)
nil
"""


@pytest.fixture
def shop(db):
    db.exec(SHOP)
    return db


def plain(value):
    if isinstance(value, dict):
        return {name: plain(part) for name, part in value.items() if name != "@ref"}
    return [plain(item) for item in value] if isinstance(value, list) else value


def ask(db, cls="Invoice", **options):
    return plain(db.call("query", cls, options))


def third(db, field):
    (row,) = ask(db, where=[["n", "==", 3]], select=[field])["rows"]
    return row[next(iter(field))]


def test_one_request_gives_a_screen(shop):
    page = ask(shop, where=[["org", "==", "a"], {"not": ["n", "==", 1]}], order=["org", "-n"], offset=1, limit=2,
               total=True, select=["n", {"customer": ["name"], "lines": ["qty", {"invoice": ["n"]}]}])
    assert page == {"total": 3, "next": None, "rows": [
        {"n": 3, "customer": None, "lines": [{"qty": qty, "invoice": {"n": 3}} for qty in (1, 2, 3)]},
        {"n": 2, "customer": {"name": "Bob"}, "lines": [{"qty": qty, "invoice": {"n": 2}} for qty in (1, 2)]}]}


def test_the_total_ignores_the_page(shop):
    first = ask(shop, limit=4, total=True)
    assert [ask(shop, total=True, **options)["total"] for options in (
        {}, {"limit": 0}, {"offset": 6}, {"offset": 99}, {"offset": 5}, {"after": first["next"]})] == [6] * 6


def test_nested_rows_take_options(shop):
    options = {"where": [["qty", "!=", 2]], "order": "-qty", "limit": 1, "total": True, "select": ["qty"]}
    assert third(shop, {"lines": options}) == {"rows": [{"qty": 3}], "total": 2}
    assert third(shop, {"lines": {"limit": 0, "total": True}}) == {"rows": [], "total": 3}
    assert third(shop, {"lines": {"summarize": {"all": ["sum", "qty"]}}}) == {"rows": [{"all": 6}]}
    assert third(shop, {"large": options}) == {"rows": [{"qty": 3}], "total": 1}
    assert third(shop, {"top": {"order": "qty", "select": ["qty"]}}) == {"rows": [{"qty": 2}, {"qty": 3}]}
    assert ask(shop, select=["lines"])["rows"][0]["lines"] == shop.eval("Invoice find(n := 1) lines asList")
    assert ask(shop, select=[{"payer": ["name"]}], limit=1)["rows"] == [{"payer": {"name": "Ann"}}]


def test_a_list_keeps_its_order_and_loses_its_deleted_items(shop):
    def names(**options):
        return [row["name"] for row in third(shop, {"seen": {"select": ["name"], **options}})["rows"]]

    shop.exec('gone := Customer make; Invoice find(n := 3) seen prepend(gone, nil); gone delete')
    assert (names(), names(offset=1, limit=1)) == (["Bob", "Ann", "Bob"], ["Ann"])
    assert (names(order="name"), names(where=[["city", "==", "Rome"]])) == (["Ann", "Bob", "Bob"], ["Bob", "Bob"])
    assert third(shop, {"seen": {"limit": 0, "total": True}})["total"] == 3


def test_nested_rows_are_updated_first(shop):
    renamed = SHOP.split("\n")[1].replace('index("city")', 'migrate(1, method(old, name = name .. "!"))')
    query = ["query", "Invoice", {"limit": 1, "select": [{"payer": ["name"], "seen": ["name"]}]}]
    _, page = shop.call("txn", [["exec", renamed + "; nil"], query])
    ann, bob = {"name": "Ann!"}, {"name": "Bob!"}
    assert plain(page["rows"]) == [{"payer": ann, "seen": [bob, ann, bob]}]


def test_later_ops_and_the_past_see_the_same_page(shop):
    query = ["query", "Invoice", {"offset": 1, "limit": 1, "total": True, "select": [{"lines": ["qty"]}]}]
    page, moment = shop.call(*query), shop.call("snapshot")
    assert shop.call("txn", [query, ["get", [result_of(0), "rows", 0, "lines", 1], "qty"]])[1] == 2
    shop.exec("Invoice find(n := 2) delete; nil")
    assert shop.call("txn", [query], {"asOf": moment}) == [page] != [shop.call(*query)]


def test_explain_and_the_slow_log_tell_of_a_scan(make_server):
    db = make_server("--slow-ms", "0").connect()
    db.exec(SHOP)
    plan = ask(db, "Line", where=[[["invoice", "customer", "city"], "==", "Oslo"]], explain=True)["explain"]
    innermost = plan["through"]["invoice"]["through"]["customer"]
    assert (plan["index"], plan["rows"], innermost["index"]) == ("invoice", 1, "city")
    ask(db, "Customer", where=[["name", "==", "Ann"]])
    logged = {entry["summary"]: (entry["examined"], entry["scanned"]) for entry in db.call("slowlog")}
    assert (logged["Customer"], logged["Line"]) == ((2, "Customer"), (plan["examined"], None))


def test_a_row_that_an_index_would_skip_does_not_fail_a_scan(shop):
    shop.exec("""Class define("Note", slot("n"); slot("link"))
        Note make(n := 1, link := 7); Note make(n := 2); Note make(n := 3); nil""")
    some = {"any": [["n", "==", 2], ["n", "==", 3]]}
    for test in ([["link", "name"], "==", "Ann"], ["link", "contains", "a"]):
        assert ask(shop, "Note", where=[{"not": test}, some], select=["n"])["rows"] == [{"n": 2}, {"n": 3}]
        assert ask(shop, "Note", where=[some, {"not": test}], select=["n"])["rows"] == [{"n": 2}, {"n": 3}]
        with pytest.raises(RpcError, match="bad_request: .*'link' has a Number"):
            ask(shop, "Note", where=[test])


def nest(depth, make, innermost):
    return innermost if depth == 0 else make(nest(depth - 1, make, innermost))


def test_sloppy_options_are_refused_with_their_cause(shop):
    none = {"where": [["n", "==", 99]]}
    for options, cause in [
        ({"where": ["n", "==", 1]}, "`where` must be a list of"),
        ({"where": {"n": 1}}, "`where` must be a list of"),
        ({"where": [{"or": []}]}, '{"any": \\[tests\\]}'),
        ({"where": [{"any": ["n", "==", 1]}]}, "`where` must be a list of"),
        ({"where": [{"any": [], "not": []}]}, "`where` must be a list of"),
        ({"where": [[]]}, "`where` must be a list of"),
        ({"where": [["n", "like", 1]]}, "must be one of .* contains"),
        ({"where": [["n", "contains", 1]]}, "`contains` needs a List"),
        ({"where": [[[], "==", 1]]}, "from 1 to 8 slots"),
        ({"where": [[["customer", "nmae"], "==", 1]]}, "Customer has no slot 'nmae'"),
        ({"where": [[["payer", "nmae"], "==", 1]]}, "Customer has no slot 'nmae'"),
        ({"where": [[["lines", "qty"], "==", 1]]}, "does not refer to one instance"),
        ({"where": [[["seen", "name"], "==", 1]]}, "'seen' has a List where an instance"),
        ({"where": [nest(16, lambda test: {"not": test}, ["n", "==", 1])]}, "may nest 16 deep"),
        ({"order": [{"n": "desc"}]}, '"-total"'),
        ({"order": [["n", "desc"]]}, "'n' has a Number where an instance"),
        ({"order": ["-nn"]}, "no slot 'nn'"),
        ({"order": [], "descending": True}, "needs an `order`"),
        ({"order": ["org", "n"], "after": ask(shop, order=["org", "-n"], limit=1)["next"]}, "the same order"),
        ({"offset": 1, "after": ask(shop, limit=1)["next"]}, "leave out `offset`"),
        ({"offset": -1}, "'offset' must be"),
        ({"total": True, "summarize": {"n": "count"}}, "takes no other option"),
        ({"select": [["customer", "name"]]}, "nest the slots"),
        ({"select": [{"lines": "qty"}]}, "'lines' needs a list of slots or a map"),
        ({"select": ["lines", {"lines": []}]}, "'lines' twice"),
        ({"select": [{"lines": {"limt": 1}}]}, "unknown option 'limt'"),
        ({"select": [{"lines": {"after": "I"}}]}, "takes no `after`"),
        ({"select": [{"n": ["x"]}]}, "'n' has a Number where an instance"),
        ({"select": [{"seen": {"search": "x"}}]}, "'seen' is a List"),
        ({**none, "select": [{"lines": ["qyt"]}]}, "Line has no slot 'qyt'"),
        ({**none, "select": [{"lines": {"order": "qyt"}}]}, "Line has no slot 'qyt'"),
        ({**none, "select": [{"customer": {"limit": 1}}]}, "refers to one instance"),
        ({"select": nest(5, lambda inner: [{"lines": [{"invoice": inner}]}], [])}, "may nest 8 deep"),
    ]:
        with pytest.raises(RpcError, match=f"bad_request: .*{cause}"):
            ask(shop, **options)
    assert len(ask(shop, where=[nest(15, lambda test: {"not": test}, ["n", "==", 1])])["rows"]) == 5
    assert [len(ask(shop, where=where)["rows"]) for where in ({"any": []}, [{"not": {"any": []}}])] == [0, 6]


def test_an_answer_has_a_bounded_size(shop):
    shop.exec("i := Invoice find(n := 4); 320 repeat(Line make(invoice := i, qty := 0)); nil")
    with pytest.raises(RpcError, match="limit: .*100000 nested rows"):
        ask(shop, select=[{"lines": [{"invoice": ["lines"]}]}])


def test_alternatives_on_one_slot_are_one_test(db):
    db.exec("""Class define("Member", slot("n"); slot("email"); uniqueIndex("n"); uniqueIndex(caseless("email")))
        Class define("Fee", slot("member") references("Member"))
        3000 repeat(n, Fee make(member := Member make(n := n, email := "Zoë" .. n))); nil""")
    for cls, path, op, spell in [("Member", "n", "==", int), ("Member", "email", "equalsAnyCase", "ZOË{}".format),
                                 ("Fee", ["member", "email"], "equalsAnyCase", "zoë{}".format)]:
        page = ask(db, cls, where=[{"any": [[path, op, spell(n)] for n in range(200)]}], total=True, explain=True)
        assert page["total"] == 200 and page["explain"]["filters"] <= 1 and page["explain"]["examined"] <= 400
    pairs = [[["n", "==", n], ["email", "equalsAnyCase", f"zoë{n - n % 2}"]] for n in range(2000)]
    assert ask(db, "Member", where=[{"any": pairs}], total=True)["total"] == 1000


def test_mentions_ignores_case_accents_and_other_kinds(db):
    db.exec("""Class define("Memo", slot("text"); slot("about") references("Memo"); index("text"))
        list("McDonald", "Müller", "Straße 5", "", 5, nil, list("muller")) foreach(text,
            Memo make(about := Memo make(text := text))); nil""")
    for part, found in [("cdon", ["McDonald"]), ("MULL", ["Müller"]), ("mu\u0308ller", ["Müller"]),
                        ("strasse", ["Straße 5"]), ("5", ["Straße 5"]), ("mcdonalds", [])]:
        assert [row["text"] for row in ask(db, "Memo", where=[["text", "mentions", part]], select=["text"])["rows"]] \
            == found
        assert ask(db, "Memo", where=[[["about", "text"], "mentions", part]], total=True)["total"] == len(found)
        assert ask(db, "Memo", where=[{"not": ["text", "mentions", part]}], total=True)["total"] == 14 - len(found)
    with pytest.raises(RpcError, match="only against text"):
        ask(db, "Memo", where=[["text", "mentions", 5]])


def test_mentions_folds_as_a_text_index_does(db):
    names = {"Søren": "soren", "Łódź": "LODZ", "Œuvre": "oeuvre", "Ｔｏｋｙｏ": "tokyo", "O’Brien": "o'brien", "Ёж": "еж",
             "Йод": "и\u0306од", "Иод": "иод", "ΣΟΦΌΣ": "σοφος", "co\u00adop": "coop", "한": "\u1112\u1161\u11ab"}
    db.exec('Class define("Name", slot("text"); textIndex("text"))')
    for text in names:
        db.call("new", "Name", {"text": text})
    for text, typed in names.items():
        for options in {"where": [["text", "mentions", typed]]}, {"search": typed}:
            assert [row["text"] for row in ask(db, "Name", select=["text"], **options)["rows"]] == [text]
    db.call("new", "Name", {"text": "ø" * 500 + "'s" + "\u0301" * 500 + " X" * 200 + " End"})
    assert ask(db, "Name", where=[["text", "mentions", "OO'S" + " x" * 200 + " end"]], total=True)["total"] == 1
