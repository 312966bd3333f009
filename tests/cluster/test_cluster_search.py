"""Caseless, item and text indexes hold on every node."""
import contextlib

from clusters import QUICK, Cluster, needs_libraft

pytestmark = needs_libraft

DOCS = """
Class define("Doc", slot("n"); slot("email"); slot("tags"); slot("title")
    uniqueIndex(caseless("email")); indexEach("tags"); textIndex("title"))
Lobby shared := list("a")
Doc make(n := 1, email := "Ada", tags := shared, title := "a late refund"); nil"""


def test_a_follower_searches_and_a_new_leader_keeps_the_indexes(tmp_path):
    with contextlib.closing(Cluster(tmp_path, *QUICK)) as cluster:
        cluster.start().write(DOCS)
        reader = cluster.stale_reader(cluster.follower())
        _, page = reader.call("watch", ["query", "Doc", {"search": "refunded", "select": ["n"]}])
        assert [row["n"] for row in page["rows"]] == [1]
        cluster.write('Doc make(n := 2, tags := shared, title := "Refunds"); nil')
        assert [row["n"] for row in reader.notification()[1][2]["rows"]] == [2, 1]

        old_leader = cluster.leader()
        old_leader.kill()
        cluster.leader(other_than=old_leader)
        assert cluster.call("eval", """shared atPut(0, "b"); Doc find(n := 2) title = "paid"
            list(Doc search("refund") map(n), list("a", "b") map(tag, Doc where(tags contains(tag)) map(n)),
                 try(Doc make(email := "ADA")) type)""") == [[1], [[], [1, 2]], "Constraint"]
