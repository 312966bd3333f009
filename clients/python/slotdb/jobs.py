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
from .operations import R
from .session import LONG_POLL_SECONDS, Session, job_calls, target_of

_log = logging.getLogger("slotdb")

Run = Callable[[Coroutine[Any, Any, Any]], R]  # runs a coroutine as the blocking or the asyncio client does


class Job(Generic[R]):
    """An item taken from a Queue. Each method raises Conflict if the lease ran out and another worker has it."""

    def __init__(self, run: Run[R], session: Session, queue: Any, taken: dict[str, Any]) -> None:
        self.id = taken["id"]
        self.value = taken["value"]
        self.attempts: int = taken["attempts"]
        self.receipt = taken["receipt"]
        self._outcome: str | None = None
        self._run: Run[R] = run
        self._session = session
        self._queue = queue

    @property
    def settled(self) -> bool:
        """Whether the job was acknowledged or released. Inside `transact`, that happens at the commit."""
        return self._outcome is not None

    @property
    def acknowledged(self) -> bool:
        return self._outcome == "ack"

    def ack(self) -> R:
        return self._run(self._settle("ack"))

    def release(self) -> R:
        return self._run(self._settle("release"))

    def extend(self, lease: float) -> R:
        return self._run(self._send("extend", lease))

    async def _settle(self, name: str) -> Any:
        def record() -> None:
            self._outcome = self._outcome or name

        transaction = self._session.transaction
        if transaction is None and name == "release":
            record()  # even if the release fails, the job must not be acknowledged
        result = await self._send(name)
        if transaction is None:
            record()
        else:
            transaction.after_commit.append(record)
        return result

    async def _send(self, name: str, *args: Any) -> Any:
        return await self._session.perform(["send", target_of(self._queue), name, [self.receipt, *args]], Use.COPY)


class Worker(Generic[R]):
    def __init__(self, run: Run[R], session: Session, queue: Any, lease: float, renewer: Driver | None = None) -> None:
        self._renewer = renewer or session.exchange.driver
        self._run: Run[R] = run
        self._session = session
        self._queue = queue
        self._lease = lease

    async def take(self, wait: float) -> Job[R] | None:
        take = ["send", target_of(self._queue), "take", [self._lease, wait]]
        taken = await self._session.raw(take, Use.COPY, waits=wait)
        return None if taken is None else Job(self._run, self._session, self._queue, self._session.adopt(taken))

    async def work(self, handle: Callable[[Job[R]], Awaitable[object]], idle: float | None) -> int:
        self._session.require_no_scope("work()")
        done = 0
        while True:
            job = await self.take(LONG_POLL_SECONDS if idle is None else idle)
            if job is not None:
                await self._do(job, handle)
                done += job.acknowledged
            elif idle is not None:
                return done

    async def _do(self, job: Job[R], handle: Callable[[Job[R]], Awaitable[object]]) -> None:
        renewal = self._renewer.start(self._renew(job))
        try:
            await self._run_handler(job, handle)
        except NotRun:  # the handler would fail in the same way for every job
            if not job.settled:
                await job._settle("release")
            raise
        except Exception:
            _log.exception("job %s failed; it is delivered again when its lease ends", job.id)
            return
        finally:
            renewal.cancel()
        try:
            if not job.settled:
                await job._settle("ack")
        except Conflict:
            _log.warning("job %s was done after its lease had passed to another worker", job.id)

    async def _run_handler(self, job: Job[R], handle: Callable[[Job[R]], Awaitable[object]]) -> None:
        calls: set[Coroutine[Any, Any, Any]] = set()
        token = job_calls.set(calls)
        try:
            await handle(job)
        finally:
            job_calls.reset(token)
        if unstarted := list(calls):
            await self._session.exchange.driver.sleep(0)  # lets a call that was wrapped in a task start
        if any(inspect.getcoroutinestate(call) == inspect.CORO_CREATED for call in unstarted):
            raise NotRun("the handler made a call and never awaited it, so its job was not done")

    async def _renew(self, job: Job[R]) -> None:
        exchange = Exchange(LoopDriver(self._renewer.link), None)
        extend = ["send", target_of(self._queue), "extend", [job.receipt, self._lease]]
        try:
            while True:
                await asyncio.sleep(self._lease / 3)
                await exchange.result(exchange.txn([extend], Use.EFFECT.value))
        except Conflict:
            pass  # the job has been settled, or its acknowledgement will report the lost lease
        except Error as error:
            _log.warning("the lease of job %s could not be renewed: %s", job.id, error)
