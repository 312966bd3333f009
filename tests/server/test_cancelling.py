"""Cleanups and combined promises through crashes, budgets, dumps and requests. tests/lang has the rules."""
import pytest

from harness import RpcError, slotdb, wait_until

HOLD = """
log := list; gate := Promise clone
hold := method(ensure(loop(try(wait(3600))), log append("begun"); gate await; log append("ended")))"""


def test_a_cleanup_goes_on_after_a_crash_in_its_middle(server):
    db = server.connect()
    db.exec(HOLD + "; task := spawn(hold); yield; task cancel; yield")
    assert db.eval("list(log, task state)") == [["begun"], "waiting"]
    server.kill()
    server.start()
    assert server.connect().eval("gate resolve; try(task await); list(log, task state)") == [
        ["begun", "ended"], "cancelled"]


def test_a_cleanup_runs_after_its_body_has_spent_its_budget(make_server):
    db = make_server("--budget-ms", "100").connect()
    db.exec('log := list; f := method(ensure(yield; log append("body"); loop(nil), log append("clean")))')
    assert db.fails("eval", "f").code == "budget"
    assert db.eval("log") == ["clean"]
    assert db.call("task", {"all": True}, "retry")["skipped"] == 1


def test_a_cancelled_request_is_answered_while_its_cleanup_goes_on(db):
    db.exec('log := list; gate := Promise clone')
    request = db.start("eval", 'ensure(1, gate await; log append("clean")); log append("on")')
    [row] = db.call("tasks")["rows"]
    assert db.call("cancel", request) is True
    with pytest.raises(RpcError, match="still cleaning up"):
        db.finish(request)
    assert db.eval("gate resolve; try(task await); list(log, task state)", task=row["ref"]) == [["clean"], "cancelled"]


def test_a_second_cancel_answers_the_request(db):
    db.exec(HOLD)
    request = db.start("eval", "Lobby task := currentCoro; hold")
    db.exec("task cancel; yield; task cancel")
    with pytest.raises(RpcError, match="cancelled"):
        db.finish(request)
    assert db.eval("list(log, gate waiters size)") == [["begun"], 0]


def test_a_dump_keeps_cleanups_and_combined_promises(server, make_server, tmp_path):
    db = server.connect()
    db.exec(HOLD + """; task := spawn(hold); yield; task cancel; never := Promise clone
        both := Promise all(list(gate, Promise any(list(never, gate)))) spawn(await(3600, nil)); yield""")
    (tmp_path / "dump").write_text(server.slotdb("dump").stdout)
    loaded = make_server(start=False)
    slotdb("--data", loaded.data, "load", tmp_path / "dump")
    loaded.start()
    db = loaded.connect()
    assert db.eval("gate resolve(1); both await") == [1, 1]
    wait_until(lambda: db.eval("list(log, task state, never waiters size)") == [["begun", "ended"], "cancelled", 0])


def test_a_combined_promise_is_read_without_a_write(db):
    db.exec("gate := Promise clone; first := Promise any(list(gate)); gate resolve(1)")
    assert db.call("txn", [["eval", "list(first state, first await)"]], {"readonly": True}) == [["resolved", 1]]


def test_a_deploy_may_not_drop_a_slot_that_a_cleanup_will_use(db):
    db.exec('Class define("Trip", slot("to"); slot("seat"); hold := method(ensure(wait(3600), seat = nil)))')
    db.exec("task := Trip make spawn(hold); yield")
    deploy = ("exec", 'Class define("Trip", slot("to"); dropSlot("seat")); nil', "app.io", {"deploy": True})
    assert "removes 'seat'" in db.fails(*deploy).message
    db.exec("task cancel; try(task await)")
    db.call(*deploy)


def test_a_cleanup_runs_on_a_migrated_instance(db):
    db.exec('Class define("Trip", slot("n") initValue(1); hold := method(ensure(loop(try(wait(9))), n = n + m)))')
    db.exec("trip := Trip make; task := trip spawn(hold); yield")
    db.exec('Class define("Trip", slot("n"); slot("m") initValue(4)); nil')
    assert db.eval("task cancel; try(task await); list(task state, trip n)") == ["cancelled", 5]


def test_more_waiters_than_one_step_wakes_follow_a_retried_input(db):
    db.exec("""broken := true; go := Promise clone; late := Promise clone
        input := Object clone do(run := method(go await; if(broken, Exception raise("no")); late await)) spawn(run)
        both := Promise all(list(input)); waiters := list; 2500 repeat(waiters append(both spawn(await)))
        Scheduler waitForCorosToComplete
        go resolve; yield; broken = false; input retry; Scheduler waitForCorosToComplete; late resolve(1)
        Scheduler waitForCorosToComplete""")
    assert db.eval("waiters map(state) unique") == ["done"]
