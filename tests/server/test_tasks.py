"""Durable tasks against the real server: suspended requests, crashes, keys and the operator's view."""
import json
import os
import random

import pytest

from harness import RpcError, ref_id

TASKS = int(os.environ.get("SLOTDB_TASKS", 500))


def test_a_suspended_request_holds_up_no_other(db):
    db.exec("gate := Promise clone")
    waiting = db.start("eval", 'writeln("before"); answer := gate await; writeln("after"); list(answer)')
    assert db.call("send", "gate", "resolve", [7]) is True
    assert db.finish(waiting) == [7]


def test_an_error_after_a_suspension_says_what_was_committed(db):
    db.exec("n := 0")
    with pytest.raises(RpcError) as failure:
        db.call("exec", 'n = 1; yield; n = 2\nException raise("late")', "flow.io")
    error = failure.value.error
    assert (error["code"], error["message"], error["committed"]) == ("exception", "late", True)
    assert (error["stack"][0]["label"], error["stack"][0]["line"]) == ("flow.io", 2)
    assert db.eval("n") == 1
    assert db.call("send", error["task"], "state") == "failed"


def test_a_step_over_its_budget_fails_only_its_task(make_server):
    db = make_server("--budget-ms", "100").connect()
    db.exec("n := 0; spin := method(n = 1; yield; n = 2; loop(nil)); task := spawn(spin)")
    assert "100 ms" in db.eval("try(task await) error")
    assert db.eval("list(n, task state)") == [1, "failed"]
    assert db.fails("eval", "yield; loop(nil)").code == "budget"


@pytest.mark.parametrize("call", [
    ("txn", [["eval", "wait(0)"], ["eval", "1"]]),
    ("txn", [["eval", "wait(0)"]], {"readonly": True}),
    ("txn", [["eval", "wait(0)"]], {"dryRun": True}),
    ("watch", ["eval", "wait(0)"]),
])
def test_what_is_all_or_nothing_cannot_suspend(shared_db, call):
    assert "cannot suspend" in shared_db.fails(*call).message


def test_cancelling_a_suspended_request_cancels_its_task(db):
    db.exec("cleaned := Promise clone")
    waiting = db.start("eval", "e := try(wait(1000)); cleaned resolve(e type)")
    db.call("ping")
    assert db.call("cancel", waiting) is True
    with pytest.raises(RpcError, match="cancelled"):
        db.finish(waiting)
    assert db.eval("cleaned await(10)") == "Cancelled"


def test_a_stop_does_not_say_that_a_suspended_request_failed(server):
    db = server.connect()
    db.exec("gate := Promise clone; n := 0")
    request = ("txn", [["eval", "Lobby n = n + 1; gate await; Lobby n = n + 10"]], {"key": "k"})
    waiting = db.start(*request)
    assert db.eval("n") == 1
    again = server.restart()
    with pytest.raises(RpcError, match="stopping") as failure:
        db.finish(waiting)
    assert (failure.value.code, failure.value.error["committed"]) == ("unknown_outcome", True)
    assert again.call("send", failure.value.error["task"], "state") == "waiting"
    again.call("send", "gate", "resolve", [True])
    assert again.call(*request) == [11]


def test_the_end_of_a_login_does_not_say_that_a_suspended_request_failed(server):
    db, admin = server.connect(), server.connect()
    db.exec("gate := Promise clone")
    waiting = db.start("eval", "gate await; 7")
    db.call("ping")
    admin.call("user", "add", "ada", {"password": "secret", "role": "admin"})
    with pytest.raises(RpcError) as failure:
        db.finish(waiting)
    assert (failure.value.code, failure.value.error["committed"]) == ("unknown_outcome", True)
    admin.call("auth", "ada", "secret")
    assert admin.eval("gate resolve(true); task await", task=failure.value.error["task"]) == 7


def test_a_key_waits_for_its_suspended_request_across_a_crash(server):
    db = server.connect()
    db.exec("gate := Promise clone; runs := 0")
    request = ([["eval", "runs = runs + 1; list(gate await, runs)"]], {"key": "once"})
    db.start("txn", *request)
    assert db.eval("runs") == 1
    server.restart(kill=True)
    db = server.connect()
    waiting = db.start("txn", *request)
    db.eval('gate resolve("open")')
    assert db.finish(waiting) == [["open", 1]]
    server.restart(kill=True)
    assert server.connect().call("txn", *request) == [["open", 1]]


def test_a_key_gives_the_error_of_its_failed_task_again(db):
    request = ([["eval", 'yield; Exception raise("late")']], {"key": "fails"})
    first, second = db.fails("txn", *request).error, db.fails("txn", *request).error
    assert first == second and first["committed"]


def test_timers_that_came_due_while_down_fire_in_order(server):
    db = server.connect()
    db.exec("""fired := list; later := method(s, wait(s); fired append(s))
               all := list(0.3, 0.1, 0.2) map(s, spawn(later(s))); yield""")
    server.restart(kill=True)
    assert server.connect().eval("all foreach(await); fired") == [0.1, 0.2, 0.3]


def test_waiting_tasks_are_not_loaded_at_start(server):
    server.connect().exec("nap := method(wait(100000)); 3000 repeat(spawn(nap)); yield")
    server.restart()
    db = server.connect()
    assert db.eval("Scheduler unfinished size") == 3000
    assert db.call("stats")["resident"] < 50


def test_every_step_happens_once_under_repeated_kills(server):
    steps = 20
    db = server.connect()
    db.exec(f"""total := 0; logs := list
        work := method(log, for(i, 1, {steps}, log append(i); Lobby total = total + 1; if(i isOdd, yield, wait(0.02))))
        all := list; {TASKS} repeat(log := list; logs append(log); all append(spawn(work(log))))""")
    chance = random.Random(1)
    kills = 0
    while (total := db.eval("total")) < TASKS * steps:
        if total > kills * TASKS * steps / 8 + chance.randrange(200):
            server.restart(kill=True)
            db = server.connect()
            kills += 1
            assert db.eval("total") >= total
    assert kills >= 3
    assert db.eval("all foreach(await); list(total, logs unique)") == [TASKS * steps, [list(range(1, steps + 1))]]


def test_a_spawned_task_keeps_its_caller(db):
    assert db.eval("System spawn(caller) await role") == "admin"


def test_the_operator_lists_shows_retries_and_cancels(server):
    db = server.connect()
    db.call("exec", """broken := true; approval := Promise clone
        ship := method(parcel, yield; if(broken, Exception raise("no courier")); approval await(3600))
        task := spawn(ship("p7")); try(task await)""", "ship.io")
    [row] = json.loads(server.slotdb("--json", "tasks", "--state", "failed").stdout)
    assert (row["method"], row["error"]) == ("ship", "no courier")
    name = f"@{row['ref']['@ref']}"
    shown = server.slotdb("tasks", "show", name).stdout
    assert 'parcel = "p7"' in shown and "ship.io:2 in ship, at yield" in shown

    db.exec("broken = false")
    server.slotdb("tasks", "retry", name)
    [row] = db.call("tasks", {"state": "waiting"})["rows"]
    assert row["waitsFor"] == db.eval("approval") and row["due"] is not None
    server.slotdb("tasks", "cancel", name)
    assert db.eval("task state") == "cancelled"
    assert db.call("tasks") == {"rows": [], "next": None}
    assert db.fails("task", row["waitsFor"], "show").code == "bad_request"


def test_tasks_come_in_pages(db):
    db.exec("nap := method(wait(1000)); 25 repeat(spawn(nap))")
    seen, after = [], None
    for _ in range(3):
        page = db.call("tasks", {"limit": 10, "after": after})
        seen += [row["ref"].data for row in page["rows"]]
        after = page["next"]
    assert after is None and len(set(seen)) == 25


def test_a_dry_run_lists_the_tasks_in_methods_that_it_changes(db):
    unchanged = "nap := method(wait(1000))"
    db.exec(f"{unchanged}; flow := method(wait(1000); 1); spawn(nap); task := spawn(flow); yield")
    [row] = db.call("exec", f"{unchanged}; flow := method(wait(1000); 2)", "deploy.io", {"dryRun": True})["tasks"]
    assert (row["ref"], row["method"]) == (db.eval("task"), "flow")
    assert "cannot suspend" in db.fails("exec", "yield", "deploy.io", {"dryRun": True}).message


def spawn_many(db, call, count):
    for _ in range(count // 500):
        db.eval(f"500 repeat(spawn({call})); yield")


def test_a_dry_run_says_how_many_tasks_it_does_not_list(server, db):
    db.exec("flow := method(wait(1000))")
    spawn_many(db, "flow", 1500)
    report = db.call("exec", "flow := method(2)", "deploy.io", {"dryRun": True})
    assert (len(report["tasks"]), report["tasksNotListed"]) == (1000, 500)
    shown = server.slotdb("exec", "-", "--dry-run", input="flow := method(2)").stdout
    assert f"@{ref_id(report['tasks'][0]['ref'])} waiting in flow\n" in shown
    assert shown.endswith("  and 500 more\n")


@pytest.mark.parametrize("hog", ["loop(coroDo(1))", "coroDoLater(hog)", "Object clone @@hog",
                                 "loop(coroDoLater(nil); coroDo(coroDo(1)))"])
def test_coroutines_that_switch_for_ever_let_other_tasks_run(db, hog):
    db.exec(f"hog := method({hog}); spawn(hog); spawn(hog); nil")
    assert db.eval("3 repeat(wait(0.001)); r := list; coroDo(r append(1)); r append(2)") == [1, 2]


def test_a_promise_wakes_a_crowd_in_several_transactions(server):
    db = server.connect()
    db.exec("gate := Promise clone; passed := 0; enter := method(gate await; passed = passed + 1)")
    spawn_many(db, "enter", 2500)
    db.exec("last := spawn(enter); yield")
    assert db.eval("gate resolve; last state") == "waiting"
    server.restart(kill=True)
    assert server.connect().eval("last await(60)") == 2501


def test_timers_for_one_moment_do_not_line_up_key_by_key(db):
    db.exec("forever := method(wait(1e12))")
    spawn_many(db, "forever", 1000)
    count, spread = db.eval("keys := Scheduler agenda keys; list(keys size, keys last - keys first)")
    assert count == 1000
    assert 1000 < spread < 100_000_000


def test_a_request_that_is_restarted_and_cancelled_is_answered(db):
    waiting = db.start("eval", "Lobby asking := currentCoro; wait(1000)")
    db.eval("asking restart(list); asking cancel")
    with pytest.raises(RpcError, match="cancelled"):
        db.finish(waiting)


def test_a_step_that_cannot_be_stored_fails_no_other_task(db):
    db.exec('unstorable := method(Lobby kept := Object clone setProto(Object getSlot("coroDo") message))')
    db.exec("doomed := List clone; 200 repeat(doomed append(spawn(unstorable))); urgent := List clone")
    for request in [db.start("eval", "urgent append(coroDoLater(1)); nil") for _ in range(200)]:
        db.finish(request)
    assert db.eval("try(doomed last await); doomed map(state) unique") == ["failed"]
    assert db.eval("urgent map(await) unique") == [1]


def test_slow_collections_and_eviction_lose_nothing(make_server):
    """Each cycle of the collector spans many transactions, rollbacks and steps."""
    server = make_server("--cache", "1M")
    db = server.connect()
    db.exec("""
        Collector setAllocsPerSweep(1) setMarksPerAlloc(2)
        Purse := Object clone do(coins := 100; notes := nil)
        purses := Map clone
        for(i, 0, 299, purses atPut(i asString, Purse clone do(notes = list("x" repeated(300)))))
        pick := method(purses at(Random value(300) floor asString))
        move := method(a := pick; b := pick; a coins = a coins - 1; b coins = b coins + 1
            held := a notes; a notes = b notes map(n, n .. ""); b notes = held)
        renew := method(old := pick; new := Purse clone; new coins = old coins; new notes = old notes; old become(new))
        churn := method(30 repeat(move; try(atomic(move; renew; Exception raise("undo"))); renew; yield))
        tasks := list; 20 repeat(tasks append(spawn(churn)))
    """)
    for number in range(2000):
        assert db.fails("eval", "move; renew; Collector checkMemory; missing").message.endswith("'missing'")
        db.call("sweep")
        if number >= 20 and db.call("stats")["evictions"] > 300:
            break
        db.eval("tasks append(spawn(churn)); nil")
    else:
        pytest.fail("nothing was evicted")
    db.eval("tasks foreach(await)")
    totals = "list(purses values map(coins) sum, purses values map(notes first size) unique)"
    assert db.eval(totals) == [30000, [300]]
    server.restart(kill=True)
    assert server.connect().eval(totals) == [30000, [300]]


def test_long_steps_one_after_another_leave_requests_their_turn(db):
    db.exec("going := true; spin := method(while(going, 300000 repeat(nil); yield); 7); task := Lobby spawn(spin); nil")
    for _ in range(3):
        assert db.call("get", None, "going") is True
    assert db.exec("going = false; task await") == 7


def test_long_steps_do_not_starve_watches(db):
    db.exec("n := 0; busy := method(loop(for(i, 1, 2000000, nil); Lobby n = n + 1; yield)); tasks := list")
    db.call("watch", ["get", None, "n"])
    db.exec("2 repeat(tasks append(spawn(busy)))")
    assert db.notification()[0] == "update"
    db.exec("tasks foreach(cancel)")
