"""Scans and summaries as a client sees them. tests/unit/test_scans.c compares scans with the general path."""
import tarfile

import pytest
from harness import ROOT, wait_until

SALES = """
Class define("Sale", slot("org"); slot("total"); slot("mark"))
for(i, 1, 1000, Sale make(org := "org" .. i % 2, total := i, mark := if(i == 500, "victim", "plain")))
nil"""
BY_ORG = {"by": ["org"], "n": "count", "billed": ["sum", "total"], "mean": ["average", "total"]}
SUM = "Sale instances sum(total)"


@pytest.fixture
def sales(db):
    db.exec(SALES)
    db.call("sweep")
    return db


def test_the_query_request_summarizes(sales):
    assert sales.call("query", "Sale", {"where": [["total", "<=", 4]], "summarize": BY_ORG}) == {
        "rows": [{"org": "org0", "n": 2, "billed": 6, "mean": 3}, {"org": "org1", "n": 2, "billed": 4, "mean": 2}],
        "next": None}
    sales.exec('Sale make(total := 7, mark := "last"); nil')
    whole = ["query", "Sale", {"summarize": {"n": "count", "top": ["max", "total"], "first": ["min", "mark"]}}]
    assert sales.call("txn", [whole], {"readonly": True})[0]["rows"] == [{"n": 1001, "top": 1000, "first": "last"}]


@pytest.mark.parametrize("options, cause", [
    ({"summarize": {}}, "needs `by` or an aggregate"),
    ({"summarize": {"by": "org"}}, "`by` must be a list"),
    ({"summarize": {"by": ["ogr"]}}, "no slot 'ogr'"),
    ({"summarize": {"by": [1]}}, "must be text"),
    ({"summarize": {"n": "sum"}}, "'n' must be"),
    ({"summarize": {"n": ["count", "org"]}}, "'n' must be"),
    ({"summarize": {"n": ["median", "total"]}}, "'n' must be"),
    ({"summarize": {"n": ["sum", "org"]}}, "sum needs numbers"),
    ({"summarize": {"by": ["org"], "org": "count"}}, "'org' twice"),
    ({"summarize": BY_ORG, "limit": 5}, "no other option"),
    ({"summarize": BY_ORG, "where": [["total", ">", "5"]]}, "compared with a Sequence"),
])
def test_a_sloppy_summary_is_refused(sales, options, cause):
    error = sales.fails("query", "Sale", options)
    assert error.code == "bad_request" and cause in error.message
    assert sales.fails("query", None, options).code == "bad_request"


def test_a_scan_of_a_snapshot_sees_its_moment(server, sales):
    sales.exec('Sale find(total := 1) total = 2; Sale find(total := 3) delete; Sale make(total := 10); nil')
    commit = sales.call("snapshot")
    sales.exec("Sale instances foreach(sale, sale total = 0); nil")
    sales.call("sweep")
    assert sales.call("txn", [["eval", SUM]], {"asOf": commit}) == [500508]
    assert sales.eval(SUM) == 0


def test_a_watch_hears_of_what_a_scan_read(server, sales):
    server.restart()
    watcher, writer = server.connect(), server.connect()
    watcher.call("watch", ["query", "Sale", {"where": [["mark", "==", "new"]], "summarize": {"s": ["sum", "total"]}}])
    for change, total in [('Sale find(total := 700) mark = "new"', 700), ("Sale find(total := 700) total = 5", 5),
                          ('Sale make(mark := "new", total := 1)', 6), ('Sale find(mark := "new") delete', 1)]:
        writer.exec(change + "; nil")
        method, (_, _, value) = watcher.notification()
        assert (method, value["rows"]) == ("update", [{"s": total}])
        writer.call("sweep")


@pytest.mark.parametrize("loses_page", [False, True])
def test_damage_fails_a_scan(server, sales, loses_page):
    server.stop()
    table = server.data / "data.mdb"
    whole = table.read_bytes()
    assert whole.count(b"\xa6victim") == 1
    at = whole.index(b"\xa6victim") // 4096 * 4096 + 16
    zeroed = whole[:at] + bytes(4080) + whole[at + 4080:]
    table.write_bytes(zeroed if loses_page else whole.replace(b"victim", b"Victim"))
    db = server.start().connect()
    assert db.fails("eval", SUM).code == "storage"
    assert db.fails("txn", [["eval", SUM]], {"asOf": db.call("snapshot")}).code == "storage"
    assert db.fails("query", "Sale", {"order": "total", "limit": 1}).code == "storage"
    assert db.eval("Sale instances limit(10) sum(total)") == 55


def test_indexes_of_format_1_learn_their_kinds(make_server, tmp_path):
    with tarfile.open(ROOT / "tests/fixtures/format-1-indexes/data.tar.xz") as archive:
        archive.extractall(tmp_path)
    server = make_server(data=tmp_path / "data")
    db = server.connect()
    by_path = "Item orderBy(shelf, path) limit(2) map(rank)"
    assert db.eval(by_path) == [2, 4]
    wait_until(lambda: db.call("stats")["index_pending"] == 0)
    server.restart()
    db = server.connect()
    assert db.call("stats")["index_pending"] == 0
    assert db.eval('list("rank", "path") map(key, Item orderBy(shelf, key) explain at("sorts"))') == [False, True]
    assert db.eval(by_path) == [2, 4]
    assert db.eval('Item find(code := "raw") rank') == 0
    assert db.eval("Item instances sum(rank)") == 45150
    server.slotdb("check")
