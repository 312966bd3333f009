"""Where and how to connect."""
import os
import ssl
import sys
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from .functions import require_runnable

DEFAULT_ADDRESS = "127.0.0.1:7568"


@dataclass(frozen=True)
class Address:
    host: str  # or the path of a Unix socket
    port: int | None
    tls: bool = False

    @staticmethod
    def parse(text: str) -> "Address":
        text = text.strip()
        if text.startswith("unix:"):
            return Address(text.removeprefix("unix:"), None)
        host, _, port = text.removeprefix("tls:").rpartition(":")
        if not host or "/" in host or not port.isdecimal() or not 0 < int(port) < 65536:
            raise ValueError(f"{text!r} is not an address; write HOST:PORT, tls:HOST:PORT or unix:PATH")
        return Address(host.strip("[]"), int(port), text.startswith("tls:"))

    def __str__(self) -> str:
        if self.port is None:
            return f"unix:{self.host}"
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'tls:' if self.tls else ''}{host}:{self.port}"


def _print_output(text: str) -> None:
    sys.stdout.write(text)


@dataclass
class Settings:
    addresses: list[Address]
    user: str | None = field(default_factory=lambda: os.environ.get("SLOTDB_USER") or None)
    password: str | None = field(default_factory=lambda: os.environ.get("SLOTDB_PASSWORD"), repr=False)
    # A JSON Web Token, or a function that gives a fresh one; in place of `user` and `password`.
    token: str | Callable[[], str | Awaitable[str]] | None = field(default=None, repr=False)
    tls_ca: str | os.PathLike[str] | None = None  # certificates to trust in place of the system's
    tls: ssl.SSLContext | None = None
    stale: bool = False  # accept reads from a follower
    timeout: float | None = None  # for each request; all times are in seconds
    retry_for: float = 30.0  # how long a request waits for a server to come back
    dead_after: float | None = None  # of silence; 20 with one address, 2 with several
    on_output: Callable[[str], object] = _print_output

    def __post_init__(self) -> None:
        if not self.addresses:
            raise ValueError("no address was given")
        if self.token is not None and self.user is not None:
            raise ValueError("log in with a user or with a token, not both; see also SLOTDB_USER and SLOTDB_TOKEN")
        if self.token is not None and not isinstance(self.token, str):
            require_runnable(self.token, "token", can_await=True)
        if self.user is not None and self.password is None:
            raise ValueError(f"the user {self.user} needs a password; pass one, or set SLOTDB_PASSWORD")
        if self.tls is not None and self.tls_ca is not None:
            raise ValueError("give `tls` or `tls_ca`, not both; an SSLContext has its own certificates to trust")
        if self.dead_after is not None and self.dead_after <= 0:
            raise ValueError("`dead_after` must be more than 0 seconds")
        require_runnable(self.on_output, "on_output", can_await=False)
        plain = [address for address in self.addresses if not address.tls]
        if plain and (self.tls or self.tls_ca):
            raise ValueError(f"a TLS option was given, but {plain[0]} would not use TLS; write tls:{plain[0]}")
        if self.tls is None and len(plain) < len(self.addresses):
            self.tls = ssl.create_default_context(cafile=self.tls_ca)


def settings_from(address: str | Sequence[str] | None, options: dict[str, Any]) -> Settings:
    if address is None:
        address = os.environ.get("SLOTDB_ADDRESS") or DEFAULT_ADDRESS
    texts = address.split(",") if isinstance(address, str) else address
    if options.get("token") is not None:
        options = {"user": None, **options}
    elif options.get("user") is None:
        options = {"token": os.environ.get("SLOTDB_TOKEN") or None, **options}
    settings = Settings([Address.parse(text) for text in texts], **options)
    if options.get("password") and settings.user is None:
        raise ValueError("a password needs a user; pass one, or set SLOTDB_USER")
    return settings
