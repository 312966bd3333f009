"""Fixtures for every black-box test. SLOTDB_BUILD names the build directory; harness.py has the classes."""
import contextlib
import itertools
import signal

import pytest

pytest.register_assert_rewrite("harness")

import slotdb  # noqa: E402
from harness import SERVER, Server  # noqa: E402

# A shell starts a background job with SIGINT ignored, which the tests of Ctrl-C and their children would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--brief", action="store_true",
                     help="for a slow build: leave out the `lengthy` tests, and run only the first case of a test "
                          "that has a directory of its own, as one that starts servers does")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--brief"):
        return
    first = {}
    for item in items:
        if not item.get_closest_marker("lengthy"):
            first.setdefault((item.path, item.originalname if "tmp_path" in item.fixturenames else item.name), item)
    items[:] = first.values()


@pytest.fixture
def make_server(tmp_path):
    """make_server(*options, data=None, start=True, listen=..., env=...) gives a Server that ends with the test."""
    numbers = itertools.count(1)
    with contextlib.ExitStack() as stack:
        def make(*options, data=None, start=True, **settings):
            server = Server(data or tmp_path / f"data{next(numbers)}", *options, **settings)
            stack.callback(server.close)
            return server.start() if start else server

        yield make


@pytest.fixture
def server(make_server):
    """A running server with the default options, on a new database."""
    return make_server()


@pytest.fixture
def db(server):
    """A client of `server`."""
    return server.connect()


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    """One server for a whole module, for many small tests that do not disturb each other."""
    with contextlib.closing(Server(tmp_path_factory.mktemp("shared") / "data")) as server:
        yield server.start()


@pytest.fixture
def shared_db(shared_server):
    """A new client of `shared_server`."""
    with shared_server.connect() as client:
        yield client


@pytest.fixture
def private(monkeypatch):
    """A server started by the Python client, whose address outlasts a restart."""
    monkeypatch.setenv("SLOTDB_SERVER", str(SERVER))
    with slotdb.PrivateServer(options=["--budget-ms", "60000"]) as server:
        yield server
