"""A node that joins by a copy has everything, also after the copy broke off, and serves it as the next leader."""
import json
import os

import pytest
from archives import Follower, listing, restore
from clusters import ask, needs_libraft, until, wipe
from harness import PATIENCE_SECONDS, slotdb
from tokens import log_in, secret_options

pytestmark = needs_libraft

SMALL = ("--retention", "256K", "--sweep-after", "64K", "--budget-ms", 60000)


def read_as_of(client, commit, source):
    return client.call("txn", [["eval", source]], {"asOf": commit})[0]


def last_commit(cluster):
    return cluster.call("stats")["commit"]


def test_a_copy_goes_on_after_both_ends_were_killed(make_cluster):
    cluster = make_cluster(size=1).start()
    donor = cluster.nodes[1]
    cluster.write('Class define("Row", slot("n"); slot("blob"); index("n")); nil')
    for first in range(0, 600, 100):
        cluster.write("blobs foreach(i, blob, Row make(n := first + i, blob := blob)); nil", first=first,
                      blobs=[os.urandom(10_000) for _ in range(100)])
    before = last_commit(cluster)
    cluster.call("sweep")

    newcomer = cluster.define(2)
    options = newcomer.options
    newcomer.options = [*options, "--max-database", "4M", "--sweep-after", "64K"]  # which the copy outgrows half way
    newcomer.start()
    until(lambda: "--max-database" in newcomer.log(), "the copy to break off")
    newcomer.kill()
    donor.kill()
    donor.start()
    cluster.write('Row where(n < 10) foreach(delete); Row find(n := 20) blob = "changed"')
    cluster.write("Row make(n := 600, blob := 0); nil")
    assert cluster.call("gc", {"grace": 0})["freed"] >= 10
    newcomer.options = options
    newcomer.start()
    cluster.slotdb("cluster", "add", 2, cluster.peers[2])

    [report] = [line.split() for line in newcomer.log().splitlines() if "the copy has" in line]
    assert int(report[report.index("records,") + 1]) > 100
    reader = cluster.stale_reader(newcomer)
    assert reader.eval("list(Row where(n >= 0) count, Row find(n := 20) blob)") == [591, "changed"]
    assert read_as_of(reader, before, "list(Row where(n >= 0) count, Row find(n := 20) blob size)") == [600, 10_000]
    assert newcomer.slotdb("--stale", "check").stdout.startswith("No problems")
    until(lambda: not (newcomer.data / "copy.new").exists(), "the copy's directory to go")
    cluster.assert_equal_contents("Row where(n >= 0) map(blob)")


SCHEMA = """
Class define("Note", slot("org"); slot("n"); allow("read", org == System caller claims at("org")))
Note make(org := "a", n := 1); Note make(org := "b", n := 2)
desk := Object clone do(me := method(self); exposeReader("me", "call"))
Class define("Item", slot("price")); 1000 repeat(Item make); cents := 5
runs := list; note := method(runs append(scheduledTime asNumber); wait(0.01))
nil"""

# The timer is set back, so that many minutes are due without a wait for real ones.
SCHEDULE = """schedule("s", "* * * * *", "Europe/Paris", note, missed := "all")
Scheduler scheduleTable at("s") do(nextRunAt = nextRunAt - 60 * 100000); nil"""

PRICING = """Class define("Item", slot("price"); migrate(1, method(old, 8000 repeat(nil); price = cents))); nil"""


@pytest.mark.lengthy
def test_everything_works_on_a_node_that_joined_by_a_copy_and_then_leads(make_cluster, tmp_path):
    cluster = make_cluster(*SMALL, *secret_options(tmp_path)).start()
    cluster.call("exec", SCHEMA)
    old_leader, (copied, other) = cluster.leader(), cluster.followers()
    reference = log_in(old_leader).call("send", "desk", "me")

    def write(n):
        cluster.write("Lobby n := value; Lobby text := text .. value; nil", value=n, text=os.urandom(20_000).hex())
        return last_commit(cluster)

    def assert_serves_all(node, client):
        assert [read_as_of(client, commit, "n") for commit in commits[::7]] == list(range(0, len(commits), 7))
        assert client.call("changes", commits[0], {"limit": 1})["commit"] == commits[0] + 1
        assert json.loads(node.slotdb("--stale", "--json", "--as-of", commits[3], "eval", "n").stdout) == 3
        assert client.call("history", None, {"limit": 1000})["rows"][-len(history):] == history
        tenant = log_in(node, org="a")
        tenant.call("stale", True)
        assert [row["n"] for row in tenant.call("query", "Note", {"select": ["n"]})["rows"]] == [1]
        assert tenant.call("send", reference, "me") == reference

    archive = tmp_path / "archive"
    with Follower(",".join(cluster.addresses), archive) as backup:
        backup.await_event("base")
        wipe(copied)
        commits = [write(n) for n in range(30)]
        history = cluster.call("history", None, {"limit": 1000})["rows"]
        reader = cluster.stale_reader(copied.start())
        assert reader.call("stats")["copies"] > 0
        assert_serves_all(copied, reader)
        cluster.await_health()

        cluster.write(SCHEDULE)
        until(lambda: cluster.call("eval", "runs size") > 3, "the schedule")
        other.kill()  # so that only the copied node has the deploy, and must be elected
        deployer = old_leader.connect()
        requests = [deployer.start("exec", PRICING, None, {"force": True}), deployer.start("stats")]
        assert [deployer.finish(request) for request in requests][1]["migration_pending"] > 0
        old_leader.kill()
        other.spawn()
        until(lambda: ask(copied.address, "eval", "cents = 9", timeout=PATIENCE_SECONDS), "the new leader")
        client = copied.connect()
        assert client.eval("Item where(price == 5) count") == 1000
        assert_serves_all(copied, client)

        count = client.eval("runs size")
        until(lambda: client.eval("runs size") > count + 3, "the schedule to go on")
        runs = client.eval('unschedule("s"); runs')
        assert runs == list(range(runs[0], runs[0] + 60 * len(runs), 60))
        backup.catch_up(client)
    assert not backup.events("gap") and len(listing(archive)) == 1
    restore(archive, tmp_path / "restored")
    assert slotdb("--data", tmp_path / "restored", "eval", "n + cents").stdout == "38\n"


def test_forget_reaches_every_node_and_one_that_was_down(make_cluster):
    cluster = make_cluster().start()
    secret = os.urandom(16).hex()
    cluster.call("set", None, "name", secret)
    early = last_commit(cluster)
    down, up = cluster.followers()
    cluster.stale_reader(down)
    down.kill()
    cluster.call("set", None, "name", "erased")
    kept = last_commit(cluster)
    reader = cluster.stale_reader(up)
    assert read_as_of(reader, early, "name") == secret
    assert reader.fails("txn", [], {"asOf": kept + 1000}).code == "not_leader"
    assert reader.fails("forget", kept).code == "not_leader"
    cluster.slotdb("forget", "--before", kept)
    down.start()

    def has_forgotten(node):
        return cluster.stale_reader(node).call("stats")["history_forgotten_before"] == kept

    for node in cluster.nodes.values():
        until(lambda: has_forgotten(node), "a node to forget")
        reader = cluster.stale_reader(node)
        assert reader.fails("txn", [], {"asOf": early}).code == "gap"
        assert read_as_of(reader, kept, "name") == "erased"
        assert not any(secret.encode() in path.read_bytes() for path in node.data.glob("log-*"))
    up.stop()
    assert up.start().connect().call("stats")["history_forgotten_before"] == kept
