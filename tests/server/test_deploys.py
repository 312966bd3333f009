"""Definitions are tried before they count, and a deploy that would lose data is refused."""

from pathlib import Path

import pytest

from harness import RpcError, ref, slotdb
from test_classes import fill, info, item, settled, until

MANY = 3000  # more than the loop tries itself
SIZES = pytest.mark.parametrize("count", [30, MANY])
APP = 'once("app", App := Object clone); App do('
SLOW_STEP = "migrate(1, method(old, 400 repeat(nil)))"


def deploy(db, source, **options):
    return db.call("exec", source + "\nnil", "app.io", {"deploy": True, **options})


def refusal(db, source):
    before = db.call("stats")["commit"]
    report = deploy(db, source, dryRun=True)
    with pytest.raises(RpcError) as refused:
        deploy(db, source)
    assert refused.value.code == "constraint" and refused.value.error["report"] == report
    assert all(reason in refused.value.message for reason in report["refusals"]) and "--force" in refused.value.message
    assert db.call("stats")["commit"] == before
    return refused.value


def required(body=""):
    return f'Class define("Item", slot("n") required; {body}); nil'


@SIZES
def test_one_instance_that_would_fail_refuses_the_definition(db, count):
    fill(db, count)
    bad = db.eval("Item make uniqueId")
    refused = refusal(db, required())
    row, = refused.error["report"]["classes"]
    assert (row["checked"], row["failed"], row["failures"][0]["id"]) == (count + 1, 1, bad)
    assert f"Item @{bad}" in refused.message and "'n'" in refused.message and "default" in refused.message
    assert db.fails("eval", required()).code == "constraint"
    assert db.fails("txn", [["exec", required()]], {"key": "k"}).code == "constraint"
    db.call("set", ref(bad), "n", -1)
    db.call("txn", [["exec", required()]], {"key": "k"})
    assert settled(db)["migration_failed"] == 0 and info(db, "Item")["version"] == 2


@SIZES
@pytest.mark.parametrize("body", ['uniqueIndex("n")', 'slot("m"); uniqueIndex("n")',
                                  'slot("m"); uniqueIndex("m"); migrate(1, method(old, m = n))'])
def test_a_unique_index_over_duplicates_is_refused(db, count, body):
    fill(db, count)
    twin = db.eval("Item make; Item make; Item make(n := 5)")
    row, = refusal(db, item(body)).error["report"]["classes"]
    assert row["duplicates"] + row["failed"] == 1 + 2 * ("migrate" in body)
    db.eval("twin delete; Item where(n == nil) foreach(delete)", twin=twin)
    deploy(db, item(body))
    settled(db)
    assert info(db, "Item")["indexes"][0]["duplicates"] == 0


def test_keys_are_compared_across_subclasses(db):
    fill(db, MANY)
    db.exec('Class define("Part", Item) make(n := 7); nil')
    assert "both have n 7" in refusal(db, item('uniqueIndex("n")')).message


def test_keys_from_a_counter_are_no_duplicates(db):
    fill(db, MANY)
    db.exec("serial := 0")
    deploy(db, item('slot("m") initThunk(block(Lobby serial = serial + 1)); uniqueIndex("m")'))
    assert settled(db)["migration_failed"] == 0 and db.eval("serial") == MANY


def test_an_update_counts_the_duplicates_of_a_forced_index(db):
    fill(db, MANY)
    db.eval("Item make(n := 5); nil")
    deploy(db, item('slot("m"); uniqueIndex("n")'), force=True)
    settled(db)
    until(db, lambda _: info(db, "Item")["indexes"][0]["ready"])
    assert info(db, "Item")["indexes"][0]["duplicates"] == 1


@pytest.mark.parametrize("write, is_refused", [
    ("Item make", True),
    ("first n = nil", True),
    ("Item make(n := 5)", True),
    ("first n = 5", True),
    ("Item make(n := -1); Item make(n := -1)", True),
    ("first n = -1; Item make(n := 0)", False),
    ("3000 repeat(i, Item make(n := 10000 + i)); 3000 repeat(i, Item make(n := 20000 + i)); Item make(n := 9)", True),
])
def test_what_is_written_during_the_trial_is_tried_too(server, db, write, is_refused):
    fill(db, MANY)
    other = server.connect()
    first = db.eval("Item find(n := 0)")
    request = db.start("exec", required('uniqueIndex("n"); ' + SLOW_STEP))
    until(other, lambda stats: stats["trials_running"] == 1)
    assert other.eval(write + "; Item classVersion", first=first) == 1
    if is_refused:
        with pytest.raises(RpcError, match="nothing was stored"):
            db.finish(request)
    else:
        db.finish(request)
    assert info(db, "Item")["version"] == (1 if is_refused else 2)


@pytest.mark.parametrize("write", ["Item find(n := 0) tags append(1)", "Lobby rate = nil"])
def test_a_write_during_the_trial_to_what_an_update_reads_is_tried_too(server, db, write):
    fill(db, MANY, 'slot("tags") initValue(list)')
    db.exec("rate := 1")
    other = server.connect()
    request = db.start("exec", item('slot("tags") initValue(list) validate(block(tags, tags isEmpty)); '
                                    "migrate(1, method(old, 400 repeat(nil); n = rate sqrt))"))
    until(other, lambda stats: stats["trials_running"] == 1)
    assert other.eval(write + "; Item classVersion") == 1
    with pytest.raises(RpcError, match="nothing was stored"):
        db.finish(request)


def test_a_trial_can_be_cancelled_and_tells_its_progress(server, db):
    fill(db, MANY)
    request = db.start("exec", item("migrate(1, method(old, 1000000 repeat(nil)))"), None, {"progress": True})
    method, (request_id, done, total) = db.notification()
    assert (method, request_id, total) == ("progress", request, MANY) and done < MANY
    assert db.call("cancel", request)
    with pytest.raises(RpcError, match="cancelled"):
        db.finish(request)
    assert until(db, lambda stats: stats["reads_running"] == 0)["trials_running"] == 0
    assert info(db, "Item")["version"] == 1


def test_a_step_that_never_ends_is_refused(make_server):
    db = make_server("--budget-ms", "300").connect()
    fill(db, 30)
    assert "ran for more than 300 ms" in db.fails("exec", item("migrate(1, method(old, while(n == 9, nil)))")).message


@SIZES
def test_a_definition_is_tried_before_and_after_a_suspension(db, count):
    fill(db, count)
    bad = db.eval("Item make")
    assert db.fails("exec", required() + "; yield").code == "constraint"
    assert db.fails("exec", "yield; " + required()).code == "constraint"
    db.call("send", bad, "delete")
    assert db.exec('"once" println; ' + required() + "; yield; 7") == 7
    assert info(db, "Item")["version"] == 2


@pytest.mark.parametrize("source, use, loss", [
    ("outbox := Queue clone", 'outbox put("mail")', "'outbox' in Lobby, which holds a Queue with 1 item"),
    ("names := list(1)", "names append(2)", "a List with 2 items"),
    ("ages := Map clone", 'ages atPut("a", 1)', "a Map with 1 item"),
    ("till := Object clone do(sum := 0; f := method(1))", "till sum = 5", "data has changed"),
    ("till := Object clone do(log := list)", "till log append(1)", "data has changed"),
    ("nextNumber := 1", "nextNumber = nextNumber + 1", "'nextNumber' in Lobby, which holds a value that has changed"),
    ("lastRun := nil", "lastRun = Date now", "a value that has changed"),
    ("log := Sequence clone", 'log appendSeq("x")', "a value that has changed"),
    (APP + "users := Map clone)", 'App users atPut("a", 1)', "'users' in App, which holds a Map with 1 item"),
    (APP + "mail := Queue clone)", "App mail put(1)", "'mail' in App, which holds a Queue with 1 item"),
    (APP + "count := 0)", "App count = 1", "'count' in App, which holds a value that has changed"),
    (APP + "till := Object clone do(sum := 0))", "App till sum = 1", "'till' in App, which holds an object whose"),
    ("Pet := Object clone do(legs := 4); Dog := Pet clone", "Lobby rex := Dog clone", "the proto Dog"),
])
def test_a_deploy_does_not_replace_data(db, source, use, loss):
    deploy(db, source)
    deploy(db, source)
    db.eval(use + "; nil")
    assert loss in refusal(db, source).message
    deploy(db, source, force=True)
    db.eval(use + "; nil")
    db.exec(source + "; nil")


def test_a_deploy_may_change_what_only_deploys_have_set(db):
    deploy(db, "limits := Object clone do(most := 5); mail := Queue clone; rate := 1")
    db.eval('mail put(1); mail ack(mail take(9) at("receipt")); nil')
    deploy(db, "limits := Object clone do(most := 6); mail := Queue clone; rate := 2")
    assert db.eval("list(limits most, rate)") == [6, 2]
    db.eval("rate = 3")
    deploy(db, "rate := 4")
    assert db.eval("rate") == 4
    deploy(db, APP + "limits := Object clone do(most := 5); size := 1)")
    deploy(db, APP + "limits := Object clone do(most := 6); size := 2)")
    assert db.eval("list(App limits most, App size)") == [6, 2]


def test_a_script_may_assign_the_same_value_again(db):
    db.exec("paused := false; ada := Object clone do(tags := list(1)); nil")
    for _ in range(2):
        deploy(db, "paused = true; ada tags = list")
        db.eval("paused = false; ada tags append(2); nil")


def test_a_file_is_still_a_deploy_after_it_has_waited(server, db):
    source = "wait(0); orders := list; recent = list"
    db.exec("recent := list(1)")
    deploy(db, source)
    db.eval("orders append(1); recent append(1); nil")
    with pytest.raises(RpcError, match="after the last wait: it replaces 'orders'") as refused:
        deploy(db, source)
    assert refused.value.code == "constraint" and "recent" not in refused.value.message
    assert db.eval("orders size") == 1
    deploy(db, source, force=True)
    assert db.eval("orders size") == 0


def test_a_once_that_failed_after_a_wait_does_not_count_as_run(db):
    source = 'runs := 0; once("fill", runs = runs + 1; yield; %s; filled := true)'
    with pytest.raises(RpcError, match="nosuch") as failed:
        deploy(db, source % "nosuch")
    for body in ("nosuch", "nil"):
        assert 'once("fill") has begun' in refusal(db, source[11:] % body).message
    db.eval("task cancel; try(task await); nil", task=failed.value.error["task"])
    deploy(db, source[11:] % "nil")
    deploy(db, source[11:] % "nil")
    assert db.eval("list(runs, filled)") == [2, True]


def test_a_once_that_is_left_by_return_has_run(db):
    deploy(db, 'seed := method(once("seed", return 1); 2); seed')
    assert db.call("exec", "seed", "app.io", {"deploy": True}) == 2


def test_a_revert_does_not_forget_a_once_that_started_a_task(db):
    fill(db, 3)
    source = 'once("grow", Lobby job := Item instances spawnEach(i, i n = i n + 100)); helper := method(1)'
    deploy(db, source)
    db.eval("job await; nil")
    commit = next(row["commit"] for row in db.call("log")["rows"] if "app.io" in row["label"])
    assert [row["slot"] for row in db.fails("revert", commit).error["conflicts"]] == ["grow"]
    db.call("revert", commit, {"skipConflicts": True})
    deploy(db, source)
    assert db.eval('list(Lobby hasLocalSlot("job"), Item where(n >= 200) count, helper)') == [False, 0, 1]


def test_a_dry_run_lists_constants_and_exposures(db):
    body = 'RATE := %d; a := method(1); b := method(2); expose("%s", "%s")'
    deploy(db, item(body % (5, "a", "read")))
    assert deploy(db, item(body % (5, "a", "read")), dryRun=True)["methods"] == []
    report = deploy(db, item(body % (6, "b", "call")), dryRun=True)
    assert report["replaced"] == ["Item RATE"]
    assert [(row["name"], row["change"]) for row in report["methods"]] == [
        ("b", "exposed to call"), ("a", "no longer exposed")]


@pytest.mark.parametrize("body, is_refused", [
    ("wait(1000); m", True),
    ("wait(1000); m = 1", True),
    ("m; wait(1000); n", False),
    ("loop(m; wait(1000))", True),
    ("list(1, 2) foreach(i, m; wait(1000))", True),
    ("if(n == 1, wait(1000), m)", False),
    ("if(wait(1000), 1, m)", True),
    ("m := 1; wait(1000); m", False),
    ("nap; self m", True),
    ("wait(1000); Item make(m := 1)", True),
    ('wait(1000); "is #{n + m}" interpolate', True),
    ('wait(1000); "m #{n} m" interpolate', False),
    ("b := block(m); wait(1000); b call", True),
])
def test_a_deploy_keeps_the_slots_that_waiting_tasks_need(db, body, is_refused):
    db.exec(item(f'slot("m"); nap := method(wait(1000)); flow := method({body})'))
    task = db.eval("task := Item make(n := 1, m := 1) spawn(flow); yield; task uniqueId")
    without = item('dropSlot("m"); nap := method(wait(1000))')
    if is_refused:
        assert f"removes 'm' from Item, which the task @{task}, waiting in flow" in refusal(db, without).message
    else:
        deploy(db, without)


@pytest.mark.parametrize("work", [
    "Item instances spawnEach(i, i m; wait(1000))",
    "spawn(wait(1000)) onFailure(Item instances first m)",
])
def test_a_deploy_keeps_the_slots_that_a_task_plans_to_use(db, work):
    db.exec(item('slot("m")') + f"; 2 repeat(Item make(n := 1, m := 1)); {work}; yield; nil")
    assert "removes 'm' from Item" in refusal(db, item('dropSlot("m")')).message


@pytest.mark.parametrize("body, slot", [
    ('slot("f"); dropSlot("c"); migrate(1, method(old, f = old d))', "f"),
    ('dropSlot("c"); migrate(1, method(old, d = old c))', "c"),
])
def test_new_work_under_the_number_of_a_passed_step_is_refused(db, body, slot):
    db.exec(item('slot("c")') + "; Item make(n := 1, c := 1); nil")
    deploy(db, item('slot("c"); slot("d"); migrate(1, method(old, d = n))') + "; Class catchUp")
    with pytest.raises(RpcError, match=f"passed migrate step 1, .* the slot '{slot}'"):
        deploy(db, item('slot("d");' + body))
    deploy(db, item('slot("c"); slot("d"); migrate(1, method(old, d = n + c))'))


def test_a_deploy_does_not_change_a_once_that_has_run(db):
    deploy(db, 'once("seed", count := 1)')
    deploy(db, '\n\nonce("seed",\n    count := 1 // the first\n)')
    assert 'once("seed")' in refusal(db, 'once("seed", count := 2)').message
    deploy(db, 'once("seed", count := 2)', force=True)
    deploy(db, 'once("seed", count := 2)')
    db.exec('System onceNames atPut("old", true); nil')  # as format 1 has it
    deploy(db, 'once("old", count := 3)')
    refusal(db, 'once("old", count := 4)')
    assert db.eval("count") == 1


def test_a_dry_run_lists_what_changes(server, db, tmp_path):
    db.exec(item('slot("a"); slot("b"); index("a"); f := method(1); g := method(2); h := method(3)') + "; Item make")
    source = Path(tmp_path, "app.io")
    source.write_text(item('slot("a") required; slot("c"); dropSlot("b"); uniqueIndex("n", "c"); f := method(1); '
                           "g := method(-2); k := method(4); migrate(1, method(old, nil))") + "; top := method(5)")
    run = server.slotdb("exec", "--dry-run", str(source), check=False)
    assert run.returncode == 1 and {line.strip() for line in run.stdout.splitlines()} >= {
        "slots added: c", "slots changed: a", "slots dropped: b", "new steps: 1", "indexes added: unique n,c",
        "indexes removed: a", "Item g: changed", "Item h: removed", "Item k: added", "Lobby top: added",
        "The file would be refused:"}
    assert "Item f" not in run.stdout
    assert server.slotdb("exec", str(source), check=False).returncode == 1
    server.slotdb("exec", "--force", str(source))
    assert info(db, "Item")["version"] == 2


def test_a_write_mends_an_instance_that_cannot_be_updated(db):
    db.exec(item('slot("size"); index("n")') + '; Item make(n := 1, size := 1); bad := Item make(size := "x"); nil')
    deploy(db, required('slot("size") ofType(Number); slot("name") required; index("n"); '
                        'migrate(1, method(old, if(old slotBound("n") and n == 1, name = "one")))'), force=True)
    assert settled(db)["migration_failed"] == 1
    assert "write the slot" in db.fails("eval", "Item where(size > 0) count").message
    bad, = db.eval("Item failedInstances")
    assert db.call("inspect", bad)["slots"] == {"size": "x"}
    assert db.fails("set", bad, "n", None).code == db.fails("set", bad, "size", 2).code == "constraint"
    db.call("set", bad, "n", 2)
    assert db.fails("eval", 'bad size = "y"').code == "constraint"
    db.eval("bad size = 2")
    db.eval('bad name = "two"')
    assert db.eval("Item where(n > 0) map(name)") == ["one", "two"]
    assert db.call("stats")["migration_failed"] == 0


def test_a_write_mends_an_instance_whose_step_fails(db):
    db.exec(item() + '; bad := Item make(n := "x"); nil')
    step = "migrate(1, method(old, root = old n sqrt))"
    deploy(db, f'Class define("Item", slot("root"); dropSlot("n"); {step})', force=True)
    db.eval("bad n = 9")
    assert db.eval("bad root") == 3


def test_the_pass_tries_again_after_its_time_ran_out_once(make_server):
    db = make_server("--budget-ms", "500").connect()
    fill(db, 30)
    step = "migrate(1, method(old, if(n == 9, while(Date now asNumber < ends, nil))))"
    deploy(db, item(step) + "; ends := Date now asNumber + 0.8", force=True)
    assert settled(db)["migration_failed"] == 0


@pytest.mark.parametrize("body", ['index("n"); ', ""])
def test_a_task_waits_for_a_migration(make_server, body):
    db = make_server("--budget-ms", "300").connect()
    fill(db, 0, body)
    for start in range(0, 2500, 500):
        db.eval("500 repeat(i, Item make(n := start + i)); nil", start=start)
    db.exec("look := method(Item where(n == -5) count)")
    deploy(db, item(body + "migrate(1, method(old, 6000 repeat(nil); n = -n))") + "; task := spawn(look)", force=True)
    assert db.eval("task await") == 1


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("setup, reads, change", [
    ("tariff := Object clone do(cents := 5)", "tariff cents", "tariff cents = 9"),
    ('rates := Map with("a", 5)', 'rates at("a")', 'rates atPut("a", 9)'),
    ('tariff := Object clone do(n := Map with("a", 5); now := method(n at("a"))); lookUp := method(tariff now)',
     "lookUp",
     'tariff n atPut("a", 9)'),
    ("tariff := Object clone do(cents := 5)", "tariff cents", "tariff cents = 9; Class catchUp"),
    ('Class define("Rate", slot("cents")) make(cents := 5)', "Rate instances first cents",
     "Rate instances first cents = 9"),
])
@pytest.mark.parametrize("is_in_the_file", [False, True])
def test_a_step_sees_other_objects_as_they_were_at_the_deploy(db, force, setup, reads, change, is_in_the_file):
    fill(db, 3000)
    if not is_in_the_file:
        db.exec(setup + "; nil")
    source = item(f'slot("price"); migrate(1, method(old, price = {reads}))')
    requests = [db.start("exec", f"{setup * is_in_the_file}\n{source}", None, {"force": force}),
                db.start("eval", "Item make(n := -1, price := 5); Lobby other := 1; Item classInfo at(\"outdated\")"),
                db.start("eval", change + "; nil")]
    assert [db.finish(request) for request in requests][1] > 0
    assert db.eval(f"list(Item where(price == 5) count, {reads})") == [3001, 9]


PRICING = item('slot("price"); migrate(1, method(old, 400 repeat(nil); price = cents))')


def test_a_revert_waits_for_the_steps_that_read_what_it_changes(db):
    fill(db, MANY)
    db.exec("cents := 9")
    db.eval("cents = 5")
    commit = db.call("stats")["commit"]
    requests = [db.start("exec", PRICING.replace("400", "4000"), None, {"force": True}), db.start("revert", commit)]
    assert [db.finish(request) for request in requests][1]["commit"] > commit
    assert db.eval("list(Item where(price == 5) count, cents)") == [MANY, 9]


def test_what_a_step_reads_is_guarded_after_a_crash(server, db):
    fill(db, MANY)
    db.exec("cents := 5")
    deploy(db, PRICING)
    db = server.restart(kill=True)
    db.exec("setter := method(Lobby cents = 9); spawn(setter) await")
    assert db.eval("Item where(price == 5) count") == MANY


@pytest.mark.lengthy
def test_a_row_that_the_pass_had_to_leave_never_takes_a_later_value(make_server):
    server = make_server("--budget-ms", 50)
    db = server.connect()
    fill(db, 3)
    db.exec("cents := 5; rows := Item instances asList; nil")
    slow = item('slot("price"); migrate(1, method(old, 20000000 repeat(nil); price = cents))')
    deploy(db, slow, force=True)
    until(db, lambda stats: stats["migration_failed"] == 3)
    db.eval("Class catchUp")
    server.stop()
    db = make_server("--budget-ms", 60000, data=server.data).connect()
    assert db.eval("rows first price") == 5
    db.exec("cents = 9")
    deploy(db, slow)
    with pytest.raises(RpcError, match="what its steps read has changed since.*deploy Item again with --force"):
        db.eval("rows second price")
    db.exec("rows last delete")
    deploy(db, slow, force=True)
    assert db.eval("Item instances map(price)") == [5, 9]


@pytest.mark.parametrize("save, bring_back", [("backup", "restore"), ("dump", "load")])
def test_what_a_step_reads_is_guarded_in_a_copy_made_in_mid_migration(make_server, tmp_path, save, bring_back):
    server = make_server()
    db = server.connect()
    fill(db, MANY)
    db.exec("cents := 5")
    requests = [db.start("exec", PRICING.replace("400", "4000"), None, {"force": True}), db.start("snapshot")]
    at_the_deploy = [db.finish(request) for request in requests][1]
    if save == "dump":
        (tmp_path / "copy").write_text(server.slotdb("--as-of", at_the_deploy, save).stdout)
    else:
        server.slotdb("--as-of", at_the_deploy, save, tmp_path / "copy")
    slotdb(bring_back, tmp_path / "copy", "--data", tmp_path / "second")
    db = make_server(data=tmp_path / "second").connect()
    requests = [db.start("eval", 'Item classInfo at("outdated")'), db.start("eval", "cents = 9")]
    assert [db.finish(request) for request in requests][0] > 0
    assert db.eval("Item where(price == 5) count") == MANY
