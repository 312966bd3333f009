"""A server with users and a counter, a gateway in front of it, and a browser."""
import contextlib

import pytest

from gateways import Gateway, admin_of, furnish
from harness import Server
from inspector import chromium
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


@pytest.fixture(scope="session")
def chromium_process():
    """Starting it costs more than any test."""
    with chromium() as running:
        yield running


@pytest.fixture
def browser(chromium_process):
    """With a new tab and an empty log. The test's tabs are closed afterwards."""
    first = chromium_process.current_window_handle
    chromium_process.switch_to.new_window("tab")
    chromium_process.get_log("browser")
    yield chromium_process
    for tab in set(chromium_process.window_handles) - {first}:
        chromium_process.switch_to.window(tab)
        chromium_process.close()
    chromium_process.switch_to.window(first)
