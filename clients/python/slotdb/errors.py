"""An exception class for each of the protocol's error codes, and three for the client's own failures."""
from typing import Any, ClassVar


class Error(Exception):
    """The base of all. `details` is the server's whole error map."""

    code = "error"
    _classes: ClassVar[dict[str, "type[Error]"]] = {}

    def __init_subclass__(cls, code: str | None = None) -> None:
        if code is not None:
            cls.code = code
            Error._classes[code] = cls

    def __init__(self, message: str, details: dict[str, Any] | None = None) -> None:
        super().__init__(message, details)
        self.message = message
        self.details = details or {}
        self.code = self.details.get("code", self.code)
        self.type: str | None = self.details.get("type")  # of the Io exception
        self.stack: list[dict[str, Any]] = self.details.get("stack") or []
        self.committed = bool(self.details.get("committed"))  # the request had suspended; its earlier steps stand

    def __str__(self) -> str:
        places = (f"\n  at {frame.get('label')}:{frame.get('line')} {frame.get('method') or ''}".rstrip()
                  for frame in self.stack)
        return self.message + "".join(places)


def error_from(details: dict[str, Any]) -> Error:
    return Error._classes.get(details["code"], Error)(details["message"], details)


class BadRequest(Error, code="bad_request"):
    """An unknown method, wrong parameters, or a value that the server cannot take."""


class ScriptSyntaxError(Error, code="syntax"):
    """Io source does not parse."""


class ScriptError(Error, code="exception"):
    """An Io exception was not caught."""


class NotFound(Error, LookupError, code="not_found"):
    """No such slot, key or object."""


class Conflict(Error, code="conflict"):
    """A check failed, `transact` met conflicts until its deadline, or a lease was lost."""


class ConstraintViolated(Error, code="constraint"):
    """A unique index or a required slot was violated."""


class BudgetExceeded(Error, code="budget"):
    """A script ran out of time, memory or depth, or was cancelled."""


class LimitExceeded(Error, code="limit"):
    """A stated size was passed."""


class Denied(Error, code="denied"):
    """Not logged in, or not allowed."""


class StorageError(Error, code="storage"):
    """The server's disk is full, or a record is damaged."""


class Gap(Error, code="gap"):
    """The server no longer holds that commit or snapshot."""


class NotLeader(Error, code="not_leader"):
    """No leader could be found in time."""


class UnknownOutcome(Error, code="unknown_outcome"):
    """A write may or may not have happened. Sending it again under `key` settles it."""

    @property
    def key(self) -> str | None:
        return self.details.get("key")


class ConnectionFailed(Error, ConnectionError, code="connection"):
    """No server could be reached, or the connection was closed. The request changed nothing."""


class Timeout(Error, TimeoutError, code="timeout"):
    """A read or a watch gave nothing in time."""


class TransactionError(Error, RuntimeError, code="transaction"):
    """Work that began inside a transaction or an atomic pipeline could not be part of it, and was not done."""


class MissingSlot(NotFound, AttributeError):
    """`NotFound` as `hasattr` and `getattr` expect it."""


class MissingKey(NotFound, KeyError):
    """`NotFound` as users of a dict expect it."""


class MissingIndex(NotFound, IndexError):
    """`NotFound` as users of a list expect it."""
