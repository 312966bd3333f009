"""Each user's share of the loop, and the limits on what one user holds."""
import pytest
from harness import wait_until

WORLD = """
order := list()
work := Object clone do(
    gate := Promise clone; version := 0
    burn := method(for(i, 1, 400000, nil))
    heavy := method(burn; order append("heavy"); nil)
    light := method(order append("light"); nil)
    start := method(name, count, count repeat(spawn(later(name))); nil)
    later := method(name, gate await; self perform(name))
    look := method(n, if(version > 0, burn); version + n)
    glance := method(version)
    list("heavy", "light", "start") foreach(name, expose(name, "call"))
    exposeReader("look", "call"); exposeReader("glance", "call")
)
"""


@pytest.fixture
def log_in(make_server):
    """Logs in to one server, which starts with the options of the first call."""
    servers = []

    def connect(name, *options):
        if not servers:
            servers.append(make_server(*options))
            db = servers[0].connect()
            db.exec(WORLD + "nil")
            db.call("user", "add", "root", {"password": "secret", "role": "admin"})
            db.call("auth", "root", "secret")
            for user in "hog", "ann":
                db.call("user", "add", user, {"password": "secret", "role": "call"})
            db.close()
        client = servers[0].connect()
        client.call("auth", name, "secret")
        return client

    connect.servers = servers
    return connect


def test_many_connections_of_one_user_get_one_share(log_in):
    root, ann = log_in("root"), log_in("ann")
    hogs = [log_in("hog") for _ in range(20)]
    calls = [[hog.start("send", "work", "heavy") for _ in range(5)] for hog in hogs]
    wait_until(lambda: root.eval("order size") > 0)
    for call in [ann.start("send", "work", "light") for _ in range(200)]:
        ann.finish(call)
    for hog, started in zip(hogs, calls):
        for call in started:
            hog.finish(call)
    order = root.eval("order")
    lights = [index for index, name in enumerate(order) if name == "light"]
    # By connections, the 200 would span several rounds of 20 heavy calls.
    assert len(order) == 300 and order[lights[0]:lights[-1]].count("heavy") < 15 and lights[-1] < 270
    busiest = root.call("stats")["busiest_users"][0]
    assert (busiest["name"], busiest["connections"]) == ("hog", 20)


def test_one_users_tasks_do_not_hold_up_anothers(log_in):
    root = log_in("root")
    log_in("hog").call("send", "work", "start", ["heavy", 60])
    log_in("ann").call("send", "work", "start", ["light", 20])
    wait_until(lambda: len(root.call("tasks", {"state": "waiting"})["rows"]) == 80)
    root.eval("work gate resolve(1)")
    wait_until(lambda: root.eval("order size") == 80)
    assert "light" not in root.eval("order")[50:]


@pytest.mark.lengthy
def test_one_users_watches_do_not_hold_up_anothers(log_in):
    root, hog, ann = log_in("root"), log_in("hog"), log_in("ann")
    for n in range(100):
        hog.call("watch", ["send", "work", "look", [n]])
    ann.call("watch", ["send", "work", "glance"])
    for n in range(100, 200):
        hog.call("watch", ["send", "work", "look", [n]])
    before = root.call("stats")["watch_runs"]
    root.eval("work version = 1")
    assert ann.notification()[1][2] == 1
    assert root.call("stats")["watch_runs"] - before < 90
    assert sorted(hog.notification()[1][2] for _ in range(200)) == list(range(1, 201))


def test_connections_and_watches_are_limited_for_each_user(log_in):
    root = log_in("root", "--max-user-connections", 2, "--max-user-watches", 3)
    first, second, ann = log_in("hog"), log_in("hog"), log_in("ann")
    third = log_in.servers[0].connect()
    assert "--max-user-connections" in third.fails("auth", "hog", "secret").message
    assert first.call("auth", "hog", "secret") == "call" and log_in("root") and log_in("root")
    glance = ["send", "work", "glance"]
    assert "--max-user-watches" in first.fails("watch", [*glance, ["x" * 20_000]]).message
    for client in first, first, second, ann, ann, ann, root, root, root, root:
        client.call("watch", glance)
    assert second.fails("watch", glance).code == "limit"
    assert root.call("stats")["user_refusals"] == 3
    connections = root.call("stats")["connections"]
    first.close()
    wait_until(lambda: root.call("stats")["connections"] < connections)
    third.call("auth", "hog", "secret")
    assert third.call("watch", glance)[1] == second.call("watch", glance)[1] == 0


def test_tasks_and_keys_are_limited_for_each_user_across_a_restart(log_in):
    hog = log_in("hog", "--max-user-tasks", 3, "--max-user-keys", 2)
    light = [["send", "work", "light"]]
    hog.call("send", "work", "start", ["light", 2])
    for key in "a", "b":
        hog.call("txn", light, {"key": key})
    assert "--max-user-keys" in hog.fails("txn", light, {"key": "c"}).message
    log_in.servers[0].restart(kill=True)
    root, hog, ann = log_in("root"), log_in("hog"), log_in("ann")
    assert "--max-user-tasks" in hog.fails("send", "work", "start", ["light", 2]).message
    assert hog.fails("txn", light, {"key": "c"}).code == "limit"
    assert hog.call("txn", light, {"key": "a"}) == [None] and root.eval("order size") == 2
    for client in hog, ann, root:
        client.call("txn", [["send", "work", "start", ["light", {hog: 1, ann: 3, root: 9}[client]]]],
                    {} if client is hog else {"key": "a"})
    held = {user["name"]: (user["tasks"], user["keys"]) for user in root.call("stats")["busiest_users"]}
    assert (held["hog"], held["ann"]) == ((3, 2), (3, 1))
    root.eval("work gate resolve(1)")
    wait_until(lambda: not root.call("tasks")["rows"])
    hog.call("send", "work", "start", ["light", 3])


def test_expired_keys_make_room(log_in):
    hog = log_in("hog", "--max-user-keys", 1, "--key-retention", 0)
    light = [["send", "work", "light"]]
    hog.call("txn", light, {"key": "first"})

    def is_admitted():
        hog.start("txn", light, {"key": "second"})
        return hog.receive()[2] is None

    wait_until(is_admitted)
