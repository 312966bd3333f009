"""Drivers wait for the server. They are the only difference between the asyncio and the blocking client.

The code above a driver is written once, as coroutines. The blocking driver's coroutines block instead of suspending,
so `run_now` can run them to their end with no event loop in the caller's thread.
"""
import asyncio
import concurrent.futures
import os
import threading
import time
import weakref
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, TypeVar

from .errors import ConnectionFailed
from .link import Call, Link, Outcome, Subscription
from .settings import Settings

T = TypeVar("T")


class Driver(Protocol):
    link: Link

    def new_outcome(self) -> Outcome:
        ...

    def new_lock(self) -> AbstractAsyncContextManager[None]:
        ...

    async def exchange(self, calls: list[Call]) -> None:
        """Sends the calls together, and waits until each has its outcome."""

    def subscribe(self, subscription: Subscription) -> None:
        """Starts a watch, ahead of any later call."""

    async def sleep(self, seconds: float) -> None:
        ...

    def start(self, work: Coroutine[Any, Any, Any]) -> Outcome:
        """Starts a coroutine on the link's loop."""

    async def finish(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs a coroutine on the link's loop."""

    def soon(self, action: Callable[..., object], *args: object) -> None:
        """Calls a function on the link's loop."""


class LoopDriver:
    def __init__(self, link: Link) -> None:
        self.link = link

    def new_outcome(self) -> Outcome:
        return asyncio.get_running_loop().create_future()

    def new_lock(self) -> AbstractAsyncContextManager[None]:
        return asyncio.Lock()

    async def exchange(self, calls: list[Call]) -> None:
        self.link.submit(calls)
        try:
            await asyncio.gather(*(asyncio.wrap_future(call.outcome) for call in calls), return_exceptions=True)
        except asyncio.CancelledError:
            self.link.abandon(calls)
            raise

    def subscribe(self, subscription: Subscription) -> None:
        self.link.subscribe(subscription)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def start(self, work: Coroutine[Any, Any, Any]) -> Outcome:
        return asyncio.create_task(work)

    async def finish(self, work: Coroutine[Any, Any, T]) -> T:
        return await work

    def soon(self, action: Callable[..., object], *args: object) -> None:
        loop = self.link.loop or asyncio.get_running_loop()
        if not loop.is_closed():
            loop.call_soon_threadsafe(action, *args)  # a finalizer may call this from anywhere


class _ThreadLock:
    def __init__(self) -> None:
        self._lock = threading.RLock()

    async def __aenter__(self) -> None:
        self._lock.acquire()

    async def __aexit__(self, *_: object) -> None:
        self._lock.release()


class _LoopThread:
    def __init__(self, link: Link) -> None:
        self.loop = asyncio.new_event_loop()
        self.pid = os.getpid()
        self.lock = threading.RLock()  # keeps work from being handed to a loop that was told to stop
        self.stopped = False
        self.thread = threading.Thread(target=self._run, args=(link,), name="slotdb", daemon=True)
        self.thread.start()

    def _run(self, link: Link) -> None:
        self.loop.run_forever()
        self.loop.run_until_complete(link.close())
        if remaining := asyncio.all_tasks(self.loop):
            self.loop.run_until_complete(asyncio.wait(remaining, timeout=0.1))
        self.loop.close()

    def stop(self) -> None:
        if self.pid != os.getpid():
            return
        with self.lock:
            if not self.stopped:
                self.stopped = True
                self.loop.call_soon_threadsafe(self.loop.stop)


class ThreadDriver:
    """Runs the link on a thread of its own, so any number of threads can share it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._begin()

    def _begin(self) -> None:
        self.link = Link(self._settings)
        self._runner = _LoopThread(self.link)
        weakref.finalize(self, self._runner.stop)

    def _own_runner(self) -> _LoopThread:
        if self._runner.pid != os.getpid():  # threads do not survive a fork, and the socket is the parent's
            role = self.link.role
            self._begin()
            self.link.role = role
        return self._runner

    def close(self) -> None:
        self._runner.stop()
        if self._runner.thread is not threading.current_thread():
            self._runner.thread.join()

    def new_outcome(self) -> Outcome:
        return concurrent.futures.Future()

    def new_lock(self) -> AbstractAsyncContextManager[None]:
        return _ThreadLock()

    async def exchange(self, calls: list[Call]) -> None:
        runner = self._own_runner()
        with runner.lock:
            if runner.stopped:
                raise ConnectionFailed("the connection is closed")
            runner.loop.call_soon_threadsafe(self.link.submit, calls)
        try:
            for call in calls:
                call.outcome.exception()
        except BaseException:  # Ctrl-C stops the script on the server too
            self.soon(self.link.abandon, calls)
            raise

    def subscribe(self, subscription: Subscription) -> None:
        self._own_runner()
        self.soon(self.link.subscribe, subscription)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def start(self, work: Coroutine[Any, Any, Any]) -> Outcome:
        runner = self._own_runner()
        with runner.lock:
            if runner.stopped:
                work.close()
                raise ConnectionFailed("the connection is closed")
            return asyncio.run_coroutine_threadsafe(work, runner.loop)

    async def finish(self, work: Coroutine[Any, Any, T]) -> T:
        outcome = self.start(work)
        try:
            result: T = outcome.result()
            return result
        finally:
            outcome.cancel()

    def soon(self, action: Callable[..., object], *args: object) -> None:
        runner = self._own_runner()
        with runner.lock:
            if not runner.stopped:
                runner.loop.call_soon_threadsafe(action, *args)


def run_now(work: Coroutine[Any, Any, T]) -> T:
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    work.close()
    raise TypeError("the blocking client cannot await; use slotdb.connect_async")
