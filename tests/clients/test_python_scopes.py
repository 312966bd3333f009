"""Work that began inside a transaction or an atomic pipeline of the Python client is part of it, or raises."""
import asyncio
import contextvars
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import slotdb
from slotdb import TransactionError

pytestmark = pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")


@pytest.fixture
def run_async(shared_server, db):
    """Runs a scenario, and gives the counter's value after it."""
    def run(scenario):
        async def main():
            async with slotdb.connect_async(shared_server.address) as client:
                await scenario(client)

        asyncio.run(main())
        return db.root.counter.value

    return run


LATE_WRITES = {
    "call": lambda db: db.root.counter.add(1),
    "set": lambda db: db.set("counter", "value", 1),
    "transact": lambda db: db.transact(lambda root: root.counter.add(1)),
    "txn": lambda db: db.txn([["set", "counter", "value", 1]]),
}


@pytest.mark.parametrize("write", LATE_WRITES.values(), ids=LATE_WRITES)
def test_a_branch_that_outlives_a_failed_transaction_cannot_write(run_async, write):
    async def scenario(db):
        failed, branches = asyncio.Event(), []

        async def late():
            await failed.wait()
            await write(db)

        async def fail():
            raise ZeroDivisionError

        async def body(root):
            branches.append(asyncio.ensure_future(late()))
            await asyncio.gather(branches[0], fail())

        with pytest.raises(ZeroDivisionError):
            await db.transact(body)
        failed.set()
        with pytest.raises(TransactionError, match="has ended"):
            await branches[0]

    assert run_async(scenario) == 0


def test_a_task_that_is_half_done_stops_the_commit(run_async):
    async def scenario(db):
        wrote = asyncio.Event()

        async def branch(root):
            await root.counter.add(1)
            wrote.set()
            await asyncio.Event().wait()

        async def body(root):
            task = asyncio.create_task(branch(root))
            await wrote.wait()
            return [task]

        with pytest.raises(TransactionError, match="still working"):
            await db.transact(body)

    assert run_async(scenario) == 0


def test_a_write_during_the_commit_is_not_lost_silently(run_async):
    async def scenario(db):
        async def late(counter):
            counter.value = 2

        async def body(root):
            counter = await root.counter
            counter.value = 1
            return [asyncio.create_task(late(counter))]

        [task] = await db.transact(body)
        with pytest.raises(TransactionError):
            await task

    assert run_async(scenario) == 1


def test_a_call_that_is_not_awaited_stops_the_commit_and_cannot_run_later(run_async):
    async def scenario(db):
        calls = []

        async def body(root):
            root.counter.value = 5
            calls.append(root.counter.add(1))

        with pytest.raises(TransactionError, match="not awaited"):
            await db.transact(body)
        with pytest.raises(TransactionError, match="outside the transaction"):
            await calls[0]

    assert run_async(scenario) == 0


def test_what_the_function_returns_is_awaited_inside(run_async):
    async def scenario(db):
        async def forgetful(root):
            return root.counter.add(1)

        assert await db.transact(forgetful) == 1
        assert await db.transact(lambda root: root.counter) is await db.root.counter
        await db.transact(lambda root: setattr(root.counter, "value", 7))

    assert run_async(scenario) == 7


def test_a_branch_of_an_earlier_attempt_is_not_part_of_the_next(run_async, db):
    other = db

    async def scenario(db):
        again, tasks = asyncio.Event(), []

        async def late():
            await again.wait()
            await db.root.counter.add(100)

        async def body(root):
            value = await root.counter.value
            if not tasks:
                tasks.append(asyncio.create_task(late()))
                other.root.counter.add(1)
            else:
                again.set()
                await asyncio.wait(tasks)
            root.counter.value = value + 1

        await db.transact(body)
        assert isinstance(tasks[0].exception(), TransactionError)

    assert run_async(scenario) == 2


def test_a_write_beside_a_read_that_is_under_way_keeps_its_order(run_async):
    async def scenario(db):
        async def assign(root):
            root.counter.value = 3

        async def body(root):
            return await asyncio.gather(db.get("counter", "value"), assign(root), db.set("counter", "more", 4))

        assert await db.transact(body, deadline=0) == [0, None, None]

    assert run_async(scenario) == 3


def test_a_cancelled_transaction_stores_nothing(run_async):
    async def scenario(db):
        wrote = asyncio.Event()

        async def body(root):
            await root.counter.add(1)
            wrote.set()
            await asyncio.Event().wait()

        task = asyncio.create_task(db.transact(body))
        await wrote.wait()
        task.cancel()
        await asyncio.wait([task])

    assert run_async(scenario) == 0


def test_new_objects_are_not_compared_by_guess_in_asyncio(run_async):
    async def scenario(db):
        async def body(root):
            made = await db.new()
            root.made = made
            again = await root.made
            assert await made.isIdenticalTo(again) and made != await db.new()
            with pytest.raises(TypeError, match="isIdenticalTo"):
                assert made == again

        await db.transact(body)

    run_async(scenario)


def test_an_atomic_pipeline_that_awaits(run_async):
    async def scenario(db):
        async def late(batch):
            batch.send("counter", "add", 100)

        async with db.pipeline(atomic=True) as batch:
            batch.send("counter", "add", 1)
            batch.send(await db.root.counter, "add", 1)
            task = asyncio.create_task(late(batch))
        with pytest.raises(TransactionError, match="has ended"):
            await task
        with pytest.raises(TransactionError, match="not awaited"):
            async with db.pipeline(atomic=True) as batch:
                batch.send("counter", "add", 10)
                db.send("counter", "add", 10)

    assert run_async(scenario) == 2


def in_a_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


@pytest.mark.parametrize("fails", [False, True])
def test_threads_are_part_of_the_transaction(db, fails):
    def body(root):
        in_a_thread(lambda: db.root.counter.add(1))
        assert sorted(pool.map(lambda _: db.root.counter.add(1), range(8))) == list(range(2, 10))
        asyncio.run(asyncio.to_thread(root.counter.add, 1))
        if fails:
            raise ZeroDivisionError

    with ThreadPoolExecutor(4) as pool:
        pool.submit(db.ping).result()
        if fails:
            pytest.raises(ZeroDivisionError, db.transact, body)
        else:
            db.transact(body)
        assert set(pool.map(lambda _: db.root.counter.value, range(8))) == {0 if fails else 10}


def test_a_thread_that_outlives_the_transaction(db):
    wrote, ended, late = threading.Event(), threading.Event(), []

    def branch():
        db.root.counter.add(1)
        wrote.set()
        ended.wait()
        db.root.counter.add(1)

    def body(root):
        late.append(pool.submit(branch))
        wrote.wait()

    with ThreadPoolExecutor(1) as pool:
        try:
            with pytest.raises(TransactionError, match="still working"):
                db.transact(body)
        finally:
            ended.set()
    assert isinstance(late[0].exception(), TransactionError) and db.root.counter.value == 0


def test_work_in_an_empty_context_is_on_its_own_but_cannot_use_the_transactions_root(db):
    def body(root):
        contextvars.Context().run(lambda: db.root.counter.add(1))
        contextvars.Context().run(lambda: root.counter.add(1))

    with pytest.raises(TransactionError, match="`root`"):
        db.transact(body)
    assert db.root.counter.value == 1


def test_a_child_that_is_forked_inside_cannot_write(db):
    def body(root):
        if (child := os.fork()) == 0:
            try:
                db.set("counter", "value", 1)
            except TransactionError:
                os._exit(7)
            finally:
                os._exit(0)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    assert db.transact(body) == 7


async def coroutine(root):
    root.counter.add(1)


def generator(root):
    yield root.counter.add(1)


@pytest.mark.parametrize("function", [
    coroutine, generator, lambda root: (root.counter.add(1), coroutine(root))[1],
    lambda root: (root.counter.add(n) for n in [root.counter.add(1)]), lambda root: map(root.counter.add, [1]),
])
def test_a_function_that_does_not_run_to_its_end_is_refused(db, function):
    with pytest.raises(TypeError, match="async function|generator"):
        db.transact(function)
    with pytest.raises(TypeError):
        db.pipeline(function)
    assert db.root.counter.value == 0


def test_an_iterator_stays_on_its_side(db):
    db.exec('Class define("Row", slot("n")); Row make(n := 1); items := list(1, 2)')
    for make in lambda _: db.query("Row"), lambda root: iter(root.items):
        with pytest.raises(TransactionError, match="iterator"):
            list(db.transact(lambda root: [make(root)])[0])
        outside = make(db.root)
        with pytest.raises(TransactionError, match="iterator"):
            db.transact(lambda _: list(outside))


def test_a_nested_transact_that_raises_leaves_no_half(db):
    def inner(root):
        root.counter.add(1)
        raise ZeroDivisionError

    def outer(root):
        pytest.raises(ZeroDivisionError, db.transact, inner)

    def harmless(root):
        pytest.raises(ZeroDivisionError, db.transact, lambda root: 1 / root.counter.value)
        db.transact(lambda root: root.counter.add(5))

    with pytest.raises(TransactionError, match="cannot be undone alone"):
        db.transact(outer)
    db.transact(harmless)
    assert db.root.counter.value == 5


@pytest.mark.parametrize("use", [
    lambda db: db.watch("counter", "value"), lambda db: db.changes(0), lambda db: db.request("gc"),
    lambda db: db.txn([]), lambda db: db.pipeline().__enter__(), lambda db: db.work("jobs", print),
])
def test_what_cannot_be_part_of_a_transaction_raises(db, use):
    with pytest.raises(TransactionError, match="cannot be part of"):
        db.transact(lambda _: use(db))


def test_a_plain_request_sees_the_transactions_writes(db):
    assert db.transact(lambda _: [db.set("counter", "value", 4), db.request("get", "counter", "value")]) == [None, 4]


def test_a_new_object_is_itself_however_it_is_reached(db):
    def body(root):
        a, b = db.new(), db.new()
        root.items = [a, b]
        assert root.items[1] == b != root.items[0] and root.items.index(b) == 1 and len({a, b, *root.items}) == 2
        root.items.remove(a)
        return {b: "kept"}

    assert db.transact(body)[db.root.items[0]] == "kept" and len(db.root.items) == 1


@pytest.mark.parametrize("write", [*LATE_WRITES.values(), lambda db: db.pipeline().__enter__()])
def test_a_write_beside_an_atomic_pipeline_raises(db, write):
    with pytest.raises(TransactionError), db.pipeline(atomic=True) as batch:
        batch.send(db.root.counter, "add", 1)
        write(db)
    assert db.root.counter.value == 0


def test_a_pipeline_takes_calls_only_in_its_block(db):
    pipeline = db.pipeline(atomic=True)
    with pytest.raises(ZeroDivisionError), pipeline as batch:
        stray = batch.send("counter", "add", 1)
        raise ZeroDivisionError
    with pytest.raises(TransactionError, match="never be sent"):
        batch.send("counter", "add", 1)
    with pipeline as batch:
        added = batch.send("counter", "add", 10)
        with pytest.raises(TransactionError, match="another transaction or pipeline"):
            batch.set("counter", "value", stray)
        with pytest.raises(TypeError, match="neither true nor false"):
            bool(added)
    assert db.send("counter", "add", added) == 20


def test_readonly_holds_in_an_atomic_pipeline(db):
    with pytest.raises(slotdb.Denied), db.pipeline(atomic=True) as batch:
        batch.send("counter", "add", 1, readonly=True)
    with pytest.raises(TypeError, match="read-only as a whole"), db.pipeline(atomic=True) as batch:
        batch.set("counter", "value", 1)
        batch.send("counter", "add", 1, readonly=True)
    assert db.root.counter.value == 0
