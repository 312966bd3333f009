"""The asyncio client."""
import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine, Generator, Sequence
from datetime import datetime
from typing import Any, Self, TypeVar

from . import paging
from .client import Client, Past, Show, Watcher
from .exchange import Exchange, Op, Use
from .functions import finish_async, require_handler, require_runnable
from .jobs import Job, Worker
from .loop_driver import LoopDriver
from .scopes import follow_threads
from .session import TRANSACT_SECONDS, Handle, Session, TransactionRoot
from .settings import Settings, settings_from
from .thread_driver import ThreadDriver
from .transaction import Unborn
from .wire import Kind

T = TypeVar("T")
Pending = Coroutine[Any, Any, Any]


class AsyncProxy(Handle):
    """A stored object, or a path from one. Attributes and items extend the path; awaiting reads it, calling sends."""

    __slots__ = ()

    def __getattr__(self, name: str) -> "AsyncProxy":
        if name.startswith("_"):
            raise AttributeError(f"a slot whose name starts with an underscore is reached as proxy[{name!r}]")
        return self[name]

    def __getitem__(self, step: Any) -> "AsyncProxy":
        return AsyncProxy(self._session, self._path_to(step))

    def __await__(self) -> Generator[Any, None, Any]:
        async def read() -> Any:
            if not isinstance(self._target, list):
                return self
            return await self._session.perform(["get", *self._split()], Use.LIVE)

        return read().__await__()

    def __call__(self, /, *args: Any, **keywords: Any) -> Pending:
        return self._session.begin(self._session.perform(self._call_op(args, keywords), Use.COPY))

    def __aiter__(self) -> AsyncIterator[Any]:
        return self._session.tied(paging.items(self._session, self))

    __iter__ = None

    def _hold(self, method: str, *params: Any) -> None:
        transaction = self._session.transaction
        if transaction is None:
            raise TypeError(f"a statement cannot be awaited; use `await db.{method}(...)`, or do it in db.transact")
        self._session.admit_write()
        transaction.assign([method, self._as_target(), *params])

    def __setitem__(self, step: Any, value: Any) -> None:
        self._hold("set", step, value)

    def __setattr__(self, name: str, value: Any) -> None:
        self._hold("set", name, value)

    def __delitem__(self, step: Any) -> None:
        self._hold("remove", step)

    def __delattr__(self, name: str) -> None:
        self._hold("remove", name)

    def _require_read(self) -> None:
        if isinstance(self._target, list):
            raise TypeError(f"{self!r} has not been read; await it first")

    def _first_of(self, unborn: Unborn) -> Unborn:
        raise TypeError("until its transaction commits, only the server can tell this new object from others; "
                        "use `await one.isIdenticalTo(other)`")

    def __bool__(self) -> bool:
        self._require_read()
        return True

    def __eq__(self, other: object) -> bool:
        self._require_read()
        if isinstance(other, AsyncProxy):
            other._require_read()
        return self._is_same(other)

    def __hash__(self) -> int:
        self._require_read()
        return self._hash()

    def __str__(self) -> str:
        self._require_read()
        return repr(self)


class _AsyncCollection(AsyncProxy):
    """A List or a Map. Python's synchronous protocols cannot wait for the server, so they raise."""

    __slots__ = ()

    def __bool__(self) -> bool:
        raise TypeError("only the server knows whether this collection is empty; use `await it.size()`, or `is None`")

    def __eq__(self, other: object) -> bool:
        if isinstance(other, list | dict):
            raise TypeError("only the server knows what this collection holds; compare `await db.copy(...)`")
        return super().__eq__(other)

    __hash__ = AsyncProxy.__hash__


class _AsyncQuery(AsyncProxy):
    """A Query of the server, such as `where` or an inverse slot gives."""

    __slots__ = ()

    def __bool__(self) -> bool:
        raise TypeError("only the server knows whether this Query has rows; use `await it.isEmpty()`, or `is None`")

    async def __aiter__(self) -> AsyncIterator[Any]:
        for row in await self.asList():
            yield row


def _make_proxy(session: Session, target: Any, kind: Kind) -> AsyncProxy:
    classes = {Kind.LIST: _AsyncCollection, Kind.MAP: _AsyncCollection, Kind.QUERY: _AsyncQuery}
    return classes.get(kind, AsyncProxy)(session, target)


class _Root(TransactionRoot, AsyncProxy):
    __slots__ = ("_owner",)


class AsyncWatch(Watcher):
    """An asynchronous iterator over a value and its changes. A slow reader skips to the latest."""

    async def next(self, timeout: float | None = None) -> Any:
        return await self._take(timeout)

    def __aiter__(self) -> "AsyncWatch":
        return self

    async def __anext__(self) -> Any:
        return await self._take(None)

    async def __aenter__(self) -> "AsyncWatch":
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()


class AsyncDatabase(Client[Pending, AsyncIterator[Any], AsyncWatch]):
    """A connection that reconnects by itself. It opens when it is awaited or entered; concurrent tasks share it."""

    def __init__(self, settings: Settings) -> None:
        self._driver = LoopDriver(settings)
        self._opened = False
        super().__init__(Session(Exchange(self._driver), _make_proxy))
        self.root: Any = AsyncProxy(self._session, None)

    def transact(self, function: Callable[[Any], Awaitable[T] | T], *,
                 deadline: float = TRANSACT_SECONDS) -> Coroutine[Any, Any, T]:
        """Runs `function(root)` as one serializable transaction, again after a conflict, for `deadline` seconds."""
        require_runnable(function, "the function of transact()", can_await=True)
        follow_threads()
        return self._run(self._session.transact(lambda: finish_async(function(_Root(self._session))), deadline))

    async def work(self, queue: Any, handler: Callable[[Job[Pending]], object], *, lease: float = 30,
                   idle: float | None = None, concurrency: int = 1, sigterm: bool = True) -> int:
        """Handles a Queue's jobs, until it has been empty for `idle` seconds. Gives the number acknowledged."""
        require_handler(handler, can_await=True)
        self._session.require_present("work()")
        # A plain function blocks the event loop, so its leases are renewed from a thread, which connects on first use.
        renewer = None if inspect.iscoroutinefunction(handler) else ThreadDriver(self._driver.settings)
        try:
            worker = Worker(self._run, self._session, queue, lease, renewer)
            return await worker.work_in_tasks(lambda job: finish_async(handler(job)), idle, concurrency, sigterm)
        finally:
            if renewer is not None:
                renewer.close()

    def snapshot(self) -> "_Taking":
        """A view of the database as it is now, for `async with` or `await`. Closing or dropping it releases it."""
        return _Taking(self._run(self._session_of_snapshot()))

    def as_of(self, when: int | datetime) -> "AsyncView":
        """A view of the database as it was at that commit or time."""
        return AsyncView(self._session_as_of(when))

    async def close(self) -> None:
        await self._driver.close()

    async def __aenter__(self) -> Self:
        if not self._opened:
            await self._driver.keeper.open()
            self._opened = True
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    def _run(self, work: Pending) -> Pending:
        return self._session.begin(work)

    def _iterate(self, source: AsyncGenerator[Any, None]) -> AsyncIterator[Any]:
        return source

    def _watch(self, op: Op, show: Show) -> AsyncWatch:
        return AsyncWatch(self._session, op, show)


class AsyncView(Past, AsyncDatabase):
    """One moment of a database, over the same connection. Its proxies, queries and calls all read that moment."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._opened = True
        self.root = AsyncProxy(session, None)

    async def close(self) -> None:
        self._release()


class _Taking:
    """A snapshot that is taken when it is awaited or entered."""

    def __init__(self, session: Awaitable[Session]) -> None:
        self._session = session

    async def __aenter__(self) -> AsyncView:
        self._view = AsyncView(await self._session)
        return self._view

    async def __aexit__(self, *_: object) -> None:
        await self._view.close()

    def __await__(self) -> Generator[Any, None, AsyncView]:
        return self.__aenter__().__await__()


def connect_async(address: str | Sequence[str] | None = None, **options: Any) -> AsyncDatabase:
    """Like `connect`. Use it as `db = await connect_async()` or `async with connect_async() as db`."""
    return AsyncDatabase(settings_from(address, options))
