"""A real server on a disk that is full, failing or damaged."""

import random
import subprocess
from pathlib import Path

import msgpack
import pytest
import table_file
from harness import BUILD, SERVER, RpcError, ref_id, slotdb, wait_until


def error_of(db, *request):
    with pytest.raises(RpcError) as raised:
        db.call(*request)
    return raised.value


def test_a_failed_sweep_keeps_its_marks_and_is_tried_again(make_server, tmp_path):
    server = make_server(env={"LD_PRELOAD": BUILD / "tests/server/faulty_disk.so", "FAULTY_DISK": tmp_path,
                              "ASAN_OPTIONS": "verify_asan_link_order=0"})
    db = server.connect()
    db.exec("n := 1")
    (tmp_path / "fail").touch()
    sweep, marked = db.start("sweep"), db.start("eval", 'Lobby hasDirtySlot("n")')
    with pytest.raises(RpcError) as raised:
        db.finish(sweep)
    assert raised.value.code == "storage"
    assert db.finish(marked) is True
    db.call("sweep")
    assert db.call("stats")["dirty"] == 0
    assert server.restart(kill=True).eval("n") == 1


def test_a_full_disk_refuses_writes_serves_reads_and_recovers(make_server, tmp_path):
    mount = tmp_path / "small"
    mount.mkdir()
    in_namespace = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=12m tmpfs "$0" && exec "$@"', mount]
    if subprocess.run([*in_namespace, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no mount namespace")
    server = make_server(data=mount, wrapper=in_namespace)
    db = server.connect()
    db.exec("rows := Map clone")
    filler = Path(f"/proc/{server.process.pid}/root{mount}/filler")
    with pytest.raises(OSError):
        filler.write_bytes(bytes(13 << 20))

    stored = 0
    with pytest.raises(RpcError) as raised:
        while stored < 1000:
            db.call("set", "rows", str(stored), "x" * 5000)
            stored += 1
    assert raised.value.code == "storage"
    assert "disk is full" in raised.value.message
    db.call("sweep")
    assert db.eval("rows size") == stored
    assert db.call("get", "rows", "0") == "x" * 5000

    filler.unlink()
    db.call("set", "rows", "after", 1)
    db.call("sweep")
    assert db.eval("rows size") == stored + 1


def test_a_file_size_limit_refuses_the_write_and_loses_nothing(make_server):
    server = make_server(wrapper=["prlimit", "--fsize=1000000"])
    db = server.connect()
    db.exec("n := 1")
    assert error_of(db, "set", None, "n", "x" * 2_000_000).code == "storage"
    db.call("set", None, "m", 2)
    assert server.restart(kill=True).eval("list(n, m)") == [1, 2]


def test_a_changed_record_is_a_storage_error_for_that_object_alone(server, db):
    db.exec('good := Object clone do(name := "sound"); bad := Object clone do(name := "victim")')
    bad = db.eval("bad")
    server.stop()
    table = server.data / "data.mdb"
    table.write_bytes(table.read_bytes().replace(b"victim", b"Victim"))
    db = server.start().connect()
    error = error_of(db, "get", "bad", "name")
    assert error.code == "storage"
    assert f"object {ref_id(bad)} " in error.message
    assert db.call("get", "good", "name") == "sound"


@pytest.mark.parametrize("fate", ["missing", "stale"])
def test_a_lost_lobby_does_not_look_like_a_new_or_an_older_database(server, db, fate):
    db.exec("n := 1")
    server.stop()
    leaf = table_file.rows(server.data)[(1).to_bytes(8, "big")].leaf
    older = table_file.swap_node(server.data, leaf)
    server.start().connect().exec("n = 2")
    server.stop()
    table_file.swap_node(server.data, leaf, older if fate == "stale" else b"")
    assert "object 1 is damaged" in server.start_fails()


def test_hidden_system_records_are_damage(server, db):
    db.call("user", "add", "root", {"password": "a long password", "role": "admin"})
    server.stop()
    table_file.swap_node(server.data, table_file.rows(server.data, "system")[b"user/root"].leaf, b"")
    assert "a system record is damaged" in server.start_fails()


def test_overwriting_what_refers_to_a_lost_leaf_heals_the_database(server, db):
    db.exec("kept := List clone; lost := List clone; 500 repeat(i, kept append(Object clone lexicalDo(n := i))); nil")
    db.exec("2000 repeat(lost append(Object clone)); nil")
    victim = db.eval("lost at(1000)")
    server.stop()
    table_file.swap_node(server.data, table_file.rows(server.data)[victim.data].leaf, b"")
    assert "damaged" in slotdb("--data", server.data, "compact", check=False).stderr
    db = server.start().connect()
    assert error_of(db, "gc", {"grace": 0}).code == "storage"
    db.exec("lost = nil")
    db.call("gc", {"grace": 0})
    server.slotdb("check")
    server.stop()
    slotdb("--data", server.data, "compact")
    assert server.start().connect().eval("kept map(n)") == list(range(500))


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_broken_page_of_lmdb_stops_writes_and_the_data_can_be_moved(make_server, server, db, tmp_path, is_stopped):
    db.exec("things := List clone; 2000 repeat(i, things append(Object clone lexicalDo(n := i))); nil")
    db.call("sweep")
    db.exec("late := 1")
    (server.stop if is_stopped else server.kill)()
    table = server.data / "data.mdb"
    whole = bytearray(table.read_bytes())
    for page in range(2 * table_file.PAGE, len(whole), table_file.PAGE):
        if whole[page + 10:page + 12] == b"\2\0" and whole[page + 12] > 40:
            whole[page + 14] ^= 0x40  # where a leaf's nodes begin, which only a write goes by
    table.write_bytes(whole)
    db = server.start().connect()
    assert db.eval("things map(n) sum + late") == 1999001
    assert "damaged page" in error_of(db, "set", None, "late", 2).message
    assert "nothing can be written" in server.slotdb("check", check=False).stdout
    server.slotdb("backup", tmp_path / "backup")
    server.kill()
    slotdb("--data", tmp_path / "loaded", "load", "-", input=slotdb("--data", server.data, "dump", "--salvage").stdout)
    assert table.read_bytes() == whole
    slotdb("--data", tmp_path / "restored", "restore", tmp_path / "backup")
    assert slotdb("--data", server.data, "compact", check=False).returncode == (0 if is_stopped else 1)
    for data in [tmp_path / "loaded", tmp_path / "restored"] + [server.data] * is_stopped:
        assert make_server(data=data).connect().eval("late = 2; things map(n) sum + late") == 1999002


def test_a_page_that_cannot_be_read_is_a_storage_error_and_is_not_taken_for_lost(server, db):
    db.exec('n := 1; texts := list("a" repeated(200000), "b" repeated(200000)); nil')
    server.stop()
    slotdb("--data", server.data, "compact")  # so that the file ends with the last text
    db = server.start().connect()
    table = server.data / "data.mdb"
    with table.open("r+b") as file:
        whole = file.read()
        cut = (whole.rindex(b"b" * 100000) // table_file.PAGE + 1) * table_file.PAGE
        assert db.eval("n") == 1
        file.truncate(cut)  # reading past the end raises SIGBUS, as a bad sector does
        assert error_of(db, "eval", "texts last size").code == "storage"
        assert db.eval("n = 2") == 2
        assert "damaged" in error_of(db, "sweep").message
        file.seek(cut)
        file.write(whole[cut:])
    assert server.restart(kill=True).eval("list(n, texts last size)") == [2, 200000]


def test_damage_stops_the_start_with_advice(server, db):
    for n in range(3):
        db.call("set", None, "n", f"value {n}")
    server.kill()
    segment = server.data / "log-000000000001"
    segment.write_bytes(segment.read_bytes().replace(b"value 1", b"value 7"))
    assert "restore a backup" in server.start_fails()
    (server.data / "data.mdb").write_bytes(b"")
    assert "data.mdb: the file is empty or cut short" in server.start_fails()


def test_a_damaged_log_that_a_clean_stop_left_can_be_given_up(server, db):
    db.exec("n := 1")
    server.stop()
    segment = server.data / "log-000000000001"
    segment.write_bytes(b"")
    assert "move the log-* files away" in server.start_fails()
    segment.unlink()
    assert server.start().connect().eval("n = n + 1") == 2
    server.kill()
    max(server.data.glob("log-*")).write_bytes(b"")
    assert "away" not in server.start_fails()


def test_a_database_at_its_size_limit_names_the_flag_and_loses_nothing(make_server):
    server = make_server("--max-database", "1M")
    db = server.connect()
    assert "--max-database" in error_of(db, "set", None, "text", "x" * 2_000_000).message
    db.call("set", None, "text", "x" * 200_000)
    assert server.restart().eval("text size") == 200_000


@pytest.mark.skipif(b"san_init" in SERVER.read_bytes(), reason="a sanitizer needs all the address space")
def test_the_map_fits_the_address_space_unless_its_size_is_given(make_server):
    limited = ["prlimit", f"--as={8 << 30}"]
    server = make_server(wrapper=limited)
    assert server.connect().call("stats")["max_database_bytes"] == 4 << 30
    assert "runs with --max-database 4096M" in server.log()
    assert "smaller --max-database" in make_server("--max-database", "8G", wrapper=limited, start=False).start_fails()


def test_lmdb_alone_holds_a_stopped_database_as_plain_msgpack(server, db):
    db.exec('thing := Object clone do(name := "plain")')
    thing = db.eval("thing")
    server.stop()
    for segment in server.data.glob("log-*"):
        segment.unlink()
    record = msgpack.unpackb(table_file.record(table_file.rows(server.data)[thing.data]))
    assert record[1] == {"name": "plain"}
    assert server.start().connect().call("get", "thing", "name") == "plain"


@pytest.mark.parametrize("work", [
    "3000 repeat(rows append(Object clone))",
    'if(rows isEmpty, 20000 repeat(rows append(Object clone)), Lobby text := "x" repeated(100000) .. n)'])
def test_sweeps_keep_up_with_large_commits(make_server, work):
    db = make_server("--sweep-after", "128K").connect()
    db.exec("rows := List clone")
    db.eval(work + "; nil", n=0)
    for write in [db.start("eval", work + "; nil", {"n": n}) for n in range(1, 31)]:
        db.finish(write)
    stats = db.call("stats")
    assert stats["commit"] - stats["checkpoint"] < 15


def test_a_small_cache_and_kills_in_sweeps_lose_no_change(make_server):
    server = make_server("--cache", "1M", "--sweep-after", "4K")
    db = server.connect()
    db.exec("rows := Map clone; for(i, 0, 1999, rows atPut(i asString, Object clone do(n := 0))); log := List clone")
    chance, totals, log = random.Random(1), [0] * 2000, []
    for _ in range(8):
        for _ in range(chance.randrange(10, 40)):
            keys = chance.sample(range(2000), 30)
            db.eval("keys foreach(k, row := rows at(k asString); row n = row n * 3 % 1009 + 1; log append(k)); nil",
                    keys=keys)
            log += keys
            for key in keys:
                totals[key] = totals[key] * 3 % 1009 + 1
        db.start("sweep")
        db = server.restart(kill=True)
    assert db.eval("all := List clone; for(i, 0, 1999, all append(rows at(i asString) n)); all") == totals
    assert db.eval("log") == log


@pytest.mark.parametrize("field_at", [0, 10, 12], ids=["number", "flags", "count"])
def test_check_names_a_damaged_header_of_an_overflow_page(server, db, field_at):
    db.exec('kept := list("victim" repeated(600)); nil')
    server.stop()
    table = server.data / "data.mdb"
    whole = bytearray(table.read_bytes())
    whole[whole.index(b"victim") // table_file.PAGE * table_file.PAGE + field_at] ^= 2
    table.write_bytes(whole)
    assert "damaged header" in slotdb("--data", server.data, "check", check=False).stdout
    slotdb("--data", server.data, "compact")
    slotdb("--data", server.data, "check")
    assert server.start().connect().eval("kept first size") == 3600


def test_a_dropped_last_write_is_logged(server, db):
    db.exec('last := "first"')
    db = server.restart(kill=True)
    assert "dropped" not in server.log()
    receipt = (server.data / "synced").read_bytes()
    db.exec('last = "victim"')
    server.kill()
    for log in server.data.glob("log-*"):
        log.write_bytes(log.read_bytes().replace(b"victim", b"Victim"))
    (server.data / "synced").write_bytes(receipt)  # as after a power cut in that write
    assert server.start().connect().eval("last") == "first"
    assert "after commit 1, is torn or damaged, and is dropped" in server.log()


def test_a_log_whose_end_is_zeroed_stops_the_start(server, db):
    db.exec('last := "first"')
    db.exec('last = "victim"')
    server.kill()
    [log] = [log for log in server.data.glob("log-*") if b"victim" in log.read_bytes()]
    whole = log.read_bytes()
    log.write_bytes(whole[:whole.index(b"victim") // 4096 * 4096].ljust(len(whole), b"\0"))
    refusal = slotdb("--data", server.data, "eval", "last", check=False).stderr
    assert "after 1 cannot be read, though it was synced up to commit 2" in refusal
    assert '"first"' in slotdb("--data", server.data, "dump", "--salvage").stdout
    log.write_bytes(whole)
    assert server.start().connect().eval("last") == "victim"


def test_a_log_that_is_deleted_under_the_server_is_noticed_and_swept(server, db, tmp_path):
    db.exec("n := 1")
    for log in server.data.glob("log-*"):
        log.unlink()
    db.exec("n = 2")
    wait_until(lambda: db.call("stats")["checkpoint"] == 2)
    assert server.log().count("has been deleted") == 1
    server.slotdb("backup", tmp_path / "backup")
    assert server.restart().eval("n") == 2
