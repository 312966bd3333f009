"""What the blocking and the asyncio client share: ops in and out of transactions, identity, and paging."""
import contextlib
import itertools
import random
import threading
import time
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Sequence
from contextvars import ContextVar
from typing import Any, NoReturn, TypeVar, cast

from .errors import Conflict, Error, TransactionError
from .exchange import Exchange, Op, Use, writes
from .expressions import is_suspect, refuse_if_built_in
from .scopes import Scope, current_scope
from .transaction import Transaction, Unborn
from .wire import Kind, Ref, Remote, adopt, as_key

T = TypeVar("T")

PAGE_SIZE = 1000
LONG_POLL_SECONDS = 20
TRANSACT_SECONDS = 10.0
_FIRST_PAUSE_SECONDS = 0.001
_LONGEST_PAUSE_SECONDS = 0.1
_PAUSE_SECONDS_PER_RIVAL = 0.005  # spreads out retries, which would otherwise conflict with each other

# The calls that a job's handler has made and that have not started.
job_calls: ContextVar[set[Coroutine[Any, Any, Any]] | None] = ContextVar("slotdb.job", default=None)


class Handle(Remote):
    """The base of every proxy. `_target` is what the protocol calls a target, or an Unborn."""

    __slots__ = ("_session", "_target", "__weakref__")
    _session: "Session"
    _target: Any

    def __init__(self, session: "Session", target: Any) -> None:
        object.__setattr__(self, "_session", session)
        object.__setattr__(self, "_target", target)

    def _as_target(self) -> Any:
        return target_of(self._target)

    def _as_value(self) -> Any:
        target = self._as_target()
        if target is None:
            raise TypeError("the root cannot be passed as a value; read its slot Lobby and pass that")
        if isinstance(target, list):
            raise TypeError(f"{self!r} has not been read, so it cannot be passed as a value; await it first")
        return target

    def _path_to(self, step: Any) -> list[Any]:
        if self._target is None:
            return [step]
        return [*self._target, step] if isinstance(self._target, list) else [self._target, step]

    def _split(self) -> tuple[Any, Any]:
        """Splits a path into the target before its last step, and that step."""
        if not isinstance(self._target, list):
            raise TypeError(f"{self!r} is an object, not the name of a method or a slot")
        *before, step = self._target
        if len(before) == 1 and isinstance(before[0], Ref | Unborn):
            return target_of(before[0]), step
        return before or None, step

    def _call_op(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Op:
        return ["send", *self._split(), [*args, keywords] if keywords else args]

    def _identity(self) -> Any:
        return (self._target.ref or self._target) if isinstance(self._target, Unborn) else self._target

    def _first_of(self, unborn: Unborn) -> Unborn:
        """Asks the server which earlier Unborn stands for the same object."""
        raise NotImplementedError

    def _unborn(self) -> Unborn | None:
        """For an object that has no id yet, the same Unborn however the object was reached."""
        target = self._target
        if not isinstance(target, Unborn) or target.ref is not None:
            return None
        return target.first or (target if target.owner.ended else self._first_of(target))

    def _is_same(self, other: object) -> bool:
        if self is other:
            return True
        if not isinstance(other, Handle) or self._session.exchange.home.isdisjoint(other._session.exchange.home):
            return False
        if isinstance(self._identity(), Unborn) and isinstance(other._identity(), Unborn):
            return self._unborn() is other._unborn()
        return bool(self._identity() == other._identity())

    def _hash(self) -> int:
        """An object that was hashed before it had an id keeps that hash, or sets and dicts would lose it."""
        if (unborn := self._unborn()) is not None:
            unborn.hash = hash(unborn)
            return unborn.hash
        if isinstance(self._target, Unborn) and self._target.hash is not None:
            return self._target.hash
        return hash(self._identity())

    def __reduce__(self) -> NoReturn:
        raise TypeError("a proxy belongs to its connection; pass db.id(proxy), and use db.proxy(id) at the other end")

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self

    def __repr__(self) -> str:
        def show(part: Any) -> str:
            return f"#{part.id}" if isinstance(part, Ref) else "new" if isinstance(part, Unborn) else repr(part)

        identity = self._identity()
        parts = ["Lobby"] if identity is None else map(show, identity if isinstance(identity, list) else [identity])
        return f"<{type(self).__name__} {' '.join(parts)}>"


class TransactionRoot(Handle):
    """The `root` that a transaction's function is given. It raises if it is used outside that transaction."""

    __slots__ = ()
    _owner: Transaction

    def __init__(self, session: "Session") -> None:
        super().__init__(session, None)
        object.__setattr__(self, "_owner", session.transaction)

    def _as_target(self) -> None:
        self._session.require_scope(self._owner, "the `root` of a transaction")

    def _path_to(self, step: Any) -> list[Any]:
        self._as_target()
        return [step]


def target_of(target: Any) -> Any:
    return target._as_target() if isinstance(target, Remote) else target


class Session:
    def __init__(self, exchange: Exchange, make_proxy: Callable[["Session", Any, Kind], Handle]) -> None:
        self.exchange = exchange
        self._make_proxy = make_proxy
        self._proxies: weakref.WeakValueDictionary[tuple[int, Kind], Handle] = weakref.WeakValueDictionary()
        self._proxies_lock = threading.Lock()
        self._pausing: set[Transaction] = set()  # attempts that wait to begin, after a conflict

    @property
    def scope(self) -> Scope | None:
        """The scope in which the running code was started. Raises if that scope has ended."""
        scope = current_scope(self)
        if scope is not None:
            scope.join()
        return scope

    @property
    def transaction(self) -> Transaction | None:
        scope = self.scope
        return scope if isinstance(scope, Transaction) else None

    def require_no_scope(self, what: str) -> None:
        if (scope := self.scope) is not None:
            raise TransactionError(f"{what} cannot be part of the {scope.name} that is open")

    def require_no_transaction(self, what: str) -> None:
        if self.transaction is not None:
            raise TransactionError(f"{what} cannot be part of a transaction")

    def require_scope(self, scope: Scope, what: str) -> None:
        if self.scope is not scope:
            raise TransactionError(f"{what} cannot be used outside the {scope.name} in which it began")

    def admit_write(self) -> None:
        if (scope := self.scope) is not None and scope.in_pipeline:
            raise TransactionError("this could write by itself, beside the atomic pipeline that is open; "
                                   "make it a call of the pipeline, or move it out of the block")

    def begin(self, work: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        """Ties a call of the asyncio client to the scope in which it was made, since it runs only when awaited."""
        scope, unstarted = current_scope(self), job_calls.get()
        if scope is None and unstarted is None:
            return work

        async def run() -> T:
            if scope is not None:
                self.require_scope(scope, "a call")
            elif unstarted is not None:
                unstarted.difference_update([itself()])
            return await work

        call = run()
        itself = weakref.ref(call)
        weakref.finalize(call, work.close)
        if scope is not None:
            scope.calls.append(call)
        elif unstarted is not None:
            unstarted.add(call)
        return call

    def tied(self, source: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
        """An iterator that reads in the transaction in which it was made, or in none."""
        async def items() -> AsyncGenerator[T, None]:
            async with contextlib.aclosing(source):
                while True:
                    if self.transaction is not transaction:
                        raise TransactionError("an iterator cannot be carried into a transaction or out of one; "
                                               "make it where it is used, or make a list of it")
                    try:
                        item = await anext(source)
                    except StopAsyncIteration:
                        return
                    yield item

        transaction = self.transaction
        return items()

    def proxy(self, ref: Ref | Unborn) -> Handle:
        if isinstance(ref, Unborn):
            if ref.proxy is None:
                ref.proxy = self._make_proxy(self, ref, ref.kind)
            return cast(Handle, ref.proxy)
        with self._proxies_lock:
            proxy = self._proxies.get((ref.id, ref.kind))
            if proxy is None:
                own = Ref(ref.id, ref.kind, self.exchange.home)
                proxy = self._proxies[ref.id, ref.kind] = self._make_proxy(self, own, ref.kind)
            return proxy

    def adopt(self, raw: Any, frozen: bool = True) -> Any:
        return adopt(raw, self.proxy, frozen)

    async def raw(self, op: Op, use: Use, key: str | None = None, waits: float = 0) -> Any:
        if self._is_suspect(op):
            await refuse_if_built_in(op, lambda read: self.raw(read, Use.LIVE))
        transaction = self.scope
        if transaction is not None and transaction.in_pipeline and writes(op) and use is not Use.READ:
            self.admit_write()
        if not isinstance(transaction, Transaction):
            return (await self.exchange.result(self.exchange.txn([op], use.value, key, waits)))[0]
        if key is not None:
            raise TypeError("a request inside transact() cannot have a key of its own")
        return await transaction.perform(op, use)

    async def perform(self, op: Op, use: Use, key: str | None = None) -> Any:
        raw = await self.raw(op, use, key)
        # A reference to a method may lack an id, so fetch a copy.
        if op[0] == "get" and isinstance(raw, Ref) and raw.kind is Kind.METHOD:
            raw = await self.raw(op, Use.COPY)
        return self.adopt(raw)

    def _is_suspect(self, op: Op) -> bool:
        return is_suspect(op) and self.exchange.driver.link.role != "call"  # that role can send no built-in method

    async def vet(self, ops: Sequence[Op]) -> None:
        """Raises if one of the ops of a `txn` would pass a value in place of an expression."""
        async def read(op: Op) -> Any:
            call = self.exchange.txn([*before, op], {"dryRun": True, "results": [len(before)]})
            return (await self.exchange.result(call))[-1]

        for index, op in enumerate(ops):
            if self._is_suspect(op):
                before = [] if isinstance(op[1], Ref) else ops[:index]  # earlier ops may make the receiver
                try:
                    await refuse_if_built_in(op, read)
                except Error as error:
                    # If an earlier op failed, the `txn` itself will report that.
                    if error.details.get("op", index) >= len(before):
                        raise

    async def request(self, method: str, *params: Any, waits: float = 0) -> Any:
        raw = await self.exchange.result(self.exchange.call(method, *params, waits=waits))
        return self.adopt(raw, frozen=False)

    async def transact(self, body: Callable[[], Awaitable[T]], seconds: float = TRANSACT_SECONDS) -> T:
        if (outer := self.transaction) is not None:
            return await self._nested(outer, body)
        deadline = time.monotonic() + seconds
        pause, attempts, transaction = _FIRST_PAUSE_SECONDS, 0, Transaction(self.exchange)
        while True:
            attempts += 1
            try:
                return await self._attempt(transaction, body)
            except Exception as error:
                if not transaction.stale:
                    raise
                if time.monotonic() >= deadline and transaction.wrong_guess is None:
                    raise Conflict(f"the transaction met a conflict in each of {attempts} attempts in {seconds} s; "
                                   "either others keep changing what it reads, or it calls a method whose result "
                                   "is different each time") from error
            transaction = await transaction.next_attempt()
            await self._pause(transaction, pause, deadline)
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    async def _pause(self, attempt: Transaction, pause: float, deadline: float) -> None:
        spread = min(len(self._pausing) * _PAUSE_SECONDS_PER_RIVAL, (deadline - time.monotonic()) / 2)
        self._pausing.add(attempt)
        try:
            await self.exchange.driver.sleep(random.uniform(0, max(pause, spread)))
        finally:
            self._pausing.remove(attempt)

    async def _nested(self, outer: Transaction, body: Callable[[], Awaitable[T]]) -> T:
        writes_before = outer.writes
        try:
            return await body()
        except BaseException as error:
            if outer.writes != writes_before:
                outer.half_done = error
            raise

    async def _attempt(self, transaction: Transaction, body: Callable[[], Awaitable[T]]) -> T:
        transaction.enter(self)
        try:
            try:
                result = await body()
            finally:
                transaction.leave(self)  # leave before the commit, so that a late write raises and is not lost
        except Exception:
            await transaction.verify()
            raise
        await transaction.commit()
        with self._proxies_lock:
            for unborn in transaction.born:
                if unborn.ref is not None and unborn.proxy is not None:
                    self._proxies.setdefault((unborn.ref.id, unborn.kind), unborn.proxy)
        return result

    async def size(self, target: Any) -> int:
        size: int = (await self._collection_page(target, {"limit": 0}))["size"]
        return size

    async def at_each(self, target: Any, positions: range) -> list[Any]:
        """The items of a List at these positions."""
        ops = [["get", target_of(target), position] for position in positions]
        if self.transaction is not None:
            return [await self.perform(op, Use.LIVE) for op in ops]
        items: list[Any] = []
        for start in range(0, len(ops), PAGE_SIZE):
            items += await self.exchange.result(self.exchange.txn(ops[start:start + PAGE_SIZE], Use.LIVE.value))
        return [await self._item(target, position, item) for position, item in zip(positions, items)]

    async def _item(self, target: Any, step: Any, raw: Any) -> Any:
        # A method, or an object that the transaction made, which has no id yet.
        if isinstance(raw, Ref) and raw.id == 0:
            return await self.perform(["get", target_of(target), step], Use.LIVE)
        return self.adopt(raw)

    async def items(self, target: Any) -> AsyncGenerator[Any, None]:
        """A List's values, or a Map's keys and values as tuples."""
        options: dict[str, Any] = {"limit": PAGE_SIZE}
        positions = itertools.count()
        while True:
            page = await self._collection_page(target, options)
            for item in page["items"]:
                step, value = item if isinstance(item, list) else (next(positions), item)
                value = await self._item(target, step, value)
                yield (self.adopt(as_key(step)), value) if isinstance(item, list) else value
            if page["next"] is None:
                return
            options = {**options, "after": page["next"]}

    async def _collection_page(self, target: Any, options: dict[str, Any]) -> Any:
        page = await self.raw(["inspect", target_of(target), options], Use.LIVE)
        if "items" not in page:
            raise TypeError(f"this is a {page['type']}, not a List or a Map")
        return page

    async def rows(self, cls: Any, options: dict[str, Any]) -> AsyncGenerator[Any, None]:
        limit = options.get("limit")
        while limit is None or limit > 0:
            size = PAGE_SIZE if limit is None else min(limit, PAGE_SIZE)
            page = await self.raw(["query", target_of(cls), {**options, "limit": size}], Use.COPY)
            for row in page["rows"]:
                yield self.adopt(row)
            if page["next"] is None:
                return
            options = {**options, "after": page["next"]}
            if limit is not None:
                limit -= len(page["rows"])
