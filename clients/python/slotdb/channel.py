"""One socket that speaks MessagePack-RPC, and notices when its peer has gone silent."""
import asyncio
from collections.abc import Callable
from typing import Any, cast

from .errors import ConnectionFailed, Error, error_from
from .settings import Address, Settings
from .wire import Home, new_unpacker, pack

OnReply = Callable[[dict[str, Any] | None, Any], None]

_LAST_ID = 2**32 - 1
_QUIET_TICKS = 3  # one silent tick before the probe is sent, and two more for its answer


def request_body(method: str, *params: object, home: Home | None = None) -> bytes:
    """A request without its id."""
    return pack(method) + pack(params, home)


_PROBE = request_body("cancel", 0)  # cancels nothing, but unlike `ping` it overtakes this connection's other requests


class Channel(asyncio.Protocol):
    """When the channel closes, open requests get no reply, and `closed` holds the reason."""

    def __init__(self, address: Address, dead_after: float, on_notification: Callable[[str, list[Any]], None]) -> None:
        self.address = address
        self._loop = asyncio.get_running_loop()
        self.closed: asyncio.Future[Error] = self._loop.create_future()
        self.watching = False
        self.served = False  # the server has answered something other than a login or a redirect
        self._on_notification = on_notification
        self._transport: asyncio.Transport | None = None
        self._unpacker = new_unpacker()
        self._waiting: dict[int, OnReply] = {}
        self._last_id = 0
        self._outgoing: list[bytes] = []
        self._tick_seconds = dead_after / _QUIET_TICKS
        self._quiet_ticks = 0
        self._unsent_bytes = 0
        self._timer: asyncio.TimerHandle | None = None

    async def open(self, settings: Settings) -> None:
        host, port = self.address.host, self.address.port
        if port is None:
            await self._loop.create_unix_connection(lambda: self, host)
        else:
            await self._loop.create_connection(lambda: self, host, port, ssl=settings.tls if self.address.tls else None)

    def send(self, body: bytes, on_reply: OnReply = lambda _error, _result: None) -> int:
        self._last_id = self._last_id % _LAST_ID + 1
        self._waiting[self._last_id] = on_reply
        self._outgoing.append(b"\x94\x00\xce" + self._last_id.to_bytes(4, "big") + body)
        if len(self._outgoing) == 1:
            if len(self._waiting) == 1:
                self._flush()
            else:
                self._loop.call_soon(self._flush)  # requests made in one turn of the loop share one write
        return self._last_id

    async def ask(self, method: str, *params: object) -> Any:
        reply: asyncio.Future[Any] = self._loop.create_future()
        self.send(request_body(method, *params), lambda error, result: reply.set_result((error, result)))
        await asyncio.wait([reply, self.closed], return_when=asyncio.FIRST_COMPLETED)
        if not reply.done():
            raise self.closed.result()
        error, result = reply.result()
        if error is not None:
            raise error_from(error)
        return result

    def close(self, reason: Error | str) -> None:
        if not self.closed.done():
            self.closed.set_result(ConnectionFailed(f"{self.address}: {reason}") if isinstance(reason, str) else reason)
        if self._timer is not None:
            self._timer.cancel()
        if self._transport is not None:
            self._transport.abort()
            self._transport = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._timer = self._loop.call_later(self._tick_seconds, self._tick)

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport = None
        self.close(str(exc or "the server closed the connection"))

    def data_received(self, data: bytes) -> None:
        self._quiet_ticks = 0
        try:
            self._unpacker.feed(data)
            for message in self._unpacker:
                if self.closed.done():
                    return
                self._dispatch(message)
        except (ValueError, TypeError, KeyError) as error:
            self.close(f"the peer does not speak SlotDB's protocol ({error})")

    def _dispatch(self, message: Any) -> None:
        match message:
            case [1, 0, dict(error), _]:
                self.close(error_from(error))
            case [1, request_id, error, result]:
                self._waiting.pop(request_id)(error, result)
            case [2, method, params]:
                self._on_notification(method, params)
            case _:
                raise ValueError("a message is neither a response nor a notification")

    def _flush(self) -> None:
        if self._transport is not None:
            self._transport.write(b"".join(self._outgoing))
        self._outgoing.clear()

    def _tick(self) -> None:
        assert self._transport is not None
        unsent_before, self._unsent_bytes = self._unsent_bytes, self._transport.get_write_buffer_size()
        idle = not self._waiting and not self.watching
        self._quiet_ticks = 0 if idle or self._unsent_bytes < unsent_before else self._quiet_ticks + 1
        if self._quiet_ticks > _QUIET_TICKS:
            self.close("the server stopped answering")
            return
        self._timer = self._loop.call_later(self._tick_seconds, self._tick)
        if self._quiet_ticks == 1:
            self.send(_PROBE, self._on_probe_reply)

    def _on_probe_reply(self, error: dict[str, Any] | None, _result: Any) -> None:
        self.served |= error is None
