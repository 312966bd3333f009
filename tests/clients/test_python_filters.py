"""Whatever the Python client is given as a filter either filters or raises."""
import asyncio

import pytest

import slotdb
from harness import PATIENCE_SECONDS


@pytest.fixture(scope="module")
def db(shared_server):
    with slotdb.connect(shared_server.address) as database:
        database.exec("""
            Class define("Inv", slot("org"); slot("n"))
            for(n, 1, 1500, Inv make(org := if(n <= 3, "b", "a"), n := n))
            numbers := list(3, 1, 2)
            menu := Object clone do(select := method(choice, choice); where := method(place, place))
        """)
        yield database


def test_keywords_and_dicts_filter(db):
    invoices = db.root.Inv
    assert invoices.where(org="b").count() == invoices.instances().where({"org": "b"}).count() == 3
    assert invoices.where({"org": "b"}, n=2).count() == invoices.where(org="b").where(n=2).count() == 1
    assert invoices.find(org="b", n=4) is None
    with pytest.raises(slotdb.ScriptError, match="orgg"):
        invoices.where(orgg="b").count()
    with pytest.raises(slotdb.ScriptError):
        invoices.instances().count(org="b")


@pytest.mark.parametrize("where", [
    None, "", "org", 'org == "b"', b"", 0, True, ("org", "==", "b"), [("org", "b")], ["org"], [{"org": "b"}],
    lambda row: row.org == "b", iter([]),
], ids=lambda where: type(where).__name__)
def test_what_is_no_filter_raises(db, where):
    for ask in db.query, db.page, db.watch_query:
        with pytest.raises(TypeError, match="`where` must be"):
            ask("Inv", where=where)
    for receiver in db.root.Inv, db.root.Inv.instances():
        with pytest.raises(TypeError, match="where takes"):
            receiver.where(where)
    with pytest.raises((TypeError, slotdb.ScriptError)):
        db.root.Inv.find(where)


@pytest.mark.parametrize("options", [
    {"descending": True}, {"limit": -1}, {"limit": 1.5}, {"limit": True}, {"select": {"org": "b"}}, {"after": "wA"},
], ids=str)
def test_an_option_that_would_be_ignored_raises(db, options):
    with pytest.raises((TypeError, ValueError, slotdb.BadRequest), match=next(iter(options))):
        db.query("Inv", **options)


@pytest.mark.parametrize("call", [
    lambda root: root.Inv.instances().select(org="b"), lambda root: root.Inv.instances().detect("n"),
    lambda root: root.Inv.orderBy("n", descending=True), lambda root: root.Inv.instances().sum("n", org="b"),
    lambda root: root.numbers.select(True), lambda root: root.numbers.max("abs"),
    lambda root: root.numbers.reduce("+"),
])
def test_a_value_cannot_stand_for_an_expression(db, call):
    for run in lambda: call(db.root), lambda: db.transact(call):
        with pytest.raises(TypeError, match="takes"):
            run()


def test_nor_can_it_in_a_pipeline_a_txn_or_a_watch(db):
    with pytest.raises(TypeError, match="expression"), db.pipeline(atomic=True) as batch:
        batch.send(batch.send("Inv", "instances"), "select", {"org": "b"})
    with pytest.raises(TypeError, match="expression"), db.pipeline() as batch:
        batch.send(db.root.numbers, "select", 1)
    with pytest.raises(TypeError, match="where takes"):
        db.txn([["send", "Inv", "where", [None]]])
    with pytest.raises(TypeError, match="expression"), db.watch_call("numbers", "detect", 1) as found:
        next(found)


@pytest.mark.parametrize("values", [{1, 2}, range(1, 3), {1: 0, 2: 0}.keys(), {"a": 1, "b": 2}.values()], ids=str)
def test_in_takes_any_collection_of_values(db, values):
    assert [row.n for row in db.query("Inv", where=[("n", "in", values)])] == [1, 2]


def test_a_comparison_is_not_taken_for_a_map(db):
    for comparison in {">": 1}, {"$in": [1]}, {"gte": 1, "lt": 3}:
        with pytest.raises(TypeError, match="equals a Map"):
            db.page("Inv", where={"n": comparison})
    assert db.page("Inv", where={"n": {"city": "Oslo"}}).rows == []
    assert db.page("Inv", where=[("n", "==", {">": 1})]).rows == []


def test_other_methods_of_those_names_take_values(db):
    assert (db.root.menu.select("soup"), db.root.menu.where(None)) == ("soup", None)
    assert (db.root.Inv.instances().max("n"), db.root.numbers.max(), db.send(["numbers", 0], "max", 7)) == (1500, 3, 7)


def test_a_watched_query_shows_all_its_rows(db):
    with db.watch_query("Inv", select=["n"]) as rows, db.watch_query("Inv", limit=1200) as some:
        assert (len(next(rows)), len(next(some))) == (1500, 1200)
        last = db.root.Inv.find(n=1500)
        last.n = -1
        assert rows.next(PATIENCE_SECONDS)[-1]["n"] == -1
        last.n = 1500


def test_a_request_drops_no_parameter(db):
    with pytest.raises(slotdb.BadRequest):
        db.request("txn", [], {}, "surplus")
    db.request("exec", "tried := 1", None, {"dryRun": True})
    assert "tried" not in db.root


def test_asyncio_refuses_the_same(shared_server, db):
    async def main():
        async with slotdb.connect_async(shared_server.address) as db:
            with pytest.raises(TypeError, match="where takes"):
                await db.root.Inv.where('org == "b"')
            with pytest.raises(TypeError, match="expression"):
                await db.root.numbers.select(n=1)
            assert len(await db.watch_query("Inv").next()) == 1500

    asyncio.run(main())
