"""A database many times the size of `--cache`. SLOTDB_OBJECTS=2000000 SLOTDB_CACHE_MB=32 runs it at full size."""
import os
import random
import re
import threading
from pathlib import Path

import pytest
from harness import SERVER, wait_until

OBJECTS = int(os.environ.get("SLOTDB_OBJECTS", 160000))
CACHE_MB = int(os.environ.get("SLOTDB_CACHE_MB", 2))
BUFFERS_MB = 30  # of the log, the sweeps, the readers and the collector
BATCH = min(OBJECTS // 100, 10000)
REQUESTS = min(OBJECTS // 20, 50000)
IS_SANITIZED = b"__asan_init" in SERVER.read_bytes()

pytestmark = pytest.mark.timeout(3600) if "SLOTDB_OBJECTS" in os.environ else []

SCHEMA = """
things := Map clone
fill := method(from, to,
    for(i, from, to - 1,
        thing := Object clone
        thing n := i; thing name := ("thing " .. i) asSymbol; thing price := i / 4
        thing open := true; thing note := nil
        things atPut("t" .. i, thing)
    )
    nil
)
nil"""


def anonymous_mb(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s+(\d+)", status)[1]) * 1024 / 1e6


def cpu_seconds(server):
    """Of all its threads."""
    threads = Path(f"/proc/{server.process.pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


class PeakMemory(threading.Thread):
    """Samples the server's anonymous memory while a step runs."""

    def __init__(self, server, step):
        super().__init__()
        self.server, self.step, self.done, self.peak_mb = server, step, threading.Event(), 0

    def run(self):
        while not self.done.wait(0.01):
            self.peak_mb = max(self.peak_mb, anonymous_mb(self.server))

    def __enter__(self):
        self.began = cpu_seconds(self.server)
        self.start()

    def __exit__(self, *failure):
        self.done.set()
        self.join()
        print(f"{self.step}: {cpu_seconds(self.server) - self.began:.2f} s of CPU, at most {self.peak_mb:.0f} MB")
        assert failure[0] or IS_SANITIZED or 0 < self.peak_mb < 4 * CACHE_MB + BUFFERS_MB


@pytest.mark.lengthy
def test_memory_follows_the_cache_and_not_the_database(make_server):
    server = make_server("--cache", f"{CACHE_MB}M", "--gc-grace", 0, "--budget-ms", 3600000)
    db = server.connect(timeout=3600)
    db.exec(SCHEMA)
    with PeakMemory(server, "write"):
        for start in range(0, OBJECTS, BATCH):
            db.call("send", None, "fill", [start, start + BATCH])
    server.stop()

    db = server.start().connect(timeout=3600)
    print(f"start: {cpu_seconds(server) * 1000:.0f} ms of CPU, {anonymous_mb(server):.0f} MB")
    print(f"data.mdb: {(server.data / 'data.mdb').stat().st_size / 1e6:.0f} MB")
    assert (db.call("stats")["objects"], db.call("stats")["loads"]) == (OBJECTS + 2, 0)

    chance = random.Random(1)
    for method, arguments in ("get", []), ("set", ["noted"]):
        before = db.call("stats")
        with PeakMemory(server, method):
            for _ in range(REQUESTS // 1000):
                keys = [chance.randrange(OBJECTS) for _ in range(1000)]
                slot = "note" if arguments else "n"
                requests = [db.start(method, ["things", f"t{key}"], slot, *arguments) for key in keys]
                assert [db.finish(request) for request in requests] == ([None] * 1000 if arguments else keys)
        after = db.call("stats")
        loads, logged = ((after[name] - before[name]) / REQUESTS for name in ["loads", "log_bytes"])
        print(f"  {REQUESTS} requests, each with {loads:.1f} loads and {logged:.0f} bytes of log")
        assert loads < 5 and logged < 100

    with PeakMemory(server, "one long read"):
        assert db.eval("sum := 0; things foreach(key, thing, sum = sum + thing n); sum") == sum(range(OBJECTS))
    assert db.call("stats")["resident"] < OBJECTS / 4
    with PeakMemory(server, "collect, all alive"):
        assert db.call("gc") == {"freed": 0}
    with PeakMemory(server, "collect, all dropped"):
        db.exec("things = nil")
        assert db.call("gc") == {"freed": OBJECTS + 1}


def test_an_idle_heap_comes_down_to_the_cache_after_a_large_transaction(make_server):
    db = make_server("--cache", "4M", "--budget-ms", "60000").connect()
    db.exec(SCHEMA)
    db.eval("fill(0, 80000); nil")
    db.call("sweep")
    for _ in range(10000):
        if db.call("stats")["heap_bytes"] <= 4 << 20:
            break
    assert db.call("stats")["heap_bytes"] <= 4 << 20
    assert db.eval("things size") == 80000


@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizer's own memory would hide it")
def test_memory_that_small_objects_left_serves_large_ones(make_server):
    server = make_server("--cache", "32M")
    db = server.connect()
    db.exec(SCHEMA + "; pages := list")
    for start in range(0, 200000, 10000):
        db.call("send", None, "fill", [start, start + 10000])
    db.call("sweep")
    full_mb = anonymous_mb(server)
    for _ in range(60):
        db.eval('2000 repeat(i, pages append(Object clone do(text := "x" repeated(400) asSymbol))); nil')
        db.call("sweep")
    assert anonymous_mb(server) < full_mb + 12


@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizer's own memory would hide it")
def test_an_idle_server_gives_back_the_memory_of_a_burst(server, db):
    quiet_mb = anonymous_mb(server)
    db.eval("rows := list; 500000 repeat(i, rows append(list(i))); nil")
    assert anonymous_mb(server) > quiet_mb + 50
    wait_until(lambda: anonymous_mb(server) < quiet_mb + 15)
