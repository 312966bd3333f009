"""A database at --max-database, or on a full disk: it reads, deletes and collects, and then writes again."""
import contextlib
import itertools
import os

import pytest
from harness import BUILD, RpcError, slotdb, wait_until
from small_disk import SmallDisk

LIMIT = 8 << 20
ITEM = 'Class define("Item", slot("n"); slot("text"); index("n"))'


class Cramped:
    """A server that is short of room: by its "limit", a "disk" that it fills, or one that a "neighbour" fills."""

    def __init__(self, way, make_server, disk, *flags, **settings):
        self.way, self.disk = way, disk
        flags += ("--max-database", LIMIT) if way == "limit" else ()
        self.server = make_server(*flags, data=disk and disk.data, **settings)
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

    def make_room(self):
        """As an operator would, without deleting."""
        if self.way == "limit":
            self.server.options = ["--max-database", str(4 * LIMIT)]
            self.db = self.server.restart()
        else:
            self.disk.resize("64m")

    def start_migration_that_cannot_end(self):
        self.db.exec(ITEM + '; for(i, 1, 4000, Item make(n := i, text := "x" repeated(100)))')
        self.db.call("set", None, "spare", "x" * 300_000)
        self.fill()
        self.db.exec("spare = nil")
        self.collect_and_write()
        self.db.exec(ITEM[:-1] + f'; slot("note") initValue("{"y" * 250}"))')
        wait_until(lambda: self.db.call("stats")["full"])
        assert self.db.call("stats")["migration_pending"] > 1000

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
@pytest.mark.lengthy
def test_deleting_and_collecting_end_it_time_after_time(cramped, size, batch):
    for _ in range(3):
        count = cramped.fill(size, batch)
        doomed = [key for n, key in enumerate(cramped.db.eval("rows keys")) if n * size // max(size, 20_000) % 2]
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


def test_instances_are_deleted_with_their_index_entries_and_their_class(cramped):
    cramped.db.exec(ITEM + '; for(i, 1, 3000, Item make(n := i, text := "x" repeated(100))); nil')
    cramped.fill()
    cramped.keyed("Item find(n := 2999) delete; nil")
    cramped.keyed("Item instances foreach(delete); nil")
    cramped.keyed("Item dropClass")
    cramped.collect_and_write()
    cramped.server.slotdb("check")


def test_a_class_in_mid_migration_is_read_and_deleted_from(cramped):
    cramped.start_migration_that_cannot_end()
    assert cramped.keyed("Item find(n := 3990) note size") == 250
    assert cramped.db.eval("Item where(note size == 250) size") == 4000
    assert cramped.db.fails("eval", 'Item find(n := 3990) text = "x" repeated(200)').code == "storage"
    for n in range(3990, 4000):
        cramped.keyed("Item find(n := wanted) delete; nil", wanted=n)
    assert cramped.db.eval("Item instances size") == 3990
    assert cramped.keyed("Item where(note size == 250 and n % 1000 == 989) map(item, item delete) size") == 4
    cramped.keyed("Item where(note size == 250 and n % 1000 == 988) foreach(delete); nil")
    assert cramped.db.eval("Item where(note size == 250) size") == 3982
    cramped.server.slotdb("check")


def test_migrations_and_tasks_go_on_once_there_is_room(cramped):
    cramped.db.exec('go := false; got := list; worker := Object clone do(work := method('
                    'while(go != nil, wait(0.01)); 20 repeat(got append("x" repeated(1000)); yield))) spawn(work)')
    cramped.start_migration_that_cannot_end()
    cramped.db.exec("go = nil")
    assert cramped.db.eval("got size") == 0
    cramped.make_room()
    wait_until(lambda: cramped.db.eval("worker state") == "done")
    wait_until(lambda: cramped.db.call("stats")["migration_pending"] == 0)
    stats = cramped.db.call("stats")
    assert (stats["full"], stats["migration_failed"], stats["task_failures"]) == (False, 0, 0)
    assert cramped.db.eval("got size") == 20
    assert "held up" not in cramped.server.log()


def test_a_task_that_cannot_grow_holds_up_no_task_that_deletes(cramped):
    db = cramped.db
    db.exec('go := Promise clone; big := "x" repeated(1000); got := list; worker := Object clone do('
            'grow := method(go await; 200 repeat(got append("y" repeated(1000)))); '
            "drop := method(go await; Lobby rows = nil; nil)); grower := worker spawn(grow)")
    wait_until(lambda: db.eval("grower state") == "waiting")
    db.exec("dropper := worker spawn(drop)")
    wait_until(lambda: db.eval("dropper state") == "waiting")
    cramped.fill()
    db.exec("big = nil; go resolve(1); nil")
    wait_until(lambda: db.eval("dropper state") == "done")
    assert db.eval("list(grower state, got size)") == ["ready", 0]
    db.call("gc", {"grace": 0})
    wait_until(lambda: db.eval("got size") == 200)


def test_jobs_are_acknowledged_and_tasks_cancelled(cramped):
    db = cramped.db
    db.exec('jobs := Queue clone; 50 repeat(jobs put("x" repeated(1000))); jobs setMaxAttempts(1); '
            "sleeper := Object clone do(nap := method(wait(3600))) spawn(nap)")
    wait_until(lambda: db.eval("sleeper state") == "waiting")
    cramped.fill()
    for left in range(50, 0, -1):
        if left == 25:
            db.eval("jobs setMaxAttempts(nil); nil")
        cramped.keyed("jobs ack(receipt)", receipt=cramped.keyed('jobs take(60) at("receipt")'))
    cramped.keyed("sleeper cancel")
    wait_until(lambda: db.eval("sleeper state") == "cancelled")
    assert db.eval("jobs size") == 0


def test_a_cancellation_that_is_refused_holds_up_no_task(make_server):
    cramped = Cramped("limit", make_server, None)
    db = cramped.db
    db.exec("""actor := Object clone; actor @@wait(3600); actor @@wait(1); queued := Scheduler actors values first
        ballast := "x" repeated(50000); dropper := method(while(ballast, wait(0.05)); Lobby rows = nil)
        spawn(dropper); nil""")
    requests = [db.start("eval", "wait(3600)") for _ in range(50)]
    cramped.fill()
    # Each `cancel` excuses some growth, so these writes use up the reserve. A sweep may give a little back.
    for request in requests:
        for size in (20000, 500, 1):
            with pytest.raises(RpcError, match="the reserve has no room"):
                for _ in range(20000):
                    db.eval('30 repeat(queued cancel); rows atPut("r" .. rows size, "x" repeated(n)); nil', n=size)
        assert db.call("cancel", request) is True
        with pytest.raises(RpcError) as answer:
            db.finish(request)
        if answer.value.code == "storage":
            break
    assert "could not be cancelled, and goes on" in answer.value.message
    db.exec("ballast = nil")
    wait_until(lambda: db.eval("rows isNil"))


def test_a_user_is_removed_and_expired_keys_are_purged(make_server):
    cramped = Cramped("limit", make_server, None, "--key-retention", 1)
    db = cramped.db
    db.call("user", "add", "root", {"password": "a long password", "role": "admin"})
    db.call("auth", "root", "a long password")
    db.call("user", "add", "guest", {"password": "a long password", "role": "read"})
    cramped.fill()
    db.call("user", "remove", "guest")
    cramped.keyed("rows removeAt(rows keys first); nil")
    commit = db.call("stats")["commit"]
    wait_until(lambda: db.call("stats")["commit"] > commit)
    assert [user["name"] for user in db.call("user", "list")] == ["root"]


@pytest.mark.lengthy
def test_no_stream_of_commits_takes_what_another_kind_needs(cramped):
    db = cramped.db
    db.exec('small := List clone; 20000 repeat(small append(1)); shared := "x" repeated(5000); slot := shared; '
            "other := rows; sleeper := Object clone do(nap := method(wait(3600))) spawn(nap)")
    cramped.fill()
    for _ in range(20000):
        try:
            cramped.keyed('small pop; "a result that the key keeps" repeated(20)')
        except RpcError as error:
            assert "the reserve has no room" in error.message
            break
    assert 0 < db.eval("small size") < 19900
    assert cramped.keyed("small size") == db.eval("small size")
    db.exec("sleeper cancel; other = Map clone; nil")
    cramped.squeeze()
    db.exec("rows = nil")
    cramped.collect_and_write()
    assert "sweep failed" not in cramped.server.log()


def test_the_whole_database_is_read_while_it_is_full(cramped, tmp_path):
    count = cramped.fill()
    cramped.server.slotdb("check")
    assert cramped.server.slotdb("dump").stdout.count("\n") > count
    cramped.server.slotdb("backup", tmp_path / "online")
    cramped.server.kill()
    cramped.squeeze()
    slotdb("--data", cramped.server.data, "backup", tmp_path / "offline")
    for backup in ("online", "offline"):
        slotdb("--data", tmp_path / f"{backup}-copy", "restore", tmp_path / backup)
        assert slotdb("--data", tmp_path / f"{backup}-copy", "eval", "rows size").stdout == f"{count}\n"


def test_deleting_goes_on_under_a_backup_and_the_room_comes_when_that_ends(cramped):
    db = cramped.db
    cramped.fill()
    reader = cramped.server.connect()
    reader.call("backup")
    for _ in range(20):
        cramped.keyed("rows removeAt(rows keys first); nil")
    cramped.keyed("rows = nil")
    collection = db.start("gc", {"grace": 0})
    wait_until(lambda: "there is no room to sweep" in cramped.server.log() or db.call("stats")["gc_freed"] > 0)
    assert "backup" in db.fails("set", None, "more", "x" * 100).message
    cramped.assert_full()
    reader.close()
    assert db.finish(collection)["freed"] > 0
    wait_until(lambda: db.call("stats")["connections"] == 1)
    cramped.collect_and_write()


def test_a_forgotten_snapshot_is_given_up_when_only_the_log_lacks_room(make_server, disk):
    cramped = Cramped("neighbour", make_server, disk)
    db = cramped.db
    db.exec('1000 repeat(i, rows atPut(i asString, "x" repeated(3000) asMutable)); n := 0')
    db.call("sweep")
    db.exec("rows = nil")
    db.call("gc", {"grace": 0})
    holder = cramped.server.connect()
    holder.call("snapshot")
    for _ in range(1000):
        cramped.squeeze()
        with contextlib.suppress(RpcError):
            db.exec("n = n + 1")
    wait_until(lambda: db.call("stats")["snapshots_lost"] == 1)
    cramped.collect_and_write()


def test_waiting_out_the_grace_ends_it_too(make_server):
    cramped = Cramped("limit", make_server, None, "--gc-grace", 0)
    cramped.fill()
    cramped.keyed("rows = nil")
    wait_until(lambda: not cramped.db.call("stats")["full"])
    cramped.db.exec("rows = list(1)")


def test_a_database_beyond_a_lowered_limit_can_delete(limited):
    limited.fill()
    limited.server.options = ["--max-database", "2M"]
    limited.restart(kill=True)
    assert limited.db.call("stats")["full"] is True
    limited.keyed("rows = Map clone; nil")
    limited.collect_and_write()


def test_a_large_value_is_refused_if_the_free_pages_are_scattered(limited):
    limited.fill(size=7000, batch=20)
    limited.db.exec("rows keys foreach(i, key, if(i % 3 == 0, rows removeAt(key)))")
    limited.collect_and_write()
    with contextlib.suppress(RpcError):
        limited.db.call("set", None, "large", "x" * 1_500_000)
    limited.db.call("sweep")
    assert (limited.server.data / "data.mdb").stat().st_size <= LIMIT
    limited.db.call("set", None, "small", "x" * 3000)


def test_the_pages_of_one_large_value_take_another(cramped):
    cramped.db.call("set", None, "large", "x" * 2_000_000)
    cramped.fill()
    cramped.keyed("large = nil")
    cramped.collect_and_write()
    cramped.db.eval('large = "y" repeated(200000); nil')
    cramped.db.call("sweep")


def test_a_quota_is_a_full_disk(make_server, tmp_path):
    cramped = Cramped("disk", make_server, None, env={
        "LD_PRELOAD": BUILD / "tests/server/faulty_disk.so", "FAULTY_DISK": tmp_path,
        "ASAN_OPTIONS": "verify_asan_link_order=0"})
    cramped.db.call("set", "rows", "first", "x" * 1_000_000)
    (tmp_path / "quota").touch()
    cramped.fill()
    cramped.keyed('rows removeAt("first"); nil')
    (tmp_path / "quota").unlink()
    wait_until(lambda: not cramped.db.call("stats")["full"])
    cramped.db.call("set", None, "more", "x" * 1_000_000)


def test_the_log_goes_round_in_its_own_blocks(make_server, disk):
    cramped = Cramped("neighbour", make_server, disk)
    cramped.db.exec('n := 1000; spare := "x" repeated(200000); nil')
    cramped.db.exec("spare = nil")
    cramped.collect_and_write()
    for kill in (True, False, True):
        cramped.squeeze()
        for _ in range(300):
            cramped.db.exec("n = n + 1")
        cramped.restart(kill)
    assert cramped.db.eval("n") == 1900


def test_the_one_large_file_of_the_log_is_kept_free_for_large_commits(make_server, disk):
    cramped = Cramped("neighbour", make_server, disk)
    cramped.db.exec('3000 repeat(rows atPut(rows size asString, "x" repeated(1200))); nil')
    cramped.db.call("sweep")
    cramped.db.exec("rows keys foreach(i, key, if(i < 2000, rows removeAt(key)))")
    cramped.squeeze()
    cramped.collect_and_write()
    for n in range(60):
        cramped.db.call("set", None, "large", str(n % 10) * 400_000)
        cramped.db.call("gc", {"grace": 0})
        cramped.squeeze()
    cramped.restart(kill=True)
    assert cramped.db.eval("large") == "9" * 400_000


def test_compact_says_how_much_room_it_needs(make_server, disk):
    cramped = Cramped("disk", make_server, disk)
    count = cramped.fill()
    cramped.server.stop()
    assert "compacting needs up to" in slotdb("--data", disk.data, "compact", check=False).stderr
    assert cramped.server.start().connect().eval("rows size") == count


def test_a_new_database_holds_little_of_the_disk(server, db):
    db.exec("n := 1")
    assert sum(file.stat().st_blocks * 512 for file in server.data.iterdir()) < 1.25 * (1 << 20)


def test_history_gives_way_before_a_write_is_refused(make_server, disk):
    cramped = Cramped("disk", make_server, disk, "--history-size", "1G", "--gc-grace", 0, "--retention", 0)
    db = cramped.db
    for _ in range(150):  # over twice the disk, and nothing that compresses
        db.call("set", None, "noise", os.urandom(250_000))
        db.call("gc")
    stats = db.call("stats")
    assert stats["history_oldest_commit"] > 0 and "so history now begins at" in cramped.server.log()
    cramped.fill()
    assert db.call("stats")["history_bytes"] == 0
    cramped.make_room()
    wait_until(lambda: not db.call("stats")["full"])
    db.call("set", None, "noise", 1)
    then = db.call("stats")["commit"]
    db.call("set", None, "noise", 2)
    db.call("sweep")
    assert db.call("txn", [["get", None, "noise"]], {"asOf": then}) == [1]


def test_a_write_that_could_never_fit_costs_no_history(make_server, disk):
    db = make_server(data=disk.data).connect()
    db.call("set", None, "n", 1)
    db.call("sweep")
    assert db.fails("set", None, "huge", bytes(30_000_000)).code == "storage"
    assert db.call("stats")["history_oldest_commit"] == 0
