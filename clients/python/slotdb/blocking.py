"""The blocking client."""
import weakref
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator, Sequence
from datetime import datetime
from typing import Any, Self, TypeVar

from .client import Client, Past, Show, Watcher
from .containers import make_proxy
from .driver import run_now
from .exchange import Exchange, Op
from .functions import finish_blocking, require_handler, require_runnable
from .jobs import Job, Worker
from .proxies import Proxy, iterate
from .scopes import follow_threads
from .session import TRANSACT_SECONDS, Session, TransactionRoot
from .settings import Settings, settings_from
from .thread_driver import ThreadDriver

T = TypeVar("T")


class _Root(TransactionRoot, Proxy):
    __slots__ = ("_owner",)


class Watch(Watcher):
    """An iterator over a value and its changes. A slow reader skips to the latest."""

    def next(self, timeout: float | None = None) -> Any:
        try:
            return run_now(self._take(timeout))
        except StopAsyncIteration:
            raise StopIteration from None

    def __iter__(self) -> "Watch":
        return self

    def __next__(self) -> Any:
        return self.next()

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Database(Client[Any, Iterator[Any], Watch]):
    """A connection that reconnects by itself. Threads may share it, and a forked child gets its own."""

    def __init__(self, settings: Settings) -> None:
        self._driver = ThreadDriver(settings)
        exchange = Exchange(self._driver)
        weakref.finalize(exchange, self._driver.soon, self._driver.shut).atexit = False
        super().__init__(Session(exchange, make_proxy))
        self.root: Any = Proxy(self._session, None)
        try:
            run_now(self._driver.keeper.open())
        except BaseException:
            self.close()
            raise

    def transact(self, function: Callable[[Any], T], *, deadline: float = TRANSACT_SECONDS) -> T:
        """Runs `function(root)` as one serializable transaction, again after a conflict, for `deadline` seconds."""
        require_runnable(function, "the function of transact()", can_await=False)
        follow_threads()
        result: T = run_now(self._session.transact(lambda: finish_blocking(function(_Root(self._session))), deadline))
        return result

    def work(self, queue: Any, handler: Callable[[Job[Any]], object], *, lease: float = 30,
             idle: float | None = None, concurrency: int = 1, sigterm: bool = True) -> int:
        """Handles a Queue's jobs, until it has been empty for `idle` seconds. Gives the number acknowledged."""
        require_handler(handler, can_await=False)
        worker = Worker(self._run, self._session, queue, lease)
        return worker.work_in_threads(lambda job: finish_blocking(handler(job)), idle, concurrency, sigterm)

    def snapshot(self) -> "View":
        """A view of the database as it is now. The server holds that moment until the view is closed or dropped."""
        return View(run_now(self._session_of_snapshot()))

    def as_of(self, when: int | datetime) -> "View":
        """A view of the database as it was at that commit or time."""
        return View(self._session_as_of(when))

    def close(self) -> None:
        self._driver.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, work: Coroutine[Any, Any, Any]) -> Any:
        return run_now(work)

    def _iterate(self, source: AsyncGenerator[Any, None]) -> Iterator[Any]:
        return iterate(source)

    def _watch(self, op: Op, show: Show) -> Watch:
        return Watch(self._session, op, show)


class View(Past, Database):
    """One moment of a database, over the same connection. Its proxies, queries and calls all read that moment."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.root = Proxy(session, None)

    def close(self) -> None:
        self._release()


def connect(address: str | Sequence[str] | None = None, **options: Any) -> Database:
    """Connects to `address`, by default $SLOTDB_ADDRESS or 127.0.0.1:7568. The options are the fields of Settings."""
    return Database(settings_from(address, options))
