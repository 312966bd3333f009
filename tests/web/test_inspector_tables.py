"""The inspector's tables."""
import json
from urllib.parse import quote

import pytest
from selenium.webdriver.common.keys import Keys

from harness import ref_id, wait_until
from inspector import MARKUP

SHOP = """
Class define("Buyer", slot("name"); slot("sales") inverse("Sale", "buyer"); textIndex("name"))
Class define("Sale", slot("n"); slot("buyer") references("Buyer"); slot("code"); slot("at"); slot("tags")
    slot("price") ofType(Decimal); index("n"))
method(
    ada := Buyer make(name := "Ada Lovelace"); bob := Buyer make(name := "Bob")
    day := method(text, Date fromIso8601(text))
    Sale make(n := 1, buyer := ada, code := "007", at := day("2025-01-31T23:59:59Z"), price := "19.90" asDecimal)
    Sale make(n := 2, buyer := ada, code := " =1+1", at := day("2025-02-01T00:00:00Z"), tags := list("a", 7))
    Sale make(n := 3.0, buyer := bob, code := "nil", price := "0.10" asDecimal)
    Sale make(n := 9007199254740993, code := "Say \\"hi\\", Bob", at := nil)
) call
nil"""


@pytest.fixture(scope="module", autouse=True)
def shop(stage):
    stage.exec(SHOP)


def where(*filters):
    return "&".join("where=" + quote(json.dumps([path.split("."), *rest])) for path, *rest in filters)


def column(page, number=3):
    return page.text(f".grid[aria-busy=false] tbody tr > :nth-child({number})").split()


def has_rows(page, *expected):
    page.until(lambda _: page.run("return !!document.querySelector('.grid[aria-busy=false]')")
               and column(page) == [str(each) for each in expected], f"no rows {expected}")


def exported(page, directory, name, button="Export"):
    """The lines of the file."""
    page.browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(directory)})
    page.press(button)
    page.click(f"(//dialog//input)[{1 if name.endswith('csv') else 2}]")
    page.press("Export")
    wait_until((directory / name).exists)
    page.dialog_closes()
    return (directory / name).read_bytes().decode("utf-8-sig").splitlines()


def test_a_filter_means_what_it_appears_to(page):
    large = 9007199254740993
    for test, rows in [(("code", "text", "is", " 007 "), [1]),
                       (("at", "date", "is", "2025-01-31"), [1]),
                       (("at", "date", ">", "2025-01"), [2]),
                       (("price", "decimal", "is", "19.9"), [1]),
                       (("n", "number", "is one of", f"3, {large}"), [3.0, large]),
                       (("tags", "list", "contains", "7"), [2]),
                       (("buyer.name", "text", "is nil", ""), [large]),
                       (("code", "text", "is", '"nil"'), [3.0])]:
        page.go(f"tables/Sale?{where(test)}")
        has_rows(page, *rows)
    page.go("tables/Sale")
    page.press("Filter")
    for name, kind, typed, advice in [("n", "number", "1,200", "no commas"), ("code", "text", "nil", "choose “is nil”"),
                                      ("at", "date", "31/01/2025", "Write a date as")]:
        page.choose("Column", name)
        page.until(lambda _: page.control("Read as").get_attribute("value") == kind)
        page.fill("Value", typed, Keys.ENTER)
        page.shows(advice, within="dialog")
    page.check_accessibility()
    page.choose("Column", "buyer › name")
    page.until(lambda _: page.control("Read as").get_attribute("value") == "text")
    page.fill("Value", "bob", Keys.ENTER)
    page.shows("No row has buyer › name is bob", "Some have buyer › name is, in any case, bob")
    page.click("//p[starts-with(., 'Some have')]/a")
    has_rows(page, 3.0)
    page.go("tables/Sale?where=broken")
    page.shows("a filter that cannot be read")


def test_search_orders_totals_links_and_the_plan(page):
    page.go("tables/Buyer")
    page.fill("Search Buyer", "lovel*", Keys.ENTER)
    page.lacks("Bob")
    page.press("2 rows")
    has_rows(page, 1, 2)
    page.go("tables/Sale?search=say+bob")
    has_rows(page, 9007199254740993)
    page.go("tables/Sale?search=lovelace+2")
    has_rows(page, 2)
    page.go("tables/Sale?totals=price&by=buyer&explain=&" + where(("n", "number", "<", "5")))
    page.press("Order")
    page.choose("First by", "buyer")
    page.choose("Then by", "n")
    page.click("(//dialog//input[@type='checkbox'])[2]")
    page.press("Apply")
    has_rows(page, 2, 1, 3.0)
    page.shows("It reads the index", "It sorts the matches")
    page.shows("Ada Lovelace", "19.90", "0.10", within=".totals")
    page.shows("3 of 4 rows", within=".heading")
    page.check_accessibility()
    page.choose("by", "at")
    page.choose("per", "month")
    page.shows("2025-01 1 19.90", "2025-02 1", "nil 1 0.10", "All 3 groups 3 20.00", within=".totals")


def test_an_export_is_exact_and_safe_in_a_spreadsheet(page, tmp_path):
    page.go("tables/Sale?order=-n&hide=buyer")
    files = {extension: exported(page, tmp_path, f"Sale.{extension}") for extension in ("csv", "jsonl")}
    assert [line.split(",", 1)[1] for line in files["csv"]] == [
        '"n","code","at","tags","price"', '9007199254740993,"Say ""hi"", Bob",,,', '3.0,"nil",,,0.10',
        '2,"\' =1+1",2025-02-01T00:00:00Z,"[""a"", 7]",', '1,"007",2025-01-31T23:59:59Z,,19.90']
    assert [line.split(", ", 1)[1] for line in files["jsonl"][:2]] == [
        '"n": 9007199254740993, "code": "Say \\"hi\\", Bob", "at": null}',
        '"n": 3.0, "code": "nil", "price": {"@decimal": "0.10"}}']


def test_rows_are_edited_and_deleted_by_keyboard_while_others_write(page, stage):
    stage.exec('Class define("Chore", slot("rank"); slot("text")); for(i, 1, 3, Chore make(rank := i, text := "a"))')
    page.go("tables/Chore?order=rank&" + where(("rank", "number", "<", "10")))
    has_rows(page, 1, 2, 3)
    page.control("Select the rows that are loaded").send_keys(Keys.DOWN, Keys.END)
    assert page.focused() == "Edit text"
    stage.eval("Chore find(rank := 1) rank = 4")
    has_rows(page, 2, 3, 4)
    page.keys(Keys.ENTER)
    page.paste("text", MARKUP)
    stage.eval("Chore find(rank := 4) rank = 40")
    page.shows("4", within=".grid .gone")
    page.keys(Keys.ENTER)
    page.dialog_closes()
    assert stage.eval("Chore find(rank := 40) text") == MARKUP
    page.keys(Keys.UP, Keys.HOME, " ", Keys.TAB, Keys.ENTER)
    page.until(lambda _: page.control("Delete", "button").get_attribute("aria-disabled") == "false")
    page.press("Delete")
    has_rows(page, 2)
    page.go("tables/Chore")
    page.shows(MARKUP)
    assert page.run("return document.querySelector('main img')") is None


def test_a_redefinition_brings_its_column_and_shows_its_failures(page_as, stage):
    stage.exec('Class define("Fee", slot("cents")); oddFee := Fee make(cents := "12"); Fee make(cents := 5); nil')
    page = page_as("admin")
    page.go("tables/Fee")
    has_rows(page, '"12"', 5)
    stage.call("exec", 'Class define("Fee", slot("cents") ofType(Number); slot("vat") initValue(21))', "fee.io",
               {"force": True})
    odd = ref_id(stage.call("get", None, "oddFee"))
    page.shows("1 row of Fee could not be updated to version 2", f"@{odd}", within=".notice")
    page.shows("vat", "cannot be updated", "5 21", within=".grid")
    page.check_accessibility()
    page = page_as("read")
    page.go("tables/Fee")
    page.shows("could not be updated", "5 21")
    assert not any(page.offers(name) for name in ("New row", "Edit cents")) and not page.text(".tick")
    stage.eval("oddFee cents = 12")
    page.shows("12 21")
    page.lacks("could not be updated")


def test_a_long_table_holds_only_a_window_of_rows(page, stage):
    stage.exec('Class define("Tick", slot("n")); for(i, 1, 5000, Tick make(n := i)); nil')
    page.go("tables/Tick")
    page.shows("Rows 1–120 of 5,000")
    page.run("document.querySelector('.grid').scrollTop = 1e6")
    page.shows("Rows 41–160 of 5,000")
    assert column(page) == [str(n) for n in range(41, 161)]
    in_sight = "const { x, bottom } = document.querySelector('.grid').getBoundingClientRect();" \
               "return document.elementFromPoint(x + 20, bottom - 20).closest('tr').cells[2].innerText.trim()"
    assert page.run(in_sight) == "120"
    page.fill("Go to row", "4990", Keys.ENTER)
    has_rows(page, *range(4990, 5001))
    page.control("Select the rows that are loaded").send_keys(Keys.UP)
    page.shows("Rows 4,950–5,000 of 5,000")
    stage.eval("Tick where(n <= 300) foreach(delete)")
    page.shows("Rows 4,650–4,700 of 4,700")
    assert column(page)[0] == "4950" and page.run("return location.hash").endswith("row=4650")
    page.go("tables/Tick?row=6000&totals=n&by=n")
    page.shows("The rows end before this one")
    page.press("Order the groups by sum")
    page.press("Next groups")
    page.shows("Groups 201–400 of 4,700")
    assert page.text(".totals tbody th").split() == [str(n) for n in range(4800, 4600, -1)]


def test_references_go_by_their_names_and_subclasses_have_their_columns(page_as, stage, tmp_path):
    stage.exec('''Class define("Vet", slot("name")); Class define("Visit", slot("n"); slot("vet") references("Vet"))
        Class define("Surgery", Visit, slot("hours"))
        list("Zoe", "Ada", nil) foreach(i, name, Visit make(n := i, vet := if(name, Vet make(name := name), nil)))
        surgery := Surgery make(n := 3, vet := Vet make(name := "=Max"), hours := 2)''')
    vet = ref_id(stage.call("get", "surgery", "vet"))
    page = page_as("read")
    page.go("tables/Visit?totals=n&by=vet")
    page.press("vet", within=".grid")
    page.until(lambda _: column(page) == ["3", "1", "0", "2"])
    assert column(page, 2) == ["Surgery", "Visit", "Visit", "Visit"] and column(page, 5) == ["2"]
    assert [line.split(",", 1)[1] for line in exported(page, tmp_path, "Visit.csv")[:2]] == [
        '"class","n","vet","vet (name)","hours"', f'"Surgery",3,{vet},"\'=Max",2']
    totals = [json.loads(line) for line in exported(page, tmp_path, "Visit totals.jsonl", "Export the totals")]
    assert [(line.get("vet (name)"), line["sum of n"]) for line in totals] == [
        ("=Max", 3), ("Ada", 1), ("Zoe", 0), (None, 2)]
    page.go("tables/Visit?order=vet&byId=")
    page.until(lambda _: column(page) == ["0", "1", "3", "2"])
    page = page_as("admin")
    page.go("tables/Visit")
    page.control("Edit hours", "button").send_keys(Keys.LEFT, Keys.F2)
    page.shows("vet", within="dialog h2")
