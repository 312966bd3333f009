"""The inspector's tasks, queues and schedules, and its monitor."""
from selenium.webdriver.common.keys import Keys

from harness import wait_until
from inspector import MARKUP

PARCELS = """Class define("Parcel", slot("number"); slot("paid")
    dispatch := method(courier,
        patience := 86400
        paid await(patience)
        if(hasCourier not, Exception raise("no " .. courier))
    ))
hasCourier := false
for(i, 1, 4, Parcel make(number := 8800 + i, paid := Promise clone) spawn(dispatch("van" .. i)))
nil"""


def test_tasks_are_found_read_retried_and_cancelled(page_as, stage):
    def states():
        return [row["state"] for row in stage.call("tasks", {"method": "dispatch"})["rows"]]

    stage.call("exec", PARCELS, "parcels.io")
    wait_until(lambda: states() == ["waiting"] * 4)
    page = page_as("read")
    page.go("workflows?method=dispatch")
    page.shows("waiting dispatch Waits for")
    assert "van" not in page.text() and not page.offers("Cancel all that match")
    page = page_as("admin")
    page.go("workflows")
    page.fill("Search", "8802", Keys.ENTER)
    page.lacks("van1")
    page.shows('dispatch("van2")')
    page.check_accessibility()
    page.click("//tbody//th/a")
    page.shows("parcels.io:4", "if(hasCourier not,", "patience 86400")
    stage.eval("Parcel where(number < 8804) foreach(each, each paid resolve(true))")
    page.shows("Why it failed", "no van2")
    page.check_accessibility()
    task = page.run("return location.hash.slice(2)")
    page.go("workflows?method=dispatch")
    page.press("Retry all that match")
    page.press("Retry 3 tasks")
    page.shows("Retried 3 tasks. 3 have failed again.", within=".toast")
    page.go("history?label=task+Parcel")
    page.shows('"no van2"', '→ "failed"')
    assert not any(internal in page.text() for internal in ("dueAt", "frames", "stack", "Scheduler"))
    page.go(task)
    stage.eval("Lobby hasCourier = true")
    page.click("//button[.='Retry']")
    page.press("Retry the task")
    page.shows("State done")
    page.go("workflows?method=dispatch")
    page.press("Retry all that match")
    page.press("Retry 2 tasks")
    page.lacks("van1", "van3")
    page.shows('dispatch("van4")')
    page.fill("Argument", "van4")  # with no Enter
    page.press("Cancel all that match")
    page.press("Cancel 1 task")
    page.shows("No unfinished task matches")
    assert states() == []


def test_dead_letters_and_schedules_have_their_actions(page, stage):
    name = f'a") {MARKUP}'
    stage.exec("letterBox := Queue clone setMaxAttempts(1); ringUp := method(nil); nil")
    stage.eval('for(i, 1, 3, letterBox put("to " .. i); letterBox fail(letterBox take(30) at("receipt"), why))\n'
               'schedule(name, "0 9 1 * *", "Europe/Paris", ringUp); nil', name=name, why=MARKUP)
    page.go("workflows/queues")
    page.shows("letterBox 0 3 dead letters")
    page.press("letterBox")
    page.shows(f'"to 2" free {MARKUP}')
    page.check_accessibility()
    for button, confirmation in [("Put back letter 3", "Put back the letter"),
                                 ("Discard letter 1", "Discard the letter")]:
        page.press(button)
        page.shows(f'It holds "to {button[-1]}"', within="dialog")
        page.press(confirmation)
        page.dialog_closes()
    page.press("Put all back")
    page.shows("Put back 1 letter", within="dialog")
    stage.eval('letterBox fail(letterBox take(30) at("receipt"), "again")')
    page.press("Put back 1 letter")
    page.dialog_closes()
    assert stage.eval('list(letterBox, letterBox deadLetters) map(peek(9) map(at("value")))') == [["to 2"], ["to 3"]]
    stage.eval('letterBox take(600); letterBox put("later", 86400)')
    page.shows('"to 2" leased until', '"later" delayed until')
    assert page.offers("Discard item 4") and not page.offers("Discard item 2")
    page.go("workflows/schedules")
    page.shows(name, "0 9 1 * * Europe/Paris", ":00:00 UTC")
    page.press(f"End the schedule {name}")
    page.press("End the schedule")
    page.lacks("ringUp")
    assert stage.call("schedules")["rows"] == []


def test_the_monitor_shows_rates_readers_and_history(page):
    page.go("monitor")
    page.shows("Readers Busy", "Reaches back", "Slowest recent requests")
    page.lacks("requests –")
    page.press("Count the objects")
    page.shows("Bytes on disk")
    page.check_accessibility()
