"""The client of SlotDB, a persistent object database. Start with `connect` or `connect_async`."""
from .aio import AsyncDatabase, AsyncProxy, AsyncView, AsyncWatch, connect_async
from .blocking import Database, View, Watch, connect
from .builder import Condition, Field, Query, UntypedField, nested
from .containers import ListProxy, MapProxy
from .dates import NanoDatetime
from .errors import (BadRequest, BudgetExceeded, Conflict, ConnectionFailed, ConstraintViolated, Denied, Error, Gap,
                     LimitExceeded, NotFound, NotLeader, ScriptError, ScriptSyntaxError, StorageError, Timeout,
                     TransactionError, UnknownOutcome)
from .jobs import Job
from .pipeline import Pipeline, Reply
from .private import PrivateServer
from .proxies import Method, Proxy
from .query import Page
from .wire import Ref

__all__ = [
    "AsyncDatabase", "AsyncProxy", "AsyncView", "AsyncWatch", "BadRequest", "BudgetExceeded", "Condition", "Conflict",
    "ConnectionFailed", "ConstraintViolated", "Database", "Denied", "Error", "Field", "Gap", "Job", "LimitExceeded",
    "ListProxy", "MapProxy", "Method", "NanoDatetime", "NotFound", "NotLeader", "Page", "Pipeline", "PrivateServer",
    "Proxy", "Query", "Ref", "Reply", "ScriptError", "ScriptSyntaxError", "StorageError", "Timeout", "TransactionError",
    "UnknownOutcome", "UntypedField", "View", "Watch", "connect", "connect_async", "nested",
]
