"""A server with users and a counter, a gateway in front of it, a browser, and the inspector in that."""
import contextlib

import pytest

from gateways import PASSWORD, Gateway, admin_of, furnish
from harness import Server
from inspector import Inspector, chromium, inspector
from tokens import secret_options


def pytest_collection_modifyitems(items):
    """xdist gives its first worker a long run from the start of the suite. There, these tests share one browser."""
    items.sort(key=lambda item: "chromium_process" not in item.fixturenames)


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
    first, earlier = chromium_process.current_window_handle, set(chromium_process.window_handles)
    chromium_process.switch_to.new_window("tab")
    chromium_process.get_log("browser")
    yield chromium_process
    for tab in set(chromium_process.window_handles) - earlier:
        chromium_process.switch_to.window(tab)
        chromium_process.close()
    chromium_process.switch_to.window(first)


@pytest.fixture(scope="session")
def inspected(tmp_path_factory):
    """The server of the inspector's tests, which give their objects names of their own. It has a user for each role."""
    with contextlib.closing(Server(tmp_path_factory.mktemp("inspected") / "data")) as server:
        with furnish(server.start(), "nil") as client:
            for role in "write", "read":
                client.call("user", "add", role, {"password": PASSWORD, "role": role})
        yield server


@pytest.fixture(scope="session")
def stage(inspected):
    """An admin's client of `inspected`."""
    with admin_of(inspected) as client:
        yield client


@pytest.fixture(scope="session")
def inspector_tabs(chromium_process, inspected):
    """Gives the function that shows a role's tab. Each is loaded once."""
    tabs = {}
    with contextlib.ExitStack() as stack:
        def show(role):
            page = Inspector(chromium_process)
            if role in tabs:
                chromium_process.switch_to.window(tabs[role])
                return page
            url = stack.enter_context(inspector("--connect", inspected.address, "--user", role,
                                                SLOTDB_PASSWORD=PASSWORD))
            chromium_process.switch_to.new_window("tab")
            tabs[role] = chromium_process.current_window_handle
            page.set_look()
            chromium_process.get(f"{url}#/none")
            page.shows(role, within=".status")
            return page

        yield show
        first = chromium_process.current_window_handle
        for tab in tabs.values():
            chromium_process.switch_to.window(tab)
            chromium_process.close()
        chromium_process.switch_to.window(first)


@pytest.fixture
def page_as(chromium_process, inspector_tabs):
    """page_as(role) brings the inspector of `inspected` to the front, for "admin", "write" or "read"."""
    first, roles = chromium_process.current_window_handle, set()
    chromium_process.get_log("browser")
    yield lambda role: roles.add(role) or inspector_tabs(role)
    for role in roles:
        inspector_tabs(role).go("none")  # which closes dialogs and ends watches
    chromium_process.switch_to.window(first)
    assert chromium_process.get_log("browser") == []


@pytest.fixture
def page(page_as):
    """The inspector of `inspected`, as an admin."""
    return page_as("admin")
