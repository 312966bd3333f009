"""Real nodes for the tests of this folder, and a load that checks what it is told."""
import contextlib
import itertools
import json
import os
import random
import shutil
import socket
import subprocess
import threading
import time

import pytest
import table_file
from harness import PATIENCE_SECONDS, SERVER, Client, RpcError, Server, slotdb

needs_libraft = pytest.mark.skipif(
    b"built without libraft" in SERVER.read_bytes(), reason="the server was built without libraft 0.22")

QUICK = ("--election-ms", 500)


def until(look, what, seconds=PATIENCE_SECONDS / 2):
    """Gives the first true value of `look`. Nodes announce little, so it has to ask."""
    deadline = time.monotonic() + seconds
    while not (value := look()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.02)
    return value


def ask(address, method, *params, timeout=0.5):
    """The result from a new connection, or None if there is none."""
    with contextlib.suppress(OSError, RpcError), Client(address, timeout) as client:
        return client.call(method, *params)


def status_of(node, number=None):
    """What a node says of itself, or of another."""
    return next(row for row in ask(node.address, "cluster", timeout=PATIENCE_SECONDS)
                if row["node"] == (number or node.number))


def wipe(node):
    if node.running:
        node.kill()
    shutil.rmtree(node.data)


def free_address():
    """Peers must know a port beforehand. On an address of its own, no other test can take it meanwhile."""
    host = "127." + ".".join(str(random.SystemRandom().randrange(1, 255)) for _ in range(3))
    with socket.create_server((host, 0)) as taken:
        return f"{host}:{taken.getsockname()[1]}"


class Cluster:
    """Nodes by id. None runs until `start`."""

    def __init__(self, directory, *options, size=3, peers=None):
        self.directory = directory
        self.options = options
        self.peers = peers or {number: free_address() for number in range(1, size + 1)}
        self.nodes = {}
        for number in self.peers:
            self.define(number)

    def define(self, number):
        self.peers.setdefault(number, free_address())
        listed = ",".join(f"{other}={address}" for other, address in self.peers.items())
        node = Server(self.directory / f"node{number}", "--node", number, "--cluster", listed, *self.options,
                      listen=free_address())
        node.number = number
        self.nodes[number] = node
        return node

    def start(self):
        for node in self.nodes.values():
            node.start()
        until(lambda: sorted(self.role(node) or "" for node in self.nodes.values())
              == ["follower"] * (len(self.nodes) - 1) + ["leader"], "the cluster to form")
        return self

    @property
    def addresses(self):
        return [node.listen for node in list(self.nodes.values())]

    @staticmethod
    def role(node):
        return (ask(node.address, "stats") or {}).get("role") if node.running else None

    def leader(self, other_than=None):
        return until(lambda: next((node for node in self.nodes.values()
                                   if node is not other_than and self.role(node) == "leader"), None), "a leader")

    def follower(self):
        return next(node for node in self.followers() if node.running)

    def call(self, method, *params):
        """Asks whichever node leads, again if it has lost its place."""
        for _ in range(10):
            try:
                with Client(self.leader().address) as client:
                    return client.call(method, *params)
            except RpcError as error:
                if error.code not in ("not_leader", "unknown_outcome"):
                    raise
        raise AssertionError("no leader lasts")

    def followers(self):
        leader = self.leader()
        return [node for node in self.nodes.values() if node is not leader]

    def slotdb(self, *arguments, **options):
        """Runs the `slotdb` command with every node's address."""
        return slotdb("--connect", ",".join(self.addresses), *arguments, **options)

    def roles(self):
        rows = json.loads(self.slotdb("--json", "cluster").stdout)
        return {row["node"]: (row["role"], row["votes"]) for row in rows}

    def await_health(self):
        """Waits until every node votes, is sound, and has all that the leader has."""
        until(lambda: all(row["votes"] and row.get("lag") == 0 and not row["damaged"] and not row["full"]
                          and row["role"] in ("leader", "follower") for row in self.call("cluster")), "health")

    def write(self, source, **variables):
        return self.call("txn", [["eval", source, variables]], {"key": os.urandom(8).hex()})[0]

    def stale_reader(self, node):
        """A client of that node, once it has all that the leader has now."""
        commit = self.call("stats")["commit"]
        until(lambda: (ask(node.address, "stats") or {}).get("commit", 0) >= commit, "a node to catch up")
        client = node.connect()
        client.call("stale", True)
        return client

    def assert_equal_contents(self, view):
        """Compares what each node gives for that source. Then stops them all, and compares their records."""
        self.await_health()
        views = [self.stale_reader(node).eval(view) for node in self.nodes.values()]
        assert all(other == views[0] for other in views)
        contents = []
        for node in self.nodes.values():
            node.stop()
        for node in self.nodes.values():
            contents.append([table_file.rows(node.data, tree) for tree in ("entities", "system")])
        assert contents[0][0]
        for tables in zip(*contents):
            assert all(table.keys() == tables[0].keys() for table in tables)
            for key in tables[0]:
                # A copy may keep changes beside a record, which the view has covered.
                assert len({table_file.record(table[key]) for table in tables} - {None}) <= 1, key

    def close(self):
        with contextlib.ExitStack() as stack:
            for node in self.nodes.values():
                stack.callback(node.close)
                if node.data.with_name(node.data.name + ".stderr").exists():
                    print(f"-- node {node.number}\n{node.log()}")


class Load:
    """Writers that append numbered marks under keys, and readers that must see every mark answered before."""

    SCHEMA = """
        marks := Map clone
        total := 0
        mark := method(writer, number, marks atIfAbsentPut(writer, list()) append(number); total = total + 1)
        steps := list()
        walking := true
        walk := method(n := 0; while(walking, steps append(n); n = n + 1; wait(0.01)); n)
        walker := Lobby spawn(walk)
    """

    def __init__(self, cluster, writers=4):
        self.cluster = cluster
        cluster.call("txn", [["exec", self.SCHEMA]], {"key": "schema"})
        self.answered = {f"w{number}": 0 for number in range(writers)}
        self.highest = 0  # the greatest total that any answer has shown
        self.reads = 0
        self.faults = []
        self._lock = threading.Lock()
        self._ending = threading.Event()
        self._threads = [threading.Thread(target=self._guard, args=(self._write, name), daemon=True)
                         for name in self.answered]
        self._threads += [threading.Thread(target=self._guard, args=(self._read, address), daemon=True)
                          for address in cluster.addresses]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        self.await_writes()
        return self

    def __exit__(self, *_):
        self._ending.set()
        for thread in self._threads:
            thread.join()

    def await_writes(self, count=20):
        """Waits until each writer has had more answers. One more than `count`, since one may have been on its way."""
        before = dict(self.answered)
        until(lambda: self.faults or all(self.answered[name] > had + count for name, had in before.items()), "writes")
        assert not self.faults

    def _guard(self, work, argument):
        try:
            work(argument)
        except Exception as fault:
            self.faults.append(fault)

    def _saw(self, total):
        with self._lock:
            self.highest = max(self.highest, total)

    def _write(self, name):
        deadline = time.monotonic() + PATIENCE_SECONDS
        is_in_doubt = False
        for turn in itertools.count():
            assert time.monotonic() < deadline
            addresses = self.cluster.addresses
            address = addresses[turn % len(addresses)]
            try:
                with Client(address, 0.5) as client:
                    while is_in_doubt or not self._ending.is_set():
                        number, is_in_doubt = self.answered[name], True
                        ops = [["send", None, "mark", [name, number]]]
                        self._saw(client.call("txn", ops, {"key": f"{name}/{number}"})[0])
                        self.answered[name], is_in_doubt = number + 1, False
                    return
            except RpcError as error:
                assert error.code in ("not_leader", "unknown_outcome"), error
            except OSError:
                pass
            time.sleep(0.01)

    def _read(self, address):
        """Stays with one node, so that it goes on asking a leader that was deposed."""
        while not self._ending.wait(0.01):
            with contextlib.suppress(OSError, RpcError), Client(address, 0.5) as client:
                while not self._ending.wait(0.002):
                    least = self.highest
                    total = client.call("get", None, "total")
                    assert total >= least, f"{address} gave the stale total {total} after {least}"
                    self._saw(total)
                    self.reads += 1

    def check(self):
        """After the load: each mark and each step of the task is there once, and the nodes are equal."""
        assert not self.faults and self.reads > 0
        assert self.cluster.call("get", None, "marks") == {
            name: list(range(count)) for name, count in self.answered.items()}
        before = self.cluster.call("eval", "steps size")
        until(lambda: self.cluster.call("eval", "steps size") > before, "the task to go on")
        self.cluster.write("walking = false")
        until(lambda: self.cluster.call("eval", "walker state") == "done", "the task to end")
        assert self.cluster.call("get", None, "steps") == list(range(self.cluster.call("eval", "walker result")))
        self.cluster.assert_equal_contents("list(marks, total, steps, walker state, Lobby slotNames sort)")


class Authority:
    """A certificate authority in a directory."""

    def __init__(self, directory, name="authority"):
        self.path = directory / f"{name}.pem"
        self._make(self.path)

    @staticmethod
    def _make(path, *options):
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", f"/CN={path.stem}",
                        "-out", path, "-keyout", path.with_suffix(".key"), *options], check=True, capture_output=True)

    def options(self, address, trusted=None):
        """The flags of a node whose certificate names the host of `address`."""
        host = address.rsplit(":", 1)[0]
        path = self.path.with_name(f"{self.path.stem}-{host}.pem")
        self._make(path, "-CA", self.path, "-CAkey", self.path.with_suffix(".key"), "-addext",
                   f"subjectAltName=IP:{host}", "-addext", "basicConstraints=CA:FALSE")
        return ["--peer-cert", str(path), "--peer-key", str(path.with_suffix(".key")), "--peer-ca",
                str((trusted or self).path)]
