"""The inspector's history and deploys."""
from selenium.webdriver.common.keys import Keys

from harness import ref_id
from past import commit_of


def test_a_mistake_is_found_seen_as_it_was_and_reverted(page_as, stage):
    stage.exec('Class define("Ware", slot("name"); slot("price"); slot("tags") initValue(list))\n'
               'teaWare := Ware make(name := "tea", price := 4); Ware make(name := "jam", price := 6); nil')
    bad = commit_of(stage, "method(Ware instances foreach(each, each price = 0)) call")
    stage.eval("teaWare price = 5")
    page = page_as("read")
    page.go(f"history?object={ref_id(stage.call('get', None, 'teaWare'))}")
    page.shows("by admin", "price 0 → 5", "price 4 → 0")
    assert not page.offers(f"Revert commit {bad}")
    stage.eval('teaWare tags append("green")')
    page.press("Changes of tags")
    page.shows('"green"')
    page.fill("Since", "yesterday", Keys.ENTER)
    page.shows("Write a commit's number")

    page = page_as("admin")
    page.go("tables/Ware")
    page.press("Changes")
    page.shows("exec change.io", "price 6 → 0")
    page.check_accessibility()
    page.press(f"Before commit {bad}")
    page.shows('"tea" 4', '"jam" 6')
    page.shows(f"commit {bad - 1}", within=".banner")
    assert not page.offers("New row")
    page.go(f"history/commit/{bad}")
    page.press(f"Revert commit {bad}")
    page.shows("1 conflict", "the commit left 0 and it is now 5", "price 0 → 6", within="dialog")
    assert page.control("Revert", "button").get_attribute("aria-disabled") == "true"
    assert stage.eval("Ware instances map(price)") == [5, 0]
    page.click("//dialog//input[@type='checkbox']")
    page.press("Revert")
    page.dialog_closes()
    assert stage.eval("Ware instances map(price)") == [5, 6]
    page.go("history")
    page.shows(f"revert {bad}")
    stage.call("set", "teaWare", "price", 77)
    page.shows("price 5 → 77")


def test_a_deploy_is_reviewed_refused_and_then_run(page, stage, tmp_path):
    stage.exec('Class define("Due", slot("payer"); slot("cents")\n  euros := method(\n    cents / 10\n  ))\n'
               'unpaidDue := Due make(cents := 70); nil')
    source = ('Class define("Due", slot("payer") required; slot("cents"); index("payer")\n'
              '  euros := method(\n    cents / 100\n  ))')
    page.go("deploys")
    page.paste("The file to deploy", "1 +\nnothing(")
    page.press("Dry run")
    page.shows("syntax", "At line 2", within="#verdict")
    (tmp_path / "due.io").write_text("\ufeff" + source, newline="\r\n")
    page.type("input[type=file]", str(tmp_path / "due.io"))
    page.shows("due.io would be refused", "The update fails for 1 row",
               f"@{ref_id(stage.call('get', None, 'unpaidDue'))}")
    page.shows('slot("payer") required', "index payer", "cents / 100", within=".difference ins")
    page.shows("cents / 10", within=".difference del")
    page.check_accessibility()
    assert page.control("Deploy", "button").get_attribute("aria-disabled") == "true"
    stage.eval('unpaidDue payer = "Ada"')
    page.press("Dry run")
    page.shows("due.io can be deployed")
    assert stage.eval("unpaidDue euros") == 7
    page.press("Deploy")
    page.shows("due.io is deployed", "exec due.io")
    assert stage.eval("unpaidDue euros") == 0.7
