"""The state of a connection to the leader: the calls that are not answered, and the watches.

Nothing here waits or does I/O. A driver moves the channel's bytes, and lets one thread in at a time. The keeper
replaces a channel that has closed, and the link then resends its calls and resumes its watches.
"""
import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from .channel import Channel, request_body
from .errors import BadRequest, ConnectionFailed, Denied, Error, NotLeader, Timeout, UnknownOutcome, error_from
from .event import Event
from .functions import require_done
from .settings import Address, Settings
from .wire import pack

_SNAPSHOT = request_body("snapshot")
_log = logging.getLogger("slotdb")


def _closed_error() -> ConnectionFailed:
    return ConnectionFailed("the connection is closed")


class Call(Event):
    """A request, across connections. It is set once it has its result or its error."""

    def __init__(self, body: bytes, writes: bool = False, key: str | None = None, waits: float = 0) -> None:
        self.body = body
        self.writes = writes  # without a key, such a request is never sent twice
        self.key = key
        self.waits = waits  # how long the server was asked to hold it, which is added to the timeout
        self.request_id: int | None = None  # set while the request is open on the current channel

    value: Any = None
    error: Error | None = None
    answered_on: Channel | None = None
    in_doubt = False  # an earlier attempt may have taken effect
    is_called_off = False
    failing_since: float | None = None

    def settle(self, error: Error | None, value: Any = None) -> None:
        self.error = error
        self.value = value
        self.set()

    def result(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


class Subscription(Event):
    """A watch, across connections. It holds only the latest value or error, and is set while `take` would not wait."""

    def __init__(self, body: bytes) -> None:
        self.body = body
        self.watch_id: int | None = None
        self.closed = False
        self._latest: tuple[Any] | Error | None = None
        self._unseen = False

    @property
    def exhausted(self) -> bool:
        return self.closed and not self._unseen

    def offer(self, latest: tuple[Any] | Error, only_if_new: bool = False) -> None:
        # Values are compared packed, since to Python 1, 1.0 and True are equal.
        if not (only_if_new and isinstance(self._latest, tuple) and pack(latest) == pack(self._latest)):
            self._latest = latest
            self._unseen = True
            self.set()

    def end(self) -> None:
        self.closed = True
        self.set()

    def take(self) -> tuple[Any] | Error | None:
        """The latest value or error, unless it has been taken."""
        latest = self._latest if self._unseen else None
        self._unseen, self.is_set = False, self.closed
        return latest


class Link:
    """It calls `on_needed` when it has work and no channel, and `on_expiring` when its token needs renewing."""

    def __init__(self, settings: Settings, on_needed: Callable[[], None], on_expiring: Callable[[], None]) -> None:
        self.role: str | None = None
        self.closed = Event()
        self.channel: Channel | None = None  # once it has logged in, and until the keeper has seen it close
        self.output: list[str] = []  # for show_output
        self._settings = settings
        self._on_needed = on_needed
        self._on_expiring = on_expiring
        self._newest: Channel | None = None  # which may still be logging in
        self._calls: dict[Call, None] = {}  # in the order of submission
        self._subscriptions: dict[Subscription, None] = {}
        self._watches: dict[int, Subscription] = {}
        self._leader: Address | None = None
        self._turn = 0

    # ---- For the client ----

    def submit(self, calls: Iterable[Call]) -> None:
        channel = self._open_channel()
        for call in calls:
            self._calls[call] = None
            if self.closed.is_set:
                self.give_up(call, _closed_error())
            elif call.is_called_off:
                self.call_off(call)
            elif channel is not None:
                call.request_id = channel.send(call.body, self._on_reply, call)
        if channel is None and self.is_needed:
            self._on_needed()

    def abandon(self, calls: Iterable[Call]) -> None:
        """The caller no longer waits for these."""
        for call in calls:
            self.give_up(call, Timeout("the request was abandoned"))

    def call_off(self, call: Call) -> None:
        """Asks the server to cancel the call, and still gives its caller the answer, which may be a result."""
        call.is_called_off = True
        if call.request_id is not None and self.channel is not None:
            self.channel.send(request_body("cancel", [call.request_id]))
        else:
            self.give_up(call, Timeout("the request was called off"))

    def give_up(self, call: Call, reason: Error) -> None:
        if call not in self._calls:
            return
        if call.request_id is not None and self.channel is not None:
            self.channel.send(request_body("cancel", [call.request_id]))
        if call.in_doubt or (call.writes and call.request_id is not None):
            reason = UnknownOutcome(f"the write may or may not have happened: {reason.message}", {"key": call.key})
        if not call.is_set:
            call.settle(reason)
        del self._calls[call]

    def subscribe(self, subscription: Subscription) -> None:
        if self.closed.is_set:
            subscription.offer(_closed_error())
            subscription.end()
            return
        self._subscriptions[subscription] = None
        if (channel := self._open_channel()) is not None:
            channel.send(subscription.body, self._on_watch_reply, subscription)
        else:
            self._on_needed()

    def unsubscribe(self, subscription: Subscription) -> None:
        subscription.end()
        self._subscriptions.pop(subscription, None)
        watch_id, subscription.watch_id = subscription.watch_id, None
        if self.channel is not None and watch_id is not None and self._watches.get(watch_id) is subscription:
            del self._watches[watch_id]
            self.channel.send(request_body("unwatch", [watch_id]))
            self.channel.watching = bool(self._watches)

    def release(self, taking: Call) -> None:
        """Lets go of the snapshot that this call took, unless it has ended with its connection."""
        if self.channel is not None and self.channel is taking.answered_on:
            self.channel.send(request_body("release", [taking.value]))

    def close(self) -> None:
        self.closed.set()
        if self._newest is not None:
            self._newest.close(_closed_error())
        for call in list(self._calls):
            self.give_up(call, _closed_error())
        for subscription in list(self._subscriptions):
            self.unsubscribe(subscription)

    def show_output(self) -> None:
        """Passes on what scripts have printed. This runs the user's code, so the driver chooses the moment."""
        texts, self.output = self.output, []
        for text in texts:
            try:
                require_done(self._settings.on_output(text))
            except Exception:
                _log.exception("on_output failed")

    # ---- For the keeper ----

    @property
    def is_needed(self) -> bool:
        return not self.closed.is_set and bool(self.channel or self._calls or self._subscriptions)

    def new_channel(self, dead_after: float) -> Channel:
        """A channel to the leader, if a server has named one, or else to the next address."""
        if self.closed.is_set:
            raise _closed_error()
        address, self._leader = self._leader, None
        if address is None:
            address = self._settings.addresses[self._turn % len(self._settings.addresses)]
            self._turn += 1
        self._newest = Channel(address, dead_after, self._on_notification)
        return self._newest

    def adopt(self, channel: Channel) -> None:
        self.channel = channel
        if channel.closed.is_set:
            return
        for call in self._calls:
            call.request_id = channel.send(call.body, self._on_reply, call)
        for subscription in self._subscriptions:
            channel.send(subscription.body, self._on_watch_reply, subscription)

    def leave(self, channel: Channel, reason: Error) -> None:
        if reason.details.get("leader"):
            leader = Address.parse(reason.details["leader"])
            self._leader = replace(leader, tls=channel.address.tls)  # a redirect never switches TLS off
        channel.close(reason)

    def forget(self, channel: Channel) -> None:
        """Fails the calls that cannot be sent again, now that their channel has closed."""
        self.channel = None
        self._watches.clear()
        for subscription in self._subscriptions:
            subscription.watch_id = None
        for call in list(self._calls):
            call.in_doubt |= call.writes and call.request_id is not None
            call.request_id = None
            if channel.served:
                call.failing_since = None
            if call.is_set or call.is_called_off or (call.in_doubt and call.key is None):
                self.give_up(call, channel.reason)

    def expire(self, reason: Error, now: float) -> None:
        """Fails the calls that have waited too long for a server, or all calls if retrying cannot help."""
        alone = len(self._settings.addresses) == 1
        refused = isinstance(reason, Denied | BadRequest) and not self._needs_new_channel(reason)
        hopeless = refused or (alone and reason.details.get("permanent"))
        for call in list(self._calls):
            if call.failing_since is None:
                call.failing_since = now
            if hopeless or now - call.failing_since >= self._settings.retry_for:
                self.give_up(call, reason)
        for subscription in list(self._subscriptions) if hopeless else ():
            subscription.offer(reason)
            self.unsubscribe(subscription)

    # ---- From the channel ----

    def _open_channel(self) -> Channel | None:
        return None if self.channel is None or self.channel.closed.is_set else self.channel

    def _needs_new_channel(self, error: Error) -> bool:
        has_expired = bool(error.details.get("expired")) and callable(self._settings.token)
        return has_expired or isinstance(error, NotLeader | UnknownOutcome)

    def _on_reply(self, call: Call, error: Error | None, result: Any) -> None:
        """Ctrl-C can come between any two lines, so the call stays open until it has its outcome."""
        channel = self.channel
        assert channel is not None
        if error is not None and self._needs_new_channel(error):
            call.in_doubt |= isinstance(error, UnknownOutcome)
            call.request_id = None
            self.leave(channel, error)
            return
        channel.served = True
        if not call.is_set:
            call.answered_on = channel
            call.settle(error, result)
            del self._calls[call]
        elif error is None and call.body == _SNAPSHOT:  # nobody waits for it any more
            channel.send(request_body("release", [result]))

    def _on_watch_reply(self, subscription: Subscription, error: Error | None, result: Any) -> None:
        channel = self.channel
        assert channel is not None
        if error is not None and self._needs_new_channel(error):
            self.leave(channel, error)
        elif error is not None:
            subscription.offer(error)
            self.unsubscribe(subscription)
        elif subscription.closed:
            channel.send(request_body("unwatch", [result[0]]))
        else:
            subscription.watch_id = result[0]
            self._watches[result[0]] = subscription
            channel.watching = channel.served = True
            subscription.offer((result[1],), only_if_new=True)

    def _on_notification(self, method: str, params: list[Any]) -> None:
        if method == "output":
            self.output.append(params[1])
        elif method == "expiring":
            self._on_expiring()
        elif method == "update" and params[0] in self._watches:
            self._watches[params[0]].offer((params[2],))
        elif method == "watch_error" and params[0] in self._watches:
            error = error_from(params[1])
            if self._needs_new_channel(error) and self.channel is not None:
                self.leave(self.channel, error)
            else:
                self._watches[params[0]].offer(error)
