"""The Python client with classes, suspended calls and queues."""
from concurrent.futures import ThreadPoolExecutor

import pytest

import slotdb
from client_helpers import COUNTER


@pytest.fixture
def db(private):
    with private.connect() as database:
        database.exec(COUNTER)
        yield database


def test_a_query_iterates_by_cursor(db):
    root = db.root
    db.exec('Class define("Point", slot("x"); slot("even"); uniqueIndex("x"))')
    db.eval("for(n, 0, 2499, Point make(x := n, even := n isEven))")
    rows = db.query("Point", where=[("x", ">=", 100)], order="x", select=["x"])
    assert [row["x"] for row in rows] == list(range(100, 2500))
    assert [point.x for point in db.query(root.Point, where={"even": False}, order="x", descending=True, limit=2)] \
        == [2499, 2497]
    first = db.page("Point", order="x", limit=2)
    assert db.page("Point", order="x", limit=2, after=first.next).rows[0].x == 2
    assert root.Point.make(x=-1).x == -1
    with pytest.raises(slotdb.ConstraintViolated):
        db.transact(lambda root: setattr(first.rows[0], "x", 1))


def test_upsert_alone_in_a_pipeline_and_in_a_transaction(db):
    db.exec('Class define("Tag", slot("name"); slot("uses"); uniqueIndex("name"))')
    tag = db.upsert("Tag", name="a", uses=1)
    with db.pipeline() as batch:
        again = batch.upsert("Tag", {"name": "a"}, uses=2)
    assert again.value == tag and tag.uses == 2

    def count_uses(root):
        for name in "abb":
            found = db.upsert(root.Tag, name=name)
            found.uses = getattr(found, "uses", 0) + 1

    db.transact(count_uses)
    assert [(row.name, row.uses) for row in db.query("Tag")] == [("a", 3), ("b", 2)]


def test_instances_and_queries_in_a_transaction(private, db):
    db.exec('Class define("Seat", slot("row"); slot("guest"); label := method("row " .. row); index("row"))')
    counts = []

    def book(root):
        counts.append(len(list(db.query("Seat", where={"row": 1}))))
        if len(counts) == 1:
            with private.connect() as other:
                other.root.Seat.make(row=1)
        root.Seat.make(row=1, guest="Ada")
        *_, mine = db.query("Seat", where={"row": 1}, select=["guest"])
        mine["@ref"].guest += " L."
        return mine["@ref"]

    seat = db.transact(book)
    assert (counts, seat.guest, seat.label()) == ([0, 1], "Ada L.", "row 1")
    assert db.inspect(seat)["protos"] == [db.root.Seat]
    assert [hasattr(each, "guest") for each in db.query("Seat")] == [False, True]


def test_a_suspended_call_is_answered_after_a_crash(private, db):
    db.exec('gate := Promise clone; through := method(counter add(1); gate await)')
    with ThreadPoolExecutor(1) as pool, db.watch("counter", "value") as values:
        answer = pool.submit(db.root.through)
        next(value for value in values if value == 1)
        private.restart(crash=True)
        db.root.gate.resolve("open")
        assert (answer.result(), db.root.counter.value) == ("open", 1)


def test_a_worker_meets_a_failed_job_again(db):
    db.exec('jobs := Queue clone; jobs put("flaky")')
    seen = []

    def handle(job):
        seen.append((job.value, job.attempts))
        assert job.attempts > 1

    assert db.work("jobs", handle, lease=0.05, idle=0.3) == 1
    assert seen == [("flaky", 1), ("flaky", 2)]


def test_a_worker_keeps_its_lease_while_it_works(db):
    db.exec('jobs := Queue clone; jobs put("slow")')
    stolen = []
    assert db.work("jobs", lambda job: stolen.append(db.take("jobs", wait=1.2)), lease=0.9, idle=0) == 1
    assert stolen == [None]
