"""Builds a query step by step. With the declarations of `slotdb types`, a type checker checks each step."""
import copy
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, NoReturn, Self, TypeVar, overload

from .aio import AsyncDatabase, AsyncWatch
from .blocking import Database, Watch
from .query import Page, row_count

T = TypeVar("T")
Fields = TypeVar("Fields")  # what a lambda is given: a class's slots, each as a Field
Row = TypeVar("Row")  # what the blocking client gives for a row
AsyncRow = TypeVar("AsyncRow")
Selected = TypeVar("Selected")  # what both give after `select`


class Condition:
    """A test of a row. Join tests with `&`, `|` and `~`, and put each comparison in parentheses."""

    def __init__(self, wire: Any) -> None:
        self._wire = wire

    def _join(self, joint: str, other: "Condition") -> "Condition":
        """A long chain stays one flat list, since the server limits how deep tests may nest."""
        tests = [_wire_of(each) for each in (self, other)]
        return Condition({joint: [part for test in tests
                                  for part in (test[joint] if isinstance(test, dict) and joint in test else [test])]})

    def __and__(self, other: "Condition") -> "Condition":
        return self._join("all", other)

    def __or__(self, other: "Condition") -> "Condition":
        return self._join("any", other)

    def __invert__(self) -> "Condition":
        return Condition({"not": self._wire})

    def __bool__(self) -> NoReturn:
        raise TypeError("Python's `and`, `or`, `not`, `in` and `a < x < b` would drop a test of the query; "
                        "write `&`, `|`, `~`, one_of() and `(a < x) & (x < b)`")


def _wire_of(condition: object) -> Any:
    if not isinstance(condition, Condition):
        raise TypeError(f"a test must compare a slot of the row, as in `row.age > 3`, and not be {condition!r}")
    return condition._wire


class Descending:
    """A key to order by, from the greatest value down: `-row.total`."""

    def __init__(self, path: tuple[str, ...]) -> None:
        self._path = (f"-{path[0]}", *path[1:])


class _Slots:
    """A row, or what a reference leads to. `row["name"]` reaches a slot of any name."""

    def __init__(self, path: tuple[str, ...] = ()) -> None:
        self._path = path

    def __getitem__(self, name: Any) -> "UntypedField":
        return UntypedField((*self._path, name))

    __iter__ = None

    # Hidden from type checkers, so that they refuse a slot that the declarations lack.
    if not TYPE_CHECKING:
        def __getattr__(self, name):
            if name.startswith("_"):
                raise AttributeError(name)
            return self[name]


class Field(_Slots, Generic[T, Fields]):
    """A slot of the row, or a path of them. It holds a T, and leads to rows that have Fields."""

    def _test(self, operator: str, value: Any) -> Condition:
        if isinstance(value, _Slots | Condition):
            raise TypeError("a slot can be compared only with a value; to compare two slots, use db.eval")
        return Condition((list(self._path), operator, value))

    def __eq__(self, value: T | None) -> Condition:  # type: ignore[override]
        return self._test("==", value)

    def __ne__(self, value: T | None) -> Condition:  # type: ignore[override]
        return self._test("!=", value)

    def __lt__(self, value: T) -> Condition:
        return self._test("<", value)

    def __le__(self, value: T) -> Condition:
        return self._test("<=", value)

    def __gt__(self, value: T) -> Condition:
        return self._test(">", value)

    def __ge__(self, value: T) -> Condition:
        return self._test(">=", value)

    def one_of(self, values: Collection[T | None]) -> Condition:
        if isinstance(values, str | bytes | Mapping):
            raise TypeError(f"one_of takes a list or a set of values, not {values!r}")
        return self._test("in", list(values))

    def starts_with(self: "Field[str, Any]", prefix: str) -> Condition:
        return self._test("prefix", prefix)

    def equals_any_case(self: "Field[str, Any]", text: str) -> Condition:
        return self._test("equalsAnyCase", text)

    def mentions(self: "Field[str, Any]", part: str) -> Condition:
        """Whether the text has the part, whatever the case and the accents."""
        return self._test("mentions", part)

    def contains(self, item: Any) -> Condition:
        """Whether the List has the item, or the text has the part."""
        return self._test("contains", item)

    def __neg__(self) -> Descending:
        return Descending(self._path)

    def __bool__(self) -> NoReturn:
        raise TypeError("a slot of a query has no value in Python; compare it, as in `row.paid == True`")


class UntypedField(Field[Any, "UntypedField"]):
    """A slot with no declared type, which may lead to any other."""

    if TYPE_CHECKING:
        def __getattr__(self, name: str) -> "UntypedField": ...


class Nested:
    """A slot to select, with what to select of the rows that it leads to."""

    def __init__(self, wire: dict[str, Any]) -> None:
        self._wire = wire


Key = Field[Any, Any] | Descending
Pick = Field[Any, Any] | Nested


def _each(given: Any, kinds: tuple[type, ...], call: str) -> list[Any]:
    parts = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(part, kinds) for part in parts):
        raise TypeError(f"the function of {call} must give slots of the row, as in `lambda row: [row.a, row.b]`")
    return parts


def _keys(keys: Callable[[Any], Any]) -> list[Any]:
    return [list(key._path) for key in _each(keys(_Slots()), (Field, Descending), "order_by")]


def _name_of(slot: Field[Any, Any]) -> str:
    if len(slot._path) != 1:
        raise TypeError(f"to select {'.'.join(slot._path)}, write nested(row.{slot._path[0]}, lambda each: [...])")
    return slot._path[0]


def _picks(slots: Callable[[Any], Any]) -> list[Any]:
    return [pick._wire if isinstance(pick, Nested) else _name_of(pick)
            for pick in _each(slots(_Slots()), (Field, Nested), "select")]


def nested(slot: Field[Any, Fields], select: Callable[[Fields], Pick | Iterable[Pick]] | None = None, *,
           where: Callable[[Fields], Condition] | None = None, search: str | None = None,
           order_by: Callable[[Fields], Key | Iterable[Key]] | None = None,
           offset: int | None = None, limit: int | None = None, total: bool = False) -> Nested:
    """Selects through a reference, an inverse or a List. With any keyword, many rows come as `{rows, total}`."""
    slots: Any = _Slots()
    given = {"select": select and _picks(select), "where": where and [_wire_of(where(slots))], "search": search,
             "order": order_by and _keys(order_by), "offset": offset, "limit": limit, "total": total or None}
    options = {name: value for name, value in given.items() if value is not None}
    return Nested({_name_of(slot): options["select"] if options.keys() == {"select"} else options})


class Query(Generic[Fields, Row, AsyncRow, Selected]):
    """A question about the instances of a class. It belongs to no connection, and each step gives a new Query."""

    def __init__(self: "Query[UntypedField, Any, Any, Any]", cls: Any) -> None:
        self._cls = cls
        self._options: dict[str, Any] = {}

    def _with(self, **options: Any) -> Self:
        query = copy.copy(self)
        query._options = {**self._options, **options}
        return query

    def _once(self, step: str, option: str, value: Any) -> Self:
        if option in self._options:
            raise TypeError(f"a query has one {step}, and a second would drop the first; give everything in one")
        return self._with(**{option: value})

    def where(self, test: Callable[[Fields], Condition]) -> Self:
        """Keeps the rows that pass this test, and those of any earlier `where`."""
        slots: Any = _Slots()
        return self._with(where=[*self._options.get("where", ()), _wire_of(test(slots))])

    def search(self, text: str) -> Self:
        """Keeps the rows that the class's text index finds, the best first unless there is an order."""
        if not isinstance(text, str):
            raise TypeError(f"search takes text, not {text!r}; leave that step out to do without")
        return self._once("search", "search", text)

    def order_by(self, keys: Callable[[Fields], Key | Iterable[Key]]) -> Self:
        return self._once("order_by", "order", _keys(keys))

    def offset(self, count: int) -> Self:
        """Leaves out the first rows. As in SQL, it applies before the limit, whichever is given first."""
        return self._with(offset=self._options.get("offset", 0) + row_count("offset", count))

    def limit(self, count: int) -> Self:
        """Of several limits, the smallest counts."""
        return self._with(limit=min(row_count("limit", count), self._options.get("limit", count)))

    def select(self, slots: Callable[[Fields], Pick | Iterable[Pick]]) -> "Query[Fields, Selected, Selected, Selected]":
        """Makes each row a dict of these slots and of "@ref", in place of a proxy."""
        query: Any = self._once("select", "select", _picks(slots))
        return query  # type: ignore[no-any-return]

    @overload
    def rows(self, db: Database) -> Iterator[Row]: ...
    @overload
    def rows(self, db: AsyncDatabase) -> AsyncIterator[AsyncRow]: ...

    def rows(self, db: Database | AsyncDatabase) -> Any:
        return db.query(self._cls, **self._options)

    @overload
    def page(self, db: Database, *, after: str | None = None, total: bool = False,
             explain: bool = False) -> Page[Row]: ...

    @overload
    def page(self, db: AsyncDatabase, *, after: str | None = None, total: bool = False,
             explain: bool = False) -> Coroutine[Any, Any, Page[AsyncRow]]: ...

    def page(self, db: Database | AsyncDatabase, *, after: str | None = None, total: bool = False,
             explain: bool = False) -> Any:
        """With `after`, the page starts there, whatever the offset."""
        options = self._options if after is None else {**self._options, "offset": None}
        return db.page(self._cls, **options, after=after, total=total, explain=explain)

    @overload
    def count(self, db: Database) -> int: ...
    @overload
    def count(self, db: AsyncDatabase) -> Coroutine[Any, Any, int]: ...

    def count(self, db: Database | AsyncDatabase) -> Any:
        """How many rows `rows` would give. A page's `total` counts all the matches."""
        def within_window(total: int) -> int:
            rest = max(total - self._options.get("offset", 0), 0)
            return int(min(rest, self._options.get("limit", rest)))

        async def await_count(total: Awaitable[int]) -> int:
            return within_window(await total)

        total = db.count(self._cls, where=self._options.get("where", ()), search=self._options.get("search"))
        return within_window(total) if isinstance(total, int) else await_count(total)

    @overload
    def watch(self, db: Database, *, total: bool = False) -> Watch: ...
    @overload
    def watch(self, db: AsyncDatabase, *, total: bool = False) -> AsyncWatch: ...

    def watch(self, db: Database | AsyncDatabase, *, total: bool = False) -> Any:
        """The Page now, and again whenever a commit changes it."""
        return db.watch_page(self._cls, **self._options, total=total)

    def __bool__(self) -> NoReturn:
        raise TypeError("a Query holds no rows until it is run; ask `query.count(db)`")
