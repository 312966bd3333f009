"""Jobs of a Queue, and the loop of a worker."""
import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Generic

from .drivers import Driver, LoopDriver
from .errors import Conflict, Error
from .exchange import Exchange, Use
from .functions import NotRun
from .operations import Operations, R
from .session import LONG_POLL_SECONDS, Session, job_calls, target_of

_log = logging.getLogger("slotdb")


class Job(Generic[R]):
    """An item taken from a Queue. Each method raises Conflict if the lease ran out and another worker has it."""

    def __init__(self, client: Operations[R], queue: Any, taken: dict[str, Any]) -> None:
        self.id = taken["id"]
        self.value = taken["value"]
        self.attempts: int = taken["attempts"]
        self.receipt = taken["receipt"]
        self.settled = False
        self._client = client
        self._queue = queue

    def ack(self) -> R:
        self.settled = True
        return self._client.send(self._queue, "ack", self.receipt)

    def release(self) -> R:
        self.settled = True
        return self._client.send(self._queue, "release", self.receipt)

    def extend(self, lease: float) -> R:
        return self._client.send(self._queue, "extend", self.receipt, lease)


class Worker(Generic[R]):
    def __init__(self, client: Operations[R], session: Session, queue: Any, lease: float,
                 renewer: Driver | None = None) -> None:
        self._renewer = renewer or session.exchange.driver
        self._client = client
        self._session = session
        self._queue = queue
        self._lease = lease

    async def take(self, wait: float) -> Job[R] | None:
        taken = await self._send("take", self._lease, wait, use=Use.COPY, waits=wait)
        return None if taken is None else Job(self._client, self._queue, self._session.adopt(taken))

    async def work(self, handle: Callable[[Job[R]], Awaitable[object]], idle: float | None) -> int:
        self._session.require_no_scope("work()")
        done = 0
        while True:
            job = await self.take(LONG_POLL_SECONDS if idle is None else idle)
            if job is not None:
                done += await self._do(job, handle)
            elif idle is not None:
                return done

    async def _do(self, job: Job[R], handle: Callable[[Job[R]], Awaitable[object]]) -> bool:
        renewal = self._renewer.start(self._renew(job))
        try:
            await self._run_handler(job, handle)
        except NotRun:  # no later job would fare better
            if not job.settled:
                job.settled = True
                await self._send("release", job.receipt)
            raise
        except Exception:
            _log.exception("job %s failed; it is delivered again when its lease ends", job.id)
            return False
        finally:
            renewal.cancel()
        try:
            if not job.settled:
                await self._send("ack", job.receipt)
        except Conflict:
            _log.warning("job %s was done after its lease had passed to another worker", job.id)
            return False
        return True

    async def _run_handler(self, job: Job[R], handle: Callable[[Job[R]], Awaitable[object]]) -> None:
        calls: set[Coroutine[Any, Any, Any]] = set()
        token = job_calls.set(calls)
        try:
            await handle(job)
        finally:
            job_calls.reset(token)
        if unstarted := list(calls):
            await self._session.exchange.driver.sleep(0)  # a call that was made a task starts now
        if any(inspect.getcoroutinestate(call) == inspect.CORO_CREATED for call in unstarted):
            raise NotRun("the handler made a call and never awaited it, so its job was not done")

    async def _send(self, name: str, *args: Any, use: Use = Use.EFFECT, waits: float = 0) -> Any:
        return await self._session.raw(["send", target_of(self._queue), name, args], use, waits=waits)

    async def _renew(self, job: Job[R]) -> None:
        exchange = Exchange(LoopDriver(self._renewer.link), None)
        extend = ["send", target_of(self._queue), "extend", [job.receipt, self._lease]]
        try:
            while True:
                await asyncio.sleep(self._lease / 3)
                await exchange.result(exchange.txn([extend], Use.EFFECT.value))
        except Error as error:
            if not job.settled:
                _log.warning("the lease of job %s could not be renewed: %s", job.id, error)
