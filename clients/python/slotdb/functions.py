"""Runs a user's function to its end. Calling it is not enough: it may return an awaitable or a generator."""
import asyncio
import concurrent.futures
import inspect
from collections.abc import Callable
from typing import Any

_NEEDS_ASYNCIO = "the blocking client cannot run an async function; use slotdb.connect_async"
_IS_LAZY = "a generator does its work only when it is iterated; use a plain loop, or give back a list"


def require_runnable(function: object, what: str, *, can_await: bool) -> None:
    """Refuses a function whose body would not run when it is called."""
    if not callable(function):
        raise TypeError(f"{what} must be a function, not a {type(function).__name__}")
    for code in function, type(function).__call__:
        if inspect.isgeneratorfunction(code) or inspect.isasyncgenfunction(code):
            raise TypeError(f"{what} cannot be a generator function, since calling one runs none of it")
        if inspect.iscoroutinefunction(code) and not can_await:
            raise TypeError(f"{what} cannot be an async function here; it would never be awaited")


def require_handler(handler: Callable[..., object], *, can_await: bool) -> None:
    """Also refuses one that cannot be called with a job, since it would use up every job's attempts."""
    require_runnable(handler, "the handler", can_await=can_await)
    try:
        inspect.signature(handler, follow_wrapped=False).bind(None)
    except ValueError:
        pass  # some built-in functions have no signature
    except TypeError as error:
        raise TypeError(f"the handler must take the job as its one argument: {error}") from None


class NotRun(TypeError):
    """A function returned unfinished work, such as a generator, that this client cannot run."""


def require_done(result: Any) -> Any:
    if inspect.isawaitable(result):
        if inspect.iscoroutine(result):
            result.close()
        raise NotRun(_NEEDS_ASYNCIO)
    return _require_eager(result)


def _require_eager(result: Any) -> Any:
    if inspect.isgenerator(result) or inspect.isasyncgen(result) or isinstance(result, map | filter):
        raise NotRun(_IS_LAZY)
    return result


async def finish_blocking(result: Any) -> Any:
    """The outcome of a function of the blocking client, from what it returned."""
    while isinstance(result, concurrent.futures.Future):
        result = result.result()
    return require_done(result)


async def finish_async(result: Any) -> Any:
    """The outcome of a function of the asyncio client, from what it returned."""
    while inspect.isawaitable(result) or isinstance(result, concurrent.futures.Future):
        promise = result
        result = await (asyncio.wrap_future(promise) if isinstance(promise, concurrent.futures.Future) else promise)
        if result is promise:  # awaiting a proxy that has been read gives the same proxy
            break
    return _require_eager(result)
