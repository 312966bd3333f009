"""The options of a query, and its pages."""
import base64
import re
from collections.abc import Collection, Mapping, Set, ValuesView
from typing import Any, NamedTuple

from .errors import BadRequest
from .wire import pack, unpack

Where = Collection[tuple[str, str, Any]] | Mapping[str, Any]  # (slot, operator, value), or slots that must be equal

ALL_ROWS = 2**63 - 1

# How this library and others spell comparisons, as in `{"age": {"$gt": 30}}`.
_OPERATOR = re.compile(r"\$\w+|[<>!=]=?|gte?|lte?|eq|ne|in|prefix")


class Page(NamedTuple):
    rows: list[Any]
    next: str | None  # safe in a URL; None after the last row


def cursor_text(cursor: Any) -> str | None:
    return None if cursor is None else base64.urlsafe_b64encode(pack(cursor)).decode().rstrip("=")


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


def _condition(slot: str, operator: str, value: Any) -> tuple[str, str, Any]:
    return slot, operator, list(value) if operator == "in" and isinstance(value, Set | ValuesView | range) else value


def _conditions(where: Where) -> list[Any]:
    if isinstance(where, Mapping):
        return [_equality(slot, value) for slot, value in where.items()]
    if _is_listing(where) and all(isinstance(each, tuple | list) and len(each) == 3 for each in where):
        return [_condition(*each) for each in where]
    raise TypeError("`where` must be a dict of slots that must be equal, or a list of (slot, operator, value), "
                    f"not {where!r}")


def _slot_names(option: str, select: Collection[str]) -> list[str]:
    if isinstance(select, str):
        return [select]
    if _is_listing(select):
        return list(select)
    raise TypeError(f"`{option}` must be a list of the names of slots, not {select!r}; to filter, use `where`")


def summary_options(where: Where, by: Collection[str], totals: Mapping[str, Any]) -> dict[str, Any]:
    keys = _slot_names("by", by)
    return {"where": _conditions(where), "summarize": {"by": keys, **totals} if keys else dict(totals)}


def query_options(where: Where, order: str | None, descending: bool, select: Collection[str] | None,
                  limit: int | None, after: str | None) -> dict[str, Any]:
    options: dict[str, Any] = {"where": _conditions(where)}
    if order is not None:
        options.update(order=order, descending=descending)
    elif descending:
        raise ValueError("`descending` needs an `order`")
    if select is not None:
        options["select"] = _slot_names("select", select)
    if limit is not None:
        if not isinstance(limit, int) or isinstance(limit, bool) or limit < 0:
            raise ValueError(f"`limit` must be a whole number from 0 up, not {limit!r}")
        options["limit"] = limit
    if after is not None:
        try:
            options["after"] = unpack(base64.urlsafe_b64decode(after + "=="))
        except ValueError:
            pass
        if not isinstance(options.get("after"), str):
            raise BadRequest("`after` is not the `next` of a page")
    return options
