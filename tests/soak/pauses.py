"""Measures how long `ping` waits behind large requests, and behind each built-in method of a large collection or text.

    PYTHONPATH=tests python3 tests/soak/pauses.py [PATTERN]

A wait is counted in the CPU time of the server's loop, so that a busy machine does not add to it."""
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import msgpack

from harness import ROOT, RpcError, Server, wait_until

TEXT_BYTES = 48_000_000
ITEMS = 4_000_000
ENTRIES = 500_000

# The section of docs/reference/library.md, a receiver, and what stands for arguments of its own kind.
RECEIVERS = {
    "text": ("Sequence", f'("aé b," repeated({TEXT_BYTES // 6}))', '"b"'),
    "vector": ("Sequence", f"Vector clone setSize({TEXT_BYTES // 4}) rangeFill", "x"),
    "list": ("List", f"Vector clone setSize({ITEMS}) rangeFill asList reverse", "x"),
    "map": ("Map", f"Map clone do(for(i, 1, {ENTRIES}, atPut(i asString, i)))", "x"),
}
ARGUMENTS = {"number": "3000000", "int": "3000000", "block": "block(a, b, true)", "name": '"size"', "list": "list(1)"}

SCRIPTS = [
    "x := list; loop(x append(Object clone))",
    "x := list; loop(x append(1))",
    'x := "a" asMutable; loop(x appendSeq(x))',
    "f := method(f + 1); f",
    'x := "[1.5, {}]," repeated(700000); ("[" .. x .. "1]") parseJson',
    '("a(1); " repeated(1500000)) asMessage code',
    "x := list(1); 30 repeat(x = list(x, x)); x flatten",
    "x := list(1); 30 repeat(x = list(x, x)); x asJson",
    "x := list; 2000000 repeat(x append(Object clone)); Collector collect; Collector allObjects",
    "list setSize(30000000) itemCopy",
    "Random bytes(200000000)",
]

ROW = 'Class define("Row", slot("n"); slot("text"); %s); nil'
ROWS = [ROW % 'index("n")']
ROWS += [f"for(i, 1, 50000, Row make(n := i * 7 + {part}, text := i asString)); nil" for part in range(8)]
LARGE_MAP = ["m := Map clone; nil"]
LARGE_MAP += [f'for(i, 1, 200000, m atPut("{part}-" .. i, Object clone)); nil' for part in range(5)]
WIDE = ["w := Object clone; nil"] + [f'for(i, 1, 250000, w setSlot("s{part}-" .. i, i)); nil' for part in range(4)]
MANY_TASKS = ["gate := Promise clone; job := method(gate await); nil"] + 4 * ["25000 repeat(spawn(job)); nil"]


def sending(method, *params):
    """Work that sends one request. A param may be a function that makes it."""
    return lambda db: db.call(method, *(param() if callable(param) else param for param in params))


def running(source):
    return sending("exec", source)


def migrating(definition):
    def work(db):
        db.exec(definition)
        wait_until(lambda: not any(db.call("stats")[name] for name in ("migration_pending", "index_pending")))
    return work


def after_runaway(db):
    db.fails("exec", 'x := ("[" .. "{}," repeated(8000000) .. "1]") parseJson')
    for _ in range(100):
        db.eval("1000 repeat(Object clone); nil")


def closing(method, *params):
    """Work that opens 100,000 watches or waiting requests, and hangs up."""
    def work(db):
        with type(db)("%s:%d" % db.socket.getpeername(), timeout=None) as leaving:
            for _ in range(100):
                leaving.socket.sendall(b"".join(msgpack.packb([0, 1 << 30, method, params]) for _ in range(999)))
                leaving.call("get", None, "x")
        wait_until(lambda: db.call("stats")["connections"] == 2)
    return work


# A name, what is run first and not measured, and the work. The sweep after the work is measured too.
WORKS = [
    ("request of 16,000,000 values", [], sending("eval", "v size", lambda: {"v": [1] * 16_000_000})),
    ("request of 60 MB of text", [], sending("set", None, "x", lambda: "é" * 30_000_000)),
    ("request of 200,000 lines of source", [], sending("eval", lambda: "x := 1\n" * 200_000)),
    ("request of 300,000 ops", [], sending("txn", lambda: [["new", None, {"n": 1}]] * 300_000)),
    ("commit of 1,000,000 new objects", [], running("x := list; 1000000 repeat(x append(Object clone)); nil")),
    ("commit of 1,000,000 changed objects", LARGE_MAP, running("m foreach(v, v n := 1); nil")),
    ("commit of 200 MB of text", [],
     running('x := list; for(i, 1, 200, x append(i asString alignLeft(1000000))); nil')),
    ("commit of one text of 100 MB", [], running('x := "a" repeated(100000000); nil')),
    ("commit of a list of 8,000,000", [], running("x := Vector clone setSize(8000000) rangeFill asList; nil")),
    ("rollback of 1,000,000 changed objects", LARGE_MAP,
     running('try(atomic(m foreach(v, v n := 1); Exception raise("x"))); nil')),
    ("reply of 60 MB of text", [], sending("eval", '"é" repeated(30000000)')),
    ("reply of 6,000,000 numbers", [], sending("eval", "Vector clone setSize(6000000) rangeFill asList")),
    ("print of 60 MB of text", [], sending("eval", '"é" repeated(30000000) print; nil')),
    ("error of 30 MB of text", [], sending("eval", 'Exception raise("é" repeated(15000000))')),
    ("garbage of a script that spent its memory", [], after_runaway),
    ("migration with a long built-in method", [ROW % "", "Row make(n := 1); nil"],
     migrating(ROW % 'slot("z") initThunk(block(Vector clone setSize(4000000) rangeFill asList reverse sort size))')),
    ("migration of 400,000 instances", ROWS, migrating(ROW % 'slot("z") initValue(0); index("n"); index("text")')),
    ("dropping an index of 400,000", ROWS, migrating(ROW % "")),
    ("deleting 400,000 instances", ROWS, running("Row instances foreach(delete); Row dropClass; nil")),
    ("dropping a map of 1,000,000", LARGE_MAP, lambda db: (db.exec("m = nil"), db.call("gc", {"grace": 0}))),
    ("emptying a map of 1,000,000", LARGE_MAP, running("m empty; nil")),
    ("inspecting a map of 1,000,000", LARGE_MAP, sending("inspect", "m", {"limit": 1_000_000})),
    ("census of 1,000,000", LARGE_MAP, sending("census")),
    ("inspecting 1,000,000 slots", WIDE, sending("inspect", "w")),
    ("completing among 1,000,000 slots", WIDE, sending("complete", "w", "s")),
    ("sweeping 1,000,000 slots", WIDE, running('w setSlot("s1-1", 0)')),
    ("changing the proto of 1,000,000 slots", WIDE, running("w setProto(Lobby); nil")),
    ("listing 100,000 tasks", MANY_TASKS, lambda db: (db.call("stats"), db.call("tasks", {"limit": 100_000}))),
    ("waking 100,000 tasks", MANY_TASKS, running("gate resolve(1)")),
    ("closing with 100,000 watches", ["x := 1"], closing("watch", ["get", None, "x"])),
    ("closing with 100,000 waiting requests", ["x := Promise clone; nil"], closing("eval", "x await")),
]


def calls(section, receiver, like):
    page = (ROOT / "docs/reference/library.md").read_text().split(f"\n## {section}\n")[1].split("\n## ")[0]
    for name, params in re.findall(r"^\| `([^`(]+)(?:\((.*?)\))?`", page, re.M):
        kinds = [param.partition(": ")[2] for param in params.split(", ") if param and "?" not in param]
        given = ", ".join(like if kind == section.lower() else ARGUMENTS.get(kind, like) for kind in kinds)
        yield f"{name}({given})", f"x := {receiver}; x {name}({given})"


def longest_wait_ms(server, other, work):
    schedule = Path(f"/proc/{server.process.pid}/schedstat")
    longest, last = 0, int(schedule.read_text().split()[0])
    with ThreadPoolExecutor() as pool:
        outcome, is_done = pool.submit(work), False
        while not is_done:
            is_done = bool(wait([outcome], 0.001).done)
            other.call("ping")
            now = int(schedule.read_text().split()[0])
            longest, last = max(longest, now - last), now
    outcome.result()
    return longest / 1e6


def unless_refused(work, db):
    """Gives the message of a limit that refused the work."""
    try:
        work(db)
    except RpcError as error:
        assert error.code in ("budget", "limit", "exception"), error
        return f" ({error.message[:60]})"
    finally:
        db.notifications.clear()
    return ""


@contextmanager
def connected(*options):
    with tempfile.TemporaryDirectory() as directory:
        server = Server(Path(directory) / "data", *options).start()
        try:
            yield server, server.connect(timeout=None), server.connect(timeout=None)
        finally:
            server.kill()


def measure_works(pattern):
    for name, setup, work in WORKS:
        if not re.search(pattern, name):
            continue
        # The budget counts wall time, so a busy machine would cut the work short.
        with connected("--budget-ms", 600_000) as (server, db, other):
            for source in setup:
                db.exec(source)
            db.call("sweep")
            notes = []
            during = longest_wait_ms(server, other, lambda: notes.append(unless_refused(work, db)))
            sweep = longest_wait_ms(server, other, lambda: db.call("sweep"))
            where = f", in its sweep ({during:.0f} before)" if sweep > during else ""
            yield max(during, sweep), name + notes[0] + where


def measure_scripts(pattern):
    scripts = [(source, source) for source in SCRIPTS]
    for kind, receiver in RECEIVERS.items():
        scripts += [(f"{kind} {call}", source) for call, source in calls(*receiver)]
    scripts = [(name, source) for name, source in scripts if re.search(pattern, name)]
    with connected() as (server, db, other):
        for _, receiver, _ in RECEIVERS.values() if scripts else ():
            db.eval(f"{receiver}; nil")  # it must fit the budgets, or no method would be reached
        for name, source in scripts:
            work = sending("eval", f"try({source}); nil")
            yield longest_wait_ms(server, other, lambda: unless_refused(work, db)), name


def main():
    pattern = sys.argv[1] if len(sys.argv) > 1 else ""
    waits = []
    for milliseconds, name in chain(measure_works(pattern), measure_scripts(pattern)):
        waits.append(milliseconds)
        print(f"{milliseconds:5.0f} ms  {name}", flush=True)
    print(f"{len(waits)} cases; the longest wait was {max(waits):.0f} ms")


if __name__ == "__main__":
    main()
