"""Schedules and `waitUntil`, on the test clock."""
import json
from datetime import datetime

import msgpack
import pytest

from harness import slotdb, wait_until

HOUR = 3600
JOBS = """
runs := list
note := method(tag, runs append(scheduledTime asString("%d %R") .. tag))
slow := method(hours, runs append(scheduledTime asString("%R") .. Date now asString(" at %R")); wait(hours * 3600))
"""


def at(text):
    return msgpack.Timestamp(int(datetime.fromisoformat(text).timestamp()))


@pytest.fixture
def server(make_server):
    return make_server("--test-clock")


@pytest.fixture
def db(server):
    client = server.connect()
    client.call("advance", at("2080-03-09T00:00Z"))
    client.exec(JOBS)
    return client


def listed(db):
    return db.call("schedules")["rows"]


def test_a_daily_run_comes_once_through_summer_time_and_crashes(server, db):
    db.exec('schedule("gap", "30 2 * * *", "America/New_York", note(" gap"))\n'
            'schedule("fold", "30 1 * * *", "America/New_York", note(" fold"))')
    for _ in range(4):
        db.call("advance", 90 * 24 * HOUR)
        db = server.restart(kill=True)
    runs = db.eval("runs")
    assert runs[:6] == ["09 01:30 fold", "09 02:30 gap", "10 01:30 fold", "10 03:30 gap",
                        "11 01:30 fold", "11 02:30 gap"]
    assert [run[9:] for run in runs] == ["fold", "gap"] * 360


@pytest.mark.parametrize("policies, runs", [
    ("", ["01:00 at 01:00", "03:00 at 03:30", "06:00 at 06:00"]),
    (', missed := "all"', ["01:00 at 01:00", "02:00 at 03:30", "03:00 at 06:00"]),
    (', missed := "skip"', ["01:00 at 01:00", "04:00 at 04:00"]),
    (', overlap := "skip"', ["01:00 at 01:00", "04:00 at 04:00"]),
    (', overlap := "allow"', [f"0{hour}:00 at 0{hour}:00" for hour in range(1, 7)]),
])
def test_a_run_that_is_still_going(db, policies, runs):
    db.exec(f'schedule("s", "@hourly", "UTC", slow(2.5){policies})')
    db.call("advance", 6 * HOUR)
    assert db.eval("runs") == runs
    assert listed(db)[0]["outcome"] == "running"


def test_downtime_follows_each_policy_after_a_dump_and_a_load(make_server, server, db, tmp_path):
    db.exec('schedule("once", "* * * * *", "UTC", note("once"))\n'
            'schedule("all", "0 0 * * *", "UTC", note("all"), missed := "all")\n'
            'schedule("skip", "0 0 1 1 *", "UTC", note("skip"), missed := "skip")\n'
            'Scheduler scheduleTable foreach(timer, timer nextRunAt = timer nextRunAt - 400 * 86400)')
    db.call("advance", 30)
    assert sorted(db.eval("runs map(exSlice(8))")) == ["all"] * 400 + ["once"]
    assert "09 00:00once" in db.eval("runs")
    slotdb("--data", tmp_path / "copy", "load", "-", input=server.slotdb("dump").stdout)
    copy = make_server(data=tmp_path / "copy").connect()
    assert [(row["name"], row["runs"], row["next"]) for row in listed(copy)] == [
        ("all", 400, at("2080-03-10T00:00Z")), ("once", 1, at("2080-03-09T00:01Z")),
        ("skip", 0, at("2081-01-01T00:00Z"))]


def test_a_failed_run_is_listed_and_does_not_end_the_schedule(server, db):
    db.exec('ready := false; bill := method(if(ready not, Exception raise("no bank")); note(""))\n'
            'schedule("bill", "0 9 * * *", "Asia/Tokyo", bill)')
    db.call("advance", 24 * HOUR)
    [row] = listed(db)
    assert (row["outcome"], row["error"], row["last"], row["next"]) == (
        "failed", "no bank", at("2080-03-10T09:00+09:00"), at("2080-03-11T09:00+09:00"))
    assert "no bank" in server.slotdb("schedules").stdout
    db.exec("ready = true")
    db.call("advance", 24 * HOUR)
    db.call("task", row["task"], "retry")
    db.call("advance", 0)
    assert db.eval("runs") == ["11 09:00", "10 09:00"]
    assert [row["outcome"] for row in json.loads(server.slotdb("--json", "schedules").stdout)] == ["done"]


def test_a_deploy_replaces_a_schedule_and_neither_loses_nor_doubles_a_run(db):
    db.exec('schedule("s", "@hourly", "UTC", slow(1.5))')
    db.call("advance", HOUR)
    timer = listed(db)[0]["timer"]
    db.exec('schedule("s", "@hourly", "UTC", slow(1.5))')
    assert listed(db)[0]["timer"] == timer
    db.exec('schedule("s", "0 * * * *", "UTC", note("a"))')
    db.call("advance", 1.25 * HOUR)
    db.exec('schedule("s", "0 */4 * * *", "UTC", note("b"))')
    assert db.eval("runs") == ["01:00 at 01:00"]
    db.call("advance", 2 * HOUR)
    assert db.eval("runs") == ["01:00 at 01:00", "09 02:00b", "09 04:00b"]
    assert len(db.call("tasks")["rows"]) == 1
    db.fails("exec", 'unschedule("s"); Exception raise("undone")')
    assert db.eval('list(unschedule("s"), unschedule("s"))') == [True, False]
    db.call("advance", 24 * HOUR)
    assert (db.eval("runs size"), listed(db), db.call("tasks")["rows"]) == (3, [], [])


def test_a_deploy_may_remove_a_scheduled_method_only_with_its_schedule(db):
    db.exec('Class define("Shop", tidy := method(1)); shop := Shop make; schedule("s", "@daily", "UTC", shop tidy)')
    db.call("advance", 0)
    renamed = 'Class define("Shop", clean := method(1))'
    assert "removes 'tidy'" in db.fails("exec", renamed, "app.io", {"deploy": True}).message
    db.call("exec", renamed + '; schedule("s", "@daily", "UTC", shop clean)', "app.io", {"deploy": True})
    db.call("advance", 24 * HOUR)
    assert listed(db)[0]["outcome"] == "done"


def test_cancelling_all_tasks_stops_no_schedule(db):
    db.exec('schedule("job", "@hourly", "UTC", note("")); spawn(wait(86400)); nil')
    db.call("advance", 1)
    assert db.call("task", {"all": True}, "cancel")["count"] == 1
    db.call("advance", HOUR)
    assert db.eval("runs") == ["09 01:00"]
    assert db.call("task", {"method": "keepSchedule"}, "cancel")["count"] == 1


def test_a_cancelled_timer_stops_its_schedule_until_the_next_deploy(db):
    deploy = 'schedule("s", "@hourly", "UTC", note(""))'
    db.exec(deploy)
    db.call("task", listed(db)[0]["timer"], "cancel")
    db.call("advance", 2.5 * HOUR)
    assert listed(db)[0]["next"] is None
    db.exec(deploy)
    db.call("advance", HOUR)
    assert db.eval("runs") == ["09 03:00"]


def test_a_revert_never_repeats_a_run(db):
    db.exec('schedule("s", "@hourly", "UTC", note(""))')
    db.call("advance", HOUR)
    start = max(row["commit"] for row in db.call("log")["rows"] if "keepSchedule" in row["label"])
    db.call("revert", start)
    db.call("advance", HOUR)
    assert db.eval("runs") == ["09 01:00", "09 02:00"]


def test_runs_act_for_their_user_and_no_writer_can_change_a_schedule(make_server):
    server = make_server("--test-clock", "--max-user-tasks", 1)
    db = server.connect()
    db.exec('seen := list; app := Object clone do(expose("start", "write")\n'
            '  start := method(schedule("s", "@hourly", "UTC", work))\n'
            '  work := method(seen append(System caller name); yield; Exception raise("no")))')
    db.call("user", "add", "root", {"role": "admin", "password": "a long secret"})
    db.call("auth", "root", "a long secret")
    db.call("user", "add", "ada", {"role": "write", "password": "a long secret"})
    ada = server.connect()
    ada.call("auth", "ada", "a long secret")
    ada.call("send", "app", "start", [])
    timer = listed(ada)[0]["timer"]
    assert ada.fails("set", timer, "nextRunAt", 0).code == "denied"
    assert ada.fails("send", [timer, "scheduleCall"], "atPut", [1, "exit"]).code == "denied"
    assert ada.fails("send", None, "unschedule", ["s"]).code == "denied"
    assert ada.fails("advance", 1).code == "denied"
    db.call("advance", 3 * HOUR)
    assert db.eval("seen") == ["ada"] * 3
    db.call("user", "remove", "ada")
    assert "No problems" in server.slotdb("--user", "root", "check", env={"SLOTDB_PASSWORD": "a long secret"}).stdout
    db.call("advance", HOUR)
    [row] = listed(db)
    assert (row["user"], row["next"], db.eval("seen size")) == ("ada", None, 3) and "been removed" in row["error"]
    db.call("user", "add", "ada", {"role": "write", "password": "a long secret"})
    db.call("task", timer, "retry")
    db.call("advance", 0)
    assert db.eval("seen size") == 4


def test_the_tasks_that_a_run_starts_know_its_time(db):
    db.exec('fan := method(list("a") spawnEach(x, note(x)) await; spawn(note("b")))\n'
            'schedule("s", "@daily", "UTC", fan)')
    db.call("advance", 24 * HOUR)
    assert db.eval("runs") == ["10 00:00a", "10 00:00b"]


def test_pages_and_mistakes(db):
    db.exec('3 repeat(i, schedule("s" .. i, "@daily", "UTC", note("")))')
    first = db.call("schedules", {"limit": 2})
    second = db.call("schedules", {"after": first["next"]})
    assert ([row["name"] for row in first["rows"] + second["rows"]], second["next"]) == (["s0", "s1", "s2"], None)
    for arguments, cause in [
            ('"s0", "@daily", "Europe/Pariss", note', "no time zone"), ('"s0", "0 9 * *", "UTC", note', "five fields"),
            ('"", "@daily", "UTC", note', "name"), ('"s0", "@daily", "UTC"', "call"),
            ('"s0", "@daily", "UTC", 3', "call"),
            ('"s0", "@daily", "UTC", nosuch', "does not respond"), ('"s0", "@daily", list', "a zone's name"),
            ('"s0", "@reboot", "UTC", note', "shorthands"),
            ('"s0", "@daily", "UTC", note, missed := "some"', "written out"),
            ('"s0", "@daily", "UTC", note, mised := "all"', "written out")]:
        assert cause in db.fails("exec", f"schedule({arguments})").message
    assert listed(db)[0] == first["rows"][0]


def test_wait_until_keeps_its_own_copy_of_the_date(server, db):
    db.exec('due := Date now inZone("Asia/Kathmandu") nextCron("0 9 1 * *"); woke := nil\n'
            "nap := method(waitUntil(due); Lobby woke = Date now); spawn(nap); nil")
    db.call("advance", at("2080-04-01T08:59:59+05:45"))
    db = server.restart(kill=True)
    assert db.eval("due setYear(2090); woke") is None
    db.call("advance", HOUR)
    assert db.eval("woke") == at("2080-04-01T09:00+05:45")


def test_wait_until_on_the_real_clock_is_never_early(make_server):
    db = make_server().connect()
    assert db.eval("due := Date now + Duration clone fromNumber(0.05); waitUntil(due); Date now >= due")
    db.exec(JOBS + 'schedule("s", "* * * * *", "UTC", note("")); Scheduler scheduleTable at("s") nextRunAt = 60')
    wait_until(lambda: db.eval("runs size") > 0)


def test_lint_knows_zones_and_cron_texts(tmp_path):
    (tmp_path / "a.io").write_text('bill := method(Date now inZone("europe/rome") nextCron("0 9 32 * *"))\n'
                                   'schedule("a", "@daily", "UTC", bill, missed := "all")\n'
                                   'schedule("b", "0 9 * *", "Mars/Olympus", bil)\n')
    rows = json.loads(slotdb("lint", "--files-only", "--json", tmp_path / "a.io", check=False).stdout)["rows"]
    assert sorted((row["line"], row["rule"]) for row in rows) == [
        (1, "cron"), (1, "unknown-zone"), (3, "cron"), (3, "undefined-name"), (3, "unknown-zone")]
