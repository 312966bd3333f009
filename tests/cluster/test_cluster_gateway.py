"""A gateway follows the leader, with the sessions and the watches of its clients."""
import contextlib
import signal

from clusters import QUICK, Cluster, needs_libraft, until
from gateways import COUNTER, PASSWORD, Gateway, admin_of
from harness import RpcError
from tokens import secret_options, token

pytestmark = needs_libraft

NOTE = """Class define("Note", slot("owner"); slot("text")
    allow("read", owner == System caller name); allow("write", owner == System caller name))"""


def leader_among(nodes):
    def role(node):
        with contextlib.suppress(RpcError, OSError), admin_of(node) as admin:
            return admin.call("stats")["role"]

    return until(lambda: next((node for node in nodes if role(node) == "leader"), None), "a leader")


def test_a_websocket_goes_on_through_a_transfer_a_freeze_and_a_crash(tmp_path):
    with contextlib.closing(Cluster(tmp_path, *QUICK, *secret_options(tmp_path))) as cluster:
        nodes = list(cluster.start().nodes.values())
        cluster.call("exec", COUNTER)
        cluster.call("exec", NOTE)
        cluster.call("user", "add", "admin", {"password": PASSWORD, "role": "admin"})
        for node in nodes:
            until(lambda: node.slotdb("--stale", "stats", check=False).returncode != 0, "the user to reach each node")
        leader = leader_among(nodes)
        followers_first = sorted(nodes, key=lambda node: node is leader)
        with Gateway(",".join(node.address for node in followers_first), "--failover-ms", 60_000) as gateway:
            writer, watcher = gateway.websocket("ada"), gateway.websocket("bob")
            watch, count = watcher.call("watch", ["send", "counter", "read"])
            owner = gateway.websocket("eve")
            note = owner.call("new", "Note", {"owner": "eve", "text": "old"})
            owner.call("watch", ["get", note, "text"])
            writer.call("watch", ["query", "Note", {}])

            def add_twenty():
                """Their keys let the gateway resend them, so each must run once, and in order."""
                nonlocal count
                ids = [writer.start("txn", [["send", "counter", "add", [1]]], {"key": str(count + step)})
                       for step in range(20)]
                assert [writer.finish(each)[0] for each in ids] == list(range(count + 1, count + 21))
                count += 20
                while (update := watcher.notification())[1][2] != count:
                    assert (update[0], update[1][0]) == ("update", watch)
                assert gateway.rpc(token(), "txn", [["send", "counter", "read"]], {"readonly": True}) == (
                    200, {"result": [count]})

            add_twenty()
            admin_of(leader_among(nodes)).call("cluster", "transfer", followers_first[0].number)
            add_twenty()
            frozen = leader_among(nodes)
            frozen.process.send_signal(signal.SIGSTOP)
            try:
                add_twenty()
            finally:
                frozen.process.send_signal(signal.SIGCONT)
            leader_among([node for node in nodes if node is not frozen]).kill()
            add_twenty()

            # A signed reference and the rules hold on each leader.
            owner.call("txn", [["set", note, "text", "new"]], {"key": "edit"})
            assert owner.notification()[1][2] == "new"
            assert writer.call("query", "Note", {})["rows"] == [] and writer.notifications == []
