"""A database at --max-database, or on a full disk: it reads, deletes and collects, and then writes again."""
import contextlib
import errno
import itertools
import subprocess
from pathlib import Path

import pytest
from harness import RpcError, wait_until

LIMIT = 8 << 20
ITEM = 'Class define("Item", slot("n"); slot("text"); index("n"))'


class SmallDisk:
    """A tmpfs in a mount namespace of its own. `data` leads to a directory on it."""

    def __init__(self, place, size):
        mount = place / "mount"
        mount.mkdir()
        script = f'mount -t tmpfs -o size={size} tmpfs "$0" && echo mounted && cat'
        self.keeper = subprocess.Popen(["unshare", "-rm", "sh", "-c", script, mount],
                                       stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        if not self.keeper.stdout.readline():
            self.close()
            pytest.skip("this machine allows no mount namespace")
        root = Path(f"/proc/{self.keeper.pid}/root{mount}")
        (root / "data").mkdir()
        self.filler = root / "filler"
        self.data = place / "data"
        self.data.symlink_to(root / "data")

    def fill(self):
        """Takes every free block, as another program might."""
        with pytest.raises(OSError) as raised, self.filler.open("ab", buffering=0) as file:
            for _ in range(1 << 16):
                file.write(bytes(1 << 16))
        assert raised.value.errno == errno.ENOSPC

    def close(self):
        self.keeper.communicate()


class Cramped:
    """A server that is short of room in one of three ways."""

    def __init__(self, way, make_server, disk):
        self.way, self.disk = way, disk
        flags = ["--max-database", LIMIT] if way == "limit" else []
        self.server = make_server(*flags, data=disk and disk.data)
        self.db = self.server.connect()
        self.keys = (f"key-{n:032}" for n in itertools.count())
        self.db.exec("rows := Map clone")

    def squeeze(self):
        """The other program takes whatever has come free."""
        if self.way == "neighbour":
            self.disk.fill()

    def keyed(self, source, **variables):
        return self.db.call("txn", [["eval", source, variables]], {"key": next(self.keys)})[0]

    def add_until_refused(self, add):
        for count in range(100_000):
            if count == 12:
                self.squeeze()
            try:
                add(count)
            except RpcError as error:
                assert error.code == "storage"
                assert ("--max-database" if self.way == "limit" else "the disk is full") in error.message
                return count
        raise AssertionError("it never became full")

    def fill(self, size=3000, batch=40):
        """Adds rows until even one is refused. Gives their number."""
        source = 'n repeat(rows atPut(tag .. rows size, "x" repeated(size))); nil'
        for n in (batch, 1):
            self.add_until_refused(lambda _, n=n: self.db.eval(source, n=n, size=size, tag=next(self.keys)[-6:] + "/"))
        self.squeeze()
        self.assert_full()
        return self.db.eval("rows size")

    def assert_full(self):
        assert "gc --grace 0" in self.db.fails("set", None, "more", "x" * 100).message
        assert self.db.call("stats")["full"] is True
        if self.way == "limit":
            assert (self.server.data / "data.mdb").stat().st_size <= LIMIT

    def collect_and_write(self):
        self.db.call("gc", {"grace": 0})
        self.squeeze()
        self.db.call("set", None, "more", "x" * 100)
        self.db.exec('Lobby removeSlot("more")')
        stats = self.db.call("stats")
        assert stats["full"] is False and stats["reserve_held_bytes"] == stats["reserve_bytes"]

    def restart(self, kill):
        self.server.kill() if kill else self.server.stop()
        self.squeeze()
        self.db = self.server.start().connect()


@pytest.fixture
def disk(tmp_path):
    with contextlib.closing(SmallDisk(tmp_path, "16m")) as small:
        yield small


@pytest.fixture(params=["limit", "disk", "neighbour"])
def cramped(request):
    disk = None if request.param == "limit" else request.getfixturevalue("disk")
    return Cramped(request.param, request.getfixturevalue("make_server"), disk)


@pytest.fixture
def limited(make_server):
    return Cramped("limit", make_server, None)


@pytest.mark.parametrize("size, batch", [(200, 500), (1500, 80), (40_000, 3)])
def test_deleting_and_collecting_end_it_time_after_time(cramped, size, batch):
    for _ in range(3):
        count = cramped.fill(size, batch)
        doomed = [key for n, key in enumerate(cramped.db.eval("rows keys")) if n * size // 20_000 % 2]
        for at in range(0, len(doomed), batch):
            cramped.keyed("keys foreach(key, rows removeAt(key)); nil", keys=doomed[at:at + batch])
            cramped.squeeze()
        cramped.collect_and_write()
        assert cramped.db.eval("rows size") == count - len(doomed)
    log = cramped.server.log()
    assert log.count("the database is full") == log.count("no longer full") >= 3
    assert cramped.way != "limit" or log.count("the database is full") == 3
    assert "sweep failed" not in log


@pytest.mark.parametrize("kill", [False, True])
def test_a_restart_keeps_the_way_out(cramped, kill):
    count = cramped.fill()
    for _ in range(3):
        cramped.restart(kill)
        assert cramped.db.eval("rows size") == count
        count = cramped.fill() - 1
        cramped.keyed("rows removeAt(rows keys first); nil")
    cramped.restart(kill)
    cramped.keyed("rows = nil")
    cramped.restart(kill)
    cramped.collect_and_write()


@pytest.mark.parametrize("source", [
    "rows = nil", 'Lobby removeSlot("rows"); nil', "rows empty; nil", "rows = Map clone; nil",
    "rows keys foreach(key, rows atPut(key, nil)); nil"])
def test_each_way_to_drop_a_collection_is_admitted(cramped, source):
    cramped.fill()
    cramped.keyed(source)
    cramped.collect_and_write()


@pytest.mark.parametrize("migrating", [False, True])
def test_instances_are_read_and_deleted_with_their_index_entries(cramped, migrating):
    db = cramped.db
    db.exec(ITEM)
    db.eval('for(i, 1, 3000, Item make(n := i, text := "x" repeated(100))); nil')
    change = ITEM[:-1] + '; slot("note") initValue("yyyyyyyyyyyyyyyyyyyy"))'
    if migrating:
        # Pipelined behind the definition, these leave no room for its migration.
        for request in [db.start("exec", change),
                        *(db.start("set", "rows", str(n), "x" * 50_000) for n in range(400))]:
            with contextlib.suppress(RpcError):
                db.finish(request)
    cramped.fill()
    assert cramped.keyed("Item where(n == 2990) first text size") == 100
    assert db.eval("Item where(n > 10) size") == 2990
    cramped.keyed("Item where(n == 2999) first delete; nil")
    for _ in range(6):
        cramped.keyed("Item instances limit(500) foreach(delete); nil")
    assert db.eval("Item instances size") == 0
    cramped.keyed("Item dropClass")
    cramped.collect_and_write()
    assert cramped.server.slotdb("check").returncode == 0


def test_jobs_are_acknowledged_tasks_cancelled_and_users_removed(cramped):
    db = cramped.db
    db.exec('jobs := Queue clone; 50 repeat(jobs put("x" repeated(1000))); '
            "sleeper := Object clone do(nap := method(wait(3600))) spawn(nap)")
    wait_until(lambda: db.eval("sleeper state") == "waiting")
    cramped.fill()
    for _ in range(50):
        cramped.keyed("jobs ack(receipt)", receipt=cramped.keyed('jobs take(60) at("receipt")'))
    cramped.keyed("sleeper cancel")
    wait_until(lambda: db.eval("sleeper state") == "cancelled")
    assert db.eval("jobs size") == 0
