"""Tracks which transaction or atomic pipeline the running code is inside, and the work that was started there.

A task inherits the scope in which it was made, and `follow_threads` does the same for threads. Both keep the scope
after it has ended, so that work which comes too late raises, and never commits by itself.
"""
import asyncio
import functools
import inspect
import os
import threading
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

from .errors import TransactionError

_scopes: ContextVar[Mapping[object, "Scope"]] = ContextVar("slotdb", default={})  # by session
_this_thread = threading.local()


def current_scope(session: object) -> "Scope | None":
    return _scopes.get().get(session)


def _current_branch() -> Any:
    """The running task or, in a thread that was given work inside a scope, a Future for the end of that work."""
    loop = asyncio._get_running_loop()
    return (loop and asyncio.current_task(loop)) or getattr(_this_thread, "work", None)


class Scope:
    """An atomic pipeline's block or, as a Transaction, one run of a function."""

    name = "atomic pipeline"

    def __init__(self) -> None:
        self.ended = False
        self.in_pipeline = False
        self.calls: list[Coroutine[Any, Any, Any]] = []  # the asyncio client's calls, which run only when awaited
        self._branches: set[Any] = set()
        self._outer: Scope | None = None
        self._opener = _current_branch()
        self._pid = os.getpid()

    def enter(self, session: object) -> None:
        self._outer = current_scope(session)
        self.in_pipeline |= self._outer is not None and self._outer.in_pipeline
        _scopes.set({**_scopes.get(), session: self})

    def leave(self, session: object) -> None:
        self.ended = True
        others = {key: scope for key, scope in _scopes.get().items() if key is not session}
        _scopes.set(others if self._outer is None else {**others, session: self._outer})

    def join(self) -> None:
        """Makes the running task or thread one that must finish before the commit."""
        # Register before checking `ended`, so that either the commit sees this thread, or this thread sees the end.
        self._branches.add(_current_branch())
        if self.ended:
            raise TransactionError(f"the {self.name} in which this work began has ended; "
                                   "wait for it in there, or start it outside")
        if self._pid != os.getpid():
            raise TransactionError(f"this process was forked inside the {self.name}, and cannot take part in it")

    def require_finished(self) -> None:
        if any(inspect.getcoroutinestate(call) != inspect.CORO_CLOSED for call in self.calls):
            raise TransactionError(f"a call inside the {self.name} was not awaited, so nothing was stored")
        if not all(branch.done() for branch in self._branches - {None, self._opener}):
            raise TransactionError(f"a task or thread was still working when its {self.name} ended, "
                                   "so nothing was stored; wait for it in there")


def _carried(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps `function` so that another thread runs it in the current thread's scopes."""
    scopes = _scopes.get()

    def run(*args: Any, **keywords: Any) -> Any:
        token = _scopes.set(scopes)
        _this_thread.work = Future()
        try:
            return function(*args, **keywords)
        finally:
            _this_thread.work.set_result(None)
            _this_thread.work = None
            _scopes.reset(token)

    return run


@functools.cache
def follow_threads() -> None:
    """Makes threads inherit the scope of the code that gives them work.

    Python does not pass a context on to a thread, and has no hook for that, so this wraps Thread.start and
    ThreadPoolExecutor.submit. Outside a scope both behave as before.
    """
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    @functools.wraps(start)
    def start_in_scope(thread: threading.Thread) -> None:
        if _scopes.get():
            setattr(thread, "run", _carried(thread.run))
        start(thread)

    @functools.wraps(submit)
    def submit_in_scope(pool: ThreadPoolExecutor, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        if _scopes.get():
            function = _carried(function)
        token = _scopes.set({})  # a thread that the pool starts now is shared, so it must not inherit the scope
        try:
            return submit(pool, function, *args, **keywords)
        finally:
            _scopes.reset(token)

    setattr(threading.Thread, "start", start_in_scope)
    setattr(ThreadPoolExecutor, "submit", submit_in_scope)
