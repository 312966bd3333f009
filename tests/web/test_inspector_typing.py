"""What is typed into the inspector means what it appears to, or gets a message."""
import subprocess
from pathlib import Path

from selenium.webdriver.common.keys import Keys

HERE = Path(__file__).resolve().parent


def test_typed_text_without_a_browser(tmp_path):
    bundle = tmp_path / "typed.test.cjs"
    subprocess.run(["esbuild", HERE / "typed.test.ts", "--bundle", "--platform=node",
                    "--target=node18", "--log-level=warning", f"--outfile={bundle}"], check=True)
    subprocess.run(["node", bundle], check=True)


def test_doubts_are_confirmed_and_a_search_takes_any_column(page, stage):
    stage.exec('''Class define("Patron", slot("name"); slot("tags") initValue(list); slot("notes"); slot("zip"))
        Patron make(name := "McDonald", zip := "01067"); patron := Patron make(name := "Müller")''')
    page.go("objects/Patron")
    page.press("New row")
    page.shows("New List", within="dialog .field:nth-child(2) option:checked")
    page.fill("notes", "1.10", Keys.ENTER)
    page.shows("would be the Float 1.1", within="dialog .field:nth-child(3) .problem")
    page.check_accessibility()
    page.click("//dialog//input[@type='checkbox']")
    page.press("Add")
    page.dialog_closes()
    assert stage.eval("Patron find(notes := 1.1) tags") == []
    page.go("tables/Patron?search=mcdonald")
    page.shows("McDonald")
    page.go("tables/Patron?search=muller")
    page.shows("Müller")
    page.lacks("McDonald")

    page.go("objects/patron")
    page.press("Edit zip")
    page.keys("10115")
    page.shows("Integer", within="dialog option:checked")
    page.keys(Keys.ENTER)
    page.shows("Other rows have the kind Text here", within="dialog .problem")
    page.keys(Keys.ESCAPE)
    page.press("Edit name")
    page.keys("Miller ", Keys.ENTER)
    page.shows("ends with a space", within="dialog .problem")
    assert stage.call("get", "patron", "name") == "Müller"
    page.keys(Keys.TAB, Keys.TAB, " ", Keys.ENTER)
    page.dialog_closes()
    assert stage.call("get", "patron", "name") == "Miller "


def test_a_writer_may_replace_plain_data(page_as, stage):
    stage.exec("hooks := Object clone do(all := list(Object clone do(run := method(1))); plain := list(1)); nil")
    page = page_as("write")
    page.go("objects/hooks")
    page.press("Edit plain")
    page.choose("Kind of plain", "nil")
    assert stage.call("get", "hooks", "plain") == [1]
    page.press("Save")
    page.dialog_closes()
    assert stage.call("get", "hooks", "plain") is None and not page.offers("Edit all")
