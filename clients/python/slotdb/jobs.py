"""Jobs of a Queue, and the loop of a worker."""
import asyncio
import contextlib
import contextvars
import inspect
import logging
import threading
import time
import traceback
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any, Generic

from .driver import Driver, run_now
from .errors import Conflict, Denied, Error
from .event import Event
from .exchange import Exchange, Use
from .functions import NotRun
from .link import Call, Link
from .operations import R
from .session import LONG_POLL_SECONDS, Session, job_calls, target_of
from .termination import on_sigterm

_log = logging.getLogger("slotdb")
_ERROR_BYTES = 2000

Run = Callable[[Coroutine[Any, Any, Any]], R]  # runs a coroutine as the blocking or the asyncio client does


def _error_text(error: object) -> str:
    lines = traceback.format_exception_only(type(error), error) if isinstance(error, BaseException) else [str(error)]
    text = "".join(lines).strip()
    return text.encode(errors="backslashreplace")[:_ERROR_BYTES].decode(errors="ignore")


class Job(Generic[R]):
    """An item taken from a Queue. Each method raises Conflict if the lease ran out and another worker has it."""

    def __init__(self, run: Run[R], session: Session, queue: Any, taken: dict[str, Any]) -> None:
        self.id = taken["id"]
        self.value = taken["value"]
        self.attempts: int = taken["attempts"]
        self.error: str | None = taken.get("error")  # of its last failed attempt
        self.receipt = taken["receipt"]
        self._outcome: str | None = None
        self._run: Run[R] = run
        self._session = session
        self._queue = queue

    @property
    def settled(self) -> bool:
        """Whether the job was acknowledged, released or failed. Inside `transact`, that happens at the commit."""
        return self._outcome is not None

    @property
    def acknowledged(self) -> bool:
        return self._outcome == "ack"

    def ack(self) -> R:
        return self._run(self._settle("ack"))

    def release(self) -> R:
        return self._run(self._settle("release"))

    def fail(self, error: object) -> R:
        """Ends this attempt, and stores the error, which is a text or an exception, with the item."""
        return self._run(self._settle("fail", _error_text(error)))

    def extend(self, lease: float) -> R:
        return self._run(self._send("extend", lease))

    async def _settle(self, name: str, *args: Any) -> Any:
        def record() -> None:
            self._outcome = self._outcome or name

        transaction = self._session.transaction
        if transaction is None and name != "ack":
            record()  # even if the request fails, the job must not be acknowledged
        result = await self._send(name, *args)
        if transaction is None:
            record()
        else:
            transaction.after_commit.append(record)
        return result

    async def _send(self, name: str, *args: Any) -> Any:
        try:
            return await self._session.perform(["send", target_of(self._queue), name, [self.receipt, *args]], Use.COPY)
        except Denied as error:
            raise Denied(f"job {self.id} stays in its queue, whose '{name}' was denied: {error.message}",
                         error.details) from error


Handler = Callable[[Job[R]], Awaitable[object]]


class Worker(Generic[R]):
    """It has a lane for each job that it can do at once. A lane takes a job, does it, and takes the next."""

    def __init__(self, run: Run[R], session: Session, queue: Any, lease: float, renewer: Driver | None = None) -> None:
        self._renewer = renewer or session.exchange.driver
        self._run: Run[R] = run
        self._session = session
        self._queue = queue
        self._lease = lease
        self._is_stopping = False
        self._takes: set[Call] = set()
        self._counts: list[int] = []  # of each lane that has ended
        self._errors: list[BaseException] = []

    async def take(self, wait: float) -> Job[R] | None:
        return self._job(await self._session.raw(self._take_op(wait), Use.COPY, waits=wait))

    def stop(self) -> None:
        """Has each lane end after its job. Any thread may call it, and so may a signal's handler."""
        self._is_stopping = True
        for call in list(self._takes):
            self._session.exchange.driver.soon(Link.call_off, call)

    def work_in_threads(self, handle: Handler[R], idle: float | None, concurrency: int, sigterm: bool) -> int:
        """The calling thread is the first lane."""
        def lane() -> None:
            run_now(self._lane(handle, idle))

        with self._working(concurrency, sigterm):
            others = [threading.Thread(target=contextvars.copy_context().run, args=(lane,), name="slotdb worker",
                                       daemon=True) for _ in range(concurrency - 1)]
            for thread in others:
                thread.start()
            lane()
            for thread in others:
                thread.join()
        return self._outcome()

    async def work_in_tasks(self, handle: Handler[R], idle: float | None, concurrency: int, sigterm: bool) -> int:
        with self._working(concurrency, sigterm):
            await asyncio.gather(*(self._lane(handle, idle) for _ in range(concurrency)))
        return self._outcome()

    @contextlib.contextmanager
    def _working(self, concurrency: int, sigterm: bool) -> Iterator[None]:
        self._session.require_no_scope("work()")
        if not isinstance(concurrency, int) or concurrency < 1:
            raise ValueError(f"concurrency must be a whole number from 1, not {concurrency!r}")
        self._session.worker_stops.add(self.stop)
        try:
            with on_sigterm(self.stop) if sigterm else contextlib.nullcontext():
                yield
        finally:
            self._session.worker_stops.discard(self.stop)
            self.stop()

    def _outcome(self) -> int:
        if self._errors:
            raise self._errors[0]
        return sum(self._counts)

    async def _lane(self, handle: Handler[R], idle: float | None) -> None:
        done = 0
        try:
            while not self._is_stopping:
                job = await self._take_unless_stopped(LONG_POLL_SECONDS if idle is None else idle)
                if job is not None:
                    await self._do(job, handle)
                    done += job.acknowledged
                elif idle is not None:
                    break
        except (Exception, SystemExit) as error:  # the other lanes finish their jobs first
            self._errors.append(error)
            self.stop()
        self._counts.append(done)

    async def _take_unless_stopped(self, wait: float) -> Job[R] | None:
        """If the server has leased an item just as the worker stops, that job is still done."""
        exchange = self._session.exchange
        call = exchange.txn([self._take_op(wait)], Use.COPY.options, waits=wait)
        self._takes.add(call)
        try:
            return None if self._is_stopping else self._job((await exchange.result(call))[0])
        except Error:
            if self._is_stopping:
                return None
            raise
        finally:
            self._takes.discard(call)

    def _take_op(self, wait: float) -> list[Any]:
        return ["send", target_of(self._queue), "take", [self._lease, wait]]

    def _job(self, taken: Any) -> Job[R] | None:
        return None if taken is None else Job(self._run, self._session, self._queue, self._session.adopt(taken))

    async def _do(self, job: Job[R], handle: Handler[R]) -> None:
        done = Event()
        self._renewer.start(self._renew(job, done))
        try:
            await self._run_handler(job, handle)
        except NotRun:  # the handler would fail in the same way for every job
            if not job.settled:
                await job._settle("release")
            raise
        except Exception as error:
            _log.exception("attempt %s at job %s failed", job.attempts, job.id)
            await self._report(job, error)
            return
        finally:
            self._renewer.apply(lambda _: done.set())
        try:
            if not job.settled:
                await job._settle("ack")
        except Conflict:
            _log.warning("job %s was done after its lease had passed to another worker", job.id)

    async def _report(self, job: Job[R], error: Exception) -> None:
        try:
            if not job.settled:
                await job._settle("fail", _error_text(error))
        except Error as refusal:  # the attempt then ends with its lease
            _log.warning("the error of job %s could not be stored: %s", job.id, refusal)

    async def _run_handler(self, job: Job[R], handle: Handler[R]) -> None:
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

    async def _renew(self, job: Job[R], done: Event) -> None:
        exchange = Exchange(self._renewer)
        extend = ["send", target_of(self._queue), "extend", [job.receipt, self._lease]]
        try:
            while not await self._renewer.rest(done, time.monotonic() + self._lease / 3):
                await exchange.result(exchange.txn([extend], Use.EFFECT.options))
        except Conflict:
            pass  # the job has been settled, or its acknowledgement will report the lost lease
        except Error as error:
            if not done.is_set:
                _log.warning("the lease of job %s could not be renewed: %s", job.id, error)
