"""The methods that Database and AsyncDatabase share."""
import contextlib
import math
import weakref
from collections.abc import AsyncGenerator, Callable, Collection, Coroutine, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar

from . import paging
from .channel import request_body
from .exchange import Moment, Op, Use, budgets, reads, writes
from .jobs import Worker
from .link import Link, Subscription
from .operations import Operations, R
from .pipeline import Pipeline
from .query import ALL_ROWS, Order, Page, Select, Where, page_from, query_options, summary_options
from .session import LONG_POLL_SECONDS, Handle, Session, target_of
from .tasks import steer_tasks, task_filter
from .wire import Ref

Rows = TypeVar("Rows")  # an iterator or an asynchronous one
W = TypeVar("W")
Show = Callable[[Any], Any]  # turns a raw value of a watch into what users see

_ABOUT_NO_DATA = frozenset({"ping", "stats", "help"})


class Watcher:
    """The part of a watch that the blocking and the asyncio client share."""

    def __init__(self, session: Session, op: Op, show: Show) -> None:
        session.require_no_transaction("a watch")
        session.require_present("a watch")
        self._session = session
        self._show = show
        self._unvetted = [session.exchange.snapshot(op)]
        self._subscription = Subscription(request_body("watch", self._unvetted))
        driver = session.exchange.driver
        driver.apply(Link.subscribe, self._subscription)
        self._end = weakref.finalize(self, driver.soon, Link.unsubscribe, self._subscription)
        self._end.atexit = False

    def close(self) -> None:
        """Dropping the last reference to a watch closes it too."""
        self._end()

    async def _take(self, timeout: float | None) -> Any:
        if not self._end.alive or self._subscription.exhausted:
            raise StopAsyncIteration
        self._session.require_no_transaction("a watch")
        await self._session.vet(self._unvetted)
        self._unvetted = []
        latest = await self._session.exchange.driver.take(self._subscription, timeout)
        if latest is None:
            raise StopAsyncIteration
        return self._show(latest[0])


class Client(Operations[R], Generic[R, Rows, W]):
    def __init__(self, session: Session) -> None:
        self._session = session

    def _run(self, work: Coroutine[Any, Any, Any]) -> R:
        raise NotImplementedError

    def _iterate(self, source: AsyncGenerator[Any, None]) -> Rows:
        raise NotImplementedError

    def _watch(self, op: Op, show: Show) -> W:
        raise NotImplementedError

    def _perform(self, op: Op, use: Use, key: str | None = None) -> R:
        return self._run(self._session.perform(op, use, key))

    @property
    def role(self) -> str | None:
        """The role of the user who logged in."""
        return self._session.exchange.driver.link.role

    def _session_as_of(self, when: int | datetime) -> Session:
        if isinstance(when, bool) or not isinstance(when, int | datetime):
            raise TypeError(f"as_of takes a commit's number or a datetime, not {when!r}")
        self._session.exchange.snapshot([when])  # raises for a datetime that has no zone
        return self._session.at(Moment(when))

    async def _session_of_snapshot(self) -> Session:
        self._session.require_no_transaction("a snapshot")
        self._session.require_present("a new snapshot")
        return self._session.at(await self._session.exchange.hold())

    @contextlib.contextmanager
    def budget(self, seconds: float) -> Iterator[None]:
        """Gives each long read inside the `with` block this much time. It needs the role admin."""
        if not 0 < seconds < math.inf:
            raise ValueError(f"a budget must be a number of seconds above 0, not {seconds!r}")
        token = budgets.set({**budgets.get(), self._session.exchange.driver: math.ceil(seconds * 1000)})
        try:
            yield
        finally:
            budgets.reset(token)

    def proxy(self, ref: Any) -> Any:
        """The object with this id, Ref or text. Given a proxy of another moment, the same object at this one."""
        if isinstance(ref, Handle):
            self._session.exchange.snapshot([ref])  # raises for an object of another database
            ref = self._ref_of(ref)
        elif isinstance(ref, str):
            ref = Ref.from_text(ref)
        return self._session.proxy(ref if isinstance(ref, Ref) else Ref(ref))

    def id(self, proxy: Any) -> int:
        """A stored object's id, which stays the same for ever."""
        return self._ref_of(proxy).id

    def ref(self, proxy: Any) -> int | str:
        """What `proxy()` takes: the id or, for the role `call`, a text that serves only this user."""
        return self._ref_of(proxy).portable

    @staticmethod
    def _ref_of(proxy: Any) -> Ref:
        ref = proxy._identity() if isinstance(proxy, Handle) else None
        if not isinstance(ref, Ref):
            raise TypeError(f"{proxy!r} has no id: it is not an object that has been read or committed")
        return ref

    def request(self, method: str, *params: Any) -> R:
        """Sends any request of the protocol. One that writes gets an idempotency key, like all writes."""
        match method, params:
            case "txn", (ops,) | (ops, None):
                return self.txn(ops)
            case "txn", (ops, options):
                return self.txn(ops, **options)
            case "exec", (_, _, {"dryRun": True}):  # a dry run of `exec` cannot be an op of a `txn`
                self._session.require_no_transaction("a dry run")
                self._session.require_present("a dry run")
            case _ if reads([method]) and self._session.transaction is None:
                return self._run(self._session.read(method, *params))
            case _ if writes([method]) or reads([method]):
                return self._perform([method, *params], Use.COPY)
            case _ if method not in _ABOUT_NO_DATA:
                self._session.require_no_scope(f"the request {method!r}")
                self._session.require_present(f"the request {method!r}")
        return self._run(self._session.request(method, *params))

    def ping(self) -> R:
        return self.request("ping")

    def stats(self) -> R:
        return self.request("stats")

    def schedules(self, *, after: str | None = None, limit: int | None = None) -> R:
        """A page of the schedules: `rows`, and `next`, which is None or the `after` of the next page."""
        return self.request("schedules", {"after": after, "limit": limit})

    def queues(self) -> R:
        """The queues as `rows`, each with its depth and its dead letters, and `omitted` if there are more."""
        return self.request("queues")

    def advance(self, amount: float | timedelta | datetime) -> R:
        """Moves a server's test clock by so many seconds, or to a time, and runs all that comes due. Gives the time."""
        return self.request("advance", amount.total_seconds() if isinstance(amount, timedelta) else amount)

    def forget(self, before: int | datetime) -> R:
        """Removes the history before a commit or a time from the server's files, for good."""
        return self.request("forget", before)

    def txn(self, ops: Sequence[Op], *, key: str | None = None, **options: Any) -> R:
        """Runs ops and checks, in the protocol's own form, as one transaction."""
        async def run() -> Any:
            session.require_no_scope("txn()")
            raw_ops = session.exchange.snapshot(ops)
            await session.vet(raw_ops)
            return session.adopt(await session.exchange.result(session.exchange.txn(raw_ops, options, key)))

        session = self._session
        return self._run(run())

    def pipeline(self, *, atomic: bool = False, key: str | None = None) -> Pipeline:
        """Sends many requests at once: each as its own transaction or, with `atomic`, all as one."""
        return Pipeline(self._session, atomic, key)

    def query(self, cls: Any, *, where: Where = (), search: str | None = None, order: Order | None = None,
              descending: bool = False, select: Select | None = None, offset: int | None = None,
              limit: int | None = None, after: str | None = None) -> Rows:
        """The matching instances of a class, as they were when the loop began."""
        options = query_options(where=where, search=search, order=order, descending=descending, select=select,
                                offset=offset, limit=limit, after=after)
        return self._iterate(self._session.tied(paging.rows(self._session, cls, options)))

    def page(self, cls: Any, **options: Any) -> R:
        """One Page. It takes the keywords of `query`, `total`, `explain`, `tolerant` and `copy_limit`.

        Its `next` is for `after`.
        """
        async def fetch() -> Page[Any]:
            return page_from(await self._session.raw(op, Use.COPY), self._session.adopt)

        op = ["query", target_of(cls), query_options(**options)]
        return self._run(fetch())

    def count(self, cls: Any, *, where: Where = (), search: str | None = None) -> R:
        """How many instances of a class match."""
        async def fetch() -> Any:
            return (await self._session.raw(op, Use.COPY))["total"]

        op = ["query", target_of(cls), query_options(where=where, search=search, limit=0, total=True)]
        return self._run(fetch())

    def summarize(self, cls: Any, /, *, where: Where = (), by: Collection[str] = (),
                  **totals: str | tuple[str, str]) -> R:
        """A dict for each group of the matching instances. A total is "count", or a pair such as ("sum", "price")."""
        async def fetch() -> Any:
            return self._session.adopt((await self._session.raw(["query", target_of(cls), options], Use.COPY))["rows"])

        options = summary_options(where, by, totals)
        return self._run(fetch())

    def changes(self, after_commit: int, *, timeline: int | None = None) -> Rows:
        """Batches `{commit, changes}` of the change feed, without end. A cluster's also have a `timeline`."""
        async def batches(commit: int) -> AsyncGenerator[Any, None]:
            known = timeline
            while True:
                options = {"wait_ms": LONG_POLL_SECONDS * 1000} | ({} if known is None else {"timeline": known})
                batch = await self._session.request("changes", commit, options, waits=LONG_POLL_SECONDS)
                commit, known = batch["commit"], batch.get("timeline")
                if batch["changes"]:
                    yield batch

        self._session.require_no_transaction("the change feed")
        self._session.require_present("the change feed")
        return self._iterate(self._session.tied(batches(after_commit)))

    def history(self, target: Any, *, slot: Any = None, user: str | None = None, label: str | None = None,
                since: int | datetime | None = None, until: int | datetime | None = None,
                limit: int | None = None) -> Rows:
        """The commits that changed an object, newest first, each with its changes and their old values."""
        options = {"slot": slot, "user": user, "label": label, "since": since, "until": until}
        return self._rows("history", [target_of(target)], options, limit)

    def log(self, *, user: str | None = None, label: str | None = None, since: int | datetime | None = None,
            until: int | datetime | None = None, limit: int | None = None, changes: bool = False,
            cls: str | None = None) -> Rows:
        """The database's commits, newest first; with `cls`, only those that changed an instance of that class."""
        options = {"user": user, "label": label, "since": since, "until": until, "changes": changes, "class": cls}
        return self._rows("log", [], options, limit)

    def _rows(self, method: str, params: list[Any], options: dict[str, Any], limit: int | None) -> Rows:
        async def rows(left: int) -> AsyncGenerator[Any, None]:
            await session.vet([[method, *params]])
            after = None
            while left > 0:
                page = await session.request(method, *params, {**options, "after": after, "limit": min(left, 100)})
                for row in page["rows"]:
                    yield row
                after, left = page["next"], left - len(page["rows"])
                if after is None:
                    return

        session = self._session
        session.require_no_transaction(f"{method}()")
        session.require_present(f"{method}()")
        if limit is not None and limit < 0:
            raise ValueError(f"a limit must be 0 or more, not {limit!r}")
        params = session.exchange.snapshot(params)
        return self._iterate(session.tied(rows(ALL_ROWS if limit is None else limit)))

    def tasks(self, *, limit: int | None = None, **filters: Any) -> Rows:
        """The unfinished tasks that match `state`, `receiver`, `method`, `argument`, `text` and `waits_for`."""
        return self._rows("tasks", [], task_filter(filters), limit)

    def retry_tasks(self, **filters: Any) -> R:
        """Retries the failed tasks that match, or with `all=True` every one. Gives their number."""
        return self._steer_tasks("retry", filters)

    def cancel_tasks(self, **filters: Any) -> R:
        """Cancels the tasks that match, and gives their number. `force=True` also ends those that are cleaning up."""
        return self._steer_tasks("cancel", filters)

    def _steer_tasks(self, action: str, filters: dict[str, Any]) -> R:
        self._session.require_no_scope(f"{action}_tasks()")
        self._session.require_present(f"{action}_tasks()")
        return self._run(steer_tasks(self._session, action, task_filter(filters)))

    def revert(self, commit: int, *, dry_run: bool = False, skip_conflicts: bool = False) -> R:
        """Undoes a commit, and gives a report. A `Conflict` lists the later changes in `details["conflicts"]`."""
        return self.request("revert", commit, {"dryRun": dry_run, "skipConflicts": skip_conflicts})

    def watch(self, target: Any, step: Any) -> W:
        """A slot's value now, and again whenever a commit changes it."""
        return self._watch(["get", target_of(target), step], self._session.adopt)

    def watch_call(self, target: Any, name: str, *args: Any) -> W:
        """Watches the result of a method that only reads."""
        return self._watch(["send", target_of(target), name, args], self._session.adopt)

    def watch_query(self, cls: Any, *, where: Where = (), search: str | None = None, order: Order | None = None,
                    descending: bool = False, select: Select | None = None, offset: int | None = None,
                    limit: int | None = None) -> W:
        """Watches the rows of a query: all of them, or the first `limit`."""
        options = query_options(where=where, search=search, order=order, descending=descending, select=select,
                                offset=offset, limit=ALL_ROWS if limit is None else limit)
        adopt = self._session.adopt
        return self._watch(["query", target_of(cls), options], lambda page: adopt(page["rows"]))

    def watch_page(self, cls: Any, **options: Any) -> W:
        """Watches what `page` gives for these keywords."""
        adopt = self._session.adopt
        return self._watch(["query", target_of(cls), query_options(**options)], lambda page: page_from(page, adopt))

    def take(self, queue: Any, *, lease: float = 30, wait: float = 0) -> R:
        """A Job from a Queue, or None if it stays empty for `wait` seconds."""
        return self._run(Worker(self._run, self._session, queue, lease).take(wait))

    def stop_work(self) -> None:
        """Has each running `work` finish its jobs and return. Any thread or a signal's handler may call it."""
        for stop in list(self._session.worker_stops):
            stop()


class Past:
    """What a view of one moment adds to a client."""

    _session: Session

    @property
    def moment(self) -> int | datetime:
        """The commit's number, or the time that `as_of` was given."""
        assert self._session.exchange.moment is not None
        return self._session.exchange.moment.when

    def _release(self) -> None:
        assert self._session.exchange.moment is not None
        self._session.exchange.moment.release()
