"""A built-in that came back is as if it had never been overridden."""
from harness import slotdb


def test_a_built_in_comes_back_through_dump_and_load(server, db, tmp_path):
    db.exec("Date now := method(1); List size := 7; nil")
    db.call("sweep")
    db.exec('Date removeSlot("now"); nil')
    copy = tmp_path / "copy"
    slotdb("--data", copy, "load", "-", input=server.slotdb("dump").stdout)
    script = 'Date now type\nlist size\nList removeSlot("size"); list size\n'
    assert slotdb("--data", copy, input=script).stdout.split() == ['"Date"', "7", "0"]
