"""Finding tasks, steering all that match, and what `stats` says of them."""
import json

import pytest

from harness import wait_until

SHOP = """
broken := true; gate := Promise clone; other := Promise clone; cleaned := 0
Shop := Object clone do(
    remind := method(who, days, wait(days * 86400))
    charge := method(who, yield; if(broken, Exception raise("no bank")); gate await)
    race := method(Promise any(list(gate, other)) await)
    hold := method(ensure(other await, wait(3600); Lobby cleaned = cleaned + 1))
)
north := Shop clone; south := Shop clone
north spawn(remind("ada", 3)); south spawn(remind("bob", 3)); south spawn(remind(north, 7))
north spawn(charge("ada")); south spawn(charge("x" repeated(5000))); north spawn(race)
Scheduler waitForCorosToComplete"""


def found(db, **options):
    rows, after = [], None
    while True:
        page = db.call("tasks", {**options, "after": after})
        rows += page["rows"]
        if (after := page["next"]) is None:
            return rows


def methods(db, **options):
    return [row["method"] for row in found(db, **options)]


def counts(db):
    stats = db.call("stats")
    return stats["tasks_unfinished"], stats["tasks_failed"]


def test_tasks_are_found_by_their_calls_and_what_they_wait_for(server):
    server.connect().exec(SHOP)
    server.kill()
    server.start()
    db = server.connect()
    north, south, gate = db.eval("list(north, south, gate)")
    assert methods(db, receiver=north) == ["remind", "charge", "race"]
    assert methods(db, argument="ada") == ["remind", "charge"]
    assert methods(db, argument=3.0, receiver=south) == ["remind"]
    assert methods(db, argument="3") == methods(db, method="remin") == []
    assert methods(db, waitsFor=gate) == ["race"]
    [row] = found(db, argument=north)
    assert (row["receiver"], row["arguments"]) == (south, [north, 7])
    assert [row["arguments"] for row in found(db, state="failed", method="charge")] == [["ada"], ["(5000 bytes)"]]

    db.start("send", "south", "remind", ["cy", 1])
    [row] = found(db, argument="cy", receiver=south, method="remind")
    assert db.call("task", row["ref"], "show")["arguments"] == ["cy", 1]


def test_only_an_admin_sees_a_tasks_arguments(server, db):
    db.exec(SHOP)
    db.call("user", "add", "root", {"password": "a long password", "role": "admin"})
    db.call("auth", "root", "a long password")
    db.call("user", "add", "ann", {"password": "a long password", "role": "write"})
    db.call("auth", "ann", "a long password")
    rows = found(db, method="remind")
    assert len(rows) == 3 and not {"receiver", "arguments"} & set(rows[0])
    assert db.fails("tasks", {"argument": "ada"}).code == "denied"
    assert db.fails("task", {"all": True}, "cancel").code == "denied"


def test_the_command_retries_and_cancels_all_that_match(server, db):
    db.exec(SHOP)
    assert counts(db) == (6, 2)
    listing = server.slotdb("tasks", "--receiver", "south", "--argument", "bob").stdout.splitlines()
    assert "arguments" in listing[0] and "bob" in listing[-1] and "remind" in listing[-1]
    assert "read as a number" in server.slotdb("tasks", "--argument", "4").stderr
    db.exec("broken = false")
    assert server.slotdb("tasks", "retry", "--method", "charge").stdout == "retried 2 tasks\n"
    wait_until(lambda: len(found(db, state="waiting")) == 6)
    assert counts(db) == (6, 0)
    assert json.loads(server.slotdb("--json", "tasks", "cancel", "--waits-for", "gate").stdout)["count"] == 3
    wait_until(lambda: methods(db) == ["remind"] * 3)
    assert "--all" in server.slotdb("tasks", "cancel", check=False).stderr
    assert server.slotdb("tasks", "cancel", "--receiver", "nobody", check=False).returncode == 1
    assert counts(db) == (3, 0)


def test_cancelling_again_cuts_no_cleanup_short_unless_forced(server, db):
    db.exec(SHOP + "; 1200 repeat(north spawn(hold)); Scheduler waitForCorosToComplete")
    assert server.slotdb("tasks", "cancel", "--method", "hold").stdout == "cancelled 1,200 tasks\n"
    db.exec("Scheduler waitForCorosToComplete")
    again = server.slotdb("tasks", "cancel", "--method", "hold")
    assert again.stdout == "cancelled 0 tasks\n" and "skipped 1,200" in again.stderr
    server.slotdb("tasks", "cancel", "--method", "hold", "--force")
    assert (counts(db), db.eval("cleaned")) == ((6, 2), 0)


def test_later_pages_leave_out_the_tasks_that_cleanups_start(db):
    db.exec("again := method(ensure(wait(3600), Lobby spawn(again))); 3 repeat(spawn(again)); yield")
    options, count = {"method": "again", "limit": 1}, 0
    while options.get("after", 0) is not None:
        page = db.call("task", options, "cancel")
        db.exec("Scheduler waitForCorosToComplete")
        options, count = {**options, "after": page["next"], "until": page["until"]}, count + page["count"]
        assert count <= 3
    assert (count, counts(db)) == (3, (3, 0))


@pytest.mark.parametrize("call, cause", [
    (("task", {}, "cancel"), "give a filter"),
    (("task", {"method": "remind", "receiver": None}, "cancel"), "cannot be nil"),
    (("task", {"metod": "remind"}, "cancel"), "metod"),
    (("task", {"all": True}, "show"), "retry or cancel"),
    (("tasks", {"waitsFor": "gate"}), "must be a reference"),
    (("tasks", {"force": True}), "force"),
])
def test_a_doubtful_filter_is_refused(shared_db, call, cause):
    error = shared_db.fails(*call)
    assert error.code == "bad_request" and cause in error.message


def test_failed_tasks_that_are_not_listed_yet_are_found_and_counted(server, db):
    # As format 1 left them.
    forget = 'Scheduler do(removeSlot("failed"); removeSlot("surveyed")); nil'
    db.exec(f"{SHOP}; {forget}")
    assert (counts(db), methods(db, state="failed")) == ((6, 2), ["charge"] * 2)
    db.exec(f"600 repeat(spawn(missing)); yield; {forget}")
    assert len(found(db, state="failed")) == 602
    wait_until(lambda: counts(db) == (606, 602))
    wait_until(lambda: db.eval("Scheduler ?surveyed"))


def test_stats_show_the_oldest_overdue_timer(db):
    db.exec("t := spawn(wait(3600)); yield")
    assert db.call("stats")["timer_overdue_seconds"] == 0
    db.exec("go := true; spin := method(while(go, 20000 repeat(nil); yield)); 50 repeat(spawn(spin))")
    wait_until(lambda: db.call("stats")["timer_overdue_seconds"] > 0)
    db.exec("go = false; Scheduler waitForCorosToComplete")
    assert db.call("stats")["timer_overdue_seconds"] == 0
