"""The options of a query, and its pages."""
import base64
import re
from collections.abc import Callable, Collection, Mapping, Sequence, Set, ValuesView
from typing import Any, Generic, NamedTuple, TypeVar

from .errors import BadRequest
from .wire import pack, unpack

Row = TypeVar("Row")

Path = str | Sequence[str]  # a slot, or several through references
# (slot, operator, value); a dict of "any", "all" or "not"; or a list of tests that must all hold
Test = tuple[Path, str, Any] | Mapping[str, Any] | list["Test"]
Where = Collection[Test] | Mapping[str, Any]  # tests, or slots that must be equal
Order = str | Sequence[Path]  # a "-" before a key reverses it
Select = Collection[str | Mapping[str, Any]]

ALL_ROWS = 2**63 - 1

# How this library and others spell comparisons, as in `{"age": {"$gt": 30}}`.
_OPERATOR = re.compile(r"\$\w+|[<>!=]=?|gte?|lte?|eq|ne|in|prefix")


class _RowsAndNext(NamedTuple, Generic[Row]):
    rows: list[Row]
    next: str | None  # safe in a URL; None after the last row


class Page(_RowsAndNext[Row]):
    """It unpacks as `rows, next`. The other two are None unless they were asked for."""

    total: int | None = None
    explain: Mapping[str, Any] | None = None

    def __repr__(self) -> str:
        asked = [(name, value) for name, value in (("total", self.total), ("explain", self.explain))
                 if value is not None]
        return f"Page({', '.join(f'{name}={value!r}' for name, value in [*self._asdict().items(), *asked])})"


def page_from(raw: dict[str, Any], adopt: Callable[[Any], Any]) -> Page[Any]:
    cursor = None if raw["next"] is None else base64.urlsafe_b64encode(pack(raw["next"])).decode().rstrip("=")
    page: Page[Any] = Page(adopt(raw["rows"]), cursor)
    page.total, page.explain = raw.get("total"), raw.get("explain")
    return page


def _is_listing(given: object) -> bool:
    """An iterator does not count: when a transaction runs again it would be used up, and so mean no filter."""
    return isinstance(given, Collection) and not isinstance(given, str | bytes | bytearray | Mapping)


def is_comparison(value: Any) -> bool:
    return isinstance(value, dict) and bool(value) and all(_OPERATOR.fullmatch(str(key)) for key in value)


def _equality(slot: str, value: Any) -> tuple[str, str, Any]:
    if is_comparison(value):
        raise TypeError(f"this `where` would find the rows whose {slot} equals a Map; to compare, or if that is meant, "
                        "write [(slot, operator, value)]")
    return slot, "==", value


def _test(test: Any, where: Where) -> Any:
    match test:
        case (path, "in", Set() | ValuesView() | range() as values):
            return path, "in", list(values)
        case (_, str(), _):
            return test
        case {"not": negated} if len(test) == 1:
            return {"not": _test(negated, where)}
        case {"any": tests} | {"all": tests} if len(test) == 1 and _is_listing(tests):
            return {next(iter(test)): [_test(each, where) for each in tests]}
        case [*tests] if tests and all(isinstance(each, list | tuple | Mapping) for each in tests):
            return {"all": [_test(each, where) for each in tests]}
    raise _no_filter(where)


def _no_filter(where: Where) -> TypeError:
    return TypeError("`where` must be a dict of slots that must be equal, or a list of (slot, operator, value), "
                     f'{{"any": [...]}}, {{"all": [...]}} and {{"not": ...}}, not {where!r}')


def _conditions(where: Where) -> list[Any]:
    if isinstance(where, Mapping):
        return [_equality(slot, value) for slot, value in where.items()]
    if not _is_listing(where):
        raise _no_filter(where)
    return [_test(each, where) for each in where]


def _slot_names(option: str, select: Select) -> list[Any]:
    if isinstance(select, str):
        return [select]
    if _is_listing(select):
        return list(select)
    raise TypeError(f"`{option}` must be a list of the names of slots, not {select!r}; to filter, use `where`")


def row_count(option: str, count: int) -> int:
    if not isinstance(count, int) or isinstance(count, bool) or count < 0:
        raise ValueError(f"`{option}` must be a whole number from 0 up, not {count!r}")
    return count


def summary_options(where: Where, by: Collection[str], totals: Mapping[str, Any]) -> dict[str, Any]:
    keys = _slot_names("by", by)
    return {"where": _conditions(where), "summarize": {"by": keys, **totals} if keys else dict(totals)}


def query_options(*, where: Where = (), search: str | None = None, order: Order | None = None,
                  descending: bool = False, select: Select | None = None, offset: int | None = None,
                  limit: int | None = None, after: str | None = None, total: bool = False,
                  explain: bool = False, tolerant: bool = False, copy_limit: int | None = None) -> dict[str, Any]:
    options: dict[str, Any] = {"where": _conditions(where)}
    if search is not None:
        options["search"] = search
    if order is not None:
        options.update(order=order, descending=descending)
    elif descending:
        raise ValueError("`descending` needs an `order`")
    if select is not None:
        options["select"] = _slot_names("select", select)
    counts = {"offset": offset, "limit": limit, "copyLimit": copy_limit}
    options.update({name: row_count(name, count) for name, count in counts.items() if count is not None})
    flags = {"total": total, "explain": explain, "tolerant": tolerant}
    options.update({name: True for name, is_wanted in flags.items() if is_wanted})
    if after is not None:
        try:
            options["after"] = unpack(base64.urlsafe_b64decode(after + "=="))
        except ValueError:
            pass
        if not isinstance(options.get("after"), str):
            raise BadRequest("`after` is not the `next` of a page")
    return options
