"""Loops over a List, a Map or a query. However many pages a loop takes, all of them show one moment.

- What fits into one page is simply read. If there is more, the loop takes a snapshot and starts again on that.
- In a transaction, the commit's checks make the pages one moment, but each would show the loop's own writes. So once
  the loop has written, its pages are read at the place of its first write.
"""
import contextlib
from collections.abc import AsyncGenerator
from typing import Any

from .errors import BudgetExceeded, Gap, LimitExceeded, TransactionError
from .exchange import Op, Use
from .query import ALL_ROWS
from .session import PAGE_SIZE, Session, target_of
from .transaction import Transaction
from .wire import Ref, as_key


def _has_no_id(raw: Any) -> bool:
    """True of a built-in method, and of an object that the transaction has made."""
    return isinstance(raw, Ref) and raw.id == 0


def _holds_no_id(raw: Any) -> bool:
    parts = raw.values() if isinstance(raw, dict) else raw if isinstance(raw, list) else ()
    return _has_no_id(raw) or any(map(_holds_no_id, parts))


def _require_collection(page: dict[str, Any]) -> dict[str, Any]:
    if "items" not in page:
        raise TypeError(f"this is a {page['type']}, not a List or a Map")
    return page


class _Loop:
    """Reads the pages of a `query` or an `inspect`."""

    def __init__(self, session: Session, method: str, target: Any, options: dict[str, Any]) -> None:
        self._session = session
        self._method, self._target, self._options = method, target_of(target), options
        self._field, self._use = ("rows", Use.COPY) if method == "query" else ("items", Use.LIVE)
        self._after = options.get("after")
        self._taken = 0
        self._is_over = options.get("limit") == 0
        self._page_size, self._may_grow = PAGE_SIZE, "order" in options or "search" in options

    def rows(self) -> contextlib.aclosing[AsyncGenerator[Any, None]]:
        transaction = self._session.transaction
        return contextlib.aclosing(self._in_moment() if transaction is None else self._in_transaction(transaction))

    def _op(self, after: Any, size: int) -> Op:
        start = {} if after is None else {"after": after}
        if after is not None and "offset" in self._options:
            start["offset"] = None
        return [self._method, self._target, {**self._options, **start, "limit": size}]

    def _size(self, most: int = PAGE_SIZE) -> int:
        return min(most, int(self._options.get("limit", self._taken + most)) - self._taken)

    def _is_last(self, page: Any, count: int) -> bool:
        return page["next"] is None or self._taken + count == self._options.get("limit")

    def _advance(self, page: Any, rows: list[Any]) -> list[Any]:
        self._is_over = self._is_last(page, len(rows))
        self._after = page["next"]
        self._taken += len(rows)
        return rows

    async def _read(self, session: Session) -> Any:
        # The role `call` can hold no snapshot, so all its rows come at once.
        is_at_once = session.exchange.driver.link.role == "call" and session.transaction is None
        page = await session.raw(self._op(self._after, self._size(ALL_ROWS if is_at_once else PAGE_SIZE)), self._use)
        return page if self._method == "query" else _require_collection(page)

    async def _read_on(self, session: Session) -> Any:
        """A later page. While each costs the server a sort or a search of all the rows, the pages double."""
        if not self._may_grow and self._page_size == PAGE_SIZE:
            return await self._read(session)
        method, target, options = self._op(self._after, self._size(self._page_size))
        try:
            page = await session.raw([method, target, {**options, "explain": True}], self._use)
        except (LimitExceeded, BudgetExceeded):
            if self._page_size == PAGE_SIZE:
                raise
            self._page_size, self._may_grow = self._page_size // 2, False
            return await self._read_on(session)
        plan = page["explain"]
        if self._may_grow and ("search" in options or (plan["sorts"] and plan["examined"] > 2 * self._page_size)):
            self._page_size *= 2
        return page

    async def _take(self, session: Session, page: Any) -> list[Any]:
        """The page's rows. An item without an id is asked for by its step, before the loop's body can move it."""
        rows = list(page[self._field])
        for at, row in enumerate(rows if self._method == "inspect" else ()):
            step, value = row if isinstance(row, list) else (self._taken + at, row)
            if _has_no_id(value):
                value = await session.value(["get", self._target, step], Use.LIVE)
                rows[at] = [step, value] if isinstance(row, list) else value
        return self._advance(page, rows)

    async def _in_moment(self) -> AsyncGenerator[Any, None]:
        if self._is_over:
            return
        session = self._session
        page = await self._read(session)
        is_whole = session.exchange.moment is not None or self._is_last(page, len(page[self._field]))
        moment = None if is_whole else await session.exchange.hold()
        try:
            if moment is not None:
                session = session.at(moment)
                page = await self._read(session)
            while True:
                rows = await self._take(session, page)
                if self._is_over and moment is not None:
                    moment.release()
                for row in rows:
                    yield row
                if self._is_over:
                    return
                page = await self._read_on(session)
        except Gap as error:
            raise Gap(f"the loop cannot go on at the moment at which it began: {error.message}",
                      error.details) from None
        finally:
            if moment is not None:
                moment.release()

    async def _in_transaction(self, transaction: Transaction) -> AsyncGenerator[Any, None]:
        writes, is_eager = transaction.writes, bool(transaction.born)
        rows: list[Any] = []
        while not self._is_over and (is_eager or transaction.writes == writes):
            after, size = self._after, self._size()
            page = await self._read(self._session)
            check = transaction.latest_check(self._op(after, size))
            # A new object can be named only by an op at the end of the list, so all pages are read before any write.
            is_eager |= _holds_no_id(page[self._field])
            rows += await self._take(self._session, page)
            if not is_eager:
                for row in rows:
                    yield row
                rows = []
        for row in rows:
            yield row
        # The last page before the write grows to twice its size each time, and its new half is taken.
        while not self._is_over:
            seen = len(page[self._field])
            page = await transaction.widen(check, self._op(after, seen + self._size(seen)), self._use)
            rows = page[self._field][seen:]
            if _holds_no_id(rows):
                raise TransactionError("this loop has written, and its later items include objects that the "
                                       "transaction has made; make a list of the items before the loop")
            for row in self._advance(page, rows):
                yield row


async def rows(session: Session, cls: Any, options: dict[str, Any]) -> AsyncGenerator[Any, None]:
    async with _Loop(session, "query", cls, options).rows() as found:
        async for row in found:
            yield session.adopt(row)


async def items(session: Session, target: Any, most: int | None = None) -> AsyncGenerator[Any, None]:
    """A List's values, or a Map's keys and values as tuples."""
    async with _Loop(session, "inspect", target, {} if most is None else {"limit": most}).rows() as found:
        async for item in found:
            yield session.adopt((as_key(item[0]), item[1]) if isinstance(item, list) else item)


async def size(session: Session, target: Any) -> int:
    page = await session.raw(["inspect", target_of(target), {"limit": 0}], Use.LIVE)
    return int(_require_collection(page)["size"])


async def items_in(session: Session, target: Any, part: slice) -> list[Any]:
    """A slice of a List."""
    async def read(reader: Session, count: int) -> list[Any]:
        ops = [["get", target_of(target), position] for position in range(*part.indices(count))]
        if reader.transaction is not None:
            return [await reader.value(op, Use.LIVE) for op in ops]
        found: list[Any] = []
        for start in range(0, len(ops), PAGE_SIZE):
            found += await reader.exchange.result(reader.exchange.txn(ops[start:start + PAGE_SIZE], Use.LIVE.options))
        return [await reader.value(op, Use.LIVE) if _has_no_id(item) else item for op, item in zip(ops, found)]

    count = await size(session, target)
    if session.transaction or session.exchange.moment or len(range(*part.indices(count))) <= PAGE_SIZE:
        return list(session.adopt(await read(session, count)))
    moment = await session.exchange.hold()
    try:
        past = session.at(moment)
        return list(session.adopt(await read(past, await size(past, target))))
    finally:
        moment.release()
