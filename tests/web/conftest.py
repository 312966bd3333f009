"""A server with users and a counter, and gateways in front of it."""
import contextlib

import pytest

from gateways import Gateway, admin_of, furnish
from harness import Server
from tokens import secret_options


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    """One server for many tests, which takes the tokens of tokens.py."""
    directory = tmp_path_factory.mktemp("guarded")
    with contextlib.closing(Server(directory / "data", *secret_options(directory))) as server:
        furnish(server.start()).close()
        yield server


@pytest.fixture
def admin(guarded):
    """A client of `guarded`, whose counter is at 0."""
    with admin_of(guarded) as client:
        client.call("set", "counter", "value", 0)
        yield client


@pytest.fixture(scope="module")
def gateway(guarded):
    with Gateway(guarded.address, "--origin", "HTTPS://App.Example:443/", "--max-message-kib", 256) as running:
        yield running
