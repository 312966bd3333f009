"""`backup --follow`, and `restore` of its archive."""
import contextlib
import fcntl
import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import threading

import every_record
import pytest
from archives import Follower, listing, refusal, restore
from harness import SERVER, Server, slotdb, wait_until

SMALL_LOG = ("--retention", "0", "--sweep-after", "64K")


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "archive"


@pytest.fixture
def server(make_server, tmp_path):
    """Its address outlasts a restart."""
    return make_server(listen=f"unix:{tmp_path}/s")


@pytest.fixture
def value_at(archive, tmp_path):
    """value_at(source, *options) restores the archive, and gives the value of the source there."""
    numbers = itertools.count()

    def look(source, *options):
        data = tmp_path / f"restored{next(numbers)}"
        restore(archive, data, *options)
        return json.loads(slotdb("--json", "--data", data, "eval", source).stdout)

    return look


def commit_of(db):
    return db.call("stats")["commit"]


def write(db, source):
    db.exec(source + "; nil")
    return commit_of(db)


def push_out_of_log(db):
    """With SMALL_LOG, writes more than the log keeps."""
    for _ in range(24):
        db.call("set", None, "filler", os.urandom(1 << 19))
        db.call("sweep")


def test_the_commits_give_a_whole_database(make_server, server, db, archive, tmp_path):
    db.call("user", "add", "ann", {"role": "admin", "password": "long enough"})
    db.call("auth", "ann", "long enough")
    with Follower(server.address, archive, "--user", "ann", env={"SLOTDB_PASSWORD": "long enough"}) as follower:
        follower.await_event("base")
        every_record.fill(db)
        db.call("user", "add", "bob", {"role": "read", "password": "added later"})
        last = follower.catch_up(db)
        assert restore(archive, tmp_path / "copy")["commit"] >= last
        follower.kill()
    assert {path.name for path in (tmp_path / "copy").iterdir()} <= {"data.mdb", "lock.mdb"}
    slotdb("--data", tmp_path / "copy", "check")
    copy = make_server(data=tmp_path / "copy").connect()
    assert copy.call("auth", "bob", "added later") == "read"
    copy.call("auth", "ann", "long enough")
    every_record.assert_whole(copy)


@pytest.mark.lengthy
def test_each_commit_comes_back_through_migration_and_collection(server, db, archive, tmp_path):
    write(db, "items := Map clone; 300 repeat(i, items atPut(i asString, Object clone))")
    with Follower(server.address, archive) as follower:
        follower.await_event("base")
        first = commit_of(db)
        write(db, 'Class define("Part", slot("n"))')
        db.exec("1500 repeat(i, Part make(n := i)); waiter := Lobby spawn(wait(86400)); nil")
        write(db, 'Class define("Part", slot("n"); slot("twice"); migrate(1, method(old, twice = old n * 2)))')
        wait_until(lambda: not db.call("stats")["migration_pending"])
        write(db, "items = nil")
        assert db.call("gc", {"grace": 0})["freed"] >= 300
        last = follower.catch_up(db)
    for commit in sorted({*range(first, last, max(1, (last - first) // 4)), last - 1, last}):
        data = tmp_path / f"at{commit}"
        assert restore(archive, data, "--until", commit)["commit"] == commit
        slotdb("--data", data, "check")
        opened = db.call("backup", {"asOf": commit})
        past = b"".join(chunk["data"] for chunk in iter(lambda: db.call("chunk", opened["stream"]), None))
        slotdb("--data", tmp_path / f"past{commit}", "restore", "-", input=past)
        assert salvaged(data) == salvaged(tmp_path / f"past{commit}") != []


def salvaged(data):
    """The objects of a stopped database. No server runs, so no migration goes on."""
    lines = map(json.loads, slotdb("--data", data, "dump", "--salvage").stdout.splitlines())
    return [line for line in lines if "id" in line]


def test_a_time_gives_the_last_commit_up_to_it(server, db, archive, tmp_path, value_at):
    with Follower(server.address, archive) as follower:
        follower.await_event("base")
        commits = [write(db, f"n := {n}") for n in range(3)]
        follower.catch_up(db)
        made = restore(archive, tmp_path / "middle", "--until", commits[1])["at"]
        assert value_at("n", "--until", made) == 1
        # The archive learns that time has passed with no commit.
        before = listing(archive)[0]["until"]
        wait_until(lambda: listing(archive)[0]["until"] != before)
    [series] = listing(archive)
    assert value_at("n", "--until", series["until"]) == 2
    assert restore(archive, tmp_path / "first", "--until", series["since"])["commit"] == 0
    said = slotdb("--data", tmp_path / "said", "restore", archive, "--until", made).stdout
    assert said == f"Restored commit {commits[1]}, made at {made}.\nThe database is ready.\n"
    for when in (commits[2] + 1, "1d", "now", "2999-01-01T00:00:00Z", "1960-01-01T00:00:00Z"):
        message = refusal(archive, tmp_path / "none", "--until", when)
        assert f"commits 0 to {commits[2]}, from {series['since']} to {series['until']}" in message


def test_it_goes_on_after_either_side_is_killed(server, db, archive, value_at):
    db.exec("marks := list(); 20000 repeat(i, marks append(i))")
    ending = threading.Event()

    def keep_writing():
        while not ending.wait(0.002):
            with contextlib.suppress(OSError), server.connect() as client:
                while not ending.wait(0.002):
                    client.exec("marks append(marks size); nil")

    writer = threading.Thread(target=keep_writing)
    writer.start()
    try:
        for turn in range(8):
            with Follower(server.address, archive, "--base-every", "0s") as follower:
                if turn % 2:
                    follower.catch_up(db)
                    db = server.restart(kill=turn % 4 == 1)
                    follower.catch_up(db)
                ending.wait(random.random() * 0.15)
                follower.kill()
                assert not follower.events("gap")
    finally:
        ending.set()
        writer.join()
    with Follower(server.address, archive) as follower:
        follower.catch_up(db)
        follower.stop(signal.SIGINT)
    [series] = listing(archive)
    assert {path.name for path in archive.glob("*.zst")} == {piece["name"] for piece in series["pieces"]}
    oldest = series["pieces"][0]["name"]
    assert value_at("marks", "--base", oldest) == value_at("marks") == list(range(db.eval("marks size")))


def test_a_large_commit_comes_in_slices(make_server, archive, value_at):
    server = make_server("--max-reply", "64K")
    db = server.connect()
    with Follower(server.address, archive) as follower:
        follower.await_event("base")
        db.call("set", None, "large", os.urandom(3 << 20).hex())
        write(db, "after := 1")
        follower.catch_up(db)
    assert value_at("list(large size, after)") == [6 << 20, 1]


def test_history_fills_a_long_absence_and_a_new_base_brings_the_keys(make_server, archive, tmp_path):
    server = make_server(*SMALL_LOG)
    db = server.connect()
    ops = [["eval", "n = n + 1"]]
    write(db, "n := 0")
    with Follower(server.address, archive) as follower:
        follower.await_event("base")
        db.call("txn", ops, {"key": "early"})
        follower.catch_up(db)
    db.call("txn", ops, {"key": "late"})
    inside = commit_of(db)
    push_out_of_log(db)
    with Follower(server.address, archive) as follower:
        follower.await_event("base")
        follower.catch_up(db)
        assert not follower.events("gap")
    assert not restore(archive, tmp_path / "newest")["partial"]
    assert make_server(data=tmp_path / "newest").connect().call("txn", ops, {"key": "late"}) == [2]
    done = slotdb("--data", tmp_path / "inside", "restore", archive, "--until", inside)
    assert "changes to users in those commits are missing, and there are no keys" in done.stderr
    assert make_server(data=tmp_path / "inside").connect().call("txn", ops, {"key": "early"}) == [3]


def test_commits_that_the_server_has_lost_are_a_named_gap(make_server, archive, tmp_path, value_at):
    server = make_server(*SMALL_LOG, "--history-days", "0")
    db = server.connect()
    with Follower(server.address, archive) as follower:
        before = write(db, "n := 1")
        follower.catch_up(db)
    missed = write(db, "n := 2")
    push_out_of_log(db)
    with Follower(server.address, archive) as follower:
        follower.catch_up(db)
        assert [event["commit"] for event in follower.events("gap")] == [before]
    assert f"a gap: the server no longer holds commit {before}" in refusal(archive, tmp_path / "no", "--until", missed)
    assert (value_at("n", "--until", before), value_at("n")) == (1, 2)


@pytest.mark.parametrize("writes, cause", [(0, "earlier point"), (2, "is another one"), (5, "is another one")])
def test_a_restored_database_is_never_spliced(make_server, server, db, archive, tmp_path, value_at, writes, cause):
    write(db, 'marks := list("start")')
    server.slotdb("backup", tmp_path / "early")
    with Follower(server.address, archive) as follower:
        follower.await_event("base")
        last = [write(db, 'marks append("old")') for _ in range(2)][-1]
        follower.catch_up(db)
        server.stop()
        slotdb("--data", tmp_path / "back", "restore", tmp_path / "early")
        for _ in range(writes):
            slotdb("--data", tmp_path / "back", "eval", 'marks append("new"); nil')
        db = make_server(data=tmp_path / "back", listen=server.listen).connect()
        wait_until(lambda: len(follower.events("base")) == 2)
        newest = [write(db, 'marks append("new")') for _ in range(2)][-1]
        follower.await_event("saved", lambda commit: commit == newest and listing(archive)[-1]["last"] == newest)
    old, new = listing(archive)
    assert cause in new["gap"]
    assert value_at("marks") == ["start"] + ["new"] * (writes + 2)
    if new["first"] <= last:
        assert "more than once" in refusal(archive, tmp_path / "none", "--until", last)
    assert value_at("marks", "--until", last, "--base", old["pieces"][0]["name"]) == ["start", "old", "old"]


def test_another_database_starts_a_new_series(make_server, server, db, archive):
    for each in (server, make_server()):
        write(each.connect(), "n := 1")
        with Follower(each.address, archive) as follower:
            follower.await_event("base")
    assert [series["gap"] for series in listing(archive)] == [None, "the server has another database"]


def test_a_compacted_database_is_known_again(server, db, archive, value_at):
    with Follower(server.address, archive) as follower:
        write(db, "n := 1")
        follower.catch_up(db)
        server.stop()
        slotdb("--data", server.data, "compact")
        db = server.start().connect()
        write(db, "n := 2")
        follower.catch_up(db)
        assert not follower.events("gap")
    assert value_at("n") == 2


@pytest.fixture(scope="module")
def intact(tmp_path_factory):
    """Two archives of one server. Each has a base and two finished pieces, and a third that a kill left open."""
    directory = tmp_path_factory.mktemp("intact")
    with contextlib.closing(Server(directory / "data")) as server:
        db = server.start().connect()
        for turn in range(3):
            with Follower(server.address, directory / "one") as one, Follower(server.address, directory / "two") as two:
                for follower in (one, two):
                    follower.catch_up(db)
                for n in (2 * turn + 1, 2 * turn + 2):
                    assert write(db, f"n := {n}") == n
                    for follower in (one, two):
                        follower.catch_up(db)
                if turn == 2:
                    one.kill()
    return directory


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


def first_block_size(path):
    return 24 + int.from_bytes(path.read_bytes()[8:16], "little")


def swap_blocks(path):
    data, size = path.read_bytes(), first_block_size(path)
    path.write_bytes(data[size:] + data[:size])


DAMAGE = {
    "missing": lambda path, intact: path.unlink(),
    "cut": lambda path, intact: os.truncate(path, path.stat().st_size - 1),
    "emptied": lambda path, intact: os.truncate(path, 0),
    "first bit": lambda path, intact: flip(path, 0),
    "size": lambda path, intact: flip(path, 12),
    "last bit": lambda path, intact: flip(path, -1),
    "foreign": lambda path, intact: shutil.copy(intact / "two" / path.name, path),
}
DAMAGE_TO_COMMITS = {
    "cut between blocks": lambda path, intact: os.truncate(path, first_block_size(path)),
    "blocks swapped": lambda path, intact: swap_blocks(path),
    "another piece": lambda path, intact: shutil.copy(path.with_name("commits-000000002.zst"), path),
}
FILES = ["base-000000001.zst", "commits-000000003.zst", "commits-000000004.zst", "MANIFEST"]


@pytest.mark.parametrize("name, kind", [
    *itertools.product(FILES, DAMAGE), *itertools.product(FILES[1:3], DAMAGE_TO_COMMITS)])
def test_damage_is_refused_by_name(intact, archive, tmp_path, name, kind):
    shutil.copytree(intact / "one", archive)
    {**DAMAGE, **DAMAGE_TO_COMMITS}[kind](archive / name, intact)
    named = FILES[0] if (name, kind) == ("MANIFEST", "foreign") else name
    assert f"{archive}/{named}" in refusal(archive, tmp_path / "none")
    verified = slotdb("backup", "--verify", archive, check=False)
    assert verified.returncode == 1 and f"{archive}/{named}" in verified.stderr


def test_only_the_open_piece_may_have_a_torn_tail(intact, archive, tmp_path, value_at):
    shutil.copytree(intact / "one", archive)
    with (archive / FILES[2]).open("ab") as piece:
        piece.write(b"half a block")
    assert value_at("n") == 6
    with (archive / FILES[1]).open("ab") as piece:
        piece.write(b"half a block")
    assert f"{FILES[1]} is too long" in refusal(archive, tmp_path / "none")
    assert value_at("n", "--until", 2) == 2


def test_an_old_manifest_hides_no_commits(server, db, archive, tmp_path):
    with Follower(server.address, archive) as follower:
        follower.await_event("base")
        old = (archive / "MANIFEST").read_bytes()
        write(db, "n := 1")
        follower.catch_up(db)
    (archive / "MANIFEST").write_bytes(old)
    assert "MANIFEST is older than the pieces" in refusal(archive, tmp_path / "none")
    assert Follower(server.address, archive).wait() == 1
    assert len(list(archive.glob("*.zst"))) == 2


def test_a_follower_that_finds_a_piece_missing_takes_a_new_base(server, db, archive, value_at):
    with Follower(server.address, archive) as follower:
        follower.await_event("base")
        write(db, "n := 1")
        follower.catch_up(db)
    next(archive.glob("commits-*")).unlink()
    with Follower(server.address, archive) as follower:
        follower.await_event("base")
        assert "commits-000000002.zst is missing" in follower.log()
    assert value_at("n") == 1


def test_keep_deletes_old_bases_but_not_under_a_reader(server, db, archive, tmp_path, value_at):
    def take_base(n):
        commit = write(db, f"n := {n}")
        follower.await_event("base", lambda base: base >= commit)

    with Follower(server.address, archive, "--base-every", "0s", "--keep", "1h") as follower:
        for n in range(3):
            take_base(n)
    assert value_at("n", "--until", commit_of(db) - 1) == 1
    reader = os.open(archive, os.O_RDONLY)
    fcntl.flock(reader, fcntl.LOCK_SH)
    files = set(archive.glob("*.zst"))
    with Follower(server.address, archive, "--base-every", "0s", "--keep", "0s") as follower:
        take_base(3)
        wait_until(lambda: listing(archive)[0]["first"] == commit_of(db))
        assert files < set(archive.glob("*.zst"))
        os.close(reader)
        wait_until(lambda: len(list(archive.glob("*.zst"))) == 1)
    assert value_at("n") == 3
    assert "does not have that moment" in refusal(archive, tmp_path / "none", "--until", commit_of(db) - 1)


def test_a_full_archive_is_an_error_and_loses_nothing(server, db, archive, value_at):
    with Follower(server.address, archive, wrapper=["prlimit", "--fsize=50000"]) as follower:
        follower.await_event("base")
        write(db, "n := 1")
        follower.catch_up(db)
        db.call("txn", [["set", None, "large", os.urandom(100000)], ["set", None, "n", 2]])
        assert follower.wait() == 1
        assert f"cannot write {archive}/commits-000000002.zst: File too large" in follower.log()
    assert value_at("n") == 1
    with Follower(server.address, archive) as follower:
        follower.catch_up(db)
    assert len(listing(archive)) == 1 and value_at("n") == 2


def test_a_killed_restore_leaves_no_database(server, intact, tmp_path):
    base = server.slotdb("backup", "-", input=b"").stdout
    data = tmp_path / "data"
    with subprocess.Popen([SERVER, "--data", data, "--offline", "replay"], stdin=subprocess.PIPE) as replay:
        replay.stdin.write(base)
        replay.stdin.flush()
        wait_until((data / "restore.new/data.mdb").exists)
        replay.kill()
    assert not (data / "data.mdb").exists()
    assert restore(intact / "one", data)["commit"] == 6
    assert not (data / "restore.new").exists()


def test_what_is_refused(server, db, archive, tmp_path):
    def fails(*arguments):
        done = slotdb(*arguments, check=False)
        assert done.returncode > 0
        return done.stderr

    follow = ("--connect", server.address, "backup", "--follow")
    with Follower(server.address, archive) as follower:
        follower.await_event("base")
        assert "another `slotdb backup --follow` is writing" in fails(*follow, archive)
    assert "not empty, and is no archive" in fails(*follow, server.data)
    assert "is not an archive" in fails("--data", tmp_path / "new", "restore", server.data)
    assert "is not empty" in fails("--data", server.data, "restore", archive)
    assert "takes a length of time" in fails(*follow, archive, "--keep", "7")
    assert "needs a running server" in fails("--data", server.data, "backup", "--follow", archive)
    assert "has no base 'x'" in refusal(archive, tmp_path / "new", "--base", "x")
    server.slotdb("backup", tmp_path / "file")
    assert "one moment" in fails("--data", tmp_path / "new", "restore", tmp_path / "file", "--until", 1)
    db.call("user", "add", "ann", {"role": "admin", "password": "long enough"})
    db.call("auth", "ann", "long enough")
    db.call("user", "add", "bob", {"role": "write", "password": "long enough"})
    with Follower(server.address, archive, "--user", "bob", env={"SLOTDB_PASSWORD": "long enough"}) as follower:
        assert follower.wait() == 1 and "needs the role admin" in follower.log()


def test_the_request_and_the_lag_in_stats(server, db):
    def lag():
        stats = db.call("stats")
        return stats["backup_followers"], stats["backup_lag_commits"], stats["backup_lag_seconds"] > 0

    client = server.connect()
    start = client.call("follow", write(db, "n := 0"))
    assert (start["data"], lag()) == (b"", (1, 0, False))
    waiting = client.start("follow", start["commit"], {"mark": start["mark"], "wait_ms": 60000})
    write(db, "n := 1")
    answer = client.finish(waiting)
    assert (answer["commit"], answer["size"], answer["current"]) == (start["commit"] + 1, len(answer["data"]), True)
    write(db, "n := 2")
    wait_until(lambda: lag() == (1, 2, True))
    assert client.fails("follow", answer["commit"], {"mark": start["mark"]}).code == "gap"
    assert client.fails("follow", answer["commit"], {"mark": "x"}).code == "bad_request"
    assert client.fails("follow", answer["commit"], {"offset": 1 << 40}).code == "not_found"
    client.close()
    wait_until(lambda: lag() == (0, 0, False))


def test_an_object_that_a_revert_brought_back_is_restored(server, db, archive, tmp_path, value_at):
    write(db, "kept := Object clone do(parts := list(1, 2))")
    with Follower(server.address, archive) as follower:
        follower.await_event("base")
        identity = db.eval("kept uniqueId")
        dropped = write(db, "kept = nil")
        assert db.call("gc", {"grace": 0})["freed"] >= 2
        freed = commit_of(db)
        db.call("revert", dropped)
        write(db, "kept parts append(3)")
        follower.catch_up(db)
    assert value_at("list(kept uniqueId, kept parts)") == [identity, [1, 2, 3]]
    assert value_at("kept", "--until", freed) is None
    for data in tmp_path.glob("restored*"):
        slotdb("--data", data, "check")
