"""Directories that a move or a recovery has left behind, and what a node keeps of its own."""
import json
import os
import shutil
import subprocess

from clusters import ask, needs_libraft, status_of, until
from harness import slotdb

pytestmark = needs_libraft


def await_log(node, text):
    until(lambda: text in node.log(), f"node {node.number} to say {text!r}", seconds=10)


def move(node):
    """Puts a stopped node on a copy, and gives the original."""
    original = node.data.rename(node.data.with_suffix(".original"))
    shutil.copytree(original, node.data)
    return original


def go_back(node, original):
    shutil.rmtree(node.data)
    original.rename(node.data)


def salvage(directory):
    """The dump without its spaces, and its losses."""
    dump = slotdb("--data", directory, "dump", "--salvage", check=False).stdout
    return dump.replace(" ", ""), " ".join(map(str, json.loads(dump.splitlines()[-1])["losses"]))


def test_the_original_of_a_move_helps_to_elect_no_leader(make_cluster):
    cluster = make_cluster("--election-ms", 200).start()
    cluster.write("Lobby count := 1")
    cluster.await_health()
    moved = cluster.follower()
    moved.stop()
    original = move(moved)
    moved.start()
    await_log(moved, "whole again")
    leader = cluster.leader(other_than=moved)
    [behind] = [node for node in cluster.nodes.values() if node not in (moved, leader)]
    behind.stop()
    cluster.write("count = 2")
    leader.kill()
    moved.kill()
    go_back(moved, original)
    moved.start()
    behind.start()
    await_log(moved, "has run on another directory")
    await_log(moved, f"waits for a leader or for node {leader.number}")
    assert "leader" not in map(cluster.role, (moved, behind))
    leader.start()
    assert cluster.write("count") == 2
    cluster.assert_equal_contents("count")


def test_two_histories_do_not_mix(make_cluster):
    cluster = make_cluster("--election-ms", 200).start()
    cluster.write('Lobby marks := list("first")')
    cluster.await_health()
    *others, last = nodes = list(cluster.nodes.values())
    for node in nodes:
        node.kill()
    originals = [move(node) for node in nodes]
    cluster.start().write('marks append("moved"); nil')
    cluster.stale_reader(last)
    for node in nodes:
        node.stop()
    for node, original in zip(others, originals):
        go_back(node, original)
        node.start()
    for _ in range(5):
        cluster.write('marks append("original"); nil')
    last.start()
    # Either history may win the election.
    loser = until(lambda: next((node for node in nodes if "the leader lacks commits" in node.log()), None), "a stop")
    for node in [last] if loser is last else others:
        assert node.wait() == 1
    dump, _ = salvage(loser.data)
    assert ('"moved"' in dump, '"original"' in dump) == (loser is last, loser is not last)


def test_nodes_that_know_of_a_recovery_never_serve_again(make_cluster):
    cluster = make_cluster("--election-ms", 200).start()
    cluster.write("Lobby count := 1")
    cluster.await_health()
    *lost, survivor = cluster.nodes.values()
    for node in cluster.nodes.values():
        node.kill()
    survivor.start().slotdb("cluster", "recover", survivor.number)
    for node in lost:
        await_log(node.start(), "has been recovered")
    await_log(survivor, "is out of date")
    survivor.stop()
    for node in lost:
        node.restart()
    for node in lost:
        assert status_of(node)["role"] == "joining"
        client = node.connect()
        client.call("stale", True)
        assert "has been recovered" in client.fails("get", None, "count").message

    # The operator may still choose the old side.
    until(lambda: any(node.slotdb("cluster", "recover", node.number, check=False).returncode == 0 for node in lost),
          "a recovery")
    assert cluster.write("count") == 1


def test_a_reader_that_is_past_a_recovery_gets_a_gap(make_cluster):
    cluster = make_cluster("--election-ms", 200).start()
    cluster.write("Lobby count := 1")
    survivor = cluster.follower()
    cluster.stale_reader(survivor)
    kept = cluster.call("changes", 0)
    survivor.stop()
    cluster.write("count = 2")
    lost = cluster.call("changes", kept["commit"], {"timeline": kept["timeline"]})
    for node in cluster.nodes.values():
        if node.running:
            node.kill()
    survivor.start().slotdb("cluster", "recover", survivor.number)
    cluster.write("count = 3")
    client = survivor.connect()
    refusal = client.fails("changes", lost["commit"], {"timeline": lost["timeline"]})
    assert refusal.code == "gap" and f"recovered at commit {kept['commit']}" in refusal.message
    batch = client.call("changes", kept["commit"], {"timeline": kept["timeline"]})
    assert [change["value"] for change in batch["changes"]] == [3]
    assert batch["commit"] > lost["commit"]
    assert client.call("changes", batch["commit"], {"timeline": batch["timeline"]})["changes"] == []
    assert client.fails("changes", 1, {"timeline": batch["timeline"] + 1}).code == "gap"


def test_nodes_keep_what_a_cut_log_still_holds(make_cluster):
    cluster = make_cluster("--election-ms", 200).start()
    cluster.write("Lobby count := 1")
    for number, node in cluster.nodes.items():
        node.kill() if number == 1 else node.stop()
    for node in cluster.nodes.values():
        log = max(node.data.glob("log-*"))
        os.truncate(log, log.stat().st_size - 4096)
    assert cluster.start().write("count = count + 1") == 2
    for node in cluster.nodes.values():
        assert "cut short" in node.log() and "aside" not in node.log()
    cluster.assert_equal_contents("count")


def test_a_salvage_has_the_last_answered_write_and_names_what_was_set_aside(make_cluster):
    cluster = make_cluster("--election-ms", 1000).start()
    leader, (follower, damaged) = cluster.leader(), cluster.followers()
    damaged.stop()
    assert leader.connect().eval("Lobby count := 17") == 17
    follower.kill()
    leader.kill()
    for node in leader, follower:
        assert '"count":17' in salvage(node.data)[0]
    (leader.data / "node").unlink()
    assert "a cluster's node" in slotdb("--data", leader.data, "dump", check=False).stderr
    os.truncate(damaged.data / "data.mdb", 5000)
    damaged.start()
    follower.start()
    assert f"Node {damaged.number} has files named damaged-*" in follower.slotdb(
        "cluster", "recover", follower.number).stdout
    damaged.kill()
    assert "damaged-*" in salvage(damaged.data)[1]


def test_a_running_node_whose_files_are_touched_is_no_copy(make_cluster):
    cluster = make_cluster("--election-ms", 100, size=1).start()
    [node] = cluster.nodes.values()
    for end in node.stop, node.kill:
        origins = list(node.data.glob("origin-*"))
        subprocess.run(["chmod", "-R", "u+rw", node.data], check=False)  # the node may replace a file meanwhile
        if end == node.kill:
            until(lambda: not origins[0].exists() and ask(node.address, "ping"), "a new origin")
        end()
        assert "is a copy" not in node.start().log()
