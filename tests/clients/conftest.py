"""Fixtures that the tests of the Python client share."""
import pytest

import slotdb
from client_helpers import COUNTER


@pytest.fixture
def db(shared_server):
    with slotdb.connect(shared_server.address) as database:
        database.exec(COUNTER)
        yield database
