"""After losses that the nodes cannot mend, they keep what is left, and tell the operator the truth."""
import shutil
import subprocess

import pytest
from clusters import ask, needs_libraft, status_of, until, wipe
from harness import slotdb

pytestmark = needs_libraft


def recover(node):
    return node.slotdb("cluster", "recover", node.number, check=False)


def lose_file(node):
    (node.data / "node").unlink()


def await_log(node, text):
    until(lambda: text in node.log(), f"node {node.number} to say {text!r}", seconds=10)


@pytest.mark.parametrize("harm", [None, lose_file, wipe], ids=["whole", "without its file", "wiped"])
def test_nodes_without_their_files_keep_what_the_first_node_lacks(make_cluster, harm):
    cluster = make_cluster("--election-ms", 200).start()
    behind, *ahead = cluster.nodes.values()
    cluster.write("Lobby count := 1")
    cluster.stale_reader(behind)
    behind.stop()
    cluster.write("count = 2")
    for node in ahead:
        cluster.stale_reader(node)
    for node in ahead:
        node.stop()
        lose_file(node)
    if harm:
        harm(behind)
    for node in cluster.nodes.values():
        node.start()
    assert ("no database" if harm is wipe else "has a later log") in recover(behind).stderr
    for node in ahead:
        await_log(node, "keeps its database")
    survivor = next(node for node in ahead if recover(node).returncode == 0)
    assert cluster.write("count") == 2

    # The others know of the recovery, and do not begin a second cluster.
    [other] = [node for node in ahead if node is not survivor]
    await_log(other, f"has been recovered, and goes on at node {survivor.number}")
    assert "has been recovered" in recover(other).stderr
    assert "has been recovered" in other.connect().fails("get", None, "count").message
    assert f"node {survivor.number} has the cluster since a recovery" in status_of(other, survivor.number)["trouble"]
    assert "empty directory" in survivor.slotdb(
        "cluster", "add", other.number, cluster.peers[other.number], check=False).stderr
    assert "took the copy" not in other.log().split("keeps its database")[-1]


def test_a_node_without_its_file_keeps_the_database_that_a_copy_replaces(make_cluster, tmp_path):
    cluster = make_cluster().start()
    cluster.write("Lobby count := 1")
    node = cluster.follower()
    cluster.stale_reader(node)
    node.stop()
    lose_file(node)
    cluster.write("count = 2")
    assert cluster.stale_reader(node.start()).eval("count") == 2
    cluster.await_health()
    [table] = node.data.glob("replaced-*-data.mdb")
    prefix = table.name.removesuffix("data.mdb")
    assert f"{node.data}/{prefix}*" in node.log()
    (tmp_path / "old").mkdir()
    for path in node.data.glob(prefix + "*"):
        shutil.copy(path, tmp_path / "old" / path.name.removeprefix(prefix))
    assert '"count":1' in slotdb("--data", tmp_path / "old", "dump", "--salvage").stdout.replace(" ", "")


def test_a_leader_whose_directory_is_deleted_gives_up_its_place(make_cluster):
    cluster = make_cluster().start()
    cluster.write("Lobby count := 1")
    leader = cluster.leader()
    shutil.rmtree(leader.data)
    await_log(leader, "acknowledges nothing")
    assert leader.wait() == 1
    assert cluster.write("count") == 1
    assert cluster.stale_reader(leader.start()).eval("count") == 1


def test_a_follower_whose_directory_is_deleted_acknowledges_nothing(make_cluster):
    cluster = make_cluster().start()
    cluster.write("Lobby count := 1")
    leader, (deleted, other) = cluster.leader(), cluster.followers()
    shutil.rmtree(deleted.data)
    await_log(deleted, "acknowledges nothing")
    other.kill()
    assert leader.connect().fails("eval", "count = 2").code in ("unknown_outcome", "not_leader")
    deleted.kill()


def test_a_follower_whose_log_is_deleted_mends_itself(make_cluster):
    cluster = make_cluster().start()
    cluster.write("Lobby count := 1")
    node = cluster.follower()
    cluster.await_health()
    copies = ask(node.address, "stats")["copies"]
    for log in node.data.glob("log-*"):
        log.unlink()
    until(lambda: (ask(node.address, "stats") or {}).get("copies", 0) > copies, "the copy")
    cluster.write("count = 2")
    cluster.assert_equal_contents("count")


def test_a_node_tells_a_copy_of_its_directory_from_the_original(make_cluster, tmp_path):
    cluster = make_cluster("--election-ms", 100, size=1).start()
    [node] = cluster.nodes.values()
    cluster.write("Lobby count := 0")
    ways = {"mv $1 moved && mv moved $1": 0,
            "cp -a $1 old && rm -r $1 && mv old $1": 1,
            "cp -a $1 old && cp -a old/. $1 && rm -r old": 1,
            "tar cf old.tar $1 && tar xf old.tar": 1,
            "cp -a $1/synced old && cp -a old $1/synced && rm old": 1,  # as rsync --inplace, which skips equal files
            "true": 0}
    for number, (command, is_copy) in enumerate(ways.items()):
        node.kill() if number % 2 else node.stop()
        before = node.log().count("is a copy")
        subprocess.run(["sh", "-c", command, "sh", node.data.name], cwd=node.data.parent, check=True)
        assert node.start().log().count("is a copy") - before == is_copy, command
        assert cluster.write("count = count + 1") == number + 1


def test_a_cluster_of_copied_directories_goes_on_from_the_best(make_cluster, tmp_path):
    cluster = make_cluster().start()
    cluster.write("Lobby count := 1")
    cluster.await_health()
    cluster.follower().stop()
    cluster.write("count = 2")
    for node in cluster.nodes.values():
        if node.running:
            node.kill()
    for node in cluster.nodes.values():
        shutil.copytree(node.data.rename(tmp_path / f"old{node.number}"), node.data)
    assert cluster.start().write("count") == 2
    assert all("is a copy" in node.log() for node in cluster.nodes.values())


def test_a_cluster_of_one_does_not_serve_under_the_flags_of_a_larger_one(make_cluster):
    cluster = make_cluster(size=1).start()
    cluster.nodes[1].stop()
    cluster.define(2)
    assert "founded as a cluster of one" in cluster.define(1).start_fails()


def test_nodes_that_await_the_founding_are_not_damaged(make_cluster):
    assert not status_of(make_cluster().nodes[2].start())["damaged"]


TEXT = "a text that a node loses " * 10


def damage_a_record(cluster, nodes):
    """Gives the id of its instance."""
    cluster.call("exec", 'Class define("Note", slot("text")); nil')
    damaged = cluster.write("Lobby kept := Note make(text := text); kept uniqueId", text=TEXT)
    for node in nodes:
        cluster.stale_reader(node)
    for node in nodes:
        node.stop()
        table = node.data / "data.mdb"
        table.write_bytes(table.read_bytes().replace(TEXT.encode(), TEXT.upper().encode()))
    return damaged


def test_a_node_mends_the_damage_that_a_check_finds(make_cluster):
    cluster = make_cluster().start()
    node = cluster.follower()
    damage_a_record(cluster, [node])
    assert "mend itself" in node.start().slotdb("--stale", "check", check=False).stderr
    await_log(node, "database is damaged, so it takes a copy")
    until(lambda: ask(node.address, "stats")["copies"], "the copy")
    assert cluster.stale_reader(node).eval("kept text") == TEXT


def damage_history(node):
    """In the first block after the header, which a start does not read."""
    node.stop()
    with min(node.data.glob("history-*")).open("r+b") as file:
        file.seek(4100)
        byte = file.read(1)[0]
        file.seek(4100)
        file.write(bytes([byte ^ 1]))
    node.start()


def test_damaged_history_is_mended_and_not_handed_on(make_cluster):
    cluster = make_cluster("--election-ms", 300).start()
    cluster.write("Lobby count := 1")
    commit = cluster.call("stats")["commit"]
    cluster.write("count = 2")
    cluster.await_health()
    checked, donor, emptied = cluster.nodes.values()
    damage_history(checked)
    assert "in history" in checked.slotdb("--stale", "check", check=False).stderr
    await_log(checked, "history is damaged, so it takes a copy")
    until(lambda: ask(checked.address, "stats")["copies"], "the copy")
    cluster.await_health()

    # A leader meets its damage only as it gives a copy.
    damage_history(donor)
    cluster.await_health()
    cluster.call("cluster", "transfer", donor.number)
    wipe(emptied)
    emptied.start()
    until(lambda: ask(donor.address, "stats")["copies"], "the donor to be mended")
    cluster.await_health()
    for node in cluster.nodes.values():
        node.slotdb("--stale", "check")
        assert node.slotdb("--stale", "--as-of", commit, "eval", "count").stdout == "1\n"


def test_nodes_that_are_damaged_in_different_records_mend_each_other(make_cluster):
    cluster = make_cluster("--election-ms", 300).start()
    texts = {number: f"what node {number} loses " * 300 for number in cluster.nodes}
    for number, text in texts.items():
        cluster.write(f"Lobby kept{number} := Object clone; kept{number} text := text; nil", text=text)
    cluster.await_health()
    for node in cluster.nodes.values():
        node.stop()
    for number, node in cluster.nodes.items():
        table, text = node.data / "data.mdb", texts[number][:100].encode()
        table.write_bytes(table.read_bytes().replace(text, text.upper()))
    cluster.start()
    for number, node in cluster.nodes.items():
        assert "damaged" in node.slotdb("--stale", "eval", f"kept{number} text", check=False).stderr
    cluster.await_health()
    for node in cluster.nodes.values():
        assert cluster.stale_reader(node).eval("list(kept1 text, kept2 text, kept3 text)") == list(texts.values())
        node.slotdb("--stale", "check")


def test_nodes_that_are_all_damaged_say_that_none_can_mend_them(make_cluster):
    cluster = make_cluster().start()
    damage_a_record(cluster, cluster.nodes.values())
    cluster.start()
    for node in cluster.nodes.values():
        node.slotdb("--stale", "eval", "kept text", check=False)
    for node in cluster.nodes.values():
        await_log(node, "no node with a sound one")
        assert status_of(node)["damaged"]
    await_log(cluster.follower(), "neither node can read")
    for node in cluster.nodes.values():
        node.kill()


def test_a_leader_drops_no_damaged_instance_that_another_node_has(make_cluster):
    cluster = make_cluster().start()
    node = cluster.follower()
    damaged = damage_a_record(cluster, [node])
    node.start()
    cluster.await_health()
    cluster.call("cluster", "transfer", node.number)
    until(lambda: cluster.role(node) == "leader", "the transfer")
    assert "a sound copy" in node.connect().fails("eval", f"Note dropDamaged(list({damaged}))").message
    until(lambda: ask(node.address, "stats")["copies"], "the copy")
    assert cluster.stale_reader(node).eval("kept text") == TEXT


def test_an_instance_that_is_damaged_on_every_node_can_be_dropped(make_cluster):
    cluster = make_cluster().start()
    damaged = damage_a_record(cluster, cluster.nodes.values())
    for node in cluster.start().nodes.values():
        node.slotdb("--stale", "check", check=False)
    for node in cluster.nodes.values():
        await_log(node, "no node with a sound one")
    cluster.call("eval", f"Note dropDamaged(list({damaged})); nil")
    for node in cluster.nodes.values():
        cluster.stale_reader(node)
        node.restart()
    cluster.assert_equal_contents("list(kept isDeleted, Note instances count)")


def test_a_node_knows_that_it_was_removed(make_cluster):
    cluster = make_cluster().start()
    node = cluster.follower()
    node.kill()
    cluster.call("cluster", "remove", node.number)
    await_log(node.start(), "has been removed")
    assert node.number not in [row["node"] for row in ask(node.address, "cluster")]
    assert "has been removed" in node.connect().fails("get", None, "count").message


def test_a_node_that_has_been_away_since_the_founding_does_not_go_on_by_itself(make_cluster):
    cluster = make_cluster("--election-ms", 200)
    away, *others = cluster.nodes.values()
    for node in cluster.nodes.values():
        node.options = (*node.options, "--election-ms", "1500")  # time to stop one before the first election
        node.start()
    for node in others:
        await_log(node, "took the copy")
    away.kill()
    cluster.write("Lobby count := 1")
    for node in others:
        wipe(node)
    for node in cluster.nodes.values():
        node.options = node.options[:-2]
        node.start()
    await_log(others[0], "run `slotdb cluster recover` on the node with the highest commit")
    assert "leader" not in map(cluster.role, cluster.nodes.values())
    assert "may be missing" in recover(away).stdout
