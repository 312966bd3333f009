"""Built-in methods that take an Io expression, and run it for each row or item.

A client can send only values. In place of an expression, a value is the same for every row: `select(org="b")` would
keep all rows, and `orderBy("n", descending=True)` would ignore its keyword. Such calls are refused. A stored method
of the same name takes what it likes, so the server is asked what the receiver is.
"""
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from .errors import NotFound
from .exchange import Derived, Op
from .query import is_comparison
from .wire import Ref, Remote

# A Query's methods of these names take slot names; a List's do not.
_TAKE_SLOT_NAMES = frozenset({"orderBy", "groupBy", "sum", "min", "max"})
_TAKE_EXPRESSIONS = _TAKE_SLOT_NAMES | {"where", "select", "selectInPlace", "detect", "map", "mapInPlace", "foreach",
                                        "reverseForeach", "reduce", "reverseReduce", "sortByKey", "sortInPlace",
                                        "sortKey", "spawnEach"}

MAKE_QUERIES = frozenset({"instances", "where", "orderBy", "descending", "limit", "offset", "search"})


def _are_slot_names(name: str, args: Any) -> bool:
    return name in _TAKE_SLOT_NAMES and all(isinstance(arg, str) for arg in args)


def _compares(name: str, args: Any) -> bool:
    """Whether a value in the slots of `where` or `find` is meant as a comparison, as in `age={">": 5}`."""
    return name in ("where", "find") and any(isinstance(arg, dict) and any(map(is_comparison, arg.values()))
                                             for arg in args)


def is_suspect(op: Op) -> bool:
    """Whether the op would pass a value as an expression, if its method is a built-in one."""
    if not isinstance(op, (list, tuple)) or len(op) != 4 or op[0] != "send":
        return False
    _, _, name, args = op
    if not isinstance(name, str) or not isinstance(args, list | tuple) or not args:
        return False
    if _compares(name, args):
        return True
    if name not in _TAKE_EXPRESSIONS:
        return False
    if name == "where":
        return not all(isinstance(arg, Mapping | Remote | Ref) for arg in args)
    # A List's orderBy and sum take no arguments, so the receiver is no List.
    return not (name in ("orderBy", "sum") and _are_slot_names(name, args))


async def refuse_if_built_in(op: Op, read: Callable[[Op], Awaitable[Any]]) -> None:
    """Raises if a suspect op would reach a built-in method. `read` runs another op in the suspect's place."""
    _, target, name, args = op
    path = [] if target is None else list(target) if isinstance(target, list | tuple) else [target]
    try:
        receiver = {"type": "Query"} if isinstance(target, Derived) else await read(["inspect", target, {"limit": 0}])
        if "items" not in receiver:
            if "value" in receiver or _are_slot_names(name, args):
                return
            method = ["inspect", [*path, name], {"limit": 0}]  # some methods of a Query are written in Io
            if receiver["type"] != "Query" and (await read(method))["type"] != "CFunction":
                return
    except NotFound:
        return  # the call itself will report the error
    if name in ("where", "find"):
        raise TypeError(f"{name} takes slots that must be equal, as keywords or a dict; for other conditions use "
                        "db.query(cls, where=[(slot, operator, value)])")
    if name in _TAKE_SLOT_NAMES and "items" not in receiver:
        raise TypeError(f"{name} takes only the names of slots")
    raise TypeError(f"{name} takes an Io expression, which a Python value cannot stand for; use db.eval, "
                    "or for the instances of a class `where` or db.query")
