"""Changing slots, entries, rows and methods in the inspector."""
from msgpack import Timestamp
from selenium.webdriver.common.keys import Keys

from harness import ref_id
from inspector import MARKUP


def commit(stage):
    return stage.call("stats")["commit"]


def test_look_alikes_differ_and_saving_them_unchanged_changes_nothing(page, stage):
    stage.exec(r'''alike := Object clone do(
        a := 2; b := 2.0; c := "2.00" asDecimal; d := "2"; e := nil; f := "nil"; g := ""; h := " a\u00a0b\r\n"
        i := 9007199254740993; j := -0.0)''')
    stage.call("set", "alike", "k", b"\0\xff")
    stage.call("set", "alike", "l", Timestamp(1738332005, 123456789))
    stage.call("set", "alike", MARKUP, MARKUP)
    page.go("objects/alike")
    page.shows(r'a 2 b 2.0 c 2.00 dec d "2" e nil f "nil" g "" h " a\u00a0b\r\n" i 9007199254740993 j -0.0',
               "k bytes(00 ff) l 2025-01-31 14:00:05.123456789 UTC", f'{MARKUP} "{MARKUP}"')
    assert page.run('return document.querySelector("main img, main b")') is None
    before = commit(stage)
    for name in "bel":
        page.press(f"Edit {name}")
        page.keys(Keys.ENTER)
        page.dialog_closes()
    assert commit(stage) == before

    edits = {"b": "3", "h": Keys.END + "!", "i": Keys.END + Keys.BACKSPACE + "5",
             "l": Keys.END + Keys.BACKSPACE * 5 + "1+02"}
    for name, typed in edits.items():
        page.press(f"Edit {name}")
        page.keys(typed, Keys.ENTER)
        page.dialog_closes()
    assert [repr(stage.call("get", "alike", name)) for name in "bhil"] == [
        "3.0", repr(" a\xa0b\r\n!"), "9007199254740995", repr(Timestamp(1738332005 - 7200, 123456781))]


def test_an_edit_outlasts_updates_and_overwrites_nothing_unseen(page, stage):
    stage.exec("rivals := Object clone do(n := 1; other := 0)")
    page.go("objects/rivals")
    page.press("Edit n")
    page.keys("5")
    stage.exec("rivals n = 1.0; rivals other = 77; rivals added := 1")
    page.shows("other 77")
    page.keys("0", Keys.ENTER)
    page.shows("Someone else changed this", "It is now 1.0", within="dialog")
    assert page.control("n").get_property("value") == "50"
    stage.exec("rivals n = 9")
    page.press("Overwrite it with mine")
    page.shows("It is now 9", within="dialog")
    assert stage.call("get", "rivals", "n") == 9
    page.press("Overwrite it with mine")
    page.dialog_closes()
    assert stage.call("get", "rivals", "n") == 50
    assert page.focused() == "Edit n"


def test_slots_and_entries_come_and_go_by_keyboard(page, stage):
    stage.exec('keyed := Object clone; keyed byKey := SortedMap clone atPut(5, "number") atPut(true, 1)')
    page.keys("/", "keyed", Keys.ENTER)
    page.shows("byKey")
    while page.focused() != "Add slot":
        page.keys(Keys.TAB)
    page.keys(Keys.ENTER, "byKey", Keys.TAB, "1.5", Keys.ENTER)
    page.shows("There already is such a slot", within="dialog")
    page.paste("Name", 'x"); Lobby injected := 1; ("')
    page.keys(Keys.ENTER)
    page.dialog_closes()
    assert stage.call("get", "keyed", 'x"); Lobby injected := 1; ("') == 1.5

    page.go("objects/keyed/byKey")
    page.press("Add entry")
    page.keys("5", Keys.TAB, "T", Keys.TAB, "007", Keys.ENTER)
    page.shows('true 1 5 "number" "5" "007"')
    page.press("Edit true")
    page.keys("2", Keys.ENTER)
    page.press('Remove "5"')
    page.keys(Keys.TAB, Keys.ENTER)
    page.dialog_closes()
    assert stage.call("get", "keyed", "byKey") == {True: 2, 5: "number"}
    for kind, typed in ("nil", ""), ("List of values", '"eu", 7'):
        page.press("Add entry")
        page.keys(typed)
        page.choose("Kind of Key", kind)
        page.fill("Value", "3", Keys.ENTER)
        page.dialog_closes()
    assert stage.eval('list(nil, list("eu", 7)) map(key, keyed byKey at(key))') == [3, 3]


def test_a_list_is_changed_at_the_item_that_was_seen(page, stage):
    stage.exec('rota := list("-", "-", "-", 0 / 0.0)')
    page.go("objects/rota")
    for button, keys, meanwhile, expected in [
            ("Edit 1", ["x"], 'prepend("-")', "--x-"),
            ("Insert before 1", ["y"], 'do(removeAt(0); atInsert(3, "-"))', "y-x--"),
            ("Remove 3", [Keys.TAB], 'atInsert(3, "-") atPut(5, "z")', "y-x-z")]:
        page.shows("nan")
        page.press(button)
        page.keys(*keys)
        stage.eval(f"rota {meanwhile}")
        page.keys(Keys.ENTER)
        page.dialog_closes()
        assert stage.eval("rota slice(0, -1) join") == expected
        page.shows(" ".join(f'{index} "{item}"' for index, item in enumerate(expected)))
    for meanwhile, refusal in [('do(removeAt(1); atInsert(1, "-"))', "removed this"),
                               ("= rota itemCopy", "another List"),
                               ("swapIndices(1, 3)", "rearranged")]:
        page.shows(f"@{ref_id(stage.call('txn', [['get', None, 'rota']], {'refs': True})[0])}", within=".heading")
        page.press("Edit 1")
        page.keys("w")
        stage.eval(f"Lobby rota {meanwhile}")
        page.keys(Keys.ENTER)
        page.shows(refusal, within="dialog")
        page.keys(Keys.ESCAPE)
    assert stage.eval("rota slice(0, -1) join") == "y-x-z"

    stage.exec('edited := list("a", "b", "c")')
    page.go("objects/edited")
    page.shows('"c"')
    page.press("Add item")
    page.keys(Keys.ENTER)
    page.shows("The field is empty", within="dialog")
    page.choose("Kind of Value", "New object")
    page.press("Add")
    page.shows("3 Object")
    page.press("Remove 0")
    page.press("Remove")
    page.shows('0 "b" 1 "c" 2 Object')


def test_an_instance_is_held_to_its_class_and_deleted_with_its_cascade(page, stage):
    stage.exec('''
        Class define("Guest", slot("name"))
        Class define("Stay", slot("guest") references("Guest"); slot("nights") validate(block(n, n > 0)); slot("note")
            slot("meals") inverse("Meal", "stay"); slot("days") virtual(method(nights + 1)))
        Class define("Meal", slot("stay") references("Stay") onDelete("cascade"))
        list("Ada Byron", "Grace Hopper") foreach(name, Guest make(name := name))
        stay := Stay make(nights := 2); Meal make(stay := stay)''')
    page.go("objects/stay")
    page.shows("note unbound", "days virtual 3")
    page.press("Edit nights")
    page.keys("-1", Keys.ENTER)
    page.shows("nights", "constraint", within="dialog .problem")
    assert page.control("nights").get_property("value") == "-1"
    page.fill("nights", "1,5", Keys.ENTER)
    page.shows("Write a number with a point", within="dialog .problem")
    page.keys(Keys.ESCAPE)

    page.press("Edit note")
    page.keys("late", Keys.ENTER)
    page.shows('note "late"')
    page.press("Edit guest")
    page.keys("hop")
    page.shows("Grace Hopper", within="[role=listbox]")
    page.lacks("Ada", within="[role=listbox]")
    page.check_accessibility()
    page.keys(Keys.ENTER, Keys.ENTER)
    page.shows("Guest Grace Hopper")
    page.check_accessibility()

    page.press("Delete")
    page.shows("Also deletes 1 row of Meal", within="dialog")
    stage.exec("Meal make(stay := stay)")
    page.press("Delete")
    page.shows("Also deletes 2 rows of Meal", "nothing was deleted", within="dialog")
    guest = ref_id(stage.call("get", "stay", "guest"))
    page.go(f"objects/@{guest}")
    page.shows("Grace Hopper", within="h1")
    page.press("Delete")
    page.shows("Blocked by 1 row of Stay", within="dialog")
    page.go("objects/stay")
    page.shows("nights")
    page.press("Delete")
    page.shows("2 rows", within="dialog")
    page.press("Delete")
    page.shows("deleted", within=".heading")
    assert stage.eval("Meal instances count") == 0 and not page.offers("Edit nights")


def test_a_method_is_edited_as_its_source(page, stage):
    stage.call("exec", 'Class define("Till", slot("cash"); take := method(n, cash = cash + n))\n'
               'till := Till make(cash := 1)', "till.io")
    page.go("objects/till")
    page.press("Edit take")
    page.paste("Source", "method(n,\n  // twice\n  cash = csah + n * 2\n)")
    page.shows("Line 3", "Did you mean 'cash'", within=".findings")
    assert page.text(".cm-lintRange") == "csah" and page.text(".cm-content .io-comment") == "// twice"
    page.check_accessibility()
    page.paste("Source", "method(n, 1); till delete")
    page.press("Save")
    page.shows("must be one method", within="dialog")
    page.paste("Source", 'method(n,\n  "open\n)')
    page.shows("Line 2", within=".findings .error")
    page.paste("Source", "method(n,\n  // twice\n  cash = cash + n * 2\n)")
    stage.exec("Till take := method(n, 0)")
    page.press("Save")
    page.shows("Someone else changed this method", "method(n, 0)", within="dialog")
    page.press("Overwrite it with mine")
    page.dialog_closes()
    page.shows("// twice", "till.io (edited)")
    assert stage.call("send", "till", "take", [2]) == 5

    page.go("objects/Till")
    page.press("Add method")
    page.keys("peek")
    page.paste("Source", "method(cash)")
    page.press("Save")
    page.press("Remove take")
    page.press("Remove")
    page.dialog_closes()
    assert stage.eval('list(till peek, till hasSlot("take"))') == [5, False]


def test_each_role_is_offered_what_it_may_do(page_as, stage):
    stage.exec('''Class define("Badge", slot("code") readOnly; slot("note"); show := method(code))
        badge := Badge make(code := 1, note := "old"); Shape := Object clone do(sides := 3)''')
    for role in "read", "write":
        page = page_as(role)
        page.go("objects/Shape")
        page.shows("sides 3")
        assert not any(page.offers(name) for name in ("Edit sides", "Add slot", "Add method", "Console", "Deploys"))
        page.go("objects/badge")
        page.shows('note "old"', "method(code)")
        assert [page.offers(name) for name in ("Edit code", "Edit show", "Edit note", "Delete")] == [
            False, False, role == "write", role == "write"]
    page.press("Edit note")
    page.keys("new", Keys.ENTER)
    page.shows('note "new"')
    page.go("objects")
    page.shows("Shape")
    assert page.offers("Edit badge") and not page.offers("Edit Shape")


def test_a_writer_is_not_offered_what_would_drop_code(page_as, stage):
    stage.exec('''Class define("Kit", slot("tools"); slot("size") virtual(method(tools size)); slot("owner"))
        kit := Kit make(tools := list(list(1), Object clone do(use := method(1))), owner := "Ada")''')
    page = page_as("write")
    page.go("objects/kit")
    page.shows("size virtual 2", "Ada")
    assert [page.offers(name) for name in ("Edit owner", "Edit tools", "Edit size", "Delete")] == [True] + [False] * 3
    page.go("objects/kit/tools")
    page.control("Remove 0", "button")
    assert not page.offers("Edit 1") and not page.offers("Remove 1")
    page.go("tables/Kit")
    page.press("Edit tools")
    page.shows("only an admin", within="dialog")
    page.keys(Keys.ESCAPE)
    page.click("//tbody//input")
    page.press("Delete 1 row")
    page.shows("only an admin", within="dialog")
    assert page.control("Delete", "button").get_attribute("aria-disabled") == "true"


def test_a_new_row_has_each_refusal_beside_its_field(page, stage):
    stage.exec('''Class define("Bolt", slot("code"); slot("price") ofType(Decimal) required; slot("count")
            slot("note"); slot("shelf") initValue("top"); uniqueIndex("code"))
        Bolt make(code := "1", price := 1, count := 1)''')
    page.go("objects/Bolt")
    page.press("New row")
    page.shows("Integer", within="dialog .field:nth-child(3) option:checked")
    page.fill("code", "1", Keys.ENTER)
    page.shows("required", within="dialog .field:nth-child(2) .problem")
    page.fill("price", "19.90", Keys.ENTER)
    page.shows("unique", within="dialog .field:nth-child(1) .problem")
    page.fill("code", "2")
    page.fill("count", "3", Keys.ENTER)
    page.dialog_closes()
    assert stage.eval('bolt := Bolt find(code := "2")\n'
                      'list(bolt price asString, bolt count, bolt slotBound("note"), bolt shelf)') == [
        "19.90", 3, False, "top"]


def test_an_instance_whose_update_fails_is_mended(page, stage):
    stage.exec('Class define("Crate", slot("kilos")); crate := Crate make(kilos := "ten")')
    stage.call("exec", 'Class define("Crate", slot("kilos") ofType(Number))', "crate.io", {"force": True})
    page.go("objects/crate")
    page.shows("constraint", '"ten"')
    page.press("Edit kilos")
    page.choose("Kind of kilos", "Integer")
    page.fill("kilos", "10", Keys.ENTER)
    page.dialog_closes()
    page.lacks("constraint")
    assert stage.call("get", "crate", "kilos") == 10
