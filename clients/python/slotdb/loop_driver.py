"""The driver of the asyncio client."""
import asyncio
import inspect
import time
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar, cast

from .channel import Channel
from .driver import Driver
from .event import Event
from .link import Link
from .settings import Settings

T = TypeVar("T")


class _Stream(asyncio.Protocol):
    """Moves the bytes of one channel."""

    _transport: asyncio.Transport

    def __init__(self, link: Link, channel: Channel) -> None:
        self._link = link
        self._channel = channel
        self._loop = asyncio.get_running_loop()
        self._is_flush_due = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._channel.closed.listen(lambda _: self._transport.abort())
        if self._channel.closed.is_set:
            self._transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._channel.close(str(exc or "the server closed the connection"))

    def data_received(self, data: bytes) -> None:
        self._channel.receive(data)
        self._link.show_output()
        self.send()

    def unsent_bytes(self) -> int:
        return 0 if self._channel.closed.is_set else self._transport.get_write_buffer_size()

    def send(self) -> None:
        if self._is_flush_due or not self._channel.outgoing:
            return
        if self._channel.open_requests == 1:
            self._flush()
        else:  # requests made in one turn of the loop share one write
            self._is_flush_due = True
            self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        self._is_flush_due = False
        outgoing, self._channel.outgoing = self._channel.outgoing, bytearray()
        if not self._channel.closed.is_set:
            self._transport.write(outgoing)


class LoopDriver(Driver):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._loop: asyncio.AbstractEventLoop | None = None  # once it has had work
        self._stream: _Stream | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    async def close(self) -> None:
        self.apply(Link.close)
        for task in list(self._tasks):
            task.cancel()
            await asyncio.wait([task])
        await asyncio.sleep(0)  # lets the transport release its socket

    def apply(self, action: Callable[..., T], *args: object) -> T:
        result = action(self.link, *args)
        if self._stream is not None:
            self._stream.send()
        return result

    def soon(self, action: Callable[..., object], *args: object) -> None:
        if self._loop is not None and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self.apply, action, *args)

    async def wait(self, event: Event, deadline: float | None) -> bool:
        def wake(_: Event) -> None:
            if not woken.done():
                woken.set_result(None)

        loop = asyncio.get_running_loop()
        while not event.is_set and (deadline is None or time.monotonic() < deadline):
            woken = loop.create_future()
            timer = None if deadline is None else loop.call_later(deadline - time.monotonic(), wake, event)
            event.listen(wake)
            try:
                await woken
            finally:
                event.unlisten(wake)
                if timer is not None:
                    timer.cancel()
        return event.is_set

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def dial(self, channel: Channel, timeout: float) -> None:
        loop, address, stream = asyncio.get_running_loop(), channel.address, _Stream(self.link, channel)
        async with asyncio.timeout(timeout):
            if address.port is None:
                await loop.create_unix_connection(lambda: stream, address.host)
            else:
                tls = self.settings.tls if address.tls else None
                await loop.create_connection(lambda: stream, address.host, address.port, ssl=tls)
        self._stream = stream

    def unsent_bytes(self) -> int:
        return 0 if self._stream is None else self._stream.unsent_bytes()

    async def call_user(self, function: Callable[[], Any]) -> Any:
        result = await asyncio.to_thread(function)
        return await result if inspect.isawaitable(result) else result

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        self._loop = asyncio.get_running_loop()
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def new_lock(self) -> AbstractAsyncContextManager[None]:
        return asyncio.Lock()
