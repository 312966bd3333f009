"""Row rules hold on every node."""
import contextlib

from clusters import QUICK, Cluster, needs_libraft
from tokens import log_in, secret_options

pytestmark = needs_libraft

NOTES = 'Class define("Note", slot("org"); slot("n"); allow("read", %s); allow("write", true)); nil'


def numbers(client):
    return [row["n"] for row in client.call("query", "Note", {"select": ["n"]})["rows"]]


def test_a_follower_keeps_to_the_rules_and_follows_a_change_of_them(tmp_path):
    with contextlib.closing(Cluster(tmp_path, *QUICK, *secret_options(tmp_path))) as cluster:
        cluster.start().call("exec", NOTES % 'org == System caller claims at("org")')
        cluster.write('Note make(org := "a", n := 1); Note make(org := "b", n := 2); nil')
        assert numbers(log_in(cluster.leader(), org="a")) == [1]
        follower = cluster.follower()
        assert numbers(cluster.stale_reader(follower)) == [1, 2]
        tenant = log_in(follower, org="a")
        tenant.call("stale", True)
        assert [row["n"] for row in tenant.call("watch", ["query", "Note", {"select": ["n"]}])[1]["rows"]] == [1]
        cluster.call("exec", NOTES % "n == 2")
        assert [row["n"] for row in tenant.notification()[1][2]["rows"]] == numbers(tenant) == [2]
