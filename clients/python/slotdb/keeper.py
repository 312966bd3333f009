"""Keeps a link supplied with a channel: connects with backoff, logs in, probes a silent server and renews tokens."""
import logging
import random
import ssl
import time
from typing import TYPE_CHECKING, Any

from .channel import Channel, request_body
from .errors import BadRequest, ConnectionFailed, Error, NotLeader
from .event import Event
from .link import Call, Link
from .settings import Settings

if TYPE_CHECKING:
    from .driver import Driver

_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 1.0
_log = logging.getLogger("slotdb")


class Keeper:
    """It runs in the background, as a task or a thread, while there is a channel or anything that needs one."""

    def __init__(self, driver: "Driver", settings: Settings) -> None:
        self._driver = driver
        self._settings = settings
        self._dead_after = settings.dead_after or (20.0 if len(settings.addresses) == 1 else 2.0)
        self._pause = 0.0
        self._is_running = False
        self._is_renewing = False

    async def open(self) -> None:
        """Tries each address once, so that a wrong address or password is reported at once."""
        failures: list[Error] = []
        if self._driver.apply(lambda _: self._claim()):
            try:
                for _ in self._settings.addresses:
                    try:
                        return await self._connect()
                    except ConnectionFailed as error:
                        failures.append(error)
            finally:
                self._driver.apply(self._hand_over)
            raise ConnectionFailed("; ".join(error.message for error in failures))

    def wake(self) -> None:
        if self._claim():
            self._driver.start(self._run())

    def renew_token(self) -> None:
        if not self._is_renewing:
            self._is_renewing = True
            self._driver.start(self._renew_token())

    def _claim(self) -> bool:
        was_running, self._is_running = self._is_running, True
        return not was_running

    def _goes_on(self, link: Link) -> bool:
        self._is_running = link.is_needed
        return self._is_running

    def _hand_over(self, link: Link) -> None:
        if self._goes_on(link):
            self._driver.start(self._run())

    async def _run(self) -> None:
        driver = self._driver
        while driver.apply(self._goes_on):
            try:
                await (self._reconnect() if driver.link.channel is None else self._tend(driver.link.channel))
            except Error as reason:
                _log.info("reconnecting: %s", reason)
                driver.apply(Link.expire, reason, time.monotonic())

    async def _tend(self, channel: Channel) -> None:
        while not await self._driver.rest(channel.closed, time.monotonic() + channel.tick_seconds):
            self._tick(channel)
        self._driver.apply(Link.forget, channel)
        if channel.served:
            self._pause = 0.0
        if not self._driver.link.closed.is_set:
            raise channel.reason

    def _tick(self, channel: Channel) -> None:
        self._driver.apply(lambda _: channel.tick(self._driver.unsent_bytes()))

    async def _reconnect(self) -> None:
        resumes = time.monotonic() + self._pause * random.uniform(0.5, 1)
        if not await self._driver.rest(self._driver.link.closed, resumes):
            self._pause = min(max(self._pause * 2, _FIRST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
            await self._connect()

    async def _connect(self) -> None:
        driver, settings = self._driver, self._settings
        token = await self._fresh_token()
        channel = driver.apply(Link.new_channel, self._dead_after)
        try:
            await driver.dial(channel, self._dead_after)
            if token is not None:
                driver.link.role = await self._greet(channel, "login", token, {"remind": callable(settings.token)})
            elif settings.user is None:
                await self._greet(channel, "ping")
            else:
                driver.link.role = await self._greet(channel, "auth", settings.user, settings.password)
            if settings.stale:
                await self._greet(channel, "stale", True)
        except BaseException as error:
            driver.apply(Link.leave, channel, error if isinstance(error, Error) else ConnectionFailed("no login"))
            if not isinstance(error, NotLeader | OSError | UnicodeError):  # the last, for a host's name
                raise
            cause = str(error).removeprefix(f"{channel.address}: ") or "timed out"
            details = {"permanent": isinstance(error, ssl.SSLCertVerificationError)}
            raise ConnectionFailed(f"cannot connect to {channel.address}: {cause}", details) from error
        driver.apply(Link.adopt, channel)

    def _ask(self, channel: Channel, method: str, *params: object) -> Call:
        """A request for this channel alone, which fails if that closes."""
        def on_close(_: Event) -> None:
            call.settle(channel.reason)

        def on_reply(_: None, error: Error | None, result: Any) -> None:
            channel.closed.unlisten(on_close)
            call.settle(error, result)

        def send(_: Link) -> None:
            channel.closed.listen(on_close)
            channel.send(call.body, on_reply)
            if channel.closed.is_set:
                on_close(channel.closed)

        call = Call(request_body(method, params))
        self._driver.apply(send)
        return call

    async def _greet(self, channel: Channel, method: str, *params: object) -> Any:
        call = self._ask(channel, method, *params)
        while not await self._driver.wait(call, time.monotonic() + channel.tick_seconds):
            self._tick(channel)
        return call.result()

    async def _fresh_token(self) -> str | None:
        source = self._settings.token
        if not callable(source):
            return source
        try:
            token = await self._driver.call_user(source)
        except Exception as error:
            raise ConnectionFailed(f"the function that gives tokens failed: {error!r}") from error
        if not isinstance(token, str):
            raise BadRequest(f"the function that gives tokens must give a str, not a {type(token).__name__}")
        return token

    async def _renew_token(self) -> None:
        """If this fails the old token expires, and the next request reconnects and learns why."""
        try:
            token = await self._fresh_token()
            if (channel := self._driver.link.channel) is not None:
                call = self._ask(channel, "login", token, {"remind": True})
                await self._driver.wait(call, None)
                call.result()
        except Error as error:
            _log.info("the token was not renewed: %s", error)
        finally:
            self._is_renewing = False
