"""MessagePack-RPC on one connection, with no I/O: a driver sends `outgoing`, and passes what arrives to `receive`."""
import struct
from collections.abc import Callable, Sequence
from typing import Any

from .errors import ConnectionFailed, Error, error_from
from .event import Event
from .settings import Address
from .wire import Home, new_unpacker, pack

OnReply = Callable[[Any, Error | None, Any], None]  # gets the request's subject, and its error or result

_LAST_ID = 2**32 - 1
_QUIET_TICKS = 3  # one silent tick before the probe is sent, and two more for its answer
_pack_head = struct.Struct(">3sI").pack


def request_body(method: str, params: Sequence[object] = (), home: Home | None = None) -> bytes:
    """A request without its id."""
    return pack((method, params), home)[1:]


def _ignore(_subject: None, _error: Error | None, _result: Any) -> None:
    pass


_PROBE = request_body("cancel", [0])  # cancels nothing, but unlike `ping` it overtakes this connection's other requests


class Channel:
    """When the channel closes, open requests get no reply, and `reason` says why."""

    reason: Error

    def __init__(self, address: Address, dead_after: float, on_notification: Callable[[str, list[Any]], None]) -> None:
        self.address = address
        self.tick_seconds = dead_after / _QUIET_TICKS
        self.outgoing = bytearray()
        self.closed = Event()
        self.watching = False
        self.served = False  # the server has answered something other than a login or a redirect
        self._on_notification = on_notification
        self._unpacker = new_unpacker()
        self._waiting: dict[int, tuple[OnReply, Any]] = {}
        self._last_id = 0
        self._quiet_ticks = 0
        self._unsent_bytes = 0

    @property
    def open_requests(self) -> int:
        return len(self._waiting)

    def send(self, body: bytes, on_reply: OnReply = _ignore, subject: Any = None) -> int:
        self._last_id = request_id = self._last_id % _LAST_ID + 1
        self._waiting[request_id] = on_reply, subject
        self.outgoing += _pack_head(b"\x94\x00\xce", request_id) + body
        return request_id

    def receive(self, data: bytes | memoryview) -> None:
        self._quiet_ticks = 0
        try:
            self._unpacker.feed(data)
            for message in self._unpacker:
                if self.closed.is_set:
                    return
                match message:
                    case [1, 0, dict(error), _]:
                        self.close(error_from(error))
                    case [1, request_id, error, result]:
                        on_reply, subject = self._waiting.pop(request_id)
                        on_reply(subject, None if error is None else error_from(error), result)
                    case [2, method, params]:
                        self._on_notification(method, params)
                    case _:
                        raise ValueError("a message is neither a response nor a notification")
        except (ValueError, TypeError, KeyError) as error:
            self.close(f"the peer does not speak SlotDB's protocol ({error})")

    def tick(self, unsent_bytes: int) -> None:
        """Notices a peer that has gone silent. Call it every `tick_seconds`."""
        is_sending, self._unsent_bytes = unsent_bytes < self._unsent_bytes, unsent_bytes
        is_idle = not self._waiting and not self.watching
        self._quiet_ticks = 0 if is_idle or is_sending else self._quiet_ticks + 1
        if self._quiet_ticks > _QUIET_TICKS:
            self.close("the server stopped answering")
        elif self._quiet_ticks == 1:
            self.send(_PROBE, self._on_probe_reply)

    def close(self, reason: Error | str) -> None:
        if not self.closed.is_set:
            self.reason = ConnectionFailed(f"{self.address}: {reason}") if isinstance(reason, str) else reason
            self.closed.set()

    def _on_probe_reply(self, _subject: None, error: Error | None, _result: Any) -> None:
        self.served |= error is None
