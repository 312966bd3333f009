"""Loops of the Python client see one moment; views read a snapshot or the past."""
import asyncio
import gc
from datetime import datetime

import pytest

import slotdb
from client_helpers import Relay
from slotdb import Denied, Gap, TransactionError

COUNT = 2500
SETUP = f"""Class define("T", slot("n"); index("n"); twice := method(2 * n)); T instances foreach(delete)
    items := list; entries := Map clone
    for(i, 0, {COUNT - 1}, items append(i); entries atPut(i asString, T make(n := i))); nil"""


@pytest.fixture
def db(db):
    db.exec(SETUP)
    return db


@pytest.fixture
def relayed(shared_server, db):
    with Relay(shared_server) as relay, slotdb.connect(relay.address) as client:
        def sent():
            """The methods since the last call. The ping comes behind any release."""
            client.ping()
            methods = [request[2] for request in relay.requests if request[2] not in ("ping", "cancel")]
            relay.requests.clear()
            return methods

        yield client, sent


def pop_while_looping(db):
    items, seen = db.root.items, []
    for item in items:
        seen.append(item)
        if item % 500 == 0:
            del items[-500:]
    return seen


def raise_while_looping(db):
    seen = []
    for row in db.query("T", order="n", select=["n"]):
        seen.append(row["n"])
        if row["n"] % 100 == 0:
            row["@ref"].n = row["n"] + COUNT
    return seen


@pytest.mark.parametrize("loop", [pop_while_looping, raise_while_looping])
@pytest.mark.parametrize("way", ["alone", "transact", "after a write", "after a new object"])
def test_a_loop_does_not_see_its_own_writes(db, loop, way):
    def run(root):
        if way != "transact":
            root.other = db.new() if way == "after a new object" else 1
        return loop(db)

    assert (loop(db) if way == "alone" else db.transact(run)) == list(range(COUNT))
    assert len(db.root.items) == 0 or db.eval("T where(n >= 2500) count") == 25


def test_a_loop_does_not_see_the_writes_of_others_and_its_objects_are_live(db):
    loop = iter(db.root.entries.items())
    key, row = next(loop)
    db.eval("entries foreach(t, t n = -1); entries empty")
    rest = list(loop)
    assert [key, *(key for key, _ in rest)] == sorted(map(str, range(COUNT)))
    assert row.n == rest[-1][1].n == -1 and rest[-1][1] is db.proxy(db.id(rest[-1][1]))


def test_a_transaction_runs_again_if_a_later_page_has_changed(shared_server, db):
    attempts = []

    def total(root):
        attempts.append(0)
        for item in root.items:
            if item == 0:
                root.started = True
            attempts[-1] += item
        if len(attempts) == 1:
            shared_server.connect().eval("items atPut(2400, 0)")
        root.total = attempts[-1]

    db.transact(total)
    assert db.root.total == sum(range(COUNT)) - 2400 and len(attempts) == 2


def test_a_loop_in_a_transaction_gives_the_new_objects_or_raises(db):
    def drain(root):
        root.fresh = [[1], [2], [3]]
        return [(root.fresh.clear(), item)[1] for item in root.fresh]

    def late(root):
        root.items.append([1])
        for item in root.items:
            if item == 0:
                root.items.clear()

    assert db.transact(drain) == [[1], [2], [3]]
    with pytest.raises(TransactionError, match="make a list"):
        db.transact(late)
    assert len(db.root.items) == COUNT


def test_a_small_loop_is_one_round_trip_and_a_kept_cursor_needs_no_snapshot(relayed):
    db, sent = relayed
    assert len(list(db.query("T", limit=1000))) == 1000 and sent() == ["txn"]
    assert len(list(db.query("T", where=[("n", "<", 7)]))) == 7 and sent() == ["txn"]
    after = db.page("T", order="n", limit=2000).next
    assert db.page("T", order="n", after=after).rows[0].n == 2000 and set(sent()) == {"txn"}


@pytest.mark.parametrize("ending", ["end", "break", "raise", "drop"])
def test_a_loop_releases_its_snapshot(relayed, ending):
    db, sent = relayed
    if ending == "end":
        assert len(list(db.query("T", limit=2001))) == 2001 and len(db.root.items[1:]) == COUNT - 1
    elif ending == "break":
        for _ in db.root.items:
            break
    elif ending == "raise":
        with pytest.raises(KeyError):
            for _ in db.query("T"):
                raise KeyError
    else:
        next(iter(db.root.entries))
    methods = sent()
    assert methods.count("snapshot") == methods.count("release") > 0 and methods[-1] == "release"


def test_a_loop_across_a_crash_goes_on_at_its_moment_or_raises(private):
    with private.connect() as db:
        db.exec(SETUP)
        loop = iter(db.root.items)
        next(loop)
        db.eval("items reverseInPlace; nil")
        private.restart(crash=True)
        seen = []
        try:
            seen.extend(loop)
        except Gap as error:
            assert "moment at which it began" in error.message
        else:
            assert len(seen) == COUNT - 1
        assert seen == list(range(1, len(seen) + 1))


def test_the_role_call_gets_no_item_and_no_snapshot(private):
    with private.connect() as db:
        db.exec(SETUP)
        db.request("user", "add", "root", {"password": "a long password", "role": "admin"})
    with private.connect(user="root", password="a long password") as db:
        db.request("user", "add", "ann", {"password": "a long password", "role": "call"})
    with private.connect(user="ann", password="a long password") as db:
        for refused in (lambda: next(db.query("T")), db.snapshot):
            with pytest.raises(Denied):
                refused()
        with pytest.raises(Denied, match="budgetMs"), db.budget(5):
            db.send(None, "anything")


def test_all_of_a_view_reads_its_moment(db):
    live = db.root.entries["7"]
    with db.snapshot() as view:
        db.exec('Class define("T", slot("n"); index("n"); twice := method(0)); items empty; entries at("7") n = -7')
        row = view.root.entries["7"]
        assert (row.n, row.twice(), view.root.items[-1], len(view.root.items)) == (7, 14, COUNT - 1, COUNT)
        assert view.proxy(live) is row and db.proxy(row) is live and row == live and live.n == -7
        assert [each.n for each in view.query("T", order="n", limit=1200)][5:9] == [5, 6, 7, 8]
        assert view.root.T.where(n=7).orderBy("n").limit(3).first() is row
        assert view.root.T.instances().sum("n") == view.eval("items sum") == sum(view.root.items)
        assert view.request("get", "items", 3) == view.txn([["get", "items", 3]])[0] == 3
        assert db.as_of(view.moment).page("T", order="n", limit=1).rows[0].n == 0
        with view.pipeline() as batch:
            reply = batch.send(live, "twice")
        assert reply.value == 14
        for write in (lambda: setattr(row, "n", 1), lambda: view.root.items.append(1), view.root.items.pop):
            with pytest.raises(Denied):
                write()
        for present_only in (lambda: view.watch(None, "items"), lambda: view.request("tasks"), view.snapshot):
            with pytest.raises(TypeError, match="past moment"):
                present_only()
    assert db.ping() == "pong" and live.n == -7


def test_a_view_is_released_once_when_it_is_closed_or_nothing_uses_it(relayed):
    db, sent = relayed
    with db.snapshot() as view:
        view.close()
    assert sent() == ["snapshot", "release"]
    items = db.snapshot().root.items
    gc.collect()
    assert "release" not in sent()
    del items
    gc.collect()
    assert sent() == ["release"]


def test_wrong_moments_and_budgets_raise(db):
    for when in ("10m", 1.5, True):
        with pytest.raises(TypeError):
            db.as_of(when)
    with pytest.raises((TypeError, ValueError), match="zone"):
        db.as_of(datetime(2020, 1, 1))
    with pytest.raises(TransactionError):
        db.transact(lambda _: db.snapshot())
    with pytest.raises(ValueError), db.budget(0):
        pass


def test_a_budget_goes_with_the_requests_of_its_block(make_server):
    with slotdb.connect(make_server("--budget-ms", 10).address) as db:
        slow = "n := 0; 5000000 repeat(n = n + 1); n"
        with db.budget(60):
            assert db.eval(slow) == 5_000_000
        with pytest.raises(slotdb.BudgetExceeded):
            db.eval(slow)


def test_asyncio_has_the_same(shared_server, db):
    async def bump(root):
        async for row in client.query("T", order="n", select=["n"]):
            if row["n"] % 100 == 0:
                row["@ref"].n = row["n"] + COUNT

    async def main():
        async with client:
            async with client.snapshot() as view:
                seen = [(item % 500 or await client.eval("items setSize(items size - 500); nil"), item)[1]
                        async for item in client.root.items]
                await client.transact(bump)
                assert seen == [item async for item in view.root.items] == list(range(COUNT))
                assert await (await client.as_of(view.moment).root.T.instances()).max("n") == COUNT - 1
            assert await (await client.snapshot()).eval("T where(n >= 2500) count") == 25

    client = slotdb.connect_async(shared_server.address)
    asyncio.run(main())


def test_a_comparison_in_place_of_a_value_raises(db):
    for method in (db.root.T.where, db.root.T.find):
        with pytest.raises(TypeError, match="db.query"):
            method(n={">": 5})
    db.exec("own := Object clone do(where := method(given, given size))")
    assert db.root.own.where(n={">": 5}) == 1


def test_summarize_reads_the_present_a_transaction_and_a_view(db):
    def summary(client):
        return client.summarize("T", where=[("n", "<", 2)], by="n", rows="count", total=("sum", "n"))

    def add(root):
        root.T.make(n=1)
        return summary(db)

    with db.snapshot() as view:
        assert db.transact(add) == summary(db) == [{"n": 0, "rows": 1, "total": 0}, {"n": 1, "rows": 2, "total": 2}]
        assert summary(view)[1] == {"n": 1, "rows": 1, "total": 1}


@pytest.mark.parametrize("reply, most_sorts", [("64M", 7), ("200K", 14)])
def test_a_loop_that_no_index_orders_sorts_only_a_few_times(make_server, reply, most_sorts):
    with slotdb.connect(make_server("--max-reply", reply).address) as db:
        db.exec('Class define("Tick", slot("n")); 20000 repeat(n, Tick make(n := n * 7919 % 20000)); nil')
        before = db.stats()["requests"]
        assert [row["n"] for row in db.query("Tick", order="n", select=["n"])] == list(range(20000))
        assert db.stats()["requests"] - before <= most_sorts + 4
