"""What the blocking and the asyncio client share: ops in and out of transactions, and identity."""
import contextlib
import random
import threading
import time
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Sequence
from contextvars import ContextVar
from typing import Any, NoReturn, TypeVar, cast

from .errors import Conflict, Denied, Error, TransactionError
from .exchange import Derived, Exchange, Moment, Op, Use, with_origins, writes
from .expressions import MAKE_QUERIES, is_suspect, refuse_if_built_in
from .scopes import Scope, current_scope
from .transaction import Transaction, Unborn
from .wire import Kind, Ref, Remote, adopt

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
        return target._as_value() if isinstance(target, Derived) else target

    def _path_to(self, step: Any) -> list[Any]:
        if self._target is None:
            return [step]
        return [*self._target, step] if isinstance(self._target, list) else [self._target, step]

    def _split(self) -> tuple[Any, Any]:
        """Splits a path into the target before its last step, and that step."""
        if not isinstance(self._target, list):
            raise TypeError(f"{self!r} is an object, not the name of a method or a slot")
        *before, step = self._target
        if len(before) == 1 and isinstance(before[0], Ref | Unborn | Derived):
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
        raise TypeError("a proxy belongs to its connection; pass db.ref(proxy), and use db.proxy(ref) at the other end")

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self

    def __repr__(self) -> str:
        def show(part: Any) -> str:
            return f"@{part.id}" if isinstance(part, Ref) else "new" if isinstance(part, Remote) else repr(part)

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
        self._proxies: weakref.WeakValueDictionary[tuple[int, Kind, bytes | None], Handle]
        self._proxies = weakref.WeakValueDictionary()
        self._proxies_lock = threading.Lock()
        self._pausing: set[Transaction] = set()  # attempts that wait to begin, after a conflict
        self.worker_stops: set[Callable[[], None]] = set()

    def at(self, moment: Moment) -> "Session":
        """A session on the same connection that reads that moment. It is no part of this one's transactions."""
        return Session(self.exchange.at(moment), self._make_proxy)

    def require_present(self, what: str) -> None:
        if self.exchange.moment is not None:
            raise TypeError(f"{what} cannot read a past moment; use the connection itself")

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
            proxy = self._proxies.get((ref.id, ref.kind, ref.mac))
            if proxy is None:
                own = Ref(ref.id, ref.kind, self.exchange.home, ref.mac)
                proxy = self._proxies[ref.id, ref.kind, ref.mac] = self._make_proxy(self, own, ref.kind)
            return proxy

    def adopt(self, raw: Any, frozen: bool = True) -> Any:
        return adopt(raw, self.proxy, frozen)

    async def raw(self, op: Op, use: Use, key: str | None = None, waits: float = 0) -> Any:
        if op[0] == "send" and self._is_suspect(op):
            await refuse_if_built_in(op, lambda read: self.raw(read, Use.LIVE))
        transaction = self.scope
        if transaction is not None and transaction.in_pipeline and writes(op) and use is not Use.READ:
            self.admit_write()
        if not isinstance(transaction, Transaction):
            ops = with_origins(op)
            options = use.options if len(ops) == 1 else {"results": [len(ops) - 1], **use.options}
            call = self.exchange.txn(ops, options, key, waits)
            await self.exchange.driver.exchange((call,))
            return call.result()[-1]
        if key is not None:
            raise TypeError("a request inside transact() cannot have a key of its own")
        joined, *later = with_origins(op)
        return await transaction.perform(op if later else joined, use)

    async def value(self, op: Op, use: Use, key: str | None = None) -> Any:
        raw = await self.raw(op, use, key)
        # A reference to a method may lack an id, so fetch a copy.
        if op[0] == "get" and isinstance(raw, Ref) and raw.kind is Kind.METHOD:
            raw = await self.raw(op, Use.COPY)
        return raw

    async def perform(self, op: Op, use: Use, key: str | None = None) -> Any:
        try:
            return adopt(await self.value(op, use, key), self.proxy)
        except Denied as error:
            return await self.derive(op, error)

    async def derive(self, op: Op, denial: Denied) -> Handle:
        """Stands in for a Query that a request which may only read could not store. Raises any other denial."""
        is_past = self.exchange.moment is not None and op[0] == "send" and op[2] in MAKE_QUERIES
        is_users_get = op[0] == "get" and self.exchange.driver.link.role == "call"
        is_query = is_past or denial.message.startswith("giving out a new Query")
        if not is_query or (self.transaction and not is_users_get):
            raise denial
        query = Derived([*op[:3], *self.exchange.snapshot(op[3:])])
        if not is_users_get:
            await self.raw(query.op, Use.EFFECT)  # raises if the call itself was at fault, and not its new result
        return self._make_proxy(self, query, Kind.QUERY)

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

    async def read(self, method: str, *params: Any) -> Any:
        """As `request`, for an op that reads. Only a `txn` can carry a moment or a budget."""
        if self.exchange.has_options():
            return self.adopt(await self.raw([method, *params], Use.COPY), frozen=False)
        return await self.request(method, *params)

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
                if time.monotonic() >= deadline and not transaction.guessed_wrong:
                    raise Conflict(f"the transaction met a conflict in each of {attempts} attempts in {seconds} s; "
                                   "either others keep changing what it reads, or it calls a method whose result "
                                   "is different each time") from error
            transaction = transaction.next_attempt()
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
                    self._proxies.setdefault((unborn.ref.id, unborn.kind, unborn.ref.mac), unborn.proxy)
        return result
