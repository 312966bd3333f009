"""Many requests in one round trip."""
from types import TracebackType
from typing import Any, NamedTuple

from .drivers import ThreadDriver, run_now
from .errors import Error, TransactionError
from .exchange import Op, Use, writes
from .link import Call
from .operations import Operations
from .scopes import Scope, follow_threads
from .session import Session, target_of
from .wire import Remote, ResultOf


class Reply(Remote):
    """The result of a request in a pipeline, once that has been sent."""

    def __init__(self, stand_in: ResultOf | None) -> None:
        self._stand_in = stand_in  # in an atomic pipeline
        self._value: tuple[Any] | None = None
        self.error: Error | None = None

    @property
    def value(self) -> Any:
        if self.error is not None:
            raise self.error
        if self._value is None:
            raise RuntimeError("the pipeline has not been sent; that happens at the end of its `with` block")
        return self._value[0]

    def _as_target(self) -> Any:
        if self._value is None and self.error is None and self._stand_in is not None:
            return self._stand_in
        return target_of(self.value)

    def __bool__(self) -> bool:
        raise TypeError("a reply is neither true nor false; test its `value`, after the pipeline's block")


class _Request(NamedTuple):
    op: Op
    use: Use
    call: Call | None  # unless the pipeline is atomic
    reply: Reply


class Pipeline(Operations[Reply]):
    """Collects requests and sends them when its `with` block ends, which raises the first error among them."""

    def __init__(self, session: Session, atomic: bool, key: str | None) -> None:
        if key is not None and not atomic:
            raise TypeError("only an atomic pipeline can have a key")
        self._session = session
        self._atomic = atomic
        self._key = key
        self._requests: list[_Request] | None = None  # while the block runs
        self._scope: Scope | None = None  # of an atomic one

    def _perform(self, op: Op, use: Use, key: str | None = None) -> Reply:
        self._session.require_no_transaction("a pipeline")
        if self._requests is None:
            raise TransactionError("a pipeline takes calls only inside its `with` block; this one would never be sent")
        exchange, call, stand_in = self._session.exchange, None, None
        if self._scope is None:
            self._session.admit_write()
            call = exchange.txn([op], use.value, key)
        elif key is not None:
            raise TypeError("give the key to the atomic pipeline, not to one of its requests")
        else:
            self._scope.join()
            op, stand_in = exchange.snapshot(op, self._scope), ResultOf(len(self._requests), self._scope)
        reply = Reply(stand_in)
        self._requests.append(_Request(op, use, call, reply))
        return reply

    def _open(self) -> None:
        self._session.require_no_scope("a pipeline")
        if self._requests is not None:
            raise TransactionError("this pipeline is open already")
        self._requests = []
        if self._atomic:
            follow_threads()
            self._scope = Scope()
            self._scope.in_pipeline = True
            self._scope.enter(self._session)

    async def _close(self, has_raised: bool) -> None:
        requests, self._requests = self._requests, None
        if self._scope is not None:
            self._scope.leave(self._session)
            if not has_raised:
                self._scope.require_finished()
        if requests and not has_raised:
            await self._send(requests)

    def _atomic_options(self, requests: list[_Request]) -> dict[str, Any]:
        options: dict[str, Any] = {"results": [n for n, each in enumerate(requests) if each.use is not Use.EFFECT]}
        if any(each.use is Use.READ for each in requests):
            if any(writes(each.op) and each.use is not Use.READ for each in requests):
                raise TypeError("an atomic pipeline with a `readonly` call is read-only as a whole, "
                                "but this one also has calls that may write")
            options["readonly"] = True
        return options

    async def _send(self, requests: list[_Request]) -> None:
        session, exchange = self._session, self._session.exchange
        if self._atomic:
            ops = [each.op for each in requests]
            await session.vet(ops)
            calls = [exchange.txn(ops, self._atomic_options(requests), self._key)]
        else:
            for each in requests:
                await session.vet([each.op])
            calls = [each.call for each in requests if each.call is not None]
        await exchange.driver.exchange(calls)
        for index, each in enumerate(requests):
            call, position = (calls[0], index) if self._atomic else (calls[index], 0)
            try:
                each.reply._value = (session.adopt(call.outcome.result()[position]),)
            except Error as error:
                each.reply.error = error
        for each in requests:
            if each.reply.error is not None:
                raise each.reply.error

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
