"""Keeps a connection to the leader: reconnects, logs in, resends what was not answered and resumes watches.

Everything here runs on one event loop: the user's, or the blocking client's own.
"""
import asyncio
import concurrent.futures
import inspect
import logging
import random
import ssl
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from .channel import Channel, request_body
from .errors import BadRequest, ConnectionFailed, Denied, Error, NotLeader, Timeout, UnknownOutcome, error_from
from .functions import require_done
from .settings import Address, Settings
from .wire import Home, pack

Outcome = asyncio.Future[Any] | concurrent.futures.Future[Any]

_SNAPSHOT = request_body("snapshot")
_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 1.0
_log = logging.getLogger("slotdb")


@dataclass(eq=False, slots=True)
class Call:
    body: bytes
    outcome: Outcome
    writes: bool = False  # without a key, such a request is never sent twice
    key: str | None = None
    timeout: float | None = None
    request_id: int | None = None  # set while the request is open on the current channel
    answered_on: Channel | None = None
    in_doubt: bool = False  # an earlier attempt may have taken effect
    is_called_off: bool = False
    failing_since: float | None = None
    timer: asyncio.TimerHandle | None = None


class Subscription:
    """A watch, across connections. It holds only the latest value or error."""

    def __init__(self, body: bytes) -> None:
        self.body = body
        self.watch_id: int | None = None
        self.closed = False
        self._latest: tuple[Any] | Error | None = None
        self._unseen = False
        self._changed = asyncio.Event()

    @property
    def exhausted(self) -> bool:
        return self.closed and not self._unseen

    def offer(self, latest: tuple[Any] | Error, only_if_new: bool = False) -> None:
        # Values are compared packed, since to Python 1, 1.0 and True are equal.
        if not (only_if_new and isinstance(self._latest, tuple) and pack(latest) == pack(self._latest)):
            self._latest = latest
            self._unseen = True
            self._changed.set()

    def end(self) -> None:
        self.closed = True
        self._changed.set()

    async def take(self, timeout: float | None) -> tuple[Any] | None:
        """The next value, or None once the watch has ended."""
        try:
            async with asyncio.timeout(timeout):
                while not self._unseen and not self.closed:
                    self._changed.clear()
                    await self._changed.wait()
        except TimeoutError:
            raise Timeout(f"the watched value did not change within {timeout} s") from None
        if not self._unseen:
            return None
        self._unseen = False
        if isinstance(self._latest, Error):
            raise self._latest
        return self._latest


class Link:
    def __init__(self, settings: Settings) -> None:
        self.role: str | None = None
        self.home: Home = frozenset(settings.addresses)
        self.loop: asyncio.AbstractEventLoop | None = None  # once open
        self._settings = settings
        self._channel: Channel | None = None
        self._keeper: asyncio.Task[None] | None = None
        self._renewal: asyncio.Task[None] | None = None
        self._calls: dict[Call, None] = {}  # in the order of submission
        self._subscriptions: dict[Subscription, None] = {}
        self._watches: dict[int, Subscription] = {}
        self._leader: Address | None = None
        self._turn = 0
        self._pause = 0.0
        self._closed = False

    async def open(self) -> None:
        """Tries each address once, so that a wrong address or password is reported at once."""
        self.loop = asyncio.get_running_loop()
        failures: list[Error] = []
        for _ in self._settings.addresses:
            try:
                channel = await self._connect()
            except ConnectionFailed as error:
                failures.append(error)
            else:
                self._adopt(channel)
                self._keeper = asyncio.create_task(self._keep_connected())
                return
        raise ConnectionFailed("; ".join(error.message for error in failures))

    async def close(self) -> None:
        self._closed = True
        for task in self._keeper, self._renewal:
            if task is not None:
                task.cancel()
                await asyncio.wait([task])
        reason = ConnectionFailed("the connection is closed")
        if self._channel is not None:
            self._channel.close(reason)
            self._channel = None
        for call in list(self._calls):
            self._give_up(call, reason)
        for subscription in self._subscriptions:
            subscription.end()
        await asyncio.sleep(0)  # lets the transport release its socket

    def submit(self, calls: list[Call]) -> None:
        for call in calls:
            self._calls[call] = None
            if self._closed:
                self._give_up(call, ConnectionFailed("the connection is closed"))
                continue
            if call.is_called_off:
                self.call_off(call)
                continue
            if call.timeout is not None:
                late = Timeout(f"the server did not answer within {call.timeout} s")
                call.timer = asyncio.get_running_loop().call_later(call.timeout, self._give_up, call, late)
            if self._channel is not None:
                self._send(self._channel, call)
        self._wake()

    def abandon(self, calls: list[Call]) -> None:
        """The caller no longer waits for these."""
        for call in calls:
            call.outcome.cancel()
            self._give_up(call, Timeout("the request was abandoned"))

    def call_off(self, call: Call) -> None:
        """Asks the server to cancel the call, and still gives its caller the answer, which may be a result."""
        call.is_called_off = True
        if call.request_id is not None and self._channel is not None:
            self._channel.send(request_body("cancel", call.request_id))
        elif call in self._calls:
            self._give_up(call, Timeout("the request was called off"))

    def subscribe(self, subscription: Subscription) -> None:
        if self._closed:
            subscription.offer(ConnectionFailed("the connection is closed"))
            subscription.end()
            return
        self._subscriptions[subscription] = None
        if self._channel is not None:
            self._start_watch(self._channel, subscription)
        self._wake()

    def unsubscribe(self, subscription: Subscription) -> None:
        subscription.end()
        self._subscriptions.pop(subscription, None)
        if self._channel is not None and subscription.watch_id is not None:
            del self._watches[subscription.watch_id]
            self._channel.send(request_body("unwatch", subscription.watch_id))
            self._channel.watching = bool(self._watches)
        subscription.watch_id = None

    def release(self, taking: Call) -> None:
        """Lets go of the snapshot that this call took, unless it has ended with its connection."""
        if self._channel is not None and self._channel is taking.answered_on:
            self._channel.send(request_body("release", taking.outcome.result()))

    def _wake(self) -> None:
        if not self._closed and (self._keeper is None or self._keeper.done()):
            self._keeper = asyncio.create_task(self._keep_connected())

    async def _keep_connected(self) -> None:
        """Runs while there is a connection, or anything that needs one."""
        while self._channel is not None or self._calls or self._subscriptions:
            if self._channel is not None:
                reason = await asyncio.shield(self._channel.closed)
                self._forget_channel(reason, self._channel.served)
            else:
                await asyncio.sleep(self._pause * random.uniform(0.5, 1))
                self._pause = min(max(self._pause * 2, _FIRST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
                try:
                    self._adopt(await self._connect())
                    continue
                except Error as error:
                    reason = error
            _log.info("reconnecting: %s", reason)
            self._expire(reason)

    async def _connect(self) -> Channel:
        settings = self._settings
        address, self._leader = self._leader, None
        if address is None:
            address = settings.addresses[self._turn % len(settings.addresses)]
            self._turn += 1
        dead_after = settings.dead_after or (20.0 if len(settings.addresses) == 1 else 2.0)
        token = await self._fresh_token()
        channel = Channel(address, dead_after, self._on_notification)
        try:
            async with asyncio.timeout(dead_after):
                await channel.open(settings)
            if token is not None:
                self.role = await channel.ask("login", token, {"remind": callable(settings.token)})
            elif settings.user is None:
                await channel.ask("ping")
            else:
                self.role = await channel.ask("auth", settings.user, settings.password)
            if settings.stale:
                await channel.ask("stale", True)
        except BaseException as error:
            channel.close("the connection was not set up")
            if isinstance(error, NotLeader):
                self._note_leader(error, address)
            elif not isinstance(error, OSError):
                raise
            cause = str(error).removeprefix(f"{address}: ") or "timed out"
            details = {"permanent": isinstance(error, ssl.SSLCertVerificationError)}
            raise ConnectionFailed(f"cannot connect to {address}: {cause}", details) from error
        return channel

    async def _fresh_token(self) -> str | None:
        source = self._settings.token
        if not callable(source):
            return source
        try:
            # A plain function may fetch its token over the network, so it stays off the event loop.
            token = await asyncio.to_thread(source)
            token = await token if inspect.isawaitable(token) else token
        except Exception as error:
            raise ConnectionFailed(f"the function that gives tokens failed: {error!r}") from error
        if not isinstance(token, str):
            raise BadRequest(f"the function that gives tokens must give a str, not a {type(token).__name__}")
        return token

    async def _renew_token(self) -> None:
        """If this fails the old token expires, and the next request reconnects and learns why."""
        try:
            token = await self._fresh_token()
            if self._channel is not None:
                await self._channel.ask("login", token, {"remind": True})
        except Error as error:
            _log.info("the token was not renewed: %s", error)

    def _needs_new_connection(self, error: Error) -> bool:
        has_expired = bool(error.details.get("expired")) and callable(self._settings.token)
        return has_expired or isinstance(error, NotLeader)

    def _adopt(self, channel: Channel) -> None:
        self._channel = channel
        for call in self._calls:
            self._send(channel, call)
        for subscription in self._subscriptions:
            self._start_watch(channel, subscription)

    def _forget_channel(self, reason: Error, served: bool) -> None:
        if served:
            self._pause = 0.0
        self._channel = None
        self._watches.clear()
        for subscription in self._subscriptions:
            subscription.watch_id = None
        for call in list(self._calls):
            call.in_doubt |= call.writes and call.request_id is not None
            call.request_id = None
            if served:
                call.failing_since = None
            if call.is_called_off or (call.in_doubt and call.key is None):
                self._give_up(call, reason)

    def _expire(self, reason: Error) -> None:
        """Fails the calls that have waited too long for a server, or all calls if retrying cannot help."""
        now = asyncio.get_running_loop().time()
        alone = len(self._settings.addresses) == 1
        refused = isinstance(reason, Denied | BadRequest) and not self._needs_new_connection(reason)
        hopeless = refused or (alone and reason.details.get("permanent"))
        for call in list(self._calls):
            if call.failing_since is None:
                call.failing_since = now
            if hopeless or now - call.failing_since >= self._settings.retry_for:
                self._give_up(call, reason)
        for subscription in list(self._subscriptions) if hopeless else ():
            subscription.offer(reason)
            self.unsubscribe(subscription)

    def _send(self, channel: Channel, call: Call) -> None:
        call.request_id = channel.send(call.body, partial(self._on_reply, channel, call))

    def _on_reply(self, channel: Channel, call: Call, details: dict[str, Any] | None, result: Any) -> None:
        call.request_id = None
        error = None if details is None else error_from(details)
        if error is not None and (isinstance(error, UnknownOutcome) or self._needs_new_connection(error)):
            call.in_doubt |= isinstance(error, UnknownOutcome)
            self._leave(channel, error)
            return
        channel.served, call.answered_on = True, channel
        if self._finish(call):
            if error is None:
                call.outcome.set_result(result)
            else:
                call.outcome.set_exception(error)
        elif error is None and call.body == _SNAPSHOT:  # nobody waits for it any more
            channel.send(request_body("release", result))

    def _leave(self, channel: Channel, reason: Error) -> None:
        self._note_leader(reason, channel.address)
        channel.close(reason)

    def _note_leader(self, error: Error, asked: Address) -> None:
        if error.details.get("leader"):
            leader = Address.parse(error.details["leader"])
            self._leader = replace(leader, tls=asked.tls)  # a redirect never switches TLS off

    def _finish(self, call: Call) -> bool:
        """Forgets a call, and tells whether anyone still waits for it."""
        self._calls.pop(call, None)
        if call.timer is not None:
            call.timer.cancel()
        return not call.outcome.done()

    def _give_up(self, call: Call, reason: Error) -> None:
        if call.request_id is not None and self._channel is not None:
            self._channel.send(request_body("cancel", call.request_id))
        if call.in_doubt or (call.writes and call.request_id is not None):
            reason = UnknownOutcome(f"the write may or may not have happened: {reason.message}", {"key": call.key})
        if self._finish(call):
            call.outcome.set_exception(reason)

    def _start_watch(self, channel: Channel, subscription: Subscription) -> None:
        def on_reply(details: dict[str, Any] | None, result: Any) -> None:
            error = None if details is None else error_from(details)
            if error is not None and (isinstance(error, UnknownOutcome) or self._needs_new_connection(error)):
                self._leave(channel, error)
            elif error is not None:
                subscription.offer(error)
                self.unsubscribe(subscription)
            elif subscription.closed:
                channel.send(request_body("unwatch", result[0]))
            else:
                subscription.watch_id = result[0]
                self._watches[result[0]] = subscription
                channel.watching = channel.served = True
                subscription.offer((result[1],), only_if_new=True)

        channel.send(subscription.body, on_reply)

    def _on_notification(self, method: str, params: list[Any]) -> None:
        if method == "output":
            try:
                require_done(self._settings.on_output(params[1]))
            except Exception:
                _log.exception("on_output failed")
        elif method == "expiring" and not self._closed and (self._renewal is None or self._renewal.done()):
            self._renewal = asyncio.create_task(self._renew_token())
        elif method == "update" and params[0] in self._watches:
            self._watches[params[0]].offer((params[2],))
        elif method == "watch_error" and params[0] in self._watches:
            error = error_from(params[1])
            if self._needs_new_connection(error) and self._channel is not None:
                self._leave(self._channel, error)
            else:
                self._watches[params[0]].offer(error)
