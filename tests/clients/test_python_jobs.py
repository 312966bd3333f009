"""A worker of the Python client acknowledges a job exactly when its handler has run."""
import asyncio
import functools
import logging
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ROOT, environment, wait_until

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


def test_a_handler_that_cannot_take_a_job_uses_up_no_attempt(db):
    for handler in (lambda: None), (lambda job, more: None):
        with pytest.raises(TypeError, match="one argument"):
            db.work("jobs", handler, idle=0)
    assert db.take("jobs").attempts == 1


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


def test_a_handlers_error_is_stored_with_its_job(db, caplog):
    caplog.set_level(logging.CRITICAL, "slotdb")  # xdist cannot pass on a log that has a lone surrogate

    def handle(job):
        seen.append((job.value, job.attempts, job.error))
        if job.value == "a":
            raise OSError(f"down {job.attempts} \udcff" + "é" * 5000)

    seen = []
    db.exec("jobs setMaxAttempts(2) setBackoff(0); nil")
    assert db.work("jobs", handle, idle=0) == 1
    assert [(value, attempts, error and error[:15]) for value, attempts, error in seen] == [
        ("a", 1, None), ("b", 1, None), ("a", 2, "OSError: down 1")]
    letter = db.take(db.root.jobs.deadLetters())
    assert letter.value == "a" and letter.error.startswith("OSError: down 2") and len(letter.error) < 2000
    letter.ack()


def test_jobs_are_done_side_by_side(shared_server, db):
    together = threading.Barrier(2, timeout=60)
    assert db.work("jobs", lambda job: together.wait(), idle=0, concurrency=2) == 2
    db.exec("4 repeat(n, jobs put(n))")
    barrier = asyncio.Barrier(4)
    assert work_async(shared_server, lambda _: lambda job: barrier.wait(), concurrency=4) == 4
    with pytest.raises(ValueError, match="concurrency"):
        db.work("jobs", print, concurrency=0)


def test_a_worker_that_is_stopped_leaves_no_lease(db):
    db.exec("300 repeat(n, jobs put(n))")
    done = db.work("jobs", lambda job: job.value == 50 and db.stop_work(), concurrency=8)
    assert 50 < done < 300
    assert db.eval('jobs peek(400) map(at("attempts"))') == [0] * (302 - done)
    db.eval("while(item := jobs take(1), jobs ack(item at(\"receipt\")))")


WORKERS = {
    "blocking": """
db = slotdb.connect()
def handle(job):
    print("began", flush=True)
    db.eval("finish await")
while True:
    print(db.work("jobs", handle, concurrency=3))
""",
    "asyncio": """
async def main():
    async with slotdb.connect_async() as db:
        async def handle(job):
            print("began", flush=True)
            await db.eval("finish await")
        print(await db.work("jobs", handle, concurrency=3))
asyncio.run(main())
"""}


@pytest.mark.parametrize("kind, signals", [("blocking", 1), ("asyncio", 1), ("blocking", 2)])
def test_sigterm_lets_a_worker_finish_its_jobs(server, kind, signals):
    def waiting():
        return len(admin.call("tasks")["rows"])

    admin = server.connect()
    admin.exec("jobs := Queue clone; jobs put(1); jobs put(2); finish := Promise clone")
    env = environment(PYTHONPATH=ROOT / "clients/python", SLOTDB_ADDRESS=server.address)
    with subprocess.Popen([sys.executable, "-c", "import asyncio, slotdb" + WORKERS[kind]], env=env, text=True,
                          stdout=subprocess.PIPE) as worker:
        try:
            wait_until(lambda: waiting() == 3)
            worker.terminate()
            wait_until(lambda: waiting() == 2)
            if signals == 2:
                worker.terminate()
                assert worker.wait() == -signal.SIGTERM
                return
            admin.eval("jobs put(3); finish resolve")
            assert (worker.communicate()[0].split()[-1], worker.returncode) == ("2", 0)
        finally:
            worker.kill()
    assert admin.eval("jobs peek(9)") == [{"id": 3, "value": 3, "attempts": 0}]


def test_a_denial_names_the_message_that_the_worker_needs(server):
    admin = server.connect()
    admin.exec('jobs := Queue clone; jobs put(1); jobs expose("take", "call"); nil')
    for name, role in ("root", "admin"), ("worker", "call"):
        admin.call("user", "add", name, {"password": "a long password", "role": role})
        admin.call("auth", "root", "a long password")
    with slotdb.connect(server.address, user="worker", password="a long password") as db:
        with pytest.raises(slotdb.Denied, match="job 1 stays in its queue, whose 'ack' was denied"):
            db.work("jobs", lambda job: None, idle=0)
