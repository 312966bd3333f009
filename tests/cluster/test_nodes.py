"""Founding a cluster, following, catching up and changing its members."""
import contextlib
import shutil
import tarfile

import pytest
from clusters import QUICK, Cluster, Load, free_address, needs_libraft, until
from harness import ROOT, RpcError, Server, slotdb
from watched_world import WatchedWorld

pytestmark = needs_libraft


def test_a_follower_refers_to_the_leader_or_serves_stale_reads(make_cluster):
    cluster = make_cluster().start()
    cluster.call("exec", 'Class define("Item", slot("price"); index("price")); count := 1')
    leader, follower = cluster.leader(), cluster.follower()
    client = follower.connect()
    for request in [("get", None, "count"), ("eval", "1"), ("set", None, "count", 2), ("watch", ["eval", "1"])]:
        error = client.fails(*request)
        assert (error.code, error.error["leader"]) == ("not_leader", leader.address)
    assert (client.call("ping"), client.call("cancel", 0), client.call("stats")["role"]) == ("pong", False, "follower")

    client = cluster.stale_reader(follower)
    watch, value = client.call("watch", ["eval", "list(count, Item where(price > 5) count)"])
    assert value == [1, 0]
    for request in [("set", None, "count", 2), ("eval", "count = 2"), ("eval", "wait(0.01)")]:
        assert client.fails(*request).error["leader"] == leader.address
    before = client.call("stats")["commit"]
    cluster.write("count = 7; Item make(price := 9); nil")
    assert client.notification() == ("update", [watch, before + 1, [7, 1]])
    assert client.call("changes", before)["commit"] == before + 1

    cluster.call("exec", 'Class define("Item", slot("price"); slot("unit") initValue("kg"); index("price")\n'
                         'label := method(price .. unit))')
    until(lambda: cluster.call("stats")["migration_pending"] == 0, "the migration")
    assert cluster.stale_reader(follower).eval("Item where(price > 5) first label") == "9kg"
    client.call("stale", False)
    assert client.fails("get", None, "count").code == "not_leader"


@pytest.mark.parametrize("cache", ["1G", "1K"])
@pytest.mark.lengthy
def test_a_follower_runs_the_watches_that_a_commit_touches_and_few_others(make_cluster, cache):
    cluster = make_cluster("--cache", cache).start()
    world = WatchedWorld(cluster.write, seed=cache)
    follower = cluster.follower()
    world.watch(cluster.stale_reader(follower), lambda: cluster.stale_reader(follower).close())
    for _ in range(60):
        world.step()
    if cache == "1G":
        world.define()
        world.check()
        runs = world.runs()
        for n in range(100):
            cluster.write("Row make(org := 'stranger', n := n, v := 0); nil".replace("'", '"'), n=n)
        world.check()
        assert world.runs() - runs < 100 * world.watches_of(None) + len(world.ops)


def test_a_cluster_at_its_size_limit_deletes_and_writes_again(make_cluster):
    cluster = make_cluster("--max-database", "4M").start()
    cluster.call("exec", "rows := List clone; nil")
    client = cluster.leader().connect()
    with pytest.raises(RpcError, match="--max-database"):
        for _ in range(100):
            client.exec('rows append("x" repeated(100000)); nil')
    client.exec("rows empty; nil")
    client.call("gc", {"grace": 0})
    until(lambda: not cluster.call("stats")["full"], "room")
    client.exec("rows append(1); nil")
    until(lambda: cluster.stale_reader(cluster.follower()).eval("rows") == [1], "the follower")


def test_a_backup_of_a_cluster_founds_another(make_cluster, tmp_path):
    cluster = make_cluster().start()
    cluster.write('Class define("Item", slot("n"); index("n")); for(i, 1, 500, Item make(n := i))')
    cluster.write("Lobby go := Promise clone; Lobby task := go spawn(await); yield")
    follower = cluster.follower()
    cluster.stale_reader(follower)
    slotdb("--connect", follower.address, "backup", tmp_path / "referred")
    slotdb("--connect", follower.address, "--stale", "backup", tmp_path / "stale")
    assert cluster.slotdb("check").stdout.startswith("No problems")
    cluster.close()

    slotdb("--data", tmp_path / "alone", "restore", tmp_path / "stale")
    assert slotdb("--data", tmp_path / "alone", "eval", "Item where(n > 100) count").stdout == "400\n"
    (tmp_path / "new").mkdir()
    with contextlib.closing(Cluster(tmp_path / "new", *QUICK)) as new:
        slotdb("--data", new.nodes[1].data, "restore", tmp_path / "referred")
        new.start()
        assert new.call("eval", "go resolve(7); task await") == 7
        assert new.stale_reader(new.follower()).eval("Item where(n > 100) count") == 400


def test_a_cleanup_goes_on_under_a_new_leader(make_cluster):
    cluster = make_cluster().start()
    cluster.write("""Lobby log := list; Lobby go := Promise clone; Lobby never := Promise clone
        Lobby hold := method(ensure(loop(try(wait(9))),
            log append(1); Promise any(list(never, go)) await; log append(2)))
        Lobby task := Lobby spawn(hold); Lobby spawn(missing); yield; task cancel; yield""")
    assert cluster.stale_reader(cluster.follower()).call("stats")["tasks_failed"] == 1
    cluster.leader().kill()
    source = "go resolve; try(task await); list(log, task state, never waiters size)"
    assert cluster.call("eval", source) == [[1, 2], "cancelled", 0]


def test_a_database_becomes_the_first_node(make_cluster):
    cluster = make_cluster()
    first = cluster.nodes[1]
    slotdb("--data", first.data, "exec", "/dev/stdin", input='name := "kept"')
    # Two empty nodes are a majority, and must not found a cluster without it.
    for number in (2, 3):
        error = cluster.nodes[number].start().connect().fails("get", None, "name")
        assert (error.code, "leader" in error.error) == ("not_leader", False)
    until(lambda: "cluster: " in cluster.nodes[3].log(), "a node to say why it waits")
    assert cluster.role(cluster.nodes[2]) == "joining"
    first.start()
    for node in cluster.nodes.values():
        assert cluster.stale_reader(node).call("get", None, "name") == "kept"
    until(lambda: all(row["role"] != "joining" and row["lag"] == 0 for row in cluster.call("cluster")), "all to join")
    first.stop()
    assert cluster.write('name = name .. "!"') == "kept!"

    assert "belongs to a cluster" in Server(first.data).start_fails()
    assert "directory of node 1" in Server(first.data, *cluster.nodes[2].options[:2], "--cluster",
                                           f"2={free_address()}").start_fails()
    # No node may bring a database to a cluster that has one.
    shutil.rmtree(first.data)
    slotdb("--data", first.data, "eval", "Lobby other := 1")
    first.spawn()
    assert first.wait() == 1 and "is in a cluster already" in first.log()
    assert "only the first node" in Server(first.data, "--node", 2, "--cluster",
                                           f"1={free_address()},2={free_address()}").start_fails()


def test_a_node_far_behind_takes_a_copy(make_cluster):
    cluster = make_cluster("--retention", "256K", "--budget-ms", 60000).start()
    with Load(cluster, writers=2) as load:
        late = cluster.follower()
        late.stop()
        cluster.write("Lobby texts := Map clone; nil")
        for batch in range(20):
            cluster.write("for(i, 1, 100, texts atPut(batch .. i, text .. i)); nil", batch=f"{batch}/", text="x" * 1000)
        for node in cluster.nodes.values():
            if node is not late:
                cluster.stale_reader(node).call("sweep")
        # The next leader can agree on nothing until the late node has its copy.
        leader = cluster.leader()
        leader.kill()
        reader = cluster.stale_reader(late.start())
        leader.start()
        assert reader.call("stats")["copies"] > 0
        assert reader.eval("texts size") == 2000
        until(lambda: cluster.roles()[late.number][0] in ("follower", "leader"), "the others to hear of its copy")
        cluster.slotdb("cluster", "transfer", late.number)
        load.await_writes()
    load.check()


@pytest.mark.lengthy
def test_a_node_that_lost_its_disk_joins_again(make_cluster):
    cluster = make_cluster().start()
    with Load(cluster, writers=2) as load:
        cluster.slotdb("cluster", "transfer", 2)
        lost = cluster.nodes[1]
        lost.kill()
        shutil.rmtree(lost.data)
        cluster.stale_reader(lost.start())
        until(lambda: cluster.roles().get(1) == ("follower", True), "its vote")
        cluster.nodes[3].kill()
        load.await_writes()
        cluster.nodes[3].start()
    load.check()


def test_nodes_are_added_and_removed(make_cluster):
    cluster = make_cluster(size=1).start()
    assert "the last with a vote" in cluster.slotdb("cluster", "remove", 1, check=False).stderr
    assert "can take over" in cluster.slotdb("cluster", "transfer", check=False).stderr
    assert "refused" in cluster.slotdb("cluster", "add", 2, free_address(), check=False).stderr
    with Load(cluster, writers=2) as load:
        for number in (2, 3, 4):
            cluster.define(number).start()
            if number == 2:
                assert "not node 9" in cluster.slotdb("cluster", "add", 9, cluster.peers[2], check=False).stderr
            cluster.slotdb("cluster", "add", number, cluster.peers[number])
        assert "member already" in cluster.slotdb("cluster", "add", 2, cluster.peers[2], check=False).stderr
        cluster.slotdb("cluster", "transfer", 4)
        until(lambda: cluster.roles() == {1: ("follower", True), 2: ("follower", True), 3: ("follower", True),
                                          4: ("leader", True)}, "the new leader")
        cluster.slotdb("cluster", "remove", 4)
        cluster.nodes.pop(4).stop()
        load.await_writes()
        assert "no node 4" in cluster.slotdb("cluster", "remove", 4, check=False).stderr
        cluster.nodes[2].stop()
        assert "unreachable" in cluster.slotdb("cluster").stdout
        cluster.nodes[2].start()
    load.check()


@pytest.mark.lengthy
def test_migration_and_collection_go_on_at_the_next_leader(make_cluster):
    cluster = make_cluster("--gc-grace", 1, "--budget-ms", 60000).start()
    cluster.call("exec", 'Class define("Row", slot("runs") initValue(0)); 300 repeat(Row make); slow := true')
    cluster.call("exec", "junk := list(); 100 repeat(junk append(Object clone)); nil")
    leader = cluster.leader()
    client = leader.connect()
    client.exec("""
        junk = nil
        Class define("Row", slot("runs") initValue(0)
            migrate(1, method(old, if(Lobby slow, 100000 repeat(nil)); runs = old slotRef("runs") + 1)))
        nil""")
    assert client.call("stats")["migration_pending"] > 0
    leader.kill()
    cluster.write("slow = false")
    until(lambda: cluster.call("stats")["migration_pending"] == 0, "the migration")
    until(lambda: cluster.call("stats")["gc_freed"] >= 100, "a collection")
    leader.start()
    assert cluster.call("eval", "Row where(runs == 1) count") == 300
    cluster.slotdb("check")
    cluster.call("gc", {"grace": 0})  # so that no collection commits while the nodes stop one by one
    cluster.assert_equal_contents("Row where(runs == 1) count")


def test_users_keys_and_signed_references_replicate(make_cluster):
    cluster = make_cluster().start()
    cluster.call("set", None, "count", 0)
    followers = [node for node in cluster.nodes.values() if node is not cluster.leader()]
    onlooker = cluster.stale_reader(followers[0])
    leader = cluster.leader()
    client = leader.connect()
    client.call("user", "add", "ada", {"password": "secret", "role": "admin"})
    client.call("auth", "ada", "secret")
    client.call("user", "add", "bob", {"password": "hidden", "role": "read"})
    client.call("user", "add", "cy", {"password": "quiet", "role": "call"})
    client.exec('desk := Object clone do(me := method(self); expose("me", "call"))')
    caller = leader.connect()
    caller.call("auth", "cy", "quiet")
    given = caller.call("send", "desk", "me")
    bump = ("txn", [["eval", "count = count + 1"]], {"key": "once"})
    assert client.call(*bump) == [1]
    client.call("cluster", "transfer", followers[0].number)
    assert onlooker.fails("get", None, "count").code == "denied"

    def as_user(name, password, *arguments):
        return cluster.slotdb("--user", name, *arguments, env={"SLOTDB_PASSWORD": password}, check=False)

    assert "follower" in as_user("bob", "hidden", "cluster").stdout
    assert as_user("ada", "secret", "--json", "eval", "count").stdout == "1\n"
    assert "needs the role admin" in as_user("bob", "hidden", "cluster", "transfer").stderr
    assert "wrong user or password" in as_user("eve", "guess", "eval", "1").stderr
    onlooker.call("auth", "ada", "secret")
    assert onlooker.call(*bump) == [1]
    onlooker.call("auth", "cy", "quiet")
    assert given.code == 7 and onlooker.call("send", given, "me") == given


@pytest.mark.parametrize("options, message", [
    (["--node", 1], "go together"),
    (["--node", 3, "--cluster", "1=127.0.0.1:1,2=127.0.0.1:2"], "must list this node"),
    (["--node", 1, "--cluster", "127.0.0.1:1"], "ID=HOST:PORT"),
    (["--node", 1, "--cluster", "1=127.0.0.1"], "HOST:PORT"),
    (["--node", 1, "--cluster", "1=127.0.0.1:0"], "port from 1"),
    (["--node", 1, "--cluster", "1=127.0.0.1:1,1=127.0.0.1:2"], "repeats"),
    (["--node", 1, "--cluster", "1=127.0.0.1:1", "--peer-ca", "x"], "go together"),
])
def test_wrong_flags_are_refused(make_server, options, message):
    assert message in make_server(*options, start=False).start_fails()


def test_readers_and_snapshots_on_a_leader_and_a_follower(make_cluster):
    cluster = make_cluster().start()
    cluster.write("Lobby count := 1")
    leader, follower = cluster.leader(), cluster.follower()
    clients = [leader.connect(), cluster.stale_reader(follower)]
    commits = [client.call("snapshot") for client in clients]
    cluster.write("count = 2")
    for client, commit in zip(clients, commits):
        assert client.call("txn", [["eval", "count"]], {"asOf": commit}) == [1]
    long_write = "t := Date now; while(Date now secondsSince(t) < 0.05, nil); count = 3"
    assert clients[1].fails("eval", long_write).code == "not_leader"
    assert clients[1].call("stats")["reader_runs"] == 2

    running = clients[0].start("txn", [["eval", "loop(nil)"]], {"readonly": True, "budgetMs": 600000})
    assert clients[0].eval("count") == 2
    cluster.slotdb("cluster", "transfer", follower.number)
    with pytest.raises(RpcError, match="unknown_outcome|not_leader"):
        clients[0].finish(running)
    assert clients[0].call("stats")["snapshots"] == 0
    assert clients[0].call("release", commits[0]) is None


def test_a_single_node_has_no_cluster_and_no_stale_reads(db):
    assert "not in a cluster" in db.fails("cluster").message
    assert db.call("stale", True) is None


def test_a_change_that_would_stop_the_cluster_is_refused(make_cluster):
    cluster = make_cluster().start()
    dead = cluster.follower()
    dead.kill()
    for action, node, says in [("remove", cluster.follower(), "no majority"), ("transfer", dead, "cannot take over"),
                               ("remove", cluster.leader(), "no majority")]:
        assert says in cluster.slotdb("cluster", action, node.number, check=False).stderr
    assert cluster.write("1 + 1") == 2
    cluster.slotdb("cluster", "remove", dead.number)
    assert set(cluster.roles()) == set(cluster.nodes) - {dead.number}


def test_a_new_leader_reviews_old_code_and_accepting_it_replicates(make_cluster, tmp_path):
    cluster = make_cluster()
    with tarfile.open(ROOT / "tests/fixtures/upgrade/upgrade.tar.xz") as archive:
        archive.extract("backup", tmp_path)
    slotdb("--data", cluster.nodes[1].data, "restore", tmp_path / "backup")
    cluster.start()
    found = cluster.call("lint")
    cluster.write("Lobby fresh := method(not(1)); nil")
    follower = cluster.stale_reader(cluster.follower())
    assert found["total"] > 0 and follower.call("lint") == found
    assert follower.fails("lint", {"accept": True}).code == "not_leader"
    assert follower.call("stats")["review_pending"]

    first = cluster.leader()
    first.kill()
    second = cluster.leader(other_than=first)
    until(lambda: f"touch {found['total']} places" in second.log(), "the new leader's review")
    cluster.call("lint", {"accept": True})
    first.start()
    assert cluster.stale_reader(first).call("lint")["total"] == 0


def test_a_node_that_has_called_is_not_added_under_a_wrong_address(make_cluster):
    cluster = make_cluster("--election-ms", 200).start()
    newcomer = cluster.define(4).start()
    until(lambda: "took the copy" in newcomer.log() or "lacks the database" in newcomer.log(), "the newcomer to call")
    assert "cannot be reached" in cluster.slotdb("cluster", "add", 4, newcomer.listen, check=False).stderr
    assert 4 not in cluster.roles()
    cluster.slotdb("cluster", "add", 4, cluster.peers[4])
    assert cluster.roles()[4][1]
