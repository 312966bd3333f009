"""Requests with raw values: which are safe to send again, and how an op travels."""
import enum
import secrets
from collections.abc import Sequence
from typing import Any

from .channel import request_body
from .drivers import Driver
from .link import Call
from .wire import pack, pack_list, snapshot

Op = Sequence[Any]

_READING_OPS = frozenset({"get", "query", "inspect", "complete"})
_WRITING_OPS = frozenset({"set", "remove", "new", "send", "eval", "exec"})
_WRITING_WITHOUT_KEY = frozenset({"user", "task", "cluster"})


class Use(enum.Enum):
    """What the caller wants of an op, as the options of the `txn` that carries it."""

    LIVE = {"refs": True, "kinds": True}  # its result, with collections as references
    COPY: dict[str, Any] = {}  # its result, with collections copied
    READ = {"readonly": True}  # as COPY, and the op may not write
    EFFECT: dict[str, Any] = {"results": []}


def reads(op: Op) -> bool:
    return op[0] in _READING_OPS


def writes(op: Op) -> bool:
    return op[0] in _WRITING_OPS


class Exchange:
    def __init__(self, driver: Driver, timeout: float | None) -> None:
        self.driver = driver
        self.home = driver.link.home
        self._timeout = timeout

    def snapshot(self, op: Op, owner: object = None) -> Any:
        """A copy of an op in wire form, for the transaction or pipeline `owner` to send later."""
        return snapshot(op, self.home, owner)

    def call(self, method: str, *params: Any, waits: float = 0) -> Call:
        """`waits` is how long the server was asked to hold the request. That time is added to the timeout."""
        timeout = None if self._timeout is None else self._timeout + waits
        return Call(request_body(method, *params, home=self.home), self.driver.new_outcome(),
                    method in _WRITING_WITHOUT_KEY, timeout=timeout)

    def txn(self, ops: Sequence[Op], options: dict[str, Any], key: str | None = None, waits: float = 0) -> Call:
        changes = any(map(writes, ops)) and not options.get("dryRun") and not options.get("readonly")
        if changes and key is None:
            key = secrets.token_urlsafe(16)
        call = self.call("txn", ops, options if key is None else {**options, "key": key}, waits=waits)
        call.writes, call.key = changes, key
        return call

    def dry_run(self, packed_ops: Sequence[bytes], use: Use) -> Call:
        """A `txn` that stores nothing, for the result of its last op."""
        options = {**use.value, "readonly": False, "dryRun": True, "results": [len(packed_ops) - 1]}
        body = pack("txn") + pack_list([pack_list(packed_ops), pack(options)])
        return Call(body, self.driver.new_outcome(), False, timeout=self._timeout)

    async def result(self, call: Call) -> Any:
        await self.driver.exchange([call])
        return call.outcome.result()
