"""History's files: `asOf` for the whole kept past, the feed, the limits, damage and `forget`."""
import ctypes
import json
import random
import re
import shutil
import time

import msgpack
import pytest
from harness import RpcError, slotdb, wait_until

ZSTD = ctypes.CDLL("libzstd.so.1")
for function in (ZSTD.ZSTD_findFrameCompressedSize, ZSTD.ZSTD_getFrameContentSize, ZSTD.ZSTD_decompress):
    function.restype = ctypes.c_ssize_t


def commit(db):
    return db.call("stats")["commit"]


def as_of(db, when, source):
    return db.call("txn", [["eval", source]], {"asOf": when})[0]


def refusal(db, when, source="1"):
    return db.fails("txn", [["eval", source]], {"asOf": when})


def now():
    return msgpack.Timestamp.from_unix_nano(time.time_ns())


def volumes(server):
    return sorted(server.data.glob("history-*"))


def with_frames_unpacked(data):
    """The bytes, and what each Zstandard frame among them holds."""
    found, at = [data], -1
    while (at := data.find(b"\x28\xb5\x2f\xfd", at + 1)) >= 0:
        rest = data[at:]
        size = ZSTD.ZSTD_findFrameCompressedSize(rest, ctypes.c_size_t(len(rest)))
        if size > 0:
            out = ctypes.create_string_buffer(max(ZSTD.ZSTD_getFrameContentSize(rest, ctypes.c_size_t(size)), 1))
            ZSTD.ZSTD_decompress(out, ctypes.c_size_t(len(out)), rest, ctypes.c_size_t(size))
            found.append(out.raw)
    return b"".join(found)


def files_with(server, text):
    return {path.name.split("-")[0] for path in server.data.iterdir()
            if text.encode() in with_frames_unpacked(path.read_bytes())}


def fill(db, rounds, size=4000):
    """Each round sets `n` and some noise, and is swept. Gives the commits."""
    commits = []
    for n in range(rounds):
        db.call("txn", [["set", None, "n", n], ["set", None, "noise", random.Random(n).randbytes(size)]])
        commits.append(commit(db))
        db.call("sweep")
    return commits


# ---- Reading ----

def test_the_past_has_its_methods_classes_indexes_and_collected_objects(make_server):
    server = make_server("--gc-grace", 0)
    db = server.connect()
    db.exec("""Class define("Item", slot("name"); slot("price"); index("price"))
        for(i, 1, 300, Item make(name := "item" .. i, price := i))
        report := method(Item where(price > 100) sum(price)); box := Object clone do(note := "x" repeated(999))""")
    first = commit(db)
    db.call("sweep")
    db.exec("""Item where(price > 200) foreach(delete); Item where(price > 0) foreach(item, item price = 0)
        report := method("changed"); box = nil""")
    db.exec('Class define("Item", slot("name"); slot("price"); index("price"); slot("stock") initValue(5))')
    assert db.call("gc")["freed"] > 0

    def check(db):
        assert as_of(db, first, "list(report, box note size)") == [sum(range(101, 301)), 999]
        assert as_of(db, first, "list(Item instances size, Item where(price == 250) first name)") == [300, "item250"]
        assert as_of(db, first + 1, "list(report, box, Item where(price == 0) count)") == ["changed", None, 200]
        assert refusal(db, first, "Item where(price >= 0) first stock").code == "exception"
        assert as_of(db, first + 2, "Item where(price >= 0) first stock") == 5

    check(db)
    check(server.restart(kill=True))
    server.stop()
    slotdb("--data", server.data, "compact")
    db = server.start().connect()
    check(db)
    assert refusal(db, first, "box note = 1").code == "denied"
    assert refusal(db, commit(db) + 1).code == "gap"
    assert refusal(db, "yesterday").code == refusal(db, -1).code == "bad_request"


def test_a_scan_of_the_past_sees_rows_that_changed_since_and_rows_that_did_not(db):
    db.exec('Class define("Row", slot("n")); for(i, 1, 40000, Row make(n := i))')
    first = commit(db)
    db.call("sweep")
    db.exec("Row where(n % 7 == 0) foreach(row, row n = 0); Row where(n % 1000 == 1) foreach(delete)")
    second, total = commit(db), db.eval("Row where(n >= 0) sum(n)")
    db.exec("Row where(n % 5 == 0) foreach(row, row n = 1); Row make(n := 1)")
    for _ in range(2):
        assert [as_of(db, when, "Row where(n >= 0) sum(n)") for when in (first, second)] == [sum(range(40001)), total]
        db.call("sweep")


def test_a_time_names_the_last_commit_up_to_it(server, db):
    times = [now()]
    for n in range(4):
        db.call("set", None, "n", n)
        time.sleep(0.03)  # the commit clock follows the wall clock only to within 20 ms
        times.append(now())
        time.sleep(0.03)
        if n == 1:
            db = server.restart()
    assert 0.2 < db.call("stats")["history_seconds"] < 600
    assert [as_of(db, when, "n") for when in times[1:]] == [0, 1, 2, 3]
    assert refusal(db, msgpack.Timestamp(times[0].seconds - 5)).code == "gap"
    assert refusal(db, msgpack.Timestamp(-2**40)).code == "gap"
    assert "in the future" in refusal(db, msgpack.Timestamp(2**40)).message
    soon = msgpack.Timestamp.from_unix_nano(time.time_ns() + 500_000_000)
    db.start("set", None, "n", 4)
    assert as_of(db, soon, "n") == 4
    db.call("set", None, "n", 5)
    assert as_of(db, soon, "n") == 4


def test_a_backup_or_a_dump_can_be_of_the_past(make_server, server, db, tmp_path):
    db.exec('Class define("Row", slot("n"); index("n")); for(i, 1, 2000, Row make(n := i)); text := "t" repeated(999)')
    db.call("sweep")
    db.exec("Row where(n > 1000) foreach(row, row n = 0)")
    then, dump = commit(db), server.slotdb("dump").stdout
    time.sleep(0.03)
    time_then = now().to_datetime().isoformat()
    time.sleep(0.03)
    db.exec("Row instances foreach(delete); text = nil")
    db.call("gc", {"grace": 0})
    db.call("sweep")
    assert server.slotdb("--as-of", then, "dump").stdout == dump
    assert db.fails("backup", {"asOf": commit(db) + 1}).code == "gap"
    assert f"commit {then}:" in server.slotdb("--as-of", time_then, "backup", tmp_path / "backup").stdout
    slotdb("--data", tmp_path / "copy", "restore", tmp_path / "backup")
    copy = make_server(data=tmp_path / "copy")
    assert copy.slotdb("dump").stdout == dump
    copy.slotdb("check")


def test_secrets_never_reach_history_and_a_login_is_not_checked_against_the_past(server, db):
    db.call("user", "add", "root", {"password": "the first password", "role": "admin"})
    db.call("auth", "root", "the first password")
    db.call("user", "add", "eve", {"password": "the password of eve", "role": "read"})
    db.call("txn", [["eval", 'Lobby n := "a kept value"; "a keyed " .. "result"']], {"key": "the name of a key"})
    then = commit(db)
    db.call("sweep")
    db.call("user", "remove", "eve")
    db.call("user", "add", "caller", {"password": "the password of caller", "role": "call"})
    db.call("sweep")
    assert "history" in files_with(server, "a kept value")
    for secret in ("$argon2", "a keyed result", "the name of a key"):
        assert files_with(server, secret) == {"log", "data.mdb"}
    assert as_of(db, then, "n") == "a kept value"
    other = server.connect()
    assert other.fails("auth", "eve", "the password of eve").code == "denied"
    other.call("auth", "caller", "the password of caller")
    assert other.fails("txn", [], {"asOf": then}).code == "denied"


def test_a_restored_database_has_no_past_and_ignores_the_files_of_another(server, db, make_server, tmp_path):
    commits = fill(db, 3)
    server.slotdb("backup", tmp_path / "backup")
    copy = make_server(start=False)
    slotdb("--data", copy.data, "restore", tmp_path / "backup")
    for path in volumes(server):
        shutil.copy(path, copy.data)
    restored = copy.start().connect()
    assert refusal(restored, commits[1]).code == "gap"
    later = fill(restored, 2)
    assert [as_of(restored, when, "n") for when in (commits[2], *later)] == [2, 0, 1]


# ---- The feed ----

def test_a_reader_of_the_feed_goes_on_from_history(make_server):
    server = make_server("--retention", 0)
    db = server.connect()
    for n in range(600):
        db.start("txn", [], {"key": f"no change {n}"})
    fill(db, 12, 100_000)
    db = server.restart()
    db.call("set", None, "n", 12)
    assert not (server.data / "log-000000000001").exists() and db.call("stats")["oldest_commit"] == 0
    after, seen = 0, []
    while rows := (page := db.call("changes", after, {"limit": 3}))["changes"]:
        seen += [row["value"] for row in rows if row.get("slot") == "n"]
        after = page["commit"]
    assert seen == list(range(13))
    pages = [db.start("changes", 600 + n, {"limit": 1}) for n in range(5)]
    db.call("cancel", pages.pop(0))
    assert [db.finish(page)["commit"] for page in pages] == [602, 603, 604, 605]


# ---- Limits ----

def test_history_stays_within_its_size(make_server):
    server = make_server("--history-size", "200K")
    db = server.connect()
    commits = fill(db, 30, 10_000)
    wait_until(lambda: sum(path.stat().st_size for path in volumes(server)) == db.call("stats")["history_bytes"])
    stats = db.call("stats")
    assert 100 << 10 < stats["history_bytes"] <= stats["history_limit_bytes"] == 200 << 10
    assert stats["history_files"] == len(volumes(server)) and 0 < stats["history_seconds"] < 600
    oldest = stats["history_oldest_commit"]
    assert as_of(db, oldest, "n") == commits.index(oldest)
    error = refusal(db, oldest - 1)
    assert error.code == "gap" and f"begins at commit {oldest}" in error.message


@pytest.mark.parametrize("flag", ["--history-days", "--history-size"])
def test_zero_turns_history_off_and_a_tool_leaves_it_so(make_server, flag):
    server = make_server()
    fill(server.connect(), 2)
    server.options += [flag, "0"]
    db = server.restart()
    wait_until(lambda: not volumes(server))
    last = fill(db, 2)[-1]
    db.call("set", None, "n", 5)
    assert refusal(db, last).code == "gap" and as_of(db, last + 1, "n") == 5
    server.kill()
    slotdb("--data", server.data, "compact")
    slotdb("--data", server.data, "eval", "n = 6")
    assert not volumes(server)


# ---- Damage ----

def flip(path, *offsets):
    data = bytearray(path.read_bytes())
    for offset in offsets:
        data[offset] ^= 4
    path.write_bytes(data)


DAMAGE = {"header": lambda path: flip(path, 70), "missing": lambda path: path.unlink(),
          "blocks": lambda path: flip(path, *range(4110, path.stat().st_size, 4096)),
          "cut": lambda path: path.write_bytes(path.read_bytes()[:5000])}


@pytest.mark.parametrize("kind, which", [("header", 1), ("blocks", 1), ("missing", 1), ("cut", -1), ("missing", -1)])
def test_damage_costs_only_the_past_that_needs_it_and_stops_trimming(make_server, kind, which):
    server = make_server("--history-size", "400K")
    db = server.connect()
    commits = fill(db, 10, 15_000)
    server.stop()
    victim = volumes(server)[which]
    good = victim.read_bytes()
    DAMAGE[kind](victim)
    found = slotdb("--data", server.data, "check", check=False)
    assert found.returncode == 1 and victim.name in found.stdout
    db = server.start().connect()
    assert victim.name in server.slotdb("check", check=False).stdout
    outcomes = []
    for n, when in enumerate(commits):
        try:
            assert as_of(db, when, "list(n, noise size)") == [n, 15_000]
        except RpcError as error:
            outcomes.append(error.code)
    assert outcomes and set(outcomes) <= {"gap", "storage"} and as_of(db, commits[-1], "n") == 9
    before = set(volumes(server))
    later = fill(db, 20, 15_000)
    assert [as_of(db, when, "n") for when in later[::6]] == [0, 6, 12, 18]
    stats = db.call("stats")
    assert stats["history_damaged"] and stats["history_bytes"] > 400 << 10 and before <= set(volumes(server))
    assert "so no history is deleted" in server.log()

    server.stop()
    victim.write_bytes(good)
    server.options += ["--history-size", "1G"]
    db = server.start().connect()
    assert [as_of(db, when, "n") for when in commits] == list(range(10))


@pytest.mark.parametrize("kind", DAMAGE)
def test_the_forget_that_check_advises_clears_damage_away(make_server, kind):
    server = make_server("--history-size", "400K")
    commits = fill(server.connect(), 8, 15_000)
    server.stop()
    DAMAGE[kind](volumes(server)[1])
    db = server.start().connect()
    found = server.slotdb("check", check=False)
    assert "the present data is sound" in found.stderr
    advised = int(re.search(r"forget --before (\d+)", found.stdout)[1])
    assert db.call("forget", advised) == {"oldest": advised} and as_of(db, commits[-2], "n") == 6
    assert not db.call("stats")["history_damaged"]
    server.slotdb("check")


# ---- Forgetting ----

SECRETS = ["an old slot value", "an old entry of a map", "a long old text ", "the name of a deleted person"]


@pytest.mark.parametrize("flags", [(), ("--retention", 0, "--sweep-after", "64K"), ("--history-days", 0)])
def test_forget_leaves_no_old_value_in_any_file(make_server, flags):
    server = make_server("--gc-grace", 0, *flags)
    db = server.connect()
    db.exec('Class define("Person", slot("name"); index("name")); box := Object clone; table := Map clone')
    for _ in range(30):  # enough for the log to use its files again
        db.eval("""box value := slot .. Date now asString; table atPut("k", entry); box text := text repeated(2000)
            Person make(name := name); nil""", **dict(zip(["slot", "entry", "text", "name"], SECRETS)))
    db.call("sweep")
    db.exec('box value = "new"; table atPut("k", "new"); box text = nil; Person where(name != nil) foreach(delete)')
    db.call("gc")
    kept = commit(db)
    db.exec('box value = "newer"; table atPut("k", "newer")')
    has_history = "--history-days" not in flags
    assert all(files_with(server, secret) >= ({"log", "history"} if has_history else {"log"}) for secret in SECRETS)

    assert db.call("forget", kept) == {"oldest": kept if has_history else kept + 1}
    assert all(files_with(server, secret) <= {"data.mdb"} for secret in SECRETS)
    db.exec('box value = "newest"')
    server.kill()
    slotdb("--data", server.data, "compact")
    assert not any(files_with(server, secret) for secret in SECRETS)
    db = server.start().connect()
    server.slotdb("check")
    assert refusal(db, kept - 1).code == db.fails("changes", kept - 1).code == "gap"
    if has_history:
        assert [as_of(db, kept + n, 'box value .. table at("k") .. Person instances size') for n in range(3)] == [
            "newnew0", "newernewer0", "newestnewer0"]
        assert db.call("changes", kept)["commit"] == kept + 2


def test_the_command_forgets_by_commit_or_by_time(server, db):
    commits = fill(db, 5)

    def forget(when):
        return json.loads(server.slotdb("--json", "forget", "--before", when).stdout)["oldest"]

    assert forget("2h") == forget("2001-02-03T04:05:06+01:00") == 0
    assert "in the future" in server.slotdb("forget", "--before", "2201-02-03T04:05:06Z", check=False).stderr
    assert forget(commits[1]) == forget(commits[0]) == commits[1]
    assert f"only the commits after {commits[1]}" in db.fails("revert", commits[1]).message
    assert as_of(db, commits[1], "n") == 1
    assert forget("now") == commits[-1] and not volumes(server)
    for wrong in ("2030-01-31", "2030-01-31T10:00:00", "soon", "5x", ""):
        assert "--before" in server.slotdb("forget", "--before", wrong, check=False).stderr
    assert db.fails("forget", commits[-1] + 1).code == "gap"
    assert db.fails("forget", "now").code == "bad_request"
