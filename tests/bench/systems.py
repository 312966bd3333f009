"""What SlotDB and its peers have in common: a process on loopback, accounts in it, and a load to drive it with."""
import contextlib
import json
import os
import signal
import socket
import struct
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgpack

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SLOTDB_BUILD", ROOT / "build/release")).resolve()
PATIENCE_SECONDS = 300

# As in clients/cli/bench/load.h. MessagePack writes the last three as the bytes that they are made from.
FIRST_NUMBER = 10_000_000
KEY, OTHER, VALUE = "<<key_>>", "<<key2>>", "<<valu>>"
KEY_BINARY, VALUE_BINARY, ID_BINARY = struct.unpack(">III", b"<ky><vl><id>")

OPENING_BALANCE = 1_000_000


class BenchError(Exception):
    """A run that cannot be trusted or cannot go on."""


def require(condition: bool, message: str) -> None:
    if not condition:
        raise BenchError(message)


def output_of(*command: object) -> str:
    # Linux shares a busy CPU out by session, and each server has its own.
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, stdin=subprocess.DEVNULL,
                          start_new_session=True)
    require(done.returncode == 0, f"{command[0]} failed: {done.stderr or done.stdout}")
    return done.stdout.strip()


def packed(*values: object) -> bytes:
    return b"".join(map(msgpack.packb, values))


def messages_from(stream: socket.socket) -> Iterator[Any]:
    unpacker = msgpack.Unpacker(strict_map_key=False)
    while data := stream.recv(1 << 16):
        unpacker.feed(data)
        yield from unpacker
    raise BenchError("a server closed its connection")


def spans(start: int, end: int, size: int) -> Iterator[tuple[int, int]]:
    """The first and the last number of each batch of the accounts from `start` up to `end`."""
    for first in range(start, end, size):
        yield FIRST_NUMBER + first, FIRST_NUMBER + min(first + size, end) - 1


@dataclass(frozen=True)
class Work:
    kind: str  # read, write, transfer, lookup or top10
    clients: int
    depth: int
    keys: int | None = None  # None: all of them

    def __str__(self) -> str:
        name = {"write": "Durable write", "lookup": "Indexed lookup", "top10": "Top 10 of a range"}
        return name.get(self.kind, self.kind.title()) + (", one hot key" if self.keys == 1 else "")

    @property
    def shape(self) -> str:
        return f"{self.clients} × {self.depth}"


@dataclass(frozen=True)
class Figures:
    requests: int
    per_second: float
    p99_ms: float
    worst_ms: float
    cpu_us: float  # the server's, for one request


class Process(ABC):
    """A server. While it is not being measured it is stopped, so that its background work is done in its own time."""

    name: str
    protocol: str
    user: str | None = None  # to run as

    def __init__(self, parent: Path) -> None:
        self.directory = parent / self.protocol
        self.directory.mkdir()
        self.log = parent / f"{self.protocol}.log"
        self.environment: dict[str, str] = {}
        self.process: subprocess.Popen[bytes] | None = None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def command(self) -> Sequence[object]: ...

    @abstractmethod
    def ping(self) -> None:
        """Raises until the server is ready."""

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE_SECONDS)

    def spawn(self) -> None:
        as_user = ["--reuid", self.user, "--regid", self.user, "--init-groups"] if self.user else []
        command = ["setpriv", *as_user, "--pdeathsig", "KILL", *map(str, self.command())]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.directory, env={**os.environ, **self.environment},
                                            stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)

    def start(self, probe: Callable[[], None] | None = None) -> None:
        """Waits until the probe, by default `ping`, no longer raises."""
        self.spawn()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.process and self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError, BenchError):
                (probe or self.ping)()
                return
            time.sleep(0.005)
        raise BenchError(f"{self.name} did not start:\n{self.log.read_text(errors='replace')[-2000:]}")

    def pids(self) -> list[int]:
        found = [self.process.pid] if self.process and self.process.poll() is None else []
        for pid in found:
            with contextlib.suppress(OSError):
                found += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
        return found

    def send_signal(self, number: int) -> list[int]:
        # The parent is stopped first, or it could start a child that the list has missed.
        if self.process:
            self.process.send_signal(signal.SIGSTOP)
        pids = self.pids()
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        return pids

    def kill(self) -> None:
        pids = self.send_signal(signal.SIGKILL)
        if self.process:
            self.process.wait()
        deadline = time.monotonic() + 10
        while any(Path(f"/proc/{pid}").exists() for pid in pids) and time.monotonic() < deadline:
            time.sleep(0.005)

    @contextlib.contextmanager
    def awake(self) -> Iterator[None]:
        self.send_signal(signal.SIGCONT)
        try:
            yield
        finally:
            self.send_signal(signal.SIGSTOP)

    def cpu_seconds(self) -> float:
        """Of all its threads and processes, the ended ones too."""
        ticks = 0
        for pid in self.pids():
            with contextlib.suppress(OSError):
                ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
        return ticks / os.sysconf("SC_CLK_TCK")

    def anonymous_bytes(self) -> int:
        """Of the main process."""
        return 1024 * int(Path(f"/proc/{self.pids()[0]}/status").read_text().partition("RssAnon:")[2].split()[0])


class System(Process):
    """A server that holds accounts."""

    def __init__(self, parent: Path) -> None:
        super().__init__(parent)
        self.size = 0
        self.requests = 0

    @abstractmethod
    def add_accounts(self, count: int) -> None:
        """Makes accounts up to this count, and leaves no work pending."""

    @abstractmethod
    def audit(self) -> Sequence[int]:
        """The sum of the balances, and how many accounts have another balance or more visits than at first."""

    @abstractmethod
    def template(self, kind: str) -> bytes: ...

    def greeting(self, kind: str) -> bytes:
        return b""

    def read_once(self) -> None:
        self.connect().close()
        self.drive(Work("read", 1, 1), 0)

    def drive(self, work: Work, seconds: float) -> Figures:
        before = self.cpu_seconds()
        report = json.loads(output_of(
            BUILD / "tests/bench/driver", self.protocol, f"127.0.0.1:{self.port}", work.clients, work.depth,
            work.keys or self.size, self.requests, seconds, self.template(work.kind).hex(),
            self.greeting(work.kind).hex()))
        self.requests += report["requests"]
        return Figures(**report, cpu_us=(self.cpu_seconds() - before) * 1e6 / report["requests"])

    def measure(self, work: Work, seconds: float) -> Figures:
        with self.awake():
            return self.drive(work, seconds)

    def check_accounts(self, *done: str) -> None:
        """`done` names the kinds of work that must have left their mark."""
        with self.awake():
            money, moved, visited = self.audit()
        require(money == self.size * OPENING_BALANCE, f"{self.name} made or lost money: it holds {money}")
        require(moved > 0 or "transfer" not in done, f"{self.name}'s transfers changed nothing")
        require(visited > 0 or "write" not in done, f"{self.name}'s writes changed nothing")
