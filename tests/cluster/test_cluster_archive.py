"""`backup --follow` on a cluster."""
import contextlib

from archives import Follower, listing, restore
from clusters import QUICK, Cluster, Load, needs_libraft
from harness import slotdb

pytestmark = needs_libraft


def test_an_archive_follows_each_new_leader(make_server, tmp_path):
    archive = tmp_path / "archive"
    with contextlib.closing(Cluster(tmp_path, *QUICK, "--sweep-after", "64K")) as cluster:
        load = Load(cluster.start(), writers=2)
        with Follower(",".join(cluster.addresses), archive) as follower:
            follower.await_event("base")
            with load:
                for _ in range(2):
                    leader = cluster.leader()
                    leader.kill()
                    load.await_writes()
                    follower.catch_up(cluster)
                    cluster.stale_reader(leader.start())
            follower.catch_up(cluster)
        assert not follower.events("gap") and len(follower.events("base")) == len(listing(archive)) == 1
    restore(archive, tmp_path / "copy")
    slotdb("--data", tmp_path / "copy", "check")
    copy = make_server(data=tmp_path / "copy").connect()
    assert copy.call("get", None, "marks") == {name: list(range(count)) for name, count in load.answered.items()}
