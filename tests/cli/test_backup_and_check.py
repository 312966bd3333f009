"""`backup`, `restore`, `check` and `compact`."""
import ctypes
import json
import random
import shutil
import struct
import threading

import every_record
import pytest
import table_file
from harness import ref_id, slotdb

XXH3 = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64)(
    ("XXH3_64bits_withSeed", ctypes.CDLL("libxxhash.so.0")))


def findings(*arguments):
    done = slotdb("--json", *arguments, "check", check=False)
    report = json.loads(done.stdout)
    assert (done.returncode != 0) == bool(report["problems"])
    return report["problems"]


def restore_altered(backup, data, object_id, item):
    """Restores a backup with the item of one entity replaced, under good checksums."""
    start, items = backup_items(backup)
    altered, checksum = start, XXH3(start, len(start), 0)
    for kept in filter(None, (item if other[:8] == object_id.to_bytes(8, "little") else other for other in items)):
        checksum = XXH3(kept, len(kept), checksum)
        altered += kept + checksum.to_bytes(8, "little")
    shutil.rmtree(data)
    slotdb("--data", data, "restore", "-", input=altered)


def backup_items(backup):
    items, at = [], 16
    while at < len(backup):
        size = 16 + sum(struct.unpack_from("<II", backup, at + 8))
        items.append(backup[at:at + size])
        at += size + 8
    return backup[:16], items


def test_a_restored_database_is_whole(make_server, server, db, tmp_path):
    every_record.fill(db)
    db.exec("account balance = 0")
    assert json.loads(server.slotdb("--json", "backup", tmp_path / "b").stdout)["bytes"] > 0
    assert findings("--connect", server.address) == []
    slotdb("--data", tmp_path / "copy", "restore", tmp_path / "b")
    assert findings("--data", tmp_path / "copy") == []
    every_record.assert_whole(make_server(data=tmp_path / "copy").connect())


def test_a_restored_database_frees_what_was_unlinked_before_its_backup(make_server, server, db, tmp_path):
    db.exec("holder := Object clone do(held := Object clone)")
    db.call("sweep")
    db.exec("holder held = nil")
    server.slotdb("backup", tmp_path / "b")
    slotdb("--data", tmp_path / "copy", "restore", tmp_path / "b")
    assert make_server(data=tmp_path / "copy").connect().call("gc", {"grace": 0}) == {"freed": 1}


def test_a_backup_under_load_is_of_one_commit(make_server, tmp_path):
    server = make_server("--sweep-after", "16K")
    db = server.connect()
    db.exec("""accounts := List clone; 5000 repeat(accounts append(Object clone do(n := 100)))
        move := method(a, b, accounts at(a) n := accounts at(a) n - 1; accounts at(b) n := accounts at(b) n + 1)
        nil""")
    done = threading.Event()

    def transfer():
        while not done.is_set():
            db.call("txn", [["send", None, "move", random.sample(range(5000), 2)] for _ in range(20)])

    writer = threading.Thread(target=transfer)
    writer.start()
    try:
        commits = [json.loads(server.slotdb("--json", "backup", tmp_path / f"b{i}").stdout)["commit"] for i in range(4)]
    finally:
        done.set()
        writer.join()
    assert commits[0] < commits[-1]
    for i, commit in enumerate(commits):
        slotdb("--data", tmp_path / f"copy{i}", "restore", "-", input=(tmp_path / f"b{i}").read_bytes())
        copy = make_server(data=tmp_path / f"copy{i}").connect()
        assert (copy.call("stats")["commit"], copy.eval("accounts map(n) sum")) == (commit, 500000)


def test_restore_refuses_a_bad_file_or_a_used_directory(server, db, tmp_path):
    db.exec("things := list(Object clone, Object clone)")
    whole = server.slotdb("backup", "-", input=b"").stdout
    chance = random.Random(1)
    cuts = [whole[:size] for size in [0, 7, 16, len(whole) - 24, len(whole) - 1]]
    places = [0, 8, 24, 30, len(whole) - 1, *chance.sample(range(len(whole)), 15)]
    for bad in [*cuts, *(whole[:at] + bytes([whole[at] ^ 64]) + whole[at + 1:] for at in places), whole + b"\0"]:
        done = slotdb("--data", tmp_path / "new", "restore", "-", input=bad, check=False)
        assert done.returncode == 1 and "backup" in done.stderr
        assert not (tmp_path / "new").exists()

    used = tmp_path / "used"
    used.mkdir()
    assert slotdb("--data", used, "restore", "-", input=whole[:-1], check=False).returncode == 1
    (used / "notes").write_text("mine")
    assert "not empty" in slotdb("--data", used, "restore", "-", input=whole, check=False).stderr
    assert [path.name for path in used.iterdir()] == ["notes"]
    assert "--data" in server.slotdb("restore", "-", input=whole, check=False).stderr


def test_a_stream_ends_with_its_connection_and_holds_up_no_stop(server, db):
    db.exec('big := List clone; 3000 repeat(big append("x" repeated(1000))); nil')
    streams = [db.call("backup")["stream"] for _ in range(8)]
    assert db.fails("backup").code == "limit"
    other = server.connect()
    assert other.fails("chunk", streams[0]).code == "not_found"
    assert db.call("chunk", streams[0])["data"].startswith(b"SlotDBbk")
    assert server.restart(kill=True).call("backup")["commit"] == 1


def test_check_names_damaged_objects_and_who_refers_to_them(make_server, server, db, tmp_path):
    db.exec("""bad := Object clone do(name := "victim"); gone := Object clone
        all := List clone setSize(5000) append(bad); byName := Map clone atPut("g", gone); gone = nil""")
    bad, gone, items, names = map(ref_id, db.call("txn", [
        ["eval", source] for source in ["bad", 'byName at("g")', "all", "byName"]], {"refs": True}))
    assert server.slotdb("backup", tmp_path / "b").returncode == 0
    good_backup = (tmp_path / "b").read_bytes()
    server.stop()
    restore_altered(good_backup, server.data, gone, None)
    table = server.data / "data.mdb"
    table.write_bytes(table.read_bytes().replace(b"victim", b"Victim"))

    offline = findings("--data", server.data)
    assert {found["object"]: found["referrers"] for found in offline} == {
        bad: [{"id": 1, "type": "Object", "step": "bad"}, {"id": items, "type": "List", "step": 5000}],
        gone: [{"id": names, "type": "Map", "step": "g"}],
    }
    assert f"Object @{bad}: its record is damaged" in slotdb("--data", server.data, "check", check=False).stdout
    db = server.start().connect()
    assert findings("--connect", server.address) == offline
    assert db.fails("gc", {"grace": 0}).code == "storage"
    assert f"object {bad}" in server.slotdb("backup", tmp_path / "b", check=False).stderr
    assert (tmp_path / "b").read_bytes() == good_backup
    assert "--salvage" in server.slotdb("dump", check=False).stderr

    slotdb("--data", tmp_path / "saved", "load", "-", input=server.slotdb("dump", "--salvage").stdout)
    saved = make_server(data=tmp_path / "saved").connect()
    assert saved.eval('list(bad type, all size, byName at("g") type)') == ["Damaged", 5001, "Damaged"]


def test_check_finds_an_instance_that_its_index_lacks(server, db):
    db.exec('Class define("Person", slot("age"); index("age")); ada := Person make(age := 36); nil')
    ada = ref_id(db.eval("ada"))
    _, items = backup_items(server.slotdb("backup", "-", input=b"").stdout)
    younger = next(item for item in items if item[:8] == ada.to_bytes(8, "little"))
    db.exec("ada age = 37")
    backup = server.slotdb("backup", "-", input=b"").stdout
    server.stop()
    restore_altered(backup, server.data, ada, younger)
    assert [(found["object"], found["problem"]) for found in findings("--data", server.data)] == [
        (ada, "the index of Person on age lacks it")]


@pytest.mark.parametrize("filling", ["zeros", "noise"])
def test_check_survives_any_damaged_page(server, db, filling):
    db.exec("things := List clone; 600 repeat(things append(Object clone do(n := 1))); nil")
    server.stop()
    table = server.data / "data.mdb"
    whole, chance, failures = table.read_bytes(), random.Random(1), 0
    for at in range(0, len(whole), 4096):
        page = bytes(4096) if filling == "zeros" else whole[at:at + 16] + chance.randbytes(4080)
        table.write_bytes(whole[:at] + page + whole[at + 4096:])
        done = slotdb("--data", server.data, "check", check=False)
        assert (done.returncode, done.stdout) == (0, "No problems in 601 objects.\n") or done.returncode == 1
        assert done.returncode == 0 or "restore a backup" in done.stderr
        failures += done.returncode
    assert failures >= 6


@pytest.mark.parametrize("filler", [b"\0", b"\xee"])
def test_the_objects_of_a_damaged_page_are_named_and_the_rest_are_saved(make_server, server, db, tmp_path, filler):
    ids = list(map(ref_id, db.exec("""
        things := List clone; 600 repeat(i, things append(Object clone do(mark := "thing") lexicalDo(n := i)))
        things at(300) mark = "victim"; things
    """)))
    server.stop()
    table = server.data / "data.mdb"
    whole = table.read_bytes()
    at = whole.index(b"victim") // 4096 * 4096
    rows = table_file.rows(server.data)
    leaves = [rows[object_id.to_bytes(8, "big")].leaf for object_id in ids]
    lost = {n for n, leaf in enumerate(leaves) if leaf == leaves[300]}
    assert 300 in lost
    table.write_bytes(whole[:at] + filler * 4096 + whole[at + 4096:])

    problems = findings("--data", server.data)
    assert {found["object"] for found in problems} - {None} == {ids[n] for n in lost}
    assert f"from @{min(ids[n] for n in lost)} to @{max(ids[n] for n in lost)} " in problems[0]["problem"]
    server.start()
    assert findings("--connect", server.address) == problems
    for command in ["backup", tmp_path / "b"], ["dump"]:
        assert server.slotdb(*command, check=False).returncode == 1
    slotdb("--data", tmp_path / "saved", "load", "-", input=server.slotdb("dump", "--salvage").stdout)
    saved = make_server(data=tmp_path / "saved").connect()
    assert saved.eval("things map(?n)") == [None if n in lost else n for n in range(600)]


def test_compact_gives_space_back(server, db):
    every_record.fill(db)
    db.exec('junk := List clone; 5000 repeat(junk append("x" repeated(1000))); nil')
    db.call("sweep")
    db.exec("junk = nil")
    assert "in use" in slotdb("--data", server.data, "compact", check=False).stderr
    server.kill()
    assert json.loads(slotdb("--data", server.data, "--json", "gc", "--grace", 0).stdout)["freed"] >= 1
    sizes = json.loads(slotdb("--data", server.data, "--json", "compact").stdout)
    assert sizes["bytes_before"] > 5e6 and sizes["bytes"] < 1e6
    assert findings("--data", server.data) == []
    every_record.assert_whole(server.start().connect())


@pytest.mark.parametrize("name", ["data.mdb", "lock.mdb", "log-000000000001", "reserve", "log.new"])
def test_no_output_replaces_a_file_of_the_database(server, db, name):
    db.exec('Class define("Row", slot("n")) make(n := 1); nil')
    for command in ["backup"], ["export", "--class", "Row", "--format", "csv", "--output"]:
        refused = server.slotdb(*command, server.data / name, check=False)
        assert refused.returncode and "a file of the database" in refused.stderr
        server.slotdb(*command, server.data / "beside")
    server.restart(kill=True)
    assert server.connect().eval("Row instances count") == 1
