"""Requests with raw values: which are safe to send again, and how an op travels."""
import os
import time
import weakref
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from datetime import datetime
from typing import Any, ClassVar

from .channel import request_body
from .driver import Driver
from .link import Call, Link
from .wire import Remote, ResultOf, pack, pack_list, snapshot

Op = Sequence[Any]

_READING_OPS = frozenset({"get", "query", "inspect", "complete"})
_WRITING_OPS = frozenset({"set", "remove", "new", "upsert", "send", "eval", "exec"})
_WRITING_WITHOUT_KEY = frozenset({"user", "task", "cluster", "revert"})

# The `budgetMs` of the running code's requests, by connection.
budgets: ContextVar[Mapping[object, int]] = ContextVar("slotdb.budget", default={})


class Use:
    """What the caller wants of an op, as the options of the `txn` that carries it."""

    LIVE: ClassVar["Use"]
    COPY: ClassVar["Use"]
    READ: ClassVar["Use"]
    EFFECT: ClassVar["Use"]

    def __init__(self, **options: Any) -> None:
        self.options = options


Use.LIVE = Use(refs=True, kinds=True, queries=True)  # its result, with collections as references
Use.COPY = Use(queries=True)  # its result, with collections copied
Use.READ = Use(readonly=True, queries=True)  # as COPY, and the op may not write
Use.EFFECT = Use(results=[])


def _new_key() -> str:
    """The time comes first, so that the server adds each key beside the last ones, and not all over its table."""
    return f"{int(time.time()):x}{os.urandom(10).hex()}"


def reads(op: Op) -> bool:
    return op[0] in _READING_OPS


def writes(op: Op) -> bool:
    return op[0] in _WRITING_OPS


class Moment:
    """A commit or a time at which to read. If it is a snapshot, that is released when the Moment is dropped."""

    def __init__(self, when: int | datetime) -> None:
        self.when = when
        self._hold: weakref.finalize | None = None

    def release(self) -> None:
        if self._hold is not None:
            self._hold()


class Derived(Remote):
    """A Query that could not be stored, as in a past moment. So each request that uses it makes it again."""

    __slots__ = ("op",)

    def __init__(self, op: Op) -> None:
        self.op = op

    def _as_target(self) -> "Derived":
        return self

    def _as_value(self) -> Any:
        raise TypeError(
            "a Query of a past moment, or of the role read, is not stored, so it cannot be passed as a value")


def with_origins(op: Op) -> list[Op]:
    """The op, after those that make its target if that is Derived."""
    target = op[1] if len(op) > 1 else None
    path = target if isinstance(target, list) and target else [target]
    if not isinstance(path[0], Derived):
        return [op]
    method, holder, *params = path[0].op
    if method == "get":  # a step of the path, since the role `call` may have no other op beside a `send`
        steps = holder if isinstance(holder, list) else [] if holder is None else [holder]
        return with_origins([op[0], [*steps, params[0], *path[1:]], *op[2:]])
    before = with_origins(path[0].op)
    return [*before, [op[0], [ResultOf(len(before) - 1), *path[1:]], *op[2:]]]


class Exchange:
    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.moment: Moment | None = None  # None for the present
        self.home = driver.home
        self._present: Exchange | None = None  # whose connection closes when it is dropped

    def at(self, moment: Moment) -> "Exchange":
        past = Exchange(self.driver)
        past.moment, past._present = moment, self
        return past

    async def hold(self) -> Moment:
        """Takes a snapshot."""
        call = self.call("snapshot")
        moment = Moment(await self.result(call))
        moment._hold = weakref.finalize(moment, self.driver.soon, Link.release, call)
        moment._hold.atexit = False
        return moment

    def _completed(self, options: dict[str, Any]) -> dict[str, Any]:
        if (budget_ms := budgets.get().get(self.driver)) is not None:
            options = {"budgetMs": budget_ms, **options}
        return options if self.moment is None else {**options, "asOf": self.moment.when, "readonly": True}

    def has_options(self) -> bool:
        return bool(self._completed({}))

    def snapshot(self, op: Op, owner: object = None) -> Any:
        """A copy of an op in wire form, for the transaction or pipeline `owner` to send later."""
        return snapshot(op, self.home, owner)

    def call(self, method: str, *params: Any, waits: float = 0) -> Call:
        return Call(request_body(method, params, self.home), method in _WRITING_WITHOUT_KEY, None, waits)

    def txn(self, ops: Sequence[Op], options: dict[str, Any], key: str | None = None, waits: float = 0) -> Call:
        if self.moment is not None or budgets.get():
            options = self._completed(options)
        changes = False
        for op in ops:
            if op[0] in _WRITING_OPS:
                changes = not (options.get("dryRun") or options.get("readonly") or options.get("asOf") is not None)
                break
        if changes and key is None:
            key = _new_key()
        if key is not None:
            options = {**options, "key": key}
        return Call(request_body("txn", (ops, options), self.home), changes, key, waits)

    def dry_run(self, packed_ops: Sequence[bytes], use: Use, **more: int) -> Call:
        """A `txn` that stores nothing, for the result of its last op."""
        options = {**use.options, "readonly": False, "dryRun": True, "results": [len(packed_ops) - 1], **more}
        body = pack("txn") + pack_list([pack_list(packed_ops), pack(self._completed(options))])
        return Call(body)

    async def result(self, call: Call) -> Any:
        await self.driver.exchange([call])
        return call.result()
