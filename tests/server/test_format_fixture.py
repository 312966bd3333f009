"""A database, a backup and a dump of the first format, which every build must open whole."""
import tarfile

import every_record
import pytest
from harness import slotdb


@pytest.mark.parametrize("command, file", [(None, None), ("restore", "backup"), ("load", "dump.jsonl")])
def test_format_1_opens_whole(make_server, tmp_path, command, file):
    with tarfile.open(every_record.FIXTURE / "format-1.tar.xz") as archive:
        archive.extractall(tmp_path)
    data = tmp_path / (command or "data")
    if command:
        slotdb("--data", data, command, tmp_path / file)
    slotdb("--data", data, "check")

    server = make_server(data=data)
    assert ("recovered" in server.log()) == (command is None)
    db = server.connect()
    assert db.call("auth", "root", "a long password") == "admin"
    first = db.call("stats")["commit"]
    db.call("gc", {"grace": 0})
    assert db.eval("list(tail note, ring laps)") == ["only in the log", 2]
    assert db.eval("summit resolve(10); climber await") == 13
    db.exec('tail note = "changed"')
    db.call("sweep")
    assert db.call("txn", [["eval", "tail note"]], {"asOf": first}) == ["only in the log"]
    db.exec('tail note = "only in the log"')
    db.call("user", "remove", "root")
    every_record.assert_whole(server.connect())
    server.slotdb("check")
