"""What one node survives, a cluster survives: damage, lost directories, full disks, pauses and large commits."""
import contextlib
import os
import shutil
import signal
import time

import msgpack
import pytest
from clusters import QUICK, Cluster, Load, ask, needs_libraft, status_of, until, wipe
from harness import BUILD, RpcError
from small_disk import SmallDisk
from tokens import log_in, secret_options

pytestmark = needs_libraft


def assert_no_election_among(cluster, nodes):
    """Only time can show that something does not happen: this waits for several elections."""
    for _ in range(40):
        assert "leader" not in map(cluster.role, nodes)
        time.sleep(0.05)


def flip_a_byte_of(node, text):
    [path] = [path for path in node.data.glob("log-*") if text in path.read_bytes()]
    with path.open("r+b") as file:
        file.seek(file.read().index(text))
        file.write(bytes([text[0] ^ 1]))


def zero_the_log_from(node, text):
    [path] = [path for path in node.data.glob("log-*") if text in path.read_bytes()]
    whole = path.read_bytes()
    path.write_bytes(whole[:whole.index(text) // 4096 * 4096].ljust(len(whole), b"\0"))


@pytest.mark.parametrize("loss", ["a flipped byte", "a zeroed end", "a wiped disk", "an earlier copy"])
def test_a_node_elects_nobody_who_lacks_what_it_has_lost(make_cluster, tmp_path, loss):
    cluster = make_cluster().start()
    leader, (harmed, behind) = cluster.leader(), cluster.followers()
    cluster.write("Lobby values := list; nil")
    cluster.stale_reader(behind)
    behind.stop()
    if loss == "an earlier copy":
        shutil.copytree(harmed.data, tmp_path / "earlier")
    values = [f"answered value {n}" for n in range(5)]
    for value in values:
        cluster.write("values append(value); nil", value=value)
    harmed.kill()
    leader.kill()
    if loss == "a wiped disk":
        wipe(harmed)
    elif loss == "an earlier copy":
        shutil.copytree(tmp_path / "earlier", harmed.data, dirs_exist_ok=True)
    else:
        (flip_a_byte_of if loss == "a flipped byte" else zero_the_log_from)(harmed, values[0].encode())
    behind.start()
    harmed.start()
    if loss != "a wiped disk":
        assert ("is a copy" if loss == "an earlier copy" else "damaged") in harmed.log()
        until(lambda: status_of(behind, harmed.number).get("damaged"), "the damage to show")
    assert_no_election_among(cluster, (harmed, behind))

    leader.start()
    assert cluster.write("values") == values
    cluster.await_health()
    assert cluster.stale_reader(harmed).eval("values") == values
    leader.kill()
    assert cluster.write("values") == values


def test_a_node_mends_a_database_that_is_damaged_or_gone(make_cluster):
    cluster = make_cluster().start()
    cluster.write('Lobby text := "kept"')
    for node, harm in zip(cluster.followers(), [os.unlink, lambda path: os.truncate(path, 5000)]):
        cluster.stale_reader(node)
        node.stop()
        harm(node.data / "data.mdb")
        assert cluster.stale_reader(node.start()).eval("text") == "kept"
        assert "data.mdb" in node.log()
        cluster.await_health()
    cluster.assert_equal_contents("text")


def test_the_survivor_of_a_wiped_majority_says_so_and_recovers(make_cluster, tmp_path):
    cluster = make_cluster(*secret_options(tmp_path)).start()
    cluster.call("exec", '''count := 1; all := list
        desk := Object clone do(me := method(self); expose("me", "call")
            fresh := method(all append(self clone) last); expose("fresh", "call")); nil''')
    kept = log_in(cluster.leader()).call("send", "desk", "me")
    leader, followers = cluster.leader(), cluster.followers()
    for node in followers:
        wipe(node)
    for node in followers:
        node.start()
    until(lambda: cluster.role(leader) != "leader", "the leader to step down")
    until(lambda: "cluster recover" in leader.connect().fails("get", None, "count").message, "the advice")
    until(lambda: "cluster recover" in leader.log(), "the advice in the log")
    leader.slotdb("cluster", "recover", leader.number)
    cluster.leader()
    for node in followers:
        leader.slotdb("cluster", "add", node.number, cluster.peers[node.number])
    assert cluster.write("count = count + 1") == 2
    cluster.await_health()

    survivor = cluster.follower()
    lost = [node for node in cluster.nodes.values() if node is not survivor]
    last = cluster.stale_reader(survivor).call("stats")["commit"]
    assert "leader" in survivor.slotdb("cluster", "recover", survivor.number, check=False).stderr
    survivor.kill()
    lost_object = log_in(cluster.leader()).call("send", "desk", "fresh")
    cluster.write("count = 99")
    lost[0].kill()
    wipe(lost[1])
    survivor.start()
    assert "must be sent to that node" in survivor.slotdb("cluster", "recover", lost[0].number, check=False).stderr
    report = survivor.slotdb("cluster", "recover", survivor.number).stdout
    assert f"Its last commit is {last}, made at 20" in report and "may be missing" in report
    caller = log_in(cluster.leader())
    assert caller.call("send", "desk", "fresh").data[:8] > lost_object.data[:8]  # no id is used again
    cluster.call("gc")
    for command in ("check", "dump"):
        survivor.slotdb(command)
    assert caller.call("send", kept, "me") == kept
    caller.fails("send", lost_object, "me")
    assert cluster.write("count = count + 1") == 3

    # A lost node that comes back with its directory is out of date.
    lost[0].start()
    until(lambda: "has been recovered" in lost[0].log(), "the refusal")
    assert ask(lost[0].address, "get", None, "count") is None
    wipe(lost[0])
    for node in lost:
        node.start()
        survivor.slotdb("cluster", "add", node.number, cluster.peers[node.number])
    survivor.kill()
    assert cluster.write("count") == 3


def test_a_follower_is_paused_again_and_again_under_large_writes(make_cluster):
    cluster = make_cluster("--retention", "256K").start()
    paused = cluster.follower()
    with Load(cluster, writers=1) as load:
        for writes in (5, 40, 10, 60, 40):
            paused.process.send_signal(signal.SIGSTOP)
            try:
                client = next(node for node in cluster.nodes.values()
                              if node is not paused and cluster.role(node) == "leader").connect()
                for n in range(writes):
                    client.call("set", None, f"text{n % 7}", os.urandom(20_000))
            finally:
                paused.process.send_signal(signal.SIGCONT)
            load.await_writes(5)
    load.check()


def test_nodes_with_full_disks_stay_up_and_go_on_once_there_is_room(tmp_path):
    with contextlib.ExitStack() as stack:
        cluster, disks = Cluster(tmp_path, *QUICK), {}
        for node in cluster.nodes.values():
            (tmp_path / f"disk{node.number}").mkdir()
            disks[node] = stack.enter_context(contextlib.closing(SmallDisk(tmp_path / f"disk{node.number}", "24m")))
            node.data.symlink_to(disks[node].data)
        stack.callback(cluster.close)
        for disk in disks.values():
            stack.callback(disk.resize, "256m")  # or else a failed test would end with a failed stop
        cluster.start().write("Lobby rows := list; nil")
        leader, (first, second) = cluster.leader(), cluster.followers()
        client = leader.connect()

        def add_row():
            client.eval("rows append(row); nil", row=os.urandom(100_000))

        def add_row_unless_full(node):
            disks[node].fill()
            add_row()
            return status_of(node)["full"]

        until(lambda: add_row_unless_full(first), "a follower's disk to fill")
        add_row()
        assert status_of(leader, first.number)["role"] != "unreachable"
        stale = first.connect()
        stale.call("stale", True)
        assert stale.eval("rows size") > 0

        with pytest.raises(RpcError, match="storage.*full|unknown_outcome"):
            until(lambda: add_row_unless_full(second) and False, "a majority's disks to fill")
        until(lambda: "full" in client.fails("set", None, "more", bytes(100_000)).message, "a refusal that says why")
        client.call("stale", True)
        count = client.eval("rows size")
        assert all(node.running for node in cluster.nodes.values())

        for disk in disks.values():
            disk.resize("256m")
        assert until(lambda: ask(cluster.leader().address, "eval", "rows append(1); rows size"), "a write") > count
        cluster.assert_equal_contents("rows size")


@contextlib.contextmanager
def syncs_held(nodes, start_write):
    """Gives what `start_write` gives, once each of those nodes is stuck in a sync."""
    disks = [node.env["FAULTY_DISK"] for node in nodes]
    for disk in disks:
        (disk / "hold").touch()
    try:
        started = start_write()
        until(lambda: all((disk / "held").exists() for disk in disks), "the syncs")
        yield started
    finally:
        for disk in disks:
            (disk / "hold").unlink()


@pytest.mark.lengthy
def test_large_commits_and_long_turns_cause_no_election(make_cluster, tmp_path):
    cluster = make_cluster("--budget-ms", 60000)
    for node in cluster.nodes.values():
        (tmp_path / f"disk{node.number}").mkdir()
        # A follower that swept in slices of the smallest size would be killed for its syncs.
        node.env = {"LD_PRELOAD": BUILD / "tests/server/faulty_disk.so", "ASAN_OPTIONS": "verify_asan_link_order=0",
                    "FAULTY_DISK": tmp_path / f"disk{node.number}", "FAULTY_DISK_KILL_AT": 400}
    leader = cluster.start().leader()
    client = leader.connect()
    term = client.call("stats")["term"]

    followers = cluster.followers()
    with syncs_held([leader], lambda: client.start("set", None, "small", 1)) as request:
        assert_no_election_among(cluster, followers)
    client.finish(request)

    # A read as of a time waits for the commits from before that time.
    reader = leader.connect()
    with syncs_held(followers, lambda: client.start("set", None, "small", 2)):
        time.sleep(1.2)  # two elections' time, in which the leader must keep its place
        now = msgpack.Timestamp.from_unix_nano(time.time_ns())
        request = reader.start("txn", [["get", None, "small"]], {"asOf": now})
        time.sleep(0.2)  # for a wrong answer to be made
    assert reader.finish(request) == [2]

    client.eval("Lobby objects := list; 150000 repeat(objects append(Object clone)); nil")
    client.call("sweep")
    value = os.urandom(24 << 20)
    client.call("set", None, "large", value)
    assert [node.connect().call("stats")["term"] for node in cluster.nodes.values()] == [term] * 3
    leader.kill()
    assert cluster.call("get", None, "large") == value
