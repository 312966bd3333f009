"""Measures how long `ping` waits behind each built-in method of a large text, vector, list or map.

    PYTHONPATH=tests python3 tests/soak/pauses.py [PATTERN]

A wait is counted in the CPU time of the server's loop, so that a busy machine does not add to it."""
import re
import select
import sys
import tempfile
from pathlib import Path

from harness import ROOT, RpcError, Server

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


def calls(section, receiver, like):
    page = (ROOT / "docs/reference/library.md").read_text().split(f"\n## {section}\n")[1].split("\n## ")[0]
    for name, params in re.findall(r"^\| `([^`(]+)(?:\((.*?)\))?`", page, re.M):
        kinds = [param.partition(": ")[2] for param in params.split(", ") if param and "?" not in param]
        given = ", ".join(like if kind == section.lower() else ARGUMENTS.get(kind, like) for kind in kinds)
        yield f"{name}({given})", f"x := {receiver}; x {name}({given})"


def longest_wait_ms(server, db, other, *message):
    schedule = Path(f"/proc/{server.process.pid}/schedstat")
    request = db.start(*message)
    longest, last, is_done = 0, int(schedule.read_text().split()[0]), False
    while not is_done:
        is_done = bool(select.select([db.socket], [], [], 0.001)[0])
        other.call("ping")
        now = int(schedule.read_text().split()[0])
        longest, last = max(longest, now - last), now
    try:
        db.finish(request)
    except RpcError as error:
        assert error.code in ("budget", "limit"), error
    db.notifications.clear()
    return longest / 1e6


def main():
    scripts = [(source, source) for source in SCRIPTS]
    for kind, receiver in RECEIVERS.items():
        scripts += [(f"{kind} {call}", source) for call, source in calls(*receiver)]
    waits = []
    with tempfile.TemporaryDirectory() as directory:
        server = Server(Path(directory) / "data").start()
        try:
            db, other = server.connect(timeout=None), server.connect(timeout=None)
            for _, receiver, _ in RECEIVERS.values():
                db.eval(f"{receiver}; nil")  # it must fit the budgets, or no method would be reached
            for name, source in scripts:
                if re.search(sys.argv[1] if len(sys.argv) > 1 else "", name):
                    waits.append(longest_wait_ms(server, db, other, "eval", f"try({source}); nil"))
                    print(f"{waits[-1]:5.0f} ms  {name}", flush=True)
        finally:
            server.close()
    print(f"{len(waits)} scripts; the longest wait was {max(waits):.0f} ms")


if __name__ == "__main__":
    main()
