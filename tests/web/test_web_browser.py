"""The inspector in a real browser."""
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from inspector import MARKUP, Page, inspector


def browse_objects(page, db):
    db.exec('Account := Object clone do(deposit := method(n, balance = balance + n)); numbers := list\n'
            '150 repeat(n, numbers append(n * 3)); ada := Account clone do(balance := 9007199254740993)')
    db.call("set", "ada", MARKUP, MARKUP)
    db.call("set", "ada", "name", MARKUP)
    page.open_slot("ada")
    page.shows("9007199254740993", f'"{MARKUP}"')
    page.shows("Account", "<img src=x", within="svg.graph")
    db.call("send", "ada", "deposit", [2])
    page.shows("9007199254740995")
    assert not page.browser.find_elements(By.CSS_SELECTOR, "main img, main b") and page.browser.title == "SlotDB"

    page.follow("Find a path from a root")
    page.shows("ada Account", within="aside")
    page.click("//*[contains(@class, 'node proto')]")
    page.shows("method(n,", "balance = balance + n")
    page.type("#go input", "numbers", Keys.ENTER)
    page.follow("Next page")
    page.shows("149 447")
    page.type("#go input", "nowhere", Keys.ENTER)
    page.shows("not_found", "nowhere")


def use_console(page, db):
    page.follow("Console")
    page.type("textarea", "ada dep", Keys.TAB)
    page.until(lambda browser: browser.find_element(By.TAG_NAME, "textarea").get_property("value")
               == "ada deposit")
    page.type("textarea", "(", Keys.ENTER, "5) println", Keys.ENTER)
    page.shows("9007199254741000", within=".transcript")
    page.type("textarea", "ada withdraw", Keys.ENTER)
    page.shows("does not respond to 'withdraw'", "    ^")
    assert db.call("get", "ada", "balance") == 9007199254741000


def filter_a_class(page, db):
    db.exec('Class define("Part", slot("code"); slot("grams"); uniqueIndex("code"))\n'
            'for(n, 1, 60, Part make(code := n asString, grams := n * 10))')
    page.follow("Classes")
    page.shows("code (unique)")
    page.follow("Part")
    page.follow("Next page")
    page.shows('"60" 600')
    page.type("[aria-label=Slot]", "grams")
    page.type("[aria-label=Operator]", "<")
    page.type("[aria-label=Value]", "30", Keys.ENTER)
    page.shows("grams < 30")
    page.follow("grams")
    page.until(lambda _: page.text("[aria-sort=ascending]"))
    page.follow("grams")
    page.until(lambda _: page.text("[aria-sort=descending]"))
    db.eval('Part make(code := "new", grams := 15)')
    page.until(lambda _: [row.split()[-1] for row in page.text("tbody").splitlines()] == ["20", "15", "10"])


def filter_by_a_decimal(page, db):
    db.exec('Class define("Fare", slot("price") ofType(Decimal)); Fare make(price := "19.90" asDecimal)\n'
            'Fare make(price := 5)')
    page.follow("Classes")
    page.follow("Fare")
    page.shows("19.90")
    page.type("[aria-label=Value]", "19.9", Keys.ENTER)
    page.shows("price == 19.9")
    page.shows("19.90")


def manage_a_task(page, db):
    db.exec('ship := method(parcel, wait(3600); parcel); job := spawn(ship("a lamp"))')
    page.follow("Tasks")
    page.follow("waiting")
    page.click("//tr[td='ship']//a")
    page.shows("Stack", 'parcel "a lamp"')
    page.follow("Cancel task")
    page.browser.switch_to.alert.accept()
    page.shows("cancelled", within=".heading")
    assert db.eval("job state") == "cancelled"


def watch_monitor(page, db):
    page.follow("Monitor")
    page.shows("Throughput", "Latency", "Cache", "Sweeps")
    page.until(lambda browser: browser.find_elements(By.CSS_SELECTOR, ".chart .line"))
    page.follow("Count the objects")
    page.shows("Part 61")
    page.shows(f"commit {db.call('stats')['commit']}", within="#status")


def test_the_inspector(browser, server, db):
    with inspector("--connect", server.address) as url:
        browser.get(url)
        page = Page(browser)
        for visit in browse_objects, use_console, filter_a_class, filter_by_a_decimal, manage_a_task, watch_monitor:
            visit(page, db)
        # A refused request has an HTTP status of its own, which the browser logs.
        assert [entry for entry in browser.get_log("browser") if "/rpc - " not in entry["message"]] == []
        server.kill()
        page.shows("disconnected", within="#status")
