"""A queue's leases, takers and dead letters outlast their leader."""
import contextlib

from clusters import QUICK, Cluster, needs_libraft, until

pytestmark = needs_libraft


def test_a_new_leader_ends_last_leases_and_leases_nothing_to_lost_takers(tmp_path):
    def depths(client):
        return [row["depth"] for row in client.call("stats").get("queues", [])]

    with contextlib.closing(Cluster(tmp_path, *QUICK)) as cluster:
        cluster.start()
        cluster.write('Lobby mail := Queue clone setMaxAttempts(1); mail put("a"); Lobby r := mail take(600); nil')
        leader = cluster.leader()
        leader.connect().start("send", "mail", "take", [600, 600])
        until(lambda: len(cluster.call("tasks")["rows"]) == 2, "the take to wait")
        cluster.write('mail extend(r at("receipt"), 0.5); nil')
        leader.kill()
        cluster.write('mail put("b"); nil')
        follower = cluster.follower().connect()
        until(lambda: depths(follower) == [1, 1], "the dead letter")
        assert cluster.call("eval", 'list(mail, mail deadLetters) map(take(9) at("value"))') == ["b", "a"]
