"""A worker of the Python client acknowledges a job exactly when its handler has run."""
import asyncio
import functools
from concurrent.futures import ThreadPoolExecutor

import pytest

import slotdb


@pytest.fixture
def db(shared_server):
    with slotdb.connect(shared_server.address) as database:
        database.exec('jobs := Queue clone; jobs put("a"); jobs put("b"); done := list')
        yield database


def work_async(server, make_handler, **options):
    async def main():
        async with slotdb.connect_async(server.address) as db:
            return await db.work("jobs", make_handler(db), idle=0, **options)

    return asyncio.run(main())


async def coroutine(job):
    raise AssertionError("ran")


def generator(job):
    yield


async def async_generator(job):
    yield


class AsyncCallable:
    async def __call__(self, job):
        raise AssertionError("ran")


LAZY = [generator, async_generator, lambda job: generator(job), lambda job: async_generator(job), None]


@pytest.mark.parametrize("handler", [
    coroutine, functools.partial(coroutine), AsyncCallable(), lambda job: coroutine(job), *LAZY,
])
def test_the_blocking_worker_refuses_what_it_cannot_run(db, handler):
    with pytest.raises(TypeError):
        db.work("jobs", handler, idle=0)
    assert sorted(db.take("jobs").value for _ in range(2)) == ["a", "b"]


@pytest.mark.parametrize("handler", LAZY)
def test_the_asyncio_worker_refuses_what_it_cannot_run(shared_server, db, handler):
    with pytest.raises(TypeError):
        work_async(shared_server, lambda _: handler)
    assert sorted(db.take("jobs").value for _ in range(2)) == ["a", "b"]


def test_the_asyncio_worker_runs_a_plain_function(shared_server, db):
    seen = []
    assert work_async(shared_server, lambda _: lambda job: seen.append(job.value)) == 2
    assert (seen, db.root.jobs.size()) == (["a", "b"], 0)


def test_a_plain_function_that_holds_the_event_loop_keeps_its_lease(shared_server, db):
    db.take("jobs").ack()
    stolen = []
    assert work_async(shared_server, lambda _: lambda job: stolen.append(db.take("jobs", wait=1.2)), lease=0.9) == 1
    assert (stolen, db.root.jobs.size()) == ([None], 0)


def test_what_a_handler_returns_is_awaited(shared_server, db):
    def make_handler(client):
        async def handle(job):
            return client.root.done.append(job.value)

        return handle

    assert work_async(shared_server, make_handler) == 2
    assert (db.root.done, db.root.jobs.size()) == (["a", "b"], 0)


@pytest.mark.parametrize("call", [lambda db, job: db.root.done.append(job.value), lambda db, job: job.release()])
def test_a_handler_that_does_not_await_its_call_has_not_run(shared_server, db, call):
    calls = []
    with pytest.raises(TypeError, match="never awaited"):
        work_async(shared_server, lambda client: lambda job: calls.append(call(client, job)))
    calls[0].close()
    assert db.root.jobs.size() == 2


def test_a_job_that_is_handed_to_a_pool_is_waited_for(db):
    with ThreadPoolExecutor(1) as pool:
        assert db.work("jobs", lambda job: pool.submit(["a"].index, job.value), idle=0) == 1
    assert db.root.jobs.size() == 1


@pytest.mark.parametrize("on_output", [coroutine, generator])
def test_output_is_not_given_to_a_function_that_would_not_run(shared_server, on_output):
    for connect in slotdb.connect, slotdb.connect_async:
        with pytest.raises(TypeError, match="on_output"):
            connect(shared_server.address, on_output=on_output)


def test_a_job_is_settled_only_by_a_transaction_that_commits(db):
    def handle(job):
        def undone(root):
            job.ack()
            raise KeyError("undo")

        with pytest.raises(KeyError):
            db.transact(undone)
        seen.append(job.settled)
        if job.value == "a":
            db.transact(lambda root: job.ack())
            seen.append(job.settled)

    seen = []
    assert (db.work("jobs", handle, idle=0), seen, db.root.jobs.size()) == (2, [False, True, False], 0)


def test_a_released_job_is_not_counted_as_done(db):
    assert db.work("jobs", lambda job: job.release() if job.attempts == 1 else None, idle=0) == 2
