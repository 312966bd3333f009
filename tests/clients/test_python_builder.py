"""The query builder of the Python client, and Queries of the server as Python sees them."""
import asyncio

import pytest

import slotdb
from harness import PATIENCE_SECONDS
from slotdb import nested

BILLS = slotdb.Query("Bill")


@pytest.fixture(scope="module")
def db(shared_server):
    with slotdb.connect(shared_server.address) as database:
        database.exec("""
            Class define("Payer", slot("name"))
            Class define("Bill", slot("n"); slot("payer") references("Payer"); slot("items") inverse("Item", "bill")
                late := method(Bill where(n < 0)))
            Class define("Item", slot("bill") references("Bill"); slot("qty"))
            ann := Payer make(name := "Ann")
            for(n, 1, 1100, Bill make(n := n, payer := if(n < 3, ann, nil)))
            3 repeat(qty, Item make(bill := Bill find(n := 2), qty := qty)); nil
        """)
        yield database


def test_a_screen(db):
    screen = (BILLS.where(lambda b: b.payer.name.equals_any_case("ANN") | b.n.one_of({7, 8}))
              .where(lambda b: ~(b.n == 8)).order_by(lambda b: -b.n).limit(1).offset(1)
              .select(lambda b: [b.n, nested(b.payer, lambda p: p.name),
                                 nested(b.items, lambda i: i.qty, order_by=lambda i: -i.qty, limit=1, total=True)]))
    page = screen.page(db, total=True, explain=True)
    (row,), cursor = page
    assert (row["n"], row["payer"]["name"], row["items"]["rows"][0]["qty"], row["items"]["total"]) == (2, "Ann", 2, 3)
    assert (page.total, screen.count(db), page.explain["sorts"], row["@ref"].n) == (3, 1, True, 2)
    assert [row["n"] for row in screen.page(db, after=cursor).rows] == [1]


def test_a_loop_applies_its_offset_once(db):
    assert [row["n"] for row in BILLS.offset(5).select(lambda b: b.n).rows(db)] == list(range(6, 1101))


@pytest.mark.parametrize("query, expected", [
    (BILLS.limit(2).limit(5), [1, 2]), (BILLS.offset(1000).offset(98).limit(4), [1099, 1100]), (BILLS.offset(1101), []),
])
def test_every_limit_and_offset_counts(db, query, expected):
    assert ([row.n for row in query.rows(db)], query.count(db)) == (expected, len(expected))


@pytest.mark.parametrize("build", [
    lambda: BILLS.search("a").limit(1).search("b"), lambda: BILLS.select(lambda b: b.n).select(lambda b: b.payer),
    lambda: BILLS.order_by(lambda b: b.n).order_by(lambda b: b.payer), lambda: BILLS.search(None),
    lambda: BILLS.limit(None), lambda: BILLS.offset(5).offset(-1),
])
def test_a_step_that_would_be_dropped_raises(build):
    with pytest.raises((TypeError, ValueError), match="would drop the first|leave that step out|whole number"):
        build()


def test_a_list_of_tests_is_one_test(db):
    between = [("n", ">", 3), ("n", "in", {2, 4, 5})]
    assert db.count("Bill", where=[{"any": [between, ("n", "==", 9)]}]) == 3
    assert db.count("Bill", where=[{"not": [*between, ("n", "!=", 4)]}]) == 1099


def test_a_page_shows_its_total(db):
    assert repr(BILLS.limit(0).page(db, total=True)) == "Page(rows=[], next=None, total=1100)"
    assert repr(BILLS.limit(0).page(db)) == "Page(rows=[], next=None)"


def test_a_long_chain_of_alternatives_does_not_nest(db):
    def any_of(bill):
        test = bill.n == 0
        for n in range(1, 50):
            test |= bill.n == n
        return test

    assert BILLS.where(any_of).count(db) == 49


def test_a_watched_page_has_its_total(db):
    with BILLS.where(lambda b: b.n > 1098).limit(1).watch(db, total=True) as pages:
        assert next(pages).total == 2
        extra = db.root.Bill.make(n=2000)
        assert pages.next(PATIENCE_SECONDS).total == 3
        extra.delete()


@pytest.mark.parametrize("build", [
    lambda: BILLS.where(lambda b: b.n > 1 and b.n < 3), lambda: BILLS.where(lambda b: 1 < b.n < 3),
    lambda: BILLS.where(lambda b: not b.n), lambda: BILLS.where(lambda b: b.n in [1, 2]),
    lambda: BILLS.where(lambda b: b.n is None), lambda: BILLS.where(lambda b: b.n == b.payer),
    lambda: BILLS.where(lambda b: "a" in b.n), lambda: BILLS.where(lambda b: b.n.one_of("ab")),
    lambda: BILLS.order_by(lambda b: "n"), lambda: BILLS.select(lambda b: b.payer.name), lambda: bool(BILLS),
])
def test_what_python_would_decide_by_itself_raises(build):
    with pytest.raises(TypeError):
        build()


def test_a_query_of_the_server_is_true_only_if_it_has_rows(db):
    empty, full = db.root.Bill.find(n=1), db.root.Bill.find(n=2)
    assert (bool(empty.items), bool(full.items), bool(db.root.Bill.where(n=0)), bool(full.late())) == (0, 1, 0, 0)
    assert (len(full.items), [item.qty for item in full.items]) == (3, [0, 1, 2])
    assert empty in db.root.Bill.where(n=1)
    assert db.transact(lambda root: (bool(empty.items), len(root.Bill.where(n=1)))) == (False, 1)
    with db.snapshot() as past:
        assert not past.root.Bill.where(n=0) and len(past.proxy(full).items) == 3


def test_asyncio(shared_server, db):
    async def main():
        async with slotdb.connect_async(shared_server.address) as other:
            first = BILLS.where(lambda b: b.n <= 2).select(lambda b: b.n)
            assert ([row["n"] async for row in first.rows(other)], await first.count(other)) == ([1, 2], 2)
            assert (await first.page(other, total=True)).total == (await first.watch(other, total=True).next()).total
            assert await first.offset(1).count(other) == 1
            found = await other.root.Bill.where(n=2)
            assert [await bill.n async for bill in found] == [2]
            with pytest.raises(TypeError, match="isEmpty"):
                bool(found)

    asyncio.run(main())
