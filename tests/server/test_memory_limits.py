"""Under a limit on memory, work that needs too much fails with `budget`, and the server lives."""
import re
import resource
import subprocess

import pytest
from harness import SERVER, SLOTDB, environment, wait_until

pytestmark = pytest.mark.skipif(b"san_init" in SERVER.read_bytes(), reason="a sanitizer needs all the address space")

MIB = 1 << 20
LIMIT = 300 * MIB


def cgroup(root, groups, files):
    """The environment of a server that finds these cgroup files."""
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return {"SLOTDB_SYSTEM_ROOT": root}


@pytest.fixture
def limited(make_server, tmp_path):
    def make(kind, *options, limit=LIMIT, **settings):
        options = ["--budget-ms", 600000, *options]
        if kind == "cgroup":
            return make_server(*options, env=cgroup(tmp_path / "root", "0::/", {"memory.max": limit}), **settings)
        if kind == "addresses":
            return make_server(*options, "--max-database", "1G", wrapper=["prlimit", f"--as={limit + 1024 * MIB}"],
                               **settings)
        return make_server(*options, wrapper=["prlimit", f"--data={limit}"], **settings)

    return make


def memory_of(server, field):
    with open(f"/proc/{server.process.pid}/status") as status:
        return int(re.search(rf"{field}:\s*(\d+) kB", status.read())[1]) << 10


def failed_tasks(db):
    return db.call("tasks", {"state": "failed"})["rows"]


def assert_healthy(server, db):
    assert db.eval('Lobby after := List clone setSize(100000) map(i, x, "t" .. i); after size') == 100000
    assert "crash" not in server.log() and "refused" not in server.log()


# ---- Choosing sizes ----

@pytest.mark.parametrize("groups, files", [
    ("0::/a/b", {"a/b/memory.max": 512 * MIB, "a/memory.max": "max"}),
    ("0::/a/b/c", {"a/b/c/memory.max": "max", "a/b/memory.max": 900 * MIB, "a/memory.max": 512 * MIB}),
    ("5:cpu:/x\n4:memory:/a/b\n0::/", {
        "memory/a/b/memory.limit_in_bytes": 2**63 - 4096, "memory/a/memory.limit_in_bytes": 512 * MIB,
        "memory/x/memory.limit_in_bytes": 1}),
    ("4:hugetlb,memory:/docker/not-mounted", {"memory/memory.limit_in_bytes": 512 * MIB}),
])
def test_the_lowest_limit_of_the_cgroup_and_its_ancestors_sets_the_defaults(make_server, tmp_path, groups, files):
    server = make_server(env=cgroup(tmp_path / "root", groups, files))
    assert "limit is 512 MiB, so the server runs with --cache 157M and --budget-memory 39M" in server.log()
    db = server.connect()
    assert db.call("stats")["cache_bytes"] == 157 * MIB
    assert "its 39 MiB" in db.fails("eval", '"x" repeated(40 * 1024 * 1024)').message


@pytest.mark.parametrize("limit", ["max", 64 << 30])
def test_a_roomy_limit_changes_nothing(limited, limit):
    server = limited("cgroup", limit=limit)
    assert (server.connect().call("stats")["cache_bytes"], server.log()) == (1 << 30, "")


@pytest.mark.parametrize("kind", ["cgroup", "data", "addresses"])
def test_flags_that_cannot_fit_are_refused_with_advice(limited, kind):
    for flag in ["--cache", "--budget-memory"]:
        message = limited(kind, flag, "256M", start=False).start_fails()
        assert f"{flag} 256M" in message and "is 300 MiB; lower those flags" in message


# ---- Work that needs too much ----

HOGS = {
    "objects": "l := List clone; loop(l append(Object clone))",
    "numbers": "l := List clone; loop(l append(1))",
    "map": "m := Map clone; n := 0; loop(m atPut((n = n + 1) asString, n))",
    "slots": 'l := List clone; n := 0; loop(o := Object clone; o setSlot("s" .. (n = n + 1), 1); l append(o))',
    "doubling": 's := "x" asMutable; loop(s appendSeq(s))',
    "blobs": 'l := List clone; loop(l append("x" repeated(3000000) asMutable))',
    "recursion": "f := block(n, f call(n + 1) + 1); f call(0)",
    "recursion and objects": "f := block(l, f call(list(l, 1, 2, 3)) + 1); f call(nil)",
    "undo": "o := Object clone do(n := 0); f := block(atomic(o n = o n + 1; f call)); f call",
    "notes": "loop(Lobby kept append(1); Lobby kept pop)",
    "commit record": 's := "x" repeated(200) asSymbol; Lobby kept = List clone setSize(1000000) mapInPlace(v, s); nil',
}


@pytest.mark.parametrize("kind", ["cgroup", "data", "addresses"])
def test_requests_and_tasks(limited, kind):
    server = limited(kind)
    db = server.connect()
    db.exec("kept := List clone")
    for name, hog in HOGS.items():
        assert (name, db.fails("eval", hog).code) == (name, "budget")
        db.exec(f"hog := method({hog}); task := spawn(hog); nil")
        wait_until(lambda: db.eval("task status") == "failed")
        assert "memory" in failed_tasks(db)[-1]["error"], name
    assert_healthy(server, db)
    assert memory_of(server, "VmHWM") < LIMIT


def test_a_runaway_task_with_a_small_cache(limited):
    server = limited("data", "--cache", "32M", limit=600_000_000)
    db = server.connect()
    error = db.fails("eval", "yield; " + HOGS["objects"])
    assert (error.code, error.error["committed"]) == ("budget", True)
    assert len(failed_tasks(server.restart(kill=True))) == 1


def test_a_migration_and_a_watch(limited):
    server = limited("data")
    db = server.connect()
    db.exec(f'greedy := false; hog := method(if(greedy, {HOGS["objects"]}, 0)); Class define("Row", slot("n"))')
    db.call("watch", ["send", None, "hog"])
    db.exec("3 repeat(Row make); greedy = true")
    assert "budget" in str(db.notification())
    db.call("exec", 'Class define("Row", slot("n"); slot("m") initThunk(block(hog))); nil', None, {"force": True})
    wait_until(lambda: db.call("stats")["migration_failed"] == 3)
    assert_healthy(server, db)


def test_readers_work_under_a_limit(limited):
    server = limited("cgroup")
    clients = [server.connect() for _ in range(4)]
    clients[0].exec('Class define("Row", slot("n")); 10000 repeat(Row make(n := 1)); nil')
    commit = clients[0].call("snapshot")
    report = [["eval", "sum := 0; Row instances foreach(row, sum = sum + row n); sum"]]
    requests = [db.start("txn", report, {"asOf": commit}) for db in clients]
    assert [db.finish(request) for db, request in zip(clients, requests)] == [[10000]] * 4
    assert_healthy(server, clients[0])


def test_huge_requests_replies_and_prints(limited):
    server = limited("data", limit=200 * MIB)
    db = server.connect()
    assert db.fails("eval", 's := "x" repeated(1000000); List clone setSize(1000) mapInPlace(v, s)').code == "limit"
    db.eval('s := "x" repeated(1000000); List clone setSize(1000) mapInPlace(v, s) foreach(print); nil')
    assert "the rest is dropped" in str(db.notifications[-1])
    assert db.fails("set", None, "big", [1] * 12_000_000).code == "limit"
    assert_healthy(server, db)


def test_a_database_grows_far_past_the_limit_and_can_be_read_in_every_way(limited, tmp_path):
    server = limited("data", limit=160 * MIB)
    db = server.connect()
    db.exec('rows := List clone; nil')
    db.eval('2000 repeat(10 repeat(rows append("x" repeated(10000) asMutable)); yield); nil')
    assert db.eval("n := 0; rows foreach(row, n = n + row size); n") == 200_000_000
    hold_all = "f := block(i, row := rows at(i); if(i > 0, f call(i - 1), 0) + row size); f call(rows size - 1)"
    assert db.fails("eval", hold_all).code == "budget"
    server.slotdb("check")
    server.slotdb("census")
    server.slotdb("backup", tmp_path / "backup")
    assert_healthy(server, server.restart(kill=True))


def test_a_task_that_grows_one_value_in_each_step(limited):
    server = limited("data", limit=160 * MIB)
    db = server.connect()
    db.exec('text := "" asMutable')
    assert db.fails("eval", 'loop(text appendSeq("x" repeated(500000)); yield)').code == "budget"
    size = db.eval("text size")
    db = server.restart(kill=True)
    assert db.eval("text size") == size > 0
    assert_healthy(server, db)


# ---- When the system refuses all the same ----

def leave_room(server, room):
    limit = resource.RLIM_INFINITY if room is None else memory_of(server, "VmData") + room
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (limit, resource.RLIM_INFINITY))


def test_a_refusal_fails_the_transaction_and_not_the_server(make_server):
    server = make_server("--budget-ms", 600000, "--budget-memory", "128M")
    db = server.connect()
    db.exec("kept := List clone")
    leave_room(server, 40 * MIB)
    for name, hog in HOGS.items():
        assert (name, db.fails("eval", hog).code) == (name, "budget")
        assert (name, db.fails("eval", "yield; " + hog).code) == (name, "budget")
    assert any("the system has no more memory" in row["error"] for row in failed_tasks(db))
    # The last hog's garbage may still fill the room. Then one more refusal has the heap give it back.
    assert db.fails("eval", HOGS["objects"]).code == "budget"
    assert_healthy(server, db)


def test_refusals_hold_the_background_pass_up_and_make_it_skip_nothing(server, db):
    db.exec('Class define("Row", slot("n")); 3 repeat(Row make); nil')
    leave_room(server, 8 * MIB)
    db.call("exec", 'Class define("Row", slot("n"); migrate(1, method(old, n = "x" repeated(20000000) size))); nil',
            None, {"force": True})
    wait_until(lambda: "classes is held up: the system has no more memory" in server.log())
    leave_room(server, None)
    wait_until(lambda: db.call("stats")["migration_pending"] == 0)
    assert db.call("stats")["migration_failed"] == 0


def test_a_script_cannot_take_a_refusal_for_a_bad_regular_expression(server, db):
    db.exec('text := "ab" repeated(10000); matches := method(try(text findRegex("^(a|b)*$")) == nil); nil')
    leave_room(server, MIB)
    assert "the system has no more memory" in db.fails("eval", "matches").message
    leave_room(server, None)
    assert db.eval("matches") is True


def test_under_a_cgroup_the_server_is_refused_before_it_would_be_killed(limited):
    server = limited("cgroup")
    readers = [server.connect() for _ in range(12)]
    for reader in readers:
        reader.start("eval", 's := "x" repeated(1000000); List clone setSize(50) mapInPlace(v, s)')
    db = server.connect()
    wait_until(lambda: db.call("stats")["requests"] > len(readers) and db.eval("1"))
    assert memory_of(server, "VmHWM") < LIMIT
    for reader in readers:
        reader.close()
    wait_until(lambda: db.call("stats")["connections"] == 1)
    assert_healthy(server, db)


# ---- Logins and offline work ----

def add_users(server, count):
    db = server.connect()
    server.slotdb("user", "add", "u0", "--role", "admin", input="a password\n")
    for n in range(1, count):
        server.slotdb("--user", "u0", "user", "add", f"u{n}", "--role", "admin", input="a password\n",
                      env={"SLOTDB_PASSWORD": "a password"})
    db.close()
    server.stop()


def test_users_log_in_together_with_the_cache_full(limited, server):
    add_users(server, 3)
    small = limited("cgroup", limit=256 * MIB, data=server.data)
    db = small.connect()
    db.call("auth", "u0", "a password")
    db.exec("rows := List clone")
    while db.call("stats")["evictions"] == 0:
        db.exec('200 repeat(i, rows append(list("x" repeated(20000) .. i))); nil')
    clients = [small.connect() for _ in range(2)]
    logins = [client.start("auth", f"u{n}", "a password") for n, client in enumerate(clients, 1)]
    assert [client.finish(login) for client, login in zip(clients, logins)] == ["admin"] * 2


def test_a_login_that_lacks_memory_is_not_called_wrong(limited, server):
    add_users(server, 1)
    small = limited("data", limit=100 * MIB, data=server.data)
    for name in "u0", "nobody":
        error = small.connect().fails("auth", name, "a password")
        assert (error.code, "64 MiB" in error.message) == ("limit", True)
    assert "failed login" not in small.log()


@pytest.mark.parametrize("limit", [f"--data={64 * MIB}", f"--as={1024 * MIB}"])
def test_the_offline_commands_fit_the_limit(server, db, tmp_path, limit):
    def run(data, *arguments):
        done = subprocess.run(["prlimit", limit, SLOTDB, "--data", data, *arguments], capture_output=True,
                              env=environment())
        assert done.returncode == 0, done.stderr
        return done.stdout

    db.exec('rows := List clone; 6000 repeat(i, rows append(list("x" repeated(2000) .. i))); nil')
    server.slotdb("backup", tmp_path / "backup")
    server.stop()
    run(server.data, "compact")
    (tmp_path / "dump").write_bytes(run(server.data, "dump", "--salvage"))
    for command, file in ("restore", "backup"), ("load", "dump"):
        run(tmp_path / command, command, tmp_path / file)
        assert b"No problems in 6,001 objects" in run(tmp_path / command, "check")
