"""Runs the real programs for black-box tests: a server, the `slotdb` command, and a bare protocol client."""
import functools
import os
import re
import select
import signal
import socket
import subprocess
import time
from pathlib import Path

import msgpack

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("SLOTDB_BUILD", ROOT / "build/release")).resolve()
SERVER = BUILD / "server/slotdb-server"
SLOTDB = BUILD / "clients/cli/slotdb"
PATIENCE_SECONDS = 60  # only a hang should ever reach it

_SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|: runtime error: ")


def environment(**extra):
    """The environment of a program under test: none of the user's own SlotDB settings, and strict sanitizers."""
    personal = {"SLOTDB_ADDRESS", "SLOTDB_USER", "SLOTDB_PASSWORD", "SLOTDB_TOKEN", "SLOTDB_SERVER", "NO_COLOR"}
    inherited = {name: value for name, value in os.environ.items() if name not in personal}
    fixed = {"UBSAN_OPTIONS": "print_stacktrace=1:halt_on_error=1", "LC_ALL": "C.UTF-8", "SLOTDB_HISTORY": "",
             "TSAN_OPTIONS": f"suppressions={ROOT}/tests/tsan-suppressions.txt"}
    return {**inherited, **fixed, **{name: str(value) for name, value in extra.items()}}


def assert_no_sanitizer_report(text):
    assert not _SANITIZER_REPORT.search(text), text


@functools.cache
def is_thread_sanitized():
    return b"__tsan_init" in SERVER.read_bytes()


def wait_until(condition):
    """Polls for an event that nothing announces."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)


def ref(object_id):
    """The wire form of a reference."""
    return msgpack.ExtType(1, object_id.to_bytes(8, "big"))


def ref_id(reference):
    assert reference.code == 1
    return int.from_bytes(reference.data, "big")


def result_of(index):
    """The wire form of the result of an earlier op of a `txn`."""
    return msgpack.ExtType(2, index.to_bytes(4, "big"))


class RpcError(Exception):
    """An error reply. `error` is the whole map."""

    def __init__(self, error):
        super().__init__(f"{error['code']}: {error['message']}")
        self.error = error
        self.code = error["code"]
        self.message = error["message"]


class Client:
    """MessagePack-RPC and nothing more. A closed connection raises ConnectionError."""

    def __init__(self, address, timeout=PATIENCE_SECONDS):
        if address.startswith("unix:"):
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.settimeout(timeout)
            self.socket.connect(address[len("unix:"):])
        else:
            host, port = address.rsplit(":", 1)
            self.socket = socket.create_connection((host.strip("[]"), int(port)), timeout)
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.notifications = []  # (method, params), oldest first
        self._unpacker = msgpack.Unpacker(strict_map_key=False, max_buffer_size=1 << 30)
        self._replies = {}
        self._last_id = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()

    def start(self, method, *params):
        """Sends a request without waiting, and gives its id for `finish`."""
        self._last_id += 1
        self.socket.sendall(msgpack.packb([0, self._last_id, method, params]))
        return self._last_id

    def finish(self, request_id):
        while request_id not in self._replies:
            self._take_message()
        error, result = self._replies.pop(request_id)
        if error is not None:
            raise RpcError(error)
        return result

    def call(self, method, *params):
        return self.finish(self.start(method, *params))

    def fails(self, method, *params):
        """Gives the RpcError of a request that must fail."""
        try:
            result = self.call(method, *params)
        except RpcError as error:
            return error
        raise AssertionError(f"{method} succeeded with {result!r}")

    def exec(self, source):
        return self.call("exec", source)

    def eval(self, source, **variables):
        return self.call("eval", source, variables)

    def notification(self):
        """Waits for the next notification: (method, params)."""
        while not self.notifications:
            self._take_message()
        return self.notifications.pop(0)

    def receive(self):
        """The next message as it is, for tests that write to `socket` themselves."""
        while True:
            for message in self._unpacker:
                return message
            data = self.socket.recv(1 << 18)
            if not data:
                raise ConnectionError("the server closed the connection")
            self._unpacker.feed(data)

    def _take_message(self):
        message = self.receive()
        if message[0] == 1:
            self._replies[message[1]] = message[2:]
        else:
            self.notifications.append((message[1], message[2]))


class Server:
    """A slotdb-server on the directory `data`. `address` changes at each start, unless `listen` is fixed."""

    def __init__(self, data, *options, listen="127.0.0.1:0", env=None, wrapper=()):
        self.data = Path(data)
        self.options = [str(option) for option in options]
        self.listen = listen
        self.env = env or {}
        self.wrapper = list(wrapper)  # a command that execs the server, such as prlimit
        self.process = None
        self.address = None
        self._log_path = self.data.with_name(self.data.name + ".stderr")
        self._clients = []

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def log(self):
        """All that the server has written to standard error, over every start."""
        return self._log_path.read_text(errors="replace")

    def spawn(self):
        """Starts the process without waiting for it to be ready."""
        assert not self.running
        command = [*self.wrapper, SERVER, "--data", self.data, "--listen", self.listen]
        if is_thread_sanitized() and "--budget-ms" not in self.options:
            command += ["--budget-ms", "60000"]  # scripts run many times slower
        command += self.options
        with self._log_path.open("ab") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log,
                                            env=environment(**self.env))

    def start(self):
        self.spawn()
        readable, _, _ = select.select([self.process.stdout], [], [], PATIENCE_SECONDS)
        line = self.process.stdout.readline().decode() if readable else ""
        if not line.startswith("ready "):
            self.kill()
            raise AssertionError(f"the server did not start: {line!r}\n{self.log()}")
        self.address = line[len("ready "):].strip()
        return self

    def start_fails(self):
        """Gives the message of a server that must refuse to start."""
        before = len(self.log()) if self._log_path.exists() else 0
        self.spawn()
        assert self.wait() > 0, self.log()
        return self.log()[before:]

    def wait(self):
        """Waits for the process to end, and gives its exit status."""
        try:
            status = self.process.wait(PATIENCE_SECONDS)
        finally:
            self.process.kill()
            self.process.stdout.close()
            self.process = None
        assert_no_sanitizer_report(self.log())
        return status

    def kill(self):
        self.process.kill()
        self.wait()

    def stop(self, signal_number=signal.SIGTERM):
        self.process.send_signal(signal_number)
        status = self.wait()
        assert status == 0, f"the server exited with {status}\n{self.log()}"

    def restart(self, kill=False):
        """Stops the server, or with `kill` crashes it, starts it again and gives a new client."""
        if kill:
            self.kill()
        else:
            self.stop()
        return self.start().connect()

    def connect(self, **options):
        self._clients.append(Client(self.address, **options))
        return self._clients[-1]

    def slotdb(self, *arguments, **options):
        """Runs the `slotdb` command against this server."""
        return slotdb("--connect", self.address, *arguments, **options)

    def close(self):
        """Ends a test's use of the server. Fails if it died unnoticed or does not stop cleanly."""
        for client in self._clients:
            client.close()
        if self.process is not None:
            self.stop()


def slotdb(*arguments, input="", check=True, env=None, cwd=None, timeout=PATIENCE_SECONDS):
    """Runs the `slotdb` command. `check` demands success; `check=False` leaves `returncode` to the caller.

    `stdout` is text, or bytes if `input` is bytes. `stderr` is always text.
    """
    binary = isinstance(input, bytes)
    done = subprocess.run([SLOTDB, *map(str, arguments)], input=input if binary else input.encode(), cwd=cwd,
                          capture_output=True, env=environment(**(env or {})), timeout=timeout)
    done.stderr = done.stderr.decode(errors="replace")
    if not binary:
        done.stdout = done.stdout.decode()
    assert_no_sanitizer_report(done.stderr)
    assert done.returncode == 0 if check else done.returncode >= 0, f"exit status {done.returncode}: {done.stderr}"
    return done
