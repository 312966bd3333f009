"""A server of one's own, for tests and scripts."""
import os
import shutil
import subprocess
import tempfile
import weakref
from collections.abc import Sequence
from typing import Any

from .aio import AsyncDatabase, connect_async
from .blocking import Database, connect
from .errors import ConnectionFailed


def _find_program() -> str:
    program = shutil.which(os.environ.get("SLOTDB_SERVER") or "slotdb-server")
    if program is None:
        raise FileNotFoundError("slotdb-server was not found; put it on PATH, or set SLOTDB_SERVER to its path")
    return program


def _end(process: subprocess.Popen[str], owner_pid: int) -> None:
    if os.getpid() == owner_pid:
        process.terminate()
        process.communicate()


class PrivateServer:
    """Runs `slotdb-server` on `directory`, or on a temporary one, until `close` or the end of this process.

    It listens on a socket that only this user can reach. `options` are further flags of the server. With
    `test_clock`, its time stands still until a client's `advance` moves it.
    """

    def __init__(self, directory: str | os.PathLike[str] | None = None, options: Sequence[str] = (), *,
                 test_clock: bool = False) -> None:
        if directory == "":
            raise ValueError("the directory's name is empty; pass None for a temporary one")
        program = _find_program()
        self._scratch = tempfile.TemporaryDirectory(prefix="slotdb-")
        self.directory = os.path.abspath(directory or os.path.join(self._scratch.name, "data"))
        self.address = f"unix:{self._scratch.name}/socket"
        self._command = [program, "--data", self.directory, "--listen", self.address, *options]
        if test_clock:
            self._command.append("--test-clock")
        self._log_path = os.path.join(self._scratch.name, "log")
        try:
            self._start()
        except BaseException:
            self._scratch.cleanup()
            raise

    def _start(self) -> None:
        with open(self._log_path, "wb") as log:
            self._process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                             stderr=log, text=True)
        self._stop = weakref.finalize(self, _end, self._process, os.getpid())
        assert self._process.stdout is not None
        if not self._process.stdout.readline().startswith("ready "):
            self._stop()
            with open(self._log_path, errors="replace") as messages:
                raise ConnectionFailed(f"slotdb-server did not start: {messages.read().strip()}")

    def connect(self, **options: Any) -> Database:
        database = connect(self.address, **options)
        weakref.finalize(database._session, id, self)  # keeps the server alive for as long as the client is
        return database

    def connect_async(self, **options: Any) -> AsyncDatabase:
        database = connect_async(self.address, **options)
        weakref.finalize(database._session, id, self)
        return database

    def restart(self, *, crash: bool = False) -> None:
        """Stops the server, with `crash` by SIGKILL, and starts it at the same address."""
        if crash:
            self._process.kill()
        self._stop()
        self._start()

    def close(self) -> None:
        self._stop()
        self._scratch.cleanup()

    def __enter__(self) -> "PrivateServer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
