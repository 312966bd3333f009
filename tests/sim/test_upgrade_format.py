"""The upgrade of a directory from format 1."""
import shutil
import tarfile

import every_record
import msgpack
import pytest
import table_file
from harness import BUILD, ROOT, slotdb

ARCHIVES = ["format-1/format-1.tar.xz", "format-1-classes/data.tar.xz", "upgrade/upgrade.tar.xz"]
LOBBY = (1).to_bytes(8, "big")


def unpack(folder, name=ARCHIVES[0]):
    with tarfile.open(ROOT / "tests/fixtures" / name) as archive:
        archive.extractall(folder)
    return folder / "data"


def old_values(data, name):
    with table_file.transaction(data, name) as old:
        return dict(old.cursor())


def upgrade_until_killed(make_server, data, syncs):
    """Kills the server at its Nth sync, which is when a transaction has written its pages and no more."""
    server = make_server("--sweep-after", "64K", data=data, start=False, env={
        "LD_PRELOAD": BUILD / "tests/server/faulty_disk.so", "FAULTY_DISK": data, "FAULTY_DISK_KILL_AT": syncs,
        "ASAN_OPTIONS": "verify_asan_link_order=0"})
    server.spawn()
    assert not server.process.stdout.readline()
    assert server.wait() == -9
    return server.log()


@pytest.mark.parametrize("archive", ARCHIVES)
def test_every_value_comes_through_though_the_upgrade_is_killed_at_each_transaction(make_server, tmp_path, archive):
    data = unpack(tmp_path, archive)
    old = {name: old_values(data, name.encode()) for name in ("entities", "system")}
    for log in data.glob("log-*"):
        shutil.copy(log, tmp_path)
    kills = 0
    while "upgraded to format 2" not in upgrade_until_killed(make_server, data, 2 if kills else 1):
        kills += 1  # so each run after the first commits one transaction, and dies in the next
    assert kills > 2
    for name, values in old.items():
        assert {key: (row.stamp, table_file.record(row)) for key, row in table_file.rows(data, name).items()} == {
            key: (msgpack.unpackb(value[11:20]), value[21:]) for key, value in values.items()}
        assert not old_values(data, name.encode())
    server = make_server(data=data)
    assert "upgrading: at object" in server.log()
    server.stop()
    slotdb("--data", data, "check")
    assert old_values(data, b"meta")[b"format"] == b"\x02"  # where a server of format 1 looks, and refuses


def test_check_of_format_1_changes_nothing(tmp_path):
    data = unpack(tmp_path)
    before = {path.name: path.read_bytes() for path in data.iterdir()}
    (tmp_path / "scratch").mkdir()
    assert "No problems" in slotdb("--data", data, "check", env={"TMPDIR": tmp_path / "scratch"}).stdout
    assert "start slotdb-server" in slotdb("--data", data, "check", env={"TMPDIR": tmp_path / "no"}, check=False).stderr
    assert {path.name: path.read_bytes() for path in data.iterdir() if path.name != "lock.mdb"} == before
    assert not list((tmp_path / "scratch").iterdir())


def victim_in(data):
    """A part of a List that the log does not change."""
    return next(key for key, value in old_values(data, b"entities").items() if value[21:23] == b"\x92\x21")


@pytest.mark.parametrize("is_removed", [False, True])
def test_a_damaged_or_missing_record_stays_damage(make_server, tmp_path, is_removed):
    data = unpack(tmp_path)
    victim = victim_in(data)
    with table_file.transaction(data, b"entities", write=True) as old:
        value = old.pop(victim)
        if not is_removed:
            old.put(victim, value[:-1] + bytes([value[-1] ^ 1]))
    server = make_server(data=data)
    assert is_removed or "damaged records (1)" in server.log()
    db = server.connect()
    db.call("auth", "root", "a long password")
    assert db.fails("gc", {"grace": 0}).code == "storage"
    server.stop()
    assert f"@{int.from_bytes(victim, 'big')}:" in slotdb("--data", data, "check", check=False).stdout


def test_a_record_under_a_damaged_key_gets_its_own_back(make_server, tmp_path):
    data = unpack(tmp_path)
    with table_file.transaction(data, b"entities", write=True) as old:
        old.put((257).to_bytes(8, "big"), old.pop(LOBBY))
    server = make_server(data=data)
    db = server.connect()
    db.call("auth", "root", "a long password")
    db.call("user", "remove", "root")
    every_record.assert_whole(server.connect())


def test_a_broken_page_stops_the_upgrade_before_it_writes(make_server, tmp_path):
    data = unpack(tmp_path)
    value = old_values(data, b"entities")[victim_in(data)]
    whole = bytearray((data / "data.mdb").read_bytes())
    whole[whole.rindex(victim_in(data) + value[:10]) // table_file.PAGE * table_file.PAGE + 12] ^= 2  # a node count
    (data / "data.mdb").write_bytes(whole)
    assert "cannot be upgraded" in make_server(data=data, start=False).start_fails()
    assert (data / "data.mdb").read_bytes() == whole
