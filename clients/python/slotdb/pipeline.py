"""Many requests in one round trip."""
from types import TracebackType
from typing import Any

from .driver import run_now
from .errors import Error, TransactionError
from .exchange import Op, Use, writes
from .link import Call
from .operations import Operations
from .scopes import Scope, current_scope, follow_threads
from .session import Session, target_of
from .thread_driver import ThreadDriver
from .wire import Remote, ResultOf, adopt


class Reply(Remote):
    """The result of a request in a pipeline, once that has been sent."""

    def __init__(self, op: Op, use: Use, stand_in: ResultOf | None) -> None:
        self._op = op
        self._use = use
        self._stand_in = stand_in  # in an atomic pipeline

    _value: tuple[Any] | None = None
    error: Error | None = None

    @property
    def value(self) -> Any:
        if self.error is not None:
            raise self.error
        if self._value is None:
            raise RuntimeError("the pipeline has not been sent; that happens at the end of its `with` block")
        return self._value[0]

    def _settle(self, session: Session, call: Call, position: int) -> None:
        self.error = call.error
        if call.error is None:
            self._value = (adopt(call.value[position], session.proxy),)

    def _as_target(self) -> Any:
        if self._value is None and self.error is None and self._stand_in is not None:
            return self._stand_in
        return target_of(self.value)

    def __bool__(self) -> bool:
        raise TypeError("a reply is neither true nor false; test its `value`, after the pipeline's block")


class Pipeline(Operations[Reply]):
    """Collects requests and sends them when its `with` block ends, which raises the first error among them."""

    def __init__(self, session: Session, atomic: bool, key: str | None) -> None:
        if key is not None and not atomic:
            raise TypeError("only an atomic pipeline can have a key")
        self._session = session
        self._atomic = atomic
        self._key = key
        self._replies: list[Reply] | None = None  # while the block runs
        self._calls: list[Call] = []  # one for each reply, unless the pipeline is atomic
        self._scope: Scope | None = None  # of an atomic one

    def _perform(self, op: Op, use: Use, key: str | None = None) -> Reply:
        session = self._session
        if (scope := current_scope(session)) is not None:
            session.require_no_transaction("a pipeline")
        if self._replies is None:
            raise TransactionError("a pipeline takes calls only inside its `with` block; this one would never be sent")
        if self._scope is None:
            if scope is not None:
                session.admit_write()
            self._calls.append(session.exchange.txn([op], use.options, key))
            reply = Reply(op, use, None)
        elif key is not None:
            raise TypeError("give the key to the atomic pipeline, not to one of its requests")
        else:
            self._scope.join()
            reply = Reply(session.exchange.snapshot(op, self._scope), use, ResultOf(len(self._replies), self._scope))
        self._replies.append(reply)
        return reply

    def _open(self) -> None:
        self._session.require_no_scope("a pipeline")
        if self._replies is not None:
            raise TransactionError("this pipeline is open already")
        self._replies = []
        if self._atomic:
            follow_threads()
            self._scope = Scope()
            self._scope.in_pipeline = True
            self._scope.enter(self._session)

    async def _close(self, has_raised: bool) -> None:
        replies, calls, self._replies, self._calls = self._replies, self._calls, None, []
        if self._scope is not None:
            self._scope.leave(self._session)
            if not has_raised:
                self._scope.require_finished()
        if replies and not has_raised:
            await (self._send_as_one(replies) if self._atomic else self._send_each(replies, calls))
            for reply in replies:
                if reply.error is not None:
                    raise reply.error

    async def _send_each(self, replies: list[Reply], calls: list[Call]) -> None:
        session = self._session
        for reply in replies:
            if reply._op[0] == "send":
                await session.vet([reply._op])
        await session.exchange.driver.exchange(calls)
        for reply, call in zip(replies, calls):
            reply._settle(session, call, 0)

    async def _send_as_one(self, replies: list[Reply]) -> None:
        session, ops = self._session, [reply._op for reply in replies]
        await session.vet(ops)
        options: dict[str, Any] = {"results": [n for n, reply in enumerate(replies) if reply._use is not Use.EFFECT]}
        if any(reply._use is Use.READ for reply in replies):
            if any(writes(reply._op) and reply._use is not Use.READ for reply in replies):
                raise TypeError("an atomic pipeline with a `readonly` call is read-only as a whole, "
                                "but this one also has calls that may write")
            options["readonly"] = True
        call = session.exchange.txn(ops, options, self._key)
        await session.exchange.driver.exchange([call])
        for position, reply in enumerate(replies):
            reply._settle(session, call, position)

    def __enter__(self) -> "Pipeline":
        if not isinstance(self._session.exchange.driver, ThreadDriver):
            raise TypeError("a pipeline of the asyncio client needs `async with`")
        self._open()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None,
                 traceback: TracebackType | None) -> None:
        run_now(self._close(kind is not None))

    async def __aenter__(self) -> "Pipeline":
        self._open()
        return self

    async def __aexit__(self, kind: type[BaseException] | None, error: BaseException | None,
                        traceback: TracebackType | None) -> None:
        await self._close(kind is not None)
