import contextlib

import pytest

pytest.register_assert_rewrite("clusters")

from clusters import QUICK, Cluster  # noqa: E402


@pytest.fixture
def make_cluster(tmp_path):
    """make_cluster(*options, size=3) gives a Cluster that has not started, and that ends with the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *options, **settings: stack.enter_context(
            contextlib.closing(Cluster(tmp_path, *QUICK, *options, **settings)))
