"""A driver does a link's I/O and its waiting. It is the only difference between the asyncio and the blocking client.

The code above a driver is written once, as coroutines. The blocking driver's coroutines block instead of suspending,
so `run_now` can run them to their end with no event loop.
"""
import abc
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

from .channel import Channel
from .errors import Error, Timeout
from .event import Event
from .keeper import Keeper
from .link import Call, Link, Subscription
from .settings import Settings
from .wire import Home

T = TypeVar("T")


class Driver(abc.ABC):
    """A deadline is a time of `time.monotonic`, or None for never."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.home: Home = frozenset(settings.addresses)
        self.keeper = Keeper(self, settings)
        self.link = Link(settings, self.keeper.wake, self.keeper.renew_token)

    async def exchange(self, calls: Sequence[Call]) -> None:
        """Sends the calls together, and waits until each has its outcome."""
        timeout, started = self.settings.timeout, time.monotonic()
        try:
            self.apply(Link.submit, calls)
            for call in calls:
                if call.is_set or await self.wait(call, None if timeout is None else started + timeout + call.waits):
                    continue
                late = Timeout(f"the server did not answer within {(timeout or 0) + call.waits} s")
                self.apply(Link.give_up, call, late)
        except GeneratorExit:  # the event loop has gone
            raise
        except BaseException:  # Ctrl-C, or a task that is cancelled, stops the script on the server too
            self.apply(Link.abandon, calls)
            raise

    async def take(self, subscription: Subscription, timeout: float | None) -> tuple[Any] | None:
        """The next value of a watch, or None once it has ended."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while (latest := self.apply(lambda _: subscription.take())) is None and not subscription.exhausted:
            if not await self.wait(subscription, deadline):
                raise Timeout(f"the watched value did not change within {timeout} s")
        if isinstance(latest, Error):
            raise latest
        return latest

    @abc.abstractmethod
    def apply(self, action: Callable[..., T], *args: object) -> T:
        """Calls `action(link, *args)`, which has the link and its events to itself, and sends what that wrote."""

    @abc.abstractmethod
    def soon(self, action: Callable[..., object], *args: object) -> None:
        """As `apply`, but perhaps a little later. Any thread, a finalizer or a signal's handler may call it."""

    @abc.abstractmethod
    async def wait(self, event: Event, deadline: float | None) -> bool:
        """Waits for something that the server is to send. False if the deadline came first."""

    async def rest(self, event: Event, deadline: float) -> bool:
        """As `wait`, for work in the background, which leaves the socket to those who wait."""
        return await self.wait(event, deadline)

    @abc.abstractmethod
    async def sleep(self, seconds: float) -> None:
        ...

    @abc.abstractmethod
    async def dial(self, channel: Channel, timeout: float) -> None:
        """Gives the channel a socket, until it closes. Raises OSError."""

    @abc.abstractmethod
    def unsent_bytes(self) -> int:
        ...

    @abc.abstractmethod
    async def call_user(self, function: Callable[[], Any]) -> Any:
        """The result of a function that may be async, or may block."""

    @abc.abstractmethod
    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs a coroutine in the background."""

    @abc.abstractmethod
    def new_lock(self) -> AbstractAsyncContextManager[None]:
        ...


def run_now(work: Coroutine[Any, Any, T]) -> T:
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    work.close()
    raise TypeError("the blocking client cannot await; use slotdb.connect_async")
