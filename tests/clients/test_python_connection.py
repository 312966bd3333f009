"""The Python client when things go wrong, and what lasts across connections: keys, watches, workers, logins."""
import asyncio
import contextlib
import gc
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import slotdb
from client_helpers import COUNTER, Peer, Relay, make_certificate, scripted
from harness import PATIENCE_SECONDS, SERVER


@pytest.fixture
def db(private):
    with private.connect() as database:
        database.exec(COUNTER)
        yield database


def test_a_private_server_keeps_its_directory_and_tells_why_it_cannot_start(monkeypatch, tmp_path):
    monkeypatch.setenv("SLOTDB_SERVER", str(SERVER))
    with slotdb.PrivateServer(tmp_path / "data") as server, server.connect() as db:
        db.root.kept = 1
        with pytest.raises(slotdb.ConnectionFailed, match="did not start: .*data"):
            slotdb.PrivateServer(tmp_path / "data")
    with slotdb.PrivateServer(tmp_path / "data").connect() as db:
        assert db.root.kept == 1


def test_a_write_whose_reply_is_lost_runs_once(server):
    with Relay(server) as relay, slotdb.connect(relay.address) as db:
        db.exec(COUNTER)
        relay.lose_replies = 2
        assert db.root.counter.add(1) == 1
        relay.lose_replies = 1
        db.transact(lambda root: setattr(root.counter, "value", root.counter.value + 1))
        assert (db.root.counter.value, relay.lose_replies) == (2, 0)


def test_an_unknown_outcome_is_settled_by_its_key(server):
    with Relay(server) as relay, slotdb.connect(relay.address, retry_for=0) as db:
        db.exec(COUNTER)
        relay.lose_replies = 1
        with pytest.raises(slotdb.UnknownOutcome) as caught:
            db.send("counter", "add", 1)
        assert db.send("counter", "add", 1, key=caught.value.key) == 1


def test_writes_go_on_exactly_once_through_crashes(private, db):
    stop = threading.Event()

    def add_until_stopped():
        results = []
        while not stop.is_set():
            results.append(db.send("counter", "add", 1))
        return results

    with ThreadPoolExecutor(3) as pool, db.watch("counter", "value") as values:
        adders = [pool.submit(add_until_stopped) for _ in range(3)]
        try:
            for _ in range(3):
                goal = values.next(PATIENCE_SECONDS) + 20
                next(value for value in values if value > goal)
                private.restart(crash=True)
        finally:
            stop.set()
        results = sorted(result for adder in adders for result in adder.result())
    assert results == list(range(1, db.root.counter.value + 1))


def test_no_server(private):
    db = private.connect(retry_for=0.05)
    private.close()
    with pytest.raises(slotdb.ConnectionFailed, match="socket"):
        db.root.anything
    with pytest.raises(ConnectionError, match="cannot connect to unix:"):
        private.connect()
    db.close()
    with pytest.raises(slotdb.ConnectionFailed, match="closed"):
        db.ping()


def test_another_kind_of_server():
    def serve(connection):
        connection.recv(100)
        connection.sendall(b"HTTP/1.1 400 Bad Request\r\n")

    with Peer(serve) as peer, pytest.raises(slotdb.ConnectionFailed, match="does not speak SlotDB's protocol"):
        slotdb.connect(peer.address)


def test_it_follows_the_leader_and_leaves_a_silent_server(server):
    redirect = {"code": "not_leader", "message": "ask the leader", "leader": server.address}
    with scripted(None) as silent, scripted(redirect) as follower:
        with slotdb.connect([silent.address, follower.address], dead_after=0.3) as db:
            db.root.found = True
    assert server.connect().eval("found") is True


def test_with_no_leader_it_gives_up():
    with scripted({"code": "not_leader", "message": "an election is on"}) as follower:
        with slotdb.connect(follower.address, retry_for=0.1) as db, pytest.raises(slotdb.NotLeader):
            db.root.x = 1


def test_a_timeout_stops_the_script(private, db):
    with private.connect(timeout=0.2) as hasty, pytest.raises(slotdb.UnknownOutcome, match="within 0.2 s"):
        hasty.eval("counter add(1); loop(nil)")
    assert db.root.counter.value == 0


def test_ctrl_c_stops_the_script(private):
    with private.connect(on_output=lambda _: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)) as db:
        with pytest.raises(KeyboardInterrupt):
            db.eval('write("started"); loop(nil)')
        assert db.eval("1") == 1


def test_a_forked_child_has_its_own_connection(db):
    child = os.fork()
    if child == 0:
        try:
            db.root.counter.add(1)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert db.root.counter.add(1) == 2


def test_a_watch_resumes_and_outlives_an_error(private, db):
    with db.watch_call("counter", "twice") as values:
        assert next(values) == 0
        private.restart(crash=True)
        db.root.counter.add(2)
        assert next(values) == 4
        db.root.counter.value = None
        with pytest.raises(slotdb.ScriptError):
            next(values)
        db.root.counter.value = 5
        assert next(values) == 10
        with pytest.raises(slotdb.Timeout):
            values.next(timeout=0.01)
    assert list(values) == []


def test_a_watch_ends_when_it_is_dropped_or_its_connection_closes(db):
    kept = db.watch("counter", "value")
    assert next(db.watch("counter", "value")) == next(kept) == 0
    assert db.stats()["watches"] == 1
    db.close()
    assert list(kept) == []


def test_the_change_feed(db):
    feed = db.changes(db.stats()["commit"])
    db.root.counter.value = "novel"
    assert "novel" in repr(next(feed)["changes"])


def test_logins_and_the_call_role(private, db):
    db.exec('counter do(me := method(self); expose("add", "call"); expose("me", "call"))')
    db.request("user", "add", "root", {"password": "a long password", "role": "admin"})
    with private.connect(user="root", password="a long password") as admin:
        admin.request("user", "add", "app", {"password": "another password", "role": "call"})
    with pytest.raises(slotdb.Denied):
        private.connect(user="app", password="wrong")
    with private.connect(user="app", password="another password") as app:
        private.restart()
        assert (app.role, app.root.counter.add(2)) == ("call", 2)
        given = app.root.counter.me()
        assert (given.add(1), app.proxy(app.ref(given)).add(1)) == (3, 4)
        assert app.ref(given).startswith(f"{app.id(given)}-")
        with pytest.raises(slotdb.Denied, match="by its id"):
            app.proxy(app.id(given)).add(1)
        with pytest.raises(slotdb.Denied):
            app.root.counter.twice()
        with pytest.raises(slotdb.Denied):
            assert "value" in app.root
        for test in bool, lambda path: path == 2:
            with pytest.raises(TypeError, match="may not read"):
                test(app.root.counter.value)


def test_the_role_write_can_rearrange_lists_and_tell_new_objects_apart(private, db):
    def body(root):
        root.items.append(made := writer.new())
        return root.items.index(made)

    db.root.items = ["c", "a", "b"]
    db.request("user", "add", "root", {"password": "a long password", "role": "admin"})
    with private.connect(user="root", password="a long password") as admin:
        admin.request("user", "add", "app", {"password": "another password", "role": "write"})
    with private.connect(user="app", password="another password") as writer:
        items = writer.root.items
        items.sort()
        items[:1] = items
        assert (items.copy(), writer.transact(body)) == (["a", "b", "c", "b", "c"], 5)


def test_tls_verifies_the_certificate_and_the_host(make_server, tmp_path):
    certificate, key = make_certificate(tmp_path)
    port = make_server("--tls-cert", certificate, "--tls-key", key).address.rpartition(":")[2]
    with slotdb.connect(f"tls:localhost:{port}", tls_ca=certificate) as db:
        assert db.eval("text size", text="x" * 300_000) == 300_000
    with pytest.raises(slotdb.ConnectionFailed, match="self.signed"):
        slotdb.connect(f"tls:localhost:{port}")
    with pytest.raises(slotdb.ConnectionFailed, match="mismatch"):
        slotdb.connect(f"tls:127.0.0.1:{port}", tls_ca=certificate)
    with pytest.raises(ValueError, match="would not use TLS"):
        slotdb.connect(f"localhost:{port}", tls_ca=certificate)


def run_async(private, scenario):
    async def main():
        async with private.connect_async() as db:
            await db.exec(COUNTER)
            await scenario(db, db.root)

    asyncio.run(main())


def test_asyncio_paths(private):
    async def scenario(db, root):
        assert await asyncio.gather(*(root.counter.add(1) for _ in range(100))) == list(range(1, 101))
        assert await root.counter is await root.counter
        await db.set(root, "shelf", {"books": ["a"]})
        await root.shelf["books"].append("b")
        assert [book async for book in root.shelf["books"]] == ["a", "b"]
        assert await root.shelf["books"][1] == "b"
        async with db.pipeline(atomic=True) as batch:
            reply = batch.get(root.counter, "value")
        assert reply.value == 100
        with pytest.raises(TypeError, match="await db.set"):
            root.counter.value = 1
        with pytest.raises(TypeError, match="await it first"):
            await db.set(root, "alias", root.counter)

    run_async(private, scenario)


def test_asyncio_transactions_watches_and_cancelling(private):
    async def bump(root):
        root.counter.value = await root.counter.value + 1
        await asyncio.gather(root.counter.add(1), root.counter.add(1))

    async def scenario(db, root):
        async with db.watch(root.counter, "value") as values:
            assert await anext(values) == 0
            await asyncio.gather(*(db.transact(bump, deadline=60) for _ in range(5)))
            async for value in values:
                assert value % 3 == 0
                if value == 15:
                    break
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(db.eval("counter add(1); loop(nil)"), 0.1)
        assert await root.counter.value == 15

    run_async(private, scenario)


@contextlib.contextmanager
def before_step(number, action):
    """Calls `action` at one of the places where a signal's handler could run. Gives the count of those passed."""
    steps = [0]

    def count(_frame, event, _argument):
        if event in ("call", "c_return"):
            steps[0] += 1
            if steps[0] == number:
                action()

    sys.setprofile(count)
    try:
        yield steps
    finally:
        sys.setprofile(None)


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_ctrl_c_at_any_step_of_a_call_leaves_the_connection_right(db):
    def interrupt():
        raise KeyboardInterrupt

    with db.watch("counter", "value") as values:
        for step in range(1, 1000):
            before = db.get("counter", "value")
            with contextlib.suppress(KeyboardInterrupt), before_step(step, interrupt) as steps:
                assert db.send("counter", "add", 1) == before + 1
            assert db.eval("n", n=step) == step
            assert db.get("counter", "value") in (before, before + 1)
            if steps[0] < step:
                break
        assert 30 < step < 999
        assert before + 1 in values


def test_a_signals_handler_can_use_the_connection_at_any_step_of_a_call(db):
    results = []
    for step in range(1, 1000):
        with before_step(step, lambda: results.append(db.send("counter", "add", 1))) as steps:
            results.append(db.send("counter", "add", 1))
        if steps[0] < step:
            break
    assert 30 < step < 999
    assert sorted(results) == list(range(1, 2 * step))


def test_threads_get_their_own_large_replies_while_one_waits_for_a_watch(db):
    def echo(letter):
        return all(db.eval("text", text=letter * size) == letter * size for size in (1, 3_000_000, 2, 70_000))

    with db.watch("counter", "value") as values, ThreadPoolExecutor(5) as pool:
        assert next(values) == 0
        changed = pool.submit(next, values)
        assert all(pool.map(echo, "abcd"))
        db.root.counter.add(1)
        assert changed.result(PATIENCE_SECONDS) == 1


def test_a_dropped_connection_closes_but_not_under_its_view(private):
    db = private.connect()
    db.root.kept = 1
    keeper = next(thread for thread in reversed(threading.enumerate()) if thread.name == "slotdb")
    view = db.snapshot()
    del db
    gc.collect()
    assert view.root.kept == 1
    del view
    gc.collect()
    keeper.join(PATIENCE_SECONDS)
    assert not keeper.is_alive()
