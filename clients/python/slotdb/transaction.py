"""One attempt at an optimistic transaction.

Writes are held back. Each result that the user's function sees becomes a `check` at its place among them, so the
commit succeeds only if running the whole list at once gives the same results, however they were obtained:

- A read that no held write seems to touch is simply asked of the server. That is a guess, since a write can show
  through a proto or a virtual slot; if such a check fails, the next attempt is `exact` and guesses nothing.
- Any other read, and every call, is the last op of a dry run of the list so far. See draft.py.
"""
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from typing import Any

from .draft import Draft
from .errors import BadRequest, Conflict, ConstraintViolated, Denied, Error, NotFound, ScriptError, TransactionError
from .exchange import Exchange, Op, Use, writes
from .scopes import Scope
from .wire import Kind, Ref, Remote, ResultOf, pack

# The fields of an `inspect` result that a check compares.
_LASTING_FIELDS = ("type", "protos", "slots", "size", "items", "source", "value")
_OUTDATED = (Conflict, NotFound, ScriptError, ConstraintViolated)
# A read may fail with these only because it has not seen the held writes, as when one replaces a slot on its path.
_MAY_BE_OF_OLD_VALUES = (BadRequest, ScriptError, ConstraintViolated)


class Unborn(Remote):
    """An object that the transaction makes: an op's result at first, and a reference after the commit."""

    __slots__ = ("kind", "index", "owner", "ref", "proxy", "first", "hash")

    def __init__(self, kind: Kind, index: int, owner: "Transaction") -> None:
        self.kind = kind
        self.index = index
        self.owner = owner
        self.ref: Ref | None = None
        self.proxy: Any = None
        self.first: Unborn | None = None  # the earliest Unborn for the same object, once that is known
        self.hash: int | None = None  # if its proxy was hashed before it had an id

    def _as_target(self) -> Any:
        if self.ref is None and self.owner.ended:
            raise NotFound("this object was made by a transaction that did not commit")
        return self.ref or ResultOf(self.index, self.owner)


def _is_unborn(target: Any) -> bool:
    return isinstance(target[0] if isinstance(target, list) and target else target, ResultOf)


def _lasting(inspection: dict[str, Any]) -> dict[str, Any]:
    return {name: inspection[name] for name in _LASTING_FIELDS if name in inspection}


class Transaction(Scope):
    name = "transaction"

    def __init__(self, exchange: Exchange, exact: bool = False) -> None:
        super().__init__()
        self.writes = 0
        self.half_done: BaseException | None = None  # what a nested transact raised after it had written
        self.stale = False  # a value that the function saw has changed, so it must run again
        self.guessed_wrong = False  # and that value was a guess
        self.born: list[Unborn] = []
        self.after_commit: list[Callable[[], None]] = []
        self._exchange = exchange
        self._exact = exact
        self._draft = Draft(exchange)
        self._turn = exchange.driver.new_lock()  # makes the ops of several tasks or threads see each other's writes
        self._behind: list[Op] | None = None  # assignments made while an op waits for the server
        self._ops: list[Op] = []
        self._proven: set[int] = set()  # ops that have succeeded in this attempt
        self._guesses: set[int] = set()
        self._called = False
        self._written: set[bytes] = set()  # each (target, step), or a target if any of its steps may have changed
        self._failure: Error | None = None

    def next_attempt(self) -> "Transaction":
        return Transaction(self._exchange, self._exact or self.guessed_wrong)

    def assign(self, op: Op) -> None:
        """Holds back the write of an assignment in the asyncio client, which cannot await the lock."""
        op = self._exchange.snapshot(op, self)
        if self._behind is None:
            self._hold(op)
        else:
            self._behind.append(op)

    async def perform(self, op: Op, use: Use) -> Any:
        op = self._exchange.snapshot(op, self)
        async with self._turn:
            self.join()
            if op[0] == "new":  # gives an Unborn, without asking the server
                self._ops.append(op)
                self.writes += 1
                return self._new_unborn(Kind.OBJECT, len(self._ops) - 1, is_first=True)
            if use is Use.EFFECT:
                return self._hold(op)
            if self._failure is not None:
                raise self._failure
            self._behind = []
            try:
                result = await self._perform(op, use)
            finally:
                behind, self._behind = self._behind, None
                for write in behind:
                    self._hold(write)
            self.join()  # the transaction may have ended meanwhile
            return result

    async def first_of(self, unborn: Unborn) -> Unborn:
        """Finds the earliest Unborn for the same object. An object that is read twice gets two, as it has no id."""
        async with self._turn:
            earlier = [other for other in self.born[:self.born.index(unborn)]
                       if other.kind is unborn.kind and other.first in (None, other)]
            # Through a List, since the role `write` may not send isIdenticalTo.
            holder, start = ResultOf(len(self._ops)), len(self._ops) + 2
            tests: list[Op] = [["new", "List"], ["send", holder, "append", [ResultOf(unborn.index)]]]
            tests += (["send", holder, "containsIdenticalTo", [ResultOf(other.index)]] for other in earlier)
            wanted = list(range(start, start + len(earlier)))
            results = await self._send({"dryRun": True, "results": wanted}, tests)
            unborn.first = next((other for other, index in zip(earlier, wanted) if results[index]), unborn)
            return unborn.first

    async def hold_items(self, items: Remote, positions: Iterable[int]) -> list[ResultOf]:
        """Placeholders for the items now at these positions of a List. They stay valid when the items move."""
        get = self._exchange.snapshot(["get", items], self)
        async with self._turn:
            start = len(self._ops)
            self._ops += ([*get, position] for position in positions)
            return [ResultOf(index, self) for index in range(start, len(self._ops))]

    def latest_check(self, read: Op) -> int:
        """The index of the check of a read that has just been made."""
        packed = pack(self._exchange.snapshot(read, self))
        return next(index for index in reversed(range(len(self._ops)))
                    if self._ops[index][0] == "check" and pack(self._ops[index][1]) == packed)

    async def widen(self, index: int, op: Op, use: Use) -> Any:
        """Reads a longer page at the place of a page's check, where it does not show the later writes."""
        op = self._exchange.snapshot(op, self)
        async with self._turn:
            self.join()
            if self._failure is not None:
                raise self._failure
            call = self._exchange.dry_run([*map(pack, self._ops[:index + 1]), pack(op)], use)
            try:
                result = (await self._exchange.result(call))[-1]
            except Error as error:
                self._fail(error, blame=error.details.get("op", index + 1) <= index)
                raise
            self._ops[index] = ["check", op, _lasting(result) if op[0] == "inspect" else result]
            self._draft.replace(index, self._ops[index])
            return result

    def _hold(self, op: Op) -> None:
        # Removing an index shifts a List's later items, so it counts as a write to the whole List.
        one_step = op[0] == "set" or (op[0] == "remove" and not isinstance(op[2], int))
        self.writes += 1
        self._written.add(pack(op[1:3] if one_step else op[1:2]))
        self._ops.append(op)

    def _new_unborn(self, kind: Kind, index: int, is_first: bool = False) -> Unborn:
        unborn = Unborn(kind, index, self)
        if is_first or all(other.kind is not kind for other in reversed(self.born)):
            unborn.first = unborn
        self.born.append(unborn)
        return unborn

    async def _perform(self, op: Op, use: Use) -> Any:
        changes = writes(op) and use is not Use.READ
        direct = not changes and (not self.writes or self._seems_untouched(op))
        return self._take(op, await self._ask(op, use, changes, direct), changes, direct)

    async def _ask(self, op: Op, use: Use, changes: bool, direct: bool) -> Any:
        last = 0 if direct else len(self._ops)
        try:
            if direct:
                return (await self._exchange.result(self._exchange.txn([op], use.options)))[0]
            return await self._draft.ask(self._ops, op, use)
        except Error as error:
            if isinstance(error, NotFound) and not changes and error.details.get("op", last) == last:
                self._record(["check", op], direct)
            elif self._names_no_slot(op, error) and error.details.get("op", last) == last:
                pass
            elif direct and self.writes and isinstance(error, _MAY_BE_OF_OLD_VALUES):
                return await self._ask(op, use, changes, False)
            else:
                self._fail(error, blame=not direct)
            raise

    def _names_no_slot(self, op: Op, error: Error) -> bool:
        """The role `call` is denied the `get` of a method or an inverse, whatever the data, and then sends to it."""
        return isinstance(error, Denied) and op[0] == "get" and self._exchange.driver.link.role == "call"

    def _take(self, op: Op, result: Any, changes: bool, alone: bool) -> Any:
        """Records an op and its result. `alone` means that it was tried without the ops before it."""
        if isinstance(result, Ref) and result.kind is Kind.METHOD and not changes:
            return result  # the method needs no check, since the result of calling it gets one
        if isinstance(result, Ref) and result.kind is Kind.QUERY and op[0] == "get":
            # An inverse gives a new Query at each read, so only what is asked of the Query can be checked.
            self.writes += 1
            return self._new_unborn(Kind.QUERY, self._record(op))
        if op[0] == "inspect":
            self._record(["check", op, _lasting(result)], alone)
            return result
        if not changes:
            self._record(["check", op, result], alone)
            return self._name_unborn(result, cache(lambda: self._record(op)), [])
        self.writes += 1
        self._called = True
        index = self._record(op)
        self._record(["check", ResultOf(index), result], alone)
        return self._name_unborn(result, lambda: index, [])

    async def commit(self) -> None:
        if self._failure is None:
            self.require_finished()  # before any await, which would let unfinished work end unseen
        await self._draft.close()
        if self._failure is not None:
            raise self._failure
        if self.half_done is not None:
            raise TransactionError("a transact inside this one raised after it had written, and cannot be undone "
                                   "alone, so nothing was stored") from self.half_done
        if not self._ops:
            return
        options: dict[str, Any] = {**Use.LIVE.options, "results": sorted(unborn.index for unborn in self.born)}
        results = await self._send(options)
        hashes = {results[unborn.index]: unborn.hash for unborn in self.born if unborn.hash is not None}
        for unborn in self.born:
            unborn.ref = replace(results[unborn.index], home=self._exchange.home)
            unborn.hash = hashes.get(unborn.ref)
        for action in self.after_commit:
            action()

    async def verify(self) -> None:
        """After the user's function raised, finds out whether it had seen inconsistent values, and so should rerun."""
        await self._draft.close()
        if self._ops and self._failure is None:
            try:
                await self._send({**Use.EFFECT.options, "dryRun": True})
            except Error:
                pass

    async def _send(self, options: dict[str, Any], extra: Iterable[Op] = ()) -> Any:
        try:
            return await self._exchange.result(self._exchange.txn([*self._ops, *extra], options))
        except Error as error:
            self._fail(error, blame=True)
            raise

    def _fail(self, error: Error, blame: bool) -> None:
        """Dooms the attempt. No `check` can assert that an op fails, so after an error it cannot commit."""
        self._failure = error
        index = error.details.get("op", 0 if len(self._ops) == 1 else None) if blame else None
        if index in self._proven and isinstance(error, _OUTDATED):
            self.stale = True
            self.guessed_wrong = index in self._guesses

    def _seems_untouched(self, op: Op) -> bool:
        if self._exact or self._called or op[0] != "get" or _is_unborn(op[1]):
            return False
        return pack(op[1:2]) not in self._written and pack(op[1:3]) not in self._written

    def _record(self, op: Op, alone: bool = False) -> int:
        index = len(self._ops)
        self._ops.append(op)
        self._proven.add(index)
        if alone and self.writes:
            self._guesses.add(index)
        return index

    def _name_unborn(self, raw: Any, whole: Callable[[], int], path: list[Any]) -> Any:
        """Replaces each new object in a result, which a dry run gives the id 0, with an Unborn and an op to find it."""
        if isinstance(raw, list):
            return [self._name_unborn(item, whole, [*path, index]) for index, item in enumerate(raw)]
        if isinstance(raw, dict):
            return {key: self._name_unborn(item, whole, [*path, key]) for key, item in raw.items()}
        if not isinstance(raw, Ref) or raw.id != 0:
            return raw
        index = self._record(["get", [ResultOf(whole()), *path[:-1]], path[-1]]) if path else whole()
        return self._new_unborn(raw.kind, index)
