"""Finding one's way in the inspector: objects, large collections, the past, the console, and a lost connection."""
from selenium.webdriver.common.keys import Keys

from inspector import MARKUP, Inspector, inspector

# The key of the first row that can be seen, after scrolling by so many pixels.
SCROLL = """
const entries = document.querySelector(".entries");
entries.scrollTop += arguments[0];
const { left, top } = entries.getBoundingClientRect();
return document.elementFromPoint(left + 20, top + 10).closest("tr")?.cells[0].textContent;
"""


def test_browsing(page, stage):
    stage.exec("Account := Object clone do(deposit := method(n, balance = balance + n))\n"
               "ada := Account clone do(balance := 1; friend := Object clone)")
    stage.call("set", ["ada", "friend"], "name", MARKUP)
    page.go("objects")
    page.click("//tr[th[normalize-space()='ada']]//a")
    page.shows("balance 1", "Inherited from Account", "balance = balance + n")
    assert "<img src=x" in page.run('return document.querySelector(".graph").textContent')
    page.run('getSelection().selectAllChildren(document.querySelector(".source"))')
    stage.call("send", "ada", "deposit", [2])
    page.shows("balance 3")
    assert page.run("return String(getSelection())").strip() == "method(n, balance = balance + n)"
    page.click("//*[contains(@class, 'node neighbour')]")
    page.shows("Lobby ada friend", within=".trail")
    page.press("Find a path from a root")
    page.shows("ada Account", within=".why")
    page.go("objects/nowhere")
    page.shows("not_found", "nowhere")
    stage.exec("nowhere := 17")
    page.shows("Value 17")


def test_a_large_map_scrolls_in_a_window_of_rows(page, stage):
    stage.exec('wide := Map clone; for(n, 1000, 2999, wide atPut("k" .. n, n))')
    page.go("objects/wide")
    page.shows("2,000", '"k1000" 1000')
    page.until(lambda _: page.run(SCROLL, 3000) > '"k1130"')
    assert page.run('return document.querySelectorAll(".entries tr").length') == 120
    page.until(lambda _: page.run(SCROLL, -3000) == '"k1000"')
    page.fill("Go to key", "k2500", Keys.ENTER)
    page.shows('"k2499"')
    assert page.run(SCROLL, 0) == '"k2500"'
    stage.exec('wide removeAt("k2498"); wide removeAt("k2499")')
    page.lacks('"k2499"')
    assert page.run(SCROLL, 0) == '"k2500"'
    page.press("Go to the end")
    page.shows('"k2999" 2999')


def test_the_past_is_marked_and_cannot_be_changed(page, stage):
    stage.exec('dated := Object clone do(state := "early")')
    then = stage.call("stats")["commit"]
    stage.exec('dated state = "late"')
    page.go("objects/dated")
    page.press("See the past")
    page.keys(str(then + 1000), Keys.ENTER)
    page.shows("gap", within="dialog")
    page.fill("A commit, a time in UTC, or an age", f" #{then}", Keys.ENTER)
    page.shows(f"the past: commit {then}", within=".banner")
    page.shows('"early"')
    assert not page.offers("Edit state") and not page.offers("Add slot")
    page.press("Workflows")
    page.shows("only the present")
    page.press("Objects")
    page.shows("dated")
    page.shows(f"the past: commit {then}", within=".banner")
    page.go("objects/dated?asOf=soon")
    page.shows("Write a commit's number")
    page.go("objects/dated?asOf=0s")
    page.shows('"late"')
    assert page.run("return location.hash").endswith("Z") and not page.offers("Edit state")
    page.press("Back to the present")
    page.control("Edit state", "button")


def test_the_console(page, stage):
    stage.exec("purse := Object clone do(coins := 1; deposit := method(n, coins = coins + n))")
    page.press("Console")
    page.fill("Io source", "purse dep", Keys.TAB)
    page.shows("deposit", within=".cm-tooltip-autocomplete")
    page.keys(Keys.TAB, "(", Keys.ENTER, "5) println / 2.0", Keys.ENTER)
    page.shows("6 3.0", within=".transcript")
    page.paste("Io source", "purse withdraw")
    page.keys(Keys.ENTER)
    page.shows("does not respond to 'withdraw'")
    assert "purse withdraw\n      ^" in page.text(".transcript")
    page.keys(Keys.UP)
    page.shows("purse withdraw", within=".cm-content")
    page.paste("Io source", '"begun" println; wait(3600)')
    page.press("Run")
    page.shows("begun Stop", within=".transcript")
    page.press("Stop")
    page.shows("cancel", within=".exchange:last-child")
    page.check_accessibility()


def test_a_lost_connection_is_said_and_survived(browser, make_server, tmp_path):
    server = make_server(listen=f"unix:{tmp_path}/s")
    server.connect().exec("kept := 1")
    with inspector("--connect", server.address) as url:
        browser.get(url)
        page = Inspector(browser)
        page.press("Edit kept")
        page.keys("2")
        server.kill()
        page.shows("The connection is lost", within=".banners")
        server.start().connect().exec("fresh := 7")
        page.shows("fresh 7")
        page.lacks("lost", within=".banners")
        page.keys(Keys.ENTER)
        page.shows("kept 2")
        commit = server.connect().call("stats")["commit"]
    with inspector("--connect", server.address, "--as-of", str(commit - 1)) as url:
        browser.get(url)
        page.shows("Set by --as-of", within=".banners")
        page.shows("kept 1")
