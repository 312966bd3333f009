"""The driver of the blocking client. A call is written and its reply is read on the caller's own thread.

Of the threads that wait, one is the *poller*: it sleeps in `poll`, and passes on all that arrives. The others sleep
until their event is set, or until the poller leaves and one must take its place. While nobody waits, the keeper's
thread reads the socket a few times a second, so that watches, tokens and a lost connection are still looked after.

The socket never blocks, and it is used only in `_turn`, under the lock.
"""
import asyncio
import collections
import contextlib
import contextvars
import inspect
import os
import queue
import select
import socket
import ssl
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

from .channel import Channel
from .driver import Driver, run_now
from .event import Event
from .link import Call, Link
from .settings import Address, Settings

T = TypeVar("T")
Bell = queue.SimpleQueue[object]  # on which one thread sleeps

_UNATTENDED_SECONDS = 0.2  # the longest time for which nobody reads the socket
_LONGEST_SLEEP_SECONDS = 3600.0  # well within what `poll` can take
_READ_BYTES = 1 << 16
_READS_AT_ONCE = 64
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


def _connect(address: Address, tls: ssl.SSLContext | None, timeout: float) -> socket.socket:
    with contextlib.ExitStack() as on_failure:
        if address.port is None:
            sock = on_failure.enter_context(socket.socket(socket.AF_UNIX))
            sock.settimeout(timeout)
            sock.connect(address.host)
        else:
            sock = on_failure.enter_context(socket.create_connection((address.host, address.port), timeout))
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        if address.tls and tls is not None:
            sock = on_failure.enter_context(tls.wrap_socket(sock, server_hostname=address.host))
        sock.setblocking(False)
        on_failure.pop_all()
    return sock


class _Selector:
    """What the poller sleeps on: the stream's socket, and an alarm that any thread or signal's handler may ring."""

    def __init__(self) -> None:
        self._alarm, self._button = socket.socketpair()
        self._button.setblocking(False)
        self._rung = (self._alarm.fileno(), select.POLLIN)
        self._poll = select.poll()
        self._poll.register(*self._rung)

    def watch(self, sock: socket.socket, events: int) -> None:
        """With no events, forgets the socket."""
        if events:
            self._poll.register(sock, events)
        else:
            self._poll.unregister(sock)
        self.ring()

    def ring(self) -> None:
        with contextlib.suppress(OSError):  # it is full, or closed
            self._button.send(b"!")

    def sleep(self, seconds: float | None) -> None:
        if self._rung in self._poll.poll(None if seconds is None else seconds * 1000):
            self._alarm.recv(_READ_BYTES)

    def close(self) -> None:
        self._alarm.close()
        self._button.close()


class _Stream:
    """Moves the bytes of one channel. Ctrl-C can lose count of them at any line, and the channel then has to go."""

    def __init__(self, sock: socket.socket, channel: Channel, selector: _Selector) -> None:
        self.socket = sock
        self.channel = channel
        self._selector = selector
        self._input = select.poll()
        self._input.register(sock, select.POLLIN)
        self._buffer = memoryview(bytearray(_READ_BYTES))
        self._is_backed_up = False
        self._has_lost_input = False

    def receive(self) -> None:
        channel, reads = self.channel, 0
        try:
            while self._input.poll(0) and not self._has_lost_input:
                if size := self.socket.recv_into(self._buffer):
                    channel.receive(self._buffer[:size])
                else:
                    channel.close("the server closed the connection")
                reads += 1
                if (size < _READ_BYTES and not channel.address.tls) or channel.closed.is_set or reads == _READS_AT_ONCE:
                    break
        except _WOULD_BLOCK:
            pass
        except OSError as error:
            channel.close(str(error))
        except BaseException:
            self._has_lost_input = True  # the next `send` can still cancel the interrupted call
            raise

    def send(self) -> None:
        channel = self.channel
        try:
            while channel.outgoing:
                del channel.outgoing[:self.socket.send(channel.outgoing)]
        except _WOULD_BLOCK:
            pass
        except OSError as error:
            channel.close(str(error))
        except BaseException:
            channel.close("a write was interrupted")
            raise
        if self._has_lost_input:
            channel.close("a read was interrupted")
        elif (channel.outgoing or self._is_backed_up) and not channel.closed.is_set:
            self._note_backlog()

    def _note_backlog(self) -> None:
        if self._is_backed_up != bool(self.channel.outgoing):
            self._selector.watch(self.socket, select.POLLIN if self._is_backed_up else select.POLLIN | select.POLLOUT)
            self._is_backed_up = not self._is_backed_up


class _ThreadLock:
    def __init__(self) -> None:
        self._lock = threading.RLock()

    async def __aenter__(self) -> None:
        self._lock.acquire()

    async def __aexit__(self, *_: object) -> None:
        self._lock.release()


def _nothing(_: Link) -> None:
    pass


class ThreadDriver(Driver):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._pid = os.getpid()
        self._lock: Any = threading.RLock()  # only this kind can tell whether the running thread holds it
        self._stream: _Stream | None = None
        self._due: collections.deque[tuple[Callable[..., object], tuple[object, ...]]] = collections.deque()
        self._poller: int | None = None  # the thread's id
        self._awaited: Event | None = None  # by the poller, while it sleeps
        self._successors: dict[Bell, None] = {}
        self._selector = _Selector()

    def close(self) -> None:
        (self.soon if self._is_reentered() else self.apply)(self.shut)

    def shut(self, link: Link) -> None:
        """The action that closes the connection."""
        link.close()
        if self._poller is None:  # or else the poller does it, on leaving
            self._selector.close()

    def exchange(self, calls: Sequence[Call]) -> Coroutine[Any, Any, None]:
        return self._exchange_aside(calls) if self._is_reentered() else super().exchange(calls)

    def _is_reentered(self) -> bool:
        """Whether a signal's handler, a finalizer or `on_output` runs in the midst of this thread's own I/O."""
        return (self._lock._is_owned() or self._poller == threading.get_ident()) and self._pid == os.getpid()

    async def _exchange_aside(self, calls: Sequence[Call]) -> None:
        with contextlib.closing(ThreadDriver(self.settings)) as other:
            await other.exchange(calls)

    def _leave_parent(self) -> None:
        """Threads do not survive a fork, and the sockets are the parent's."""
        role, was_closed = self.link.role, self.link.closed.is_set
        self._selector.close()
        if self._stream is not None:
            self._stream.socket.close()
        ThreadDriver.__init__(self, self.settings)
        self.link.role = role
        if was_closed:
            self.apply(self.shut)

    # ---- Using the link ----

    def apply(self, action: Callable[..., T], *args: object) -> T:
        if self._pid != os.getpid():
            self._leave_parent()
        if self._lock._is_owned():
            raise RuntimeError("a watch cannot be used from on_output, a finalizer or a signal's handler")
        return self._turn(action, args)

    def _turn(self, action: Callable[..., T], args: tuple[object, ...] = ()) -> T:
        with self._lock:
            # Reading first also keeps a write from being sent, and so put in doubt, after the server has hung up.
            if self._stream is not None:
                self._stream.receive()
            while self._due:
                earlier, its_args = self._due.popleft()
                earlier(self.link, *its_args)
            result = action(self.link, *args)
            if self._stream is not None:
                self._stream.send()
            if (awaited := self._awaited) is not None and awaited.is_set:
                self._selector.ring()
            if self.link.output:
                self.link.show_output()
            return result

    def soon(self, action: Callable[..., object], *args: object) -> None:
        if self._pid != os.getpid():
            self._leave_parent()
        self._due.append((action, args))
        self._selector.ring()

    # ---- Waiting ----

    async def wait(self, event: Event, deadline: float | None) -> bool:
        me = threading.get_ident()
        is_nested = self._poller == me  # in a signal's handler, which must leave the reading to the keeper
        try:
            while not event.is_set:
                seconds = None if deadline is None else min(deadline - time.monotonic(), _LONGEST_SLEEP_SECONDS)
                if seconds is not None and seconds <= 0:
                    break
                with self._lock:
                    if self._poller is None:
                        self._poller = me
                if self._poller != me or is_nested:
                    self._sleep(event, seconds, may_poll=True)
                    continue
                self._awaited = event  # before the last look at it, so that whoever sets it later rings
                if not event.is_set:
                    self._selector.sleep(seconds)
                self._awaited = None
                self._turn(_nothing)
        finally:
            with self._lock:
                if self._poller == me and not is_nested:
                    self._poller = self._awaited = None
                    if self.link.closed.is_set:
                        self._selector.close()
                if self._successors and self._poller is None:
                    next(iter(self._successors)).put(None)
        return event.is_set

    async def rest(self, event: Event, deadline: float) -> bool:
        while not event.is_set and (seconds := deadline - time.monotonic()) > 0:
            self._sleep(event, min(seconds, _UNATTENDED_SECONDS), may_poll=False)
            self._turn(_nothing)
        return event.is_set

    def _sleep(self, event: Event, seconds: float | None, may_poll: bool) -> None:
        bell = Bell()
        try:
            with self._lock:
                if event.is_set or (may_poll and self._poller is None):
                    return
                event.listen(bell.put)
                if may_poll:
                    self._successors[bell] = None
            with contextlib.suppress(queue.Empty):
                bell.get(timeout=seconds)
        finally:
            with self._lock:
                event.unlisten(bell.put)
                self._successors.pop(bell, None)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    # ---- For the keeper ----

    async def dial(self, channel: Channel, timeout: float) -> None:
        def detach(_: Event) -> None:
            self._stream = None
            self._selector.watch(stream.socket, 0)
            stream.socket.close()

        def attach(_: Link) -> None:
            self._stream = stream
            self._selector.watch(stream.socket, select.POLLIN)
            channel.closed.listen(detach)
            if channel.closed.is_set:
                detach(channel.closed)

        stream = _Stream(_connect(channel.address, self.settings.tls, timeout), channel, self._selector)
        self.apply(attach)

    def unsent_bytes(self) -> int:
        return 0 if self._stream is None else len(self._stream.channel.outgoing)

    async def call_user(self, function: Callable[[], Any]) -> Any:
        async def finish(work: Awaitable[Any]) -> Any:
            return await work

        if not inspect.isawaitable(result := function()):
            return result
        with ThreadPoolExecutor(1) as pool:  # this thread may be running an event loop of the user's
            return pool.submit(asyncio.run, finish(result)).result()

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        thread = threading.Thread(target=run_now, args=(work,), name="slotdb", daemon=True)
        contextvars.Context().run(thread.start)  # outside the caller's transaction

    def new_lock(self) -> AbstractAsyncContextManager[None]:
        return _ThreadLock()
