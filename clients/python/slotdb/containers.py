"""Stored lists and maps as the blocking client shows them.

An item that stays in the database is moved there, and never written back from Python. That would change it: a Date
would lose its zone, and a mutable Sequence would become another, immutable one.
"""
import copy
import itertools
import operator
from collections import defaultdict, deque
from collections.abc import (Callable, ItemsView, Iterable, Iterator, Mapping, MutableMapping, MutableSequence,
                             ValuesView)
from datetime import datetime
from typing import Any, Self, TypeVar

from . import paging
from .driver import run_now
from .errors import Error, MissingIndex, MissingKey
from .exchange import Use
from .proxies import ABSENT, BlockingHandle, Method, Proxy, QueryProxy, iterate
from .session import PAGE_SIZE, Handle, Session
from .wire import Kind, refuse_clashing_keys

T = TypeVar("T")

_SHOWN_ITEMS = 20


class _Collection(BlockingHandle):
    __slots__ = ()

    def __len__(self) -> int:
        return run_now(paging.size(self._session, self))

    def __getattr__(self, name: str) -> Method:
        """The collection's Io methods, where Python has none of that name."""
        if name.startswith("_") or name not in run_now(self._session.perform(["complete", self, name], Use.COPY)):
            raise AttributeError(f"this {type(self).__name__} has no method {name!r}")
        return Method(self._session, self._path_to(name))

    def copy(self) -> Any:
        raise NotImplementedError

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(self.copy(), memo)

    def _items(self, most: int | None = None) -> Iterator[Any]:
        return iterate(self._session.tied(paging.items(self._session, self, most)))

    def _atomically(self, function: Callable[[], T]) -> T:
        async def body() -> T:
            return function()

        return run_now(self._session.transact(body))

    def _change(self, name: str, *args: Any) -> None:
        self._perform(Use.EFFECT, "send", name, args)

    def _show(self, brackets: str, show: Callable[[Any], str]) -> str:
        try:
            shown = [show(item) for item in self._items(_SHOWN_ITEMS + 1)]
        except Error:
            return Handle.__repr__(self)
        shown[_SHOWN_ITEMS:] = ["..."] if len(shown) > _SHOWN_ITEMS else []
        return f"{type(self).__name__}({brackets[0]}{', '.join(shown)}{brackets[1]})"


def _brief(value: Any) -> str:
    return Handle.__repr__(value) if isinstance(value, Handle) else repr(value)


class ListProxy(_Collection, MutableSequence[Any]):
    """A stored List. Each change is one transaction; a loop sees the moment at which it began."""

    __slots__ = ()

    def _position(self, index: int) -> int:
        position = index + len(self) if operator.index(index) < 0 else index
        if position < 0:
            raise MissingIndex(f"index {index} is outside the list")
        return position

    def _at(self, index: int, action: Callable[[int], T]) -> T:
        index = int(operator.index(index))
        return action(index) if index >= 0 else self._atomically(lambda: action(self._position(index)))

    def _positions(self, part: slice) -> range:
        return range(*part.indices(len(self)))

    def _held(self, positions: Iterable[int]) -> list[Any]:
        transaction = self._session.transaction
        assert transaction is not None
        return run_now(transaction.hold_items(self, positions))

    def _held_items(self) -> list[Any]:
        return self._held(range(len(self)))

    def _keeping_dates(self, positions: range, values: list[Any]) -> list[Any]:
        """Replaces each datetime that is only put back, as by `items[:] = items[1:]`, with the stored Date itself."""
        if not any(isinstance(value, datetime) for value in values):
            return values
        stored: dict[datetime, deque[int]] = defaultdict(deque)
        for position, item in enumerate(self):
            if position in positions and isinstance(item, datetime):
                stored[item].append(position)
        return [self._held([stored[value].popleft()])[0] if isinstance(value, datetime) and stored[value] else value
                for value in values]

    def _remove_all_at(self, positions: range) -> None:
        positions = positions if positions.step > 0 else positions[::-1]
        if len(positions) > PAGE_SIZE and positions.step == 1:
            size = len(self)
            if positions.start == 0 or positions.stop == size:
                kept = (positions.stop, size) if positions.start == 0 else (0, positions.start)
                return self._change("sliceInPlace", *kept)
        for position in reversed(positions):
            self._perform(Use.EFFECT, "remove", position)

    def _replace(self, part: slice, source: "list[Any] | ListProxy") -> None:
        positions = self._positions(part)
        values = source._held_items() if isinstance(source, ListProxy) else self._keeping_dates(positions, source)
        if positions.step != 1 and len(values) != len(positions):
            raise ValueError(f"attempt to assign sequence of size {len(values)} "
                             f"to extended slice of size {len(positions)}")
        if positions.step == 1 and len(positions) + len(values) > PAGE_SIZE:  # too many items to send an op for each
            after = range(positions.start + len(positions), len(self))
            return self._change("copy", self._held(range(positions.start)) + values + self._held(after))
        # Raises for a value that cannot be sent, before any item is changed.
        self._session.exchange.snapshot(values, self._session.transaction)
        self._remove_all_at(positions[len(values):])
        for position, value in zip(positions, values):
            self._perform(Use.EFFECT, "set", position, value)
        for offset in range(len(positions), len(values)):
            self._change("atInsert", positions.start + offset, values[offset])

    def _repeat(self, times: int) -> None:
        if times < 1:
            self.clear()
        elif times > 1:
            self._atomically(lambda: self._change("appendSeq", self._held_items() * (times - 1)))

    def __getitem__(self, index: Any) -> Any:
        def read(position: int) -> Any:
            return self._get(position, MissingIndex)

        if isinstance(index, slice):
            return run_now(paging.items_in(self._session, self, index))
        return self._at(index, read)

    def __setitem__(self, index: Any, value: Any) -> None:
        def put(position: int) -> None:
            self._get(position, MissingIndex)
            self._perform(Use.EFFECT, "set", position, value)

        def replace() -> None:
            self._replace(index, value)

        if isinstance(index, slice):
            value = value if isinstance(value, ListProxy) else list(value)
            self._atomically(replace)
        else:
            self._at(index, put)

    def __delitem__(self, index: Any) -> None:
        if isinstance(index, slice):
            self._atomically(lambda: self._remove_all_at(self._positions(index)))
        else:
            self._at(index, lambda position: self._remove(position, MissingIndex))

    def __iter__(self) -> Iterator[Any]:
        return self._items()

    def insert(self, index: int, value: Any) -> None:
        rest = slice(operator.index(index), None)
        self._atomically(lambda: self._change("atInsert", self._positions(rest).start, value))

    def append(self, value: Any) -> None:
        self._change("append", value)

    def extend(self, values: Iterable[Any]) -> None:
        if self._is_same(values):  # appendSeq refuses to append a List to itself
            self._repeat(2)
        else:
            self._change("appendSeq", values if isinstance(values, ListProxy) else list(values))

    def pop(self, index: int = -1) -> Any:
        def take() -> Any:
            position = self._position(index)
            value = self[position]
            del self[position]
            return value

        return self._atomically(take)

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        start, stop, _ = slice(start, stop).indices(len(self))
        for position, item in itertools.islice(enumerate(self), start, stop):
            if item == value:
                return position
        raise ValueError(f"{_brief(value)} is not in the list")

    def remove(self, value: Any) -> None:
        self._atomically(lambda: self.__delitem__(self.index(value)))

    def clear(self) -> None:
        self._change("removeAll")

    def reverse(self) -> None:
        self._change("reverseInPlace")

    def sort(self, *, key: Callable[[Any], Any] | None = None, reverse: bool = False) -> None:
        def rearrange() -> None:
            items = list(self)
            keys = items if key is None else [key(item) for item in items]
            order = sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)
            inexact = [position for position, item in enumerate(items) if not isinstance(item, (int, float, Handle))]
            held = dict(zip(inexact, self._held(inexact)))
            self._change("copy", [held.get(position, items[position]) for position in order])

        self._atomically(rearrange)

    def copy(self) -> list[Any]:
        return list(self)

    def __add__(self, other: Any) -> Any:
        return _as_lists(operator.add, self, other)

    def __radd__(self, other: Any) -> Any:
        return _as_lists(operator.add, other, self)

    def __mul__(self, times: int) -> list[Any]:
        return list(self) * times

    __rmul__ = __mul__

    def __imul__(self, times: int) -> Self:
        self._repeat(operator.index(times))
        return self

    def __lt__(self, other: Any) -> Any:
        return _as_lists(operator.lt, self, other)

    def __le__(self, other: Any) -> Any:
        return _as_lists(operator.le, self, other)

    def __gt__(self, other: Any) -> Any:
        return _as_lists(operator.gt, self, other)

    def __ge__(self, other: Any) -> Any:
        return _as_lists(operator.ge, self, other)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, list | ListProxy):
            return self._is_same(other)
        return self._is_same(other) or (len(self) == len(other) and list(self) == list(other))

    def __repr__(self) -> str:
        return self._show("[]", _brief)


def _as_lists(combine: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    if isinstance(left, list | ListProxy) and isinstance(right, list | ListProxy):
        return combine(list(left), list(right))
    return NotImplemented


class _Items(ItemsView[Any, Any]):
    _mapping: "MapProxy"

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return self._mapping._items()


class _Values(ValuesView[Any]):
    _mapping: "MapProxy"

    def __iter__(self) -> Iterator[Any]:
        return (value for _, value in self._mapping._items())


def _as_dict(mapping: Mapping[Any, Any]) -> dict[Any, Any]:
    pairs = list(iter(mapping.items()))
    entries = dict(pairs)
    if len(entries) != len(pairs):
        refuse_clashing_keys()
    return entries


class MapProxy(_Collection, MutableMapping[Any, Any]):
    """A stored Map or SortedMap. Each change is one transaction; a loop sees the moment at which it began."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        return self._get(key, MissingKey)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._perform(Use.EFFECT, "set", key, value)

    def __delitem__(self, key: Any) -> None:
        self._remove(key, MissingKey)

    def __iter__(self) -> Iterator[Any]:
        return (key for key, _ in self._items())

    def items(self) -> ItemsView[Any, Any]:
        return _Items(self)

    def values(self) -> ValuesView[Any]:
        return _Values(self)

    def pop(self, key: Any, default: Any = ABSENT) -> Any:
        def take() -> Any:
            if default is not ABSENT and key not in self:
                return default
            value = self[key]
            del self[key]
            return value

        return self._atomically(take)

    def popitem(self) -> tuple[Any, Any]:
        return self._atomically(lambda: MutableMapping.popitem(self))

    def setdefault(self, key: Any, default: Any = None) -> Any:
        def ensure() -> Any:
            if key not in self:
                self[key] = default
            return self[key]  # not `default`: if that is a list, the caller needs the stored one

        return self._atomically(ensure)

    def update(self, other: Any = (), /, **more: Any) -> None:
        def put_all() -> None:
            # Raises for a value that cannot be sent, before any entry is changed.
            self._session.exchange.snapshot(pairs, self._session.transaction)
            if is_stored:
                self._change("mergeInPlace", other)
            for key, value in pairs:
                self[key] = value

        is_stored = isinstance(other, MapProxy)
        pairs = list((more if is_stored else dict(other, **more)).items())
        self._atomically(put_all)

    def __ior__(self, other: Any) -> Self:
        self.update(other)
        return self

    def __or__(self, other: Any) -> Any:
        return self.copy() | _as_dict(other) if isinstance(other, Mapping) else NotImplemented

    def __ror__(self, other: Any) -> Any:
        return _as_dict(other) | self.copy() if isinstance(other, Mapping) else NotImplemented

    def clear(self) -> None:
        self._change("empty")

    def copy(self) -> dict[Any, Any]:
        return _as_dict(self)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return self._is_same(other)
        return self._is_same(other) or (len(self) == len(other) and self.copy() == _as_dict(other))

    def __repr__(self) -> str:
        return self._show("{}", lambda pair: f"{_brief(pair[0])}: {_brief(pair[1])}")


def make_proxy(session: Session, target: Any, kind: Kind) -> Handle:
    classes: dict[Kind, type[Handle]] = {Kind.LIST: ListProxy, Kind.MAP: MapProxy, Kind.QUERY: QueryProxy}
    return classes.get(kind, Proxy)(session, target)
