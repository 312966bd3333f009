"""One flipped bit in a real data.mdb never gives a wrong value, and never lets the collector free a live object.

SLOTDB_FLIPS sets how many bits are tried, and `-s` shows the count of each outcome.
"""
import collections
import os
import random
import shutil
import struct

import pytest
from harness import RpcError, slotdb
from table_file import PAGE

FLIPS = int(os.environ.get("SLOTDB_FLIPS", 40))
THINGS, KEYS = 1500, 150
BRANCH, LEAF, OVERFLOW, HEADER = 1, 2, 4, 16


def keyed(db, number):
    return db.call("txn", [["eval", "runs = runs + 1"]], {"key": f"request {number}"})


def fill(server):
    """Several sweeps leave stale pages, whose values have good checksums."""
    db = server.connect()
    db.exec(f"""runs := 0; things := List clone
        {THINGS} repeat(i, things append(Object clone lexicalDo(n := -1; text := "thing " repeated(60 * (i % 2)))))""")
    for value in "0", "i":
        db.call("sweep")
        db.exec(f"things foreach(i, thing, thing n = {value}); nil")
    for number in range(KEYS):
        keyed(db, number)
    db.call("gc", {"grace": 0})
    server.stop()


def places(whole):
    """Offsets into the file, by what lies there. Some are in free pages."""
    found = collections.defaultdict(list)
    for page in range(0, len(whole), PAGE):
        number, _, flags, lower = struct.unpack_from("=QHHH", whole, page)
        if page < 2 * PAGE:
            found["meta page"] += range(page, page + 152)
        elif number == page // PAGE and flags == OVERFLOW:
            found["overflow header"] += range(page, page + HEADER)
            found["node's head"] += range(page + HEADER, page + 200)
            found["value"] += range(page + 200, page + PAGE, 7)
        elif number == page // PAGE and flags in (BRANCH, LEAF):
            found["page header"] += range(page, page + HEADER)
            found["node count"] += [page + 12]
            found["node offset"] += range(page + HEADER, page + lower)
            for start in struct.unpack_from(f"={(lower - HEADER) // 2}H", whole, page + HEADER):
                size, node_flags, key_size = struct.unpack_from("=IHH", whole, page + start)
                key, value = page + start + 8, page + start + 8 + key_size
                found["branch pointer" if flags == BRANCH else "node header"] += range(page + start, key)
                found["key"] += range(key, value)
                if flags == LEAF:
                    kind = ["small value", "overflow pointer", "root of a database"][node_flags]
                    found[kind] += range(value, value + (8 if node_flags == 1 else size))
    return found


def is_right_or_refused(db, expected, request):
    try:
        assert request(db) == expected
    except RpcError as error:
        assert error.code == "storage", error
        return False
    return True


def read_all(db):
    """Gives whether everything could be read. What can must be right."""
    chunks = [is_right_or_refused(db, list(range(at, at + 50)), lambda db: db.eval(
        "things slice(at, at + 50) map(n)", at=at)) for at in range(0, THINGS, 50)]
    keys = [is_right_or_refused(db, [number + 1], lambda db: keyed(db, number)) for number in range(KEYS)]
    return all(chunks + keys + [is_right_or_refused(db, KEYS, lambda db: db.eval("runs"))])


def start(server):
    server.spawn()
    line = server.process.stdout.readline().decode()
    server.address = line.removeprefix("ready ").strip()
    if not line:
        assert server.wait() == 1, server.log()
        assert any(advice in server.log() for advice in ("restore a backup", "newer server", "slotdb check"))
    return bool(line)


def outcome(server):
    is_reported = slotdb("--data", server.data, "check", check=False).returncode != 0
    if not start(server):
        assert is_reported
        return "refuses to start"
    db = server.connect()
    is_whole = read_all(db)
    assert is_whole or is_reported
    is_writable = all([is_right_or_refused(db, 0, lambda db: db.call("gc", {"grace": 0})["freed"]) or not is_whole,
                       is_right_or_refused(db, None, lambda db: db.exec("things foreach(t, t m := 1); nil"))
                       or not is_whole,
                       is_right_or_refused(db, None, lambda db: db.exec("extra := Object clone; nil")),
                       is_right_or_refused(db, True, lambda db: bool(db.call("sweep")) or True)])
    server.kill()
    assert start(server)
    assert read_all(server.connect()) == is_whole
    server.kill()
    if not is_whole:
        return "some reads give storage"
    return "all is read, writes give storage" if not is_writable else "corrected" if is_reported else "harmless"


@pytest.mark.timeout(300 + 2 * FLIPS)
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.lengthy
def test_no_flip_gives_a_wrong_value_or_frees_a_live_object(make_server, server, tmp_path, seed):
    fill(server)
    whole = (server.data / "data.mdb").read_bytes()
    chance, outcomes, kinds = random.Random(seed), collections.Counter(), sorted(places(whole).items())
    for flip in range(FLIPS // 2):
        kind, offsets = kinds[flip % len(kinds)]
        at, bit = chance.choice(offsets), chance.randrange(8)
        data = shutil.copytree(server.data, tmp_path / f"{kind}-{at}-{bit}-{flip}")
        (data / "data.mdb").write_bytes(whole[:at] + bytes([whole[at] ^ 1 << bit]) + whole[at + 1:])
        flipped = make_server(data=data, start=False)
        outcomes[outcome(flipped)] += 1
        flipped.close()
        shutil.rmtree(data)
    print(f"\nflips in {[kind for kind, _ in kinds]}: {dict(outcomes)}")
    assert len(outcomes) > 2
