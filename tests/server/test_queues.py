"""Queues in a server: takers that have gone, crashes, roles, history, dumps and statistics."""
import pytest
from harness import slotdb, wait_until

DYING = 'mail := Queue clone setMaxAttempts(1); mail put("a"); mail fail(mail take(60) at("receipt"), "bounced"); nil'


def queues(db):
    return {row["name"]: row for row in db.call("stats").get("queues", [])}


def depths(db):
    return {name: row["depth"] for name, row in queues(db).items()}


def start_waiting(server, db, *request):
    before = len(db.call("tasks")["rows"])
    client = server.connect()
    request_id = client.start(*request)
    wait_until(lambda: len(db.call("tasks")["rows"]) > before)
    return client, request_id


def hang_up(db, client):
    before = db.call("stats")["connections"]
    client.close()
    wait_until(lambda: db.call("stats")["connections"] < before)


def test_a_take_whose_connection_has_gone_leases_nothing(server, db):
    db.exec("mail := Queue clone; next := method(Lobby asked := true\n mail take(600, 600)\n); nil")
    take = ["send", "mail", "take", [600, 600]]
    for request in take, ["txn", [take], {"key": "k"}], ["eval", "mail take(600, 600)"], ["send", None, "next"], \
            ["exec", "next\n"]:
        hang_up(db, start_waiting(server, db, *request)[0])
    client, waiting = start_waiting(server, db, *take)
    db.eval('mail put("a")')
    item = client.finish(waiting)
    assert (item["value"], item["attempts"], db.call("tasks")["rows"]) == ("a", 1, [])
    assert db.call("txn", [take], {"key": "k"}) == [None]


def test_a_crash_ends_a_take_unless_it_is_sent_again(server, db):
    db.exec("mail := Queue clone")
    lost, resent = (["txn", [["send", "mail", "take", [600, 600]]], {"key": key}] for key in "ab")
    for request in lost, resent:
        start_waiting(server, db, *request)
    db = server.restart(kill=True)
    waiting = db.start(*resent)
    db.eval('mail put("a"); mail put("b")')
    assert (db.finish(waiting)[0]["value"], db.eval('mail take(1) at("value")')) == ("a", "b")


def test_a_request_that_does_more_with_its_item_goes_on_as_a_task(server, db):
    db.exec("mail := Queue clone; got := Promise clone")
    hang_up(db, start_waiting(server, db, "eval", 'got resolve(mail take(600, 600) at("value"))')[0])
    assert db.eval('mail put("a"); got await(60)') == "a"


def test_last_leases_end_in_the_dead_letters_after_a_crash_with_a_small_cache(make_server):
    server = make_server("--cache", "1M", "--budget-ms", "60000")
    server.connect().exec("mail := Queue clone setMaxAttempts(1); for(n, 1, 1100, mail put(n); mail take(0.3)); nil")
    db = server.restart(kill=True)
    wait_until(lambda: depths(db) == {"mail": 0, "mail deadLetters": 1100})
    assert db.eval('list(mail deadLetters putBackAll, mail peek(2000) map(at("value")) sort)') == [
        1100, list(range(1, 1101))]
    assert db.call("tasks")["rows"] == []


def test_settings_delays_and_dead_letters_survive_a_dump(server, db, make_server, tmp_path):
    db.exec(DYING + '; mail put("late", 600); nil')
    (tmp_path / "dump").write_text(server.slotdb("dump").stdout)
    slotdb("--data", tmp_path / "loaded", "load", tmp_path / "dump")
    db = make_server(data=tmp_path / "loaded").connect()
    assert depths(db) == {"mail": 1, "mail deadLetters": 1}
    assert db.eval("list(mail take(1), mail deadLetters peek(9))") == [
        None, [{"id": 1, "value": "a", "attempts": 0, "error": "bounced"}]]
    assert db.eval('mail deadLetters putBackAll; mail release(mail take(9) at("receipt")); mail deadLetters size') == 1


def test_neither_a_deploy_nor_a_revert_loses_dead_letters(db):
    db.exec("mail := Queue clone")
    db.exec("mail setMaxAttempts(1) setBackoff(5); nil")
    commit = db.call("stats")["commit"]
    db.exec("mail setMaxAttempts(2) setBackoff(0); mail setMaxAttempts(1) setBackoff(5); nil")
    db.eval('mail put(1); mail release(mail take(9) at("receipt"))')
    assert "1 dead letter" in db.fails("exec", "mail := Queue clone", "mail.io", {"deploy": True}).message
    db.call("revert", commit)
    assert db.eval('mail put(2); mail release(mail take(9) at("receipt")); mail take(9) at("attempts")') == 2
    assert db.eval("mail deadLetters size") == 1
    assert db.call("txn", [["eval", "mail deadLetters size"]], {"asOf": commit}) == [0]


def test_the_test_clock_ends_delays_backoffs_and_leases_exactly(make_server):
    db = make_server("--test-clock").connect()
    db.exec('mail := Queue clone setMaxAttempts(3) setBackoff(10); mail put("a", 3600); nil')
    for attempt, seconds in enumerate([3600, 30 + 10, 30 + 20], 1):
        db.call("advance", seconds - 1)
        assert db.eval("mail take(30)") is None
        db.call("advance", 1)
        assert db.eval("mail take(30)")["attempts"] == attempt
    db.call("advance", 30)
    assert depths(db) == {"mail": 0, "mail deadLetters": 1}
    db.call("advance", 100)
    assert queues(db)["mail deadLetters"]["age_seconds"] == pytest.approx(100, abs=0.01)


def test_a_delayed_item_wakes_few_takers(make_server):
    db = make_server("--test-clock").connect()
    db.exec('q := Queue clone; w := method(loop(q ack(q take(30, 1e6) at("receipt")))); 50 repeat(spawn(w)); nil')
    db.call("advance", 1)
    db.eval("for(i, 1, 200, q put(i, i))")
    db.call("advance", 200)
    assert db.eval("q size") == 0 and db.call("stats")["task_steps"] < 5 * 200


def test_a_worker_is_not_given_a_row_that_it_may_not_read(server, db):
    db.exec('Class define("Bill", slot("n"); allow("read", n == 1))\nbills := Queue clone\n'
            'bills expose("take", "call")\n'
            "bills put(Bill make(n := 1)); bills put(Bill make(n := 2)); nil")
    for name, role in ("root", "admin"), ("worker", "call"):
        db.call("user", "add", name, {"password": "a long password", "role": role})
        db.call("auth", "root", "a long password")
    worker = server.connect()
    worker.call("auth", "worker", "a long password")
    assert worker.call("send", "bills", "take", [600])["value"] is not None
    assert worker.call("send", "bills", "take", [600]) is None
    assert db.eval('bills take(1) at("attempts")') == 1


def test_a_watch_sees_dead_letters_come(db):
    db.exec("mail := Queue clone setMaxAttempts(1); mail put(1); nil")
    _, sizes = db.call("watch", ["eval", "list(mail size, mail deadLetters size)"])
    db.eval("mail take(0.01)")
    assert (sizes, db.notification()[1][2]) == ([1, 0], [0, 1])


@pytest.mark.parametrize("role", ["call", "write"])
def test_a_worker_needs_only_what_is_exposed(make_server, role):
    server = make_server("--max-user-tasks", "1")
    db = server.connect()
    db.exec('mail := Queue clone setMaxAttempts(1); other := Queue clone setMaxAttempts(1)\n'
            f'list(mail, other) foreach(queue, queue put("a"); queue expose("take", "{role}"))\n'
            f'mail expose("fail", "{role}"); nil')
    for name, its_role in ("root", "admin"), ("worker", role):
        db.call("user", "add", name, {"password": "a long password", "role": its_role})
        db.call("auth", "root", "a long password")
    worker = server.connect()
    worker.call("auth", "worker", "a long password")
    items = [worker.call("send", queue, "take", [600]) for queue in ("mail", "other")]
    assert worker.call("send", "mail", "fail", [items[0]["receipt"], "no"])
    for request in [("send", "mail", "setMaxAttempts", [9]), ("send", "mail", "setDeadLetters", [None]),
                    ("set", "mail", "deadLetterQueue", None), ("set", "mail", "(maxAttempts)", 9)]:
        assert worker.fails(*request).code == "denied"
    assert db.eval("mail deadLetters size") == 1


def test_stats_give_each_queues_depth_and_age(server, db):
    assert "queues" not in db.call("stats")
    db.exec(DYING + '; mail put("b", 600); shop := list(Queue clone, Queue clone); shop first name := "orders"\n'
            "shop foreach(put(1)); Queue clone put(1); shop last take(600); nil")
    unnamed = f"@{db.eval('shop last uniqueId')}"
    assert depths(db) == {"mail": 1, "mail deadLetters": 1, "orders": 1, unnamed: 1}
    db.eval("wait(0.05)")
    db = server.restart(kill=True)
    found = queues(db)
    assert found["mail"]["age_seconds"] == found[unnamed]["age_seconds"] == 0
    assert 0.05 <= found["orders"]["age_seconds"] < 600

    busy = server.connect()
    running = busy.start("eval", "loop(nil)")
    assert depths(db)["orders"] == 1
    busy.call("cancel", running)

    db.eval("shop empty; nil")
    db.call("gc", {"grace": 0})
    assert depths(db) == {"mail": 1, "mail deadLetters": 1}


def test_the_list_of_queues_is_bounded_and_needs_no_write_of_a_reader(db):
    assert db.call("txn", [["eval", "Queue clone setMaxAttempts(2) put(1)"]], {"readonly": True}) == [1]
    db.eval("Lobby idle := Queue clone")
    assert db.call("txn", [["eval", "idle take(1)"]], {"readonly": True}) == [None]
    for _ in range(50):
        db.eval("Queue clone put(1)")
    assert db.eval("Scheduler queues size") < 5
    db.eval("Lobby many := list; 1001 repeat(many append(Queue clone do(put(1)))); nil")
    stats = db.call("stats")
    assert (len(stats["queues"]), stats["queues_omitted"]) == (1000, True)
