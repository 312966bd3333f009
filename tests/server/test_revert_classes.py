"""`revert` on instances and classes."""
import pytest
from harness import wait_until
from past import assert_sound, collect, commit_of

PRODUCT = 'Class define("Product", slot("sku") required; slot("price"); uniqueIndex("sku"); index("price"); %s)\n'
ROWS = "Product instances orderBy(sku) map(list(sku, price))"


@pytest.fixture
def shop(db):
    db.exec(PRODUCT % "cost := method(price * 2)" + "for(i, 1, 3, Product make(sku := i, price := i * 10)); nil")
    return db


def settle(db):
    wait_until(lambda: db.call("stats")["migration_pending"] == 0)


def test_zeroed_prices_come_back_and_their_index_with_them(server, shop):
    shop.eval("for(i, 4, 5000, Product make(sku := i, price := i * 10)); nil")
    bad = commit_of(shop, "block(Product instances foreach(p, p price = 0)) call")
    shop.eval("Product make(sku := 0, price := 7); nil")
    report = shop.call("revert", bad)
    assert (report["counts"]["changes"], len(report["changes"])) == (5000, 1000)
    assert shop.eval("list(Product where(price == 0) count, Product where(price == 30) first sku)") == [0, 3]
    assert shop.eval("Product instances sum(price)") == 7 + 10 * 5000 * 5001 // 2
    assert_sound(server)


@pytest.mark.parametrize("collects", [False, True])
def test_deleted_instances_come_back_as_themselves(server, shop, collects):
    rows = shop.call("query", "Product", {"select": ["sku", "price"]})["rows"]
    bad = commit_of(shop, 'Product instances asList foreach(p, p price = 0; p delete); removeSlot("p")')
    if collects:
        collect(shop)
    undo = shop.call("revert", bad)["commit"]
    db = server.restart(kill=True)
    assert db.call("query", "Product", {"select": ["sku", "price"]})["rows"] == rows
    assert db.fails("revert", bad).code == "conflict"
    db.call("revert", undo)
    assert db.eval("Product instances count") == 0
    assert_sound(server)


def test_new_instances_are_deleted_unless_they_have_been_changed(shop):
    made = commit_of(shop, "Product make(sku := 8, price := 1); Product make(sku := 9)")
    shop.eval("Product find(sku := 9) price = 5")
    assert [row["slot"] for row in shop.fails("revert", made).error["conflicts"]] == ["price"]
    shop.call("revert", made, {"skipConflicts": True})
    assert shop.eval(ROWS) == [[1, 10], [2, 20], [3, 30], [9, 5]]


def test_unique_keys_can_swap_back_but_not_collide(server, shop):
    swap = commit_of(shop, "all := Product instances asList; all at(0) sku = 0; all at(1) sku = 1; "
                           "all at(0) sku = 2; all at(0) price = 0")
    shop.call("revert", swap)
    assert shop.eval(ROWS) == [[1, 10], [2, 20], [3, 30]]
    gone = commit_of(shop, "Product find(sku := 3) delete")
    shop.eval("Product make(sku := 3, price := 1); nil")
    error = shop.fails("revert", gone, {"skipConflicts": True})
    assert error.code == "constraint" and "unique" in error.message
    assert shop.eval(ROWS) == [[1, 10], [2, 20], [3, 1]]
    assert_sound(server)


def test_an_old_value_must_meet_the_constraints_of_today(db):
    db.exec('Class define("T", slot("n")); t := T make(n := -1)')
    fix = commit_of(db, "t n = 1")
    db.exec('Class define("T", slot("n") validate(block(n, n > 0)))')
    assert db.fails("revert", fix).code == "constraint"
    assert db.eval("t n") == 1


def test_a_change_of_class_and_a_shared_slot_are_undone(server, db):
    db.exec('Class define("A", slot("x"); slot("made") allocation("class") initValue(1); index("x"))\n'
            'Class define("B", slot("y") initValue(2)); a := A make(x := 7)')
    db.call("revert", commit_of(db, "a made = 5; a changeClass(B)"))
    assert db.eval("list(a type, a x, a made, A where(x == 7) count, B instances count)") == ["A", 7, 1, 1, 0]
    assert_sound(server)


@pytest.mark.parametrize("collects", [False, True])
def test_a_revert_goes_through_later_migrations_that_leave_its_slots_alone(server, shop, collects):
    zeroed = commit_of(shop, "Product find(sku := 1) price = 0")
    deleted = commit_of(shop, "Product find(sku := 2) delete")
    shop.exec(PRODUCT % 'slot("label"); migrate(1, method(old, label = "#" .. old sku))')
    settle(shop)
    if collects:
        collect(shop)
    shop.call("revert", zeroed)
    shop.call("revert", deleted)
    assert shop.eval("Product instances orderBy(sku) map(list(price, label))") == [[10, "#1"], [20, "#2"], [30, "#3"]]
    assert_sound(server)


def test_a_slot_that_a_later_step_rewrote_is_a_conflict_even_if_its_value_stayed(shop):
    zeroed = commit_of(shop, "Product instances foreach(p, p price = 0)")
    shop.exec(PRODUCT % "migrate(1, method(old, price = old price * 100))")
    assert {row["reason"] for row in shop.fails("revert", zeroed).error["conflicts"]} == {
        "a migration has changed it since"}


def test_the_update_that_a_commit_made_in_passing_stays(db):
    define = 'Class define("T", slot("n"); slot("m"); %s)\n'
    db.exec(define % "" + "ok := true; t := T make(n := 1, m := 1); nil")
    # The step fails in the background, so that the next write is what updates the instance.
    steps = define % ('slot("tags") initValue(list); slot("id") initThunk(block(UUID uuid))\nmigrate(1, method(old, '
                      'if(Lobby ok not, Exception raise("not yet")); n = old n * 100; m = old m * 100))')
    db.call("exec", "ok = false\n" + steps, None, {"force": True})
    settle(db)
    db.exec("ok = true")
    bad = commit_of(db, "t n = 0")
    key = db.eval("t id")
    assert [row["slot"] for row in db.call("revert", bad)["changes"]] == ["n"]
    assert db.eval("list(t n, t m, t tags, t id)") == [100, 100, [], key]


@pytest.mark.parametrize("collects", [False, True])
def test_reverting_a_deploy_brings_its_methods_back(server, shop, collects):
    shop.exec("helper := method(1)")
    second = PRODUCT % 'cost := method(0); extra := method(5); expose("extra", "read"); index("sku", "price")'
    deploy = commit_of(shop, second + 'helper := method(2); once("seed", Product make(sku := 4, price := 1))')
    if collects:
        collect(shop)
    undo = shop.call("revert", deploy)["commit"]
    db = server.restart(kill=True)
    assert db.eval('list(Product instances first cost, helper, Product hasSlot("extra"), Product instances count)') == [
        20, 1, False, 3]
    assert len(db.call("classes")[0]["indexes"]) == 2
    db.call("revert", undo)
    assert db.eval('list(Product instances first cost, helper, Product instances count, once("seed", 1))') == [
        0, 2, 4, None]
    assert_sound(server)


def test_a_slot_that_a_deploy_added_stays_with_its_data(server, shop):
    deploy = commit_of(shop, PRODUCT % 'slot("note") required initValue("-"); cost := method(0)')
    shop.eval('Product instances first note = "keep"')
    assert [row["slot"] for row in shop.call("revert", deploy)["kept"]] == ["note"]
    assert shop.eval("list(Product instances first cost, Product instances first note)") == [20, "keep"]
    assert_sound(server)


def test_restored_constraints_must_hold_for_all_instances(server, shop):
    deploy = commit_of(shop, 'Class define("Product", slot("sku"); slot("price"))')
    shop.eval("for(i, 4, 3000, Product make(sku := i)); nil")
    for source in ["Product make(sku := 1)", "Product make"]:
        offender = shop.eval(source)
        assert shop.fails("revert", deploy).code == "constraint"
        shop.call("send", offender, "delete")
    shop.call("revert", deploy)
    assert shop.fails("eval", "Product make(sku := 2999)").code == "constraint"
    assert_sound(server)


@pytest.mark.parametrize("change", ['slot("sku"); dropSlot("price")',
                                    'slot("sku"); slot("price"); migrate(1, method(old, price = 0))'])
def test_a_migration_cannot_be_undone(shop, change):
    deploy = commit_of(shop, f'Class define("Product", {change})')
    settle(shop)
    for commit in deploy, shop.call("log", {"label": "migration"})["rows"][-1]["commit"]:
        error = shop.fails("revert", commit)
        assert error.code == "conflict" and "restore --until" in error.message


def test_a_migration_that_met_no_instance_can_be_undone(db):
    db.exec('Class define("T", slot("a"))')
    deploy = commit_of(db, 'Class define("T", slot("b"); dropSlot("a"); migrate(1, method(old, b = 1)))')
    db.call("revert", deploy)
    assert db.eval('list(T make(a := 3) a, T instances first slotExists("b"))') == [3, False]
    db.exec('Class define("T", slot("a"); slot("c"))')


def test_classes_are_dropped_and_brought_back(server, db):
    made = commit_of(db, 'Class define("Z", slot("n")); Class define("A", Z, slot("m")); A make(n := 1)')
    later = commit_of(db, "Z make")
    assert "instances" in db.fails("revert", made).message
    db.call("revert", later)
    undo = db.call("revert", made)["commit"]
    assert (db.call("classes"), db.eval('Lobby hasLocalSlot("Z")')) == ([], False)
    collect(db)
    db.call("revert", undo)
    assert db.eval("list(Z instances count, A instances first n)") == [1, 1]
    dropped = commit_of(db, "A instances first delete; A dropClass; Z dropClass")
    db.call("revert", dropped)
    assert db.eval("list(Z instances count, A make(m := 2) m)") == [1, 2]
    assert_sound(server)


def test_later_rows_in_a_new_index_do_not_keep_its_deploy_from_being_reverted(server, shop):
    deploy = commit_of(shop, PRODUCT % 'slot("tag") initValue(0); index("tag")' + "Product make(sku := 4); nil")
    settle(shop)
    shop.eval("Product make(sku := 5, price := 50); nil")
    shop.call("revert", deploy)
    assert shop.eval(ROWS) == [[1, 10], [2, 20], [3, 30], [5, 50]]
    assert shop.eval("Product find(sku := 5) cost") == 100
    assert_sound(server)


def test_a_new_queue_that_has_got_items_is_not_dropped(shop):
    made = commit_of(shop, "mail := Queue clone; mail put(Product make(sku := 4)); nil")
    shop.exec("mail put(1)")
    assert shop.fails("revert", made).code == "conflict"


def test_undoing_a_change_of_class_does_not_drop_later_work_in_a_new_slot(db):
    db.exec('Class define("Trial", slot("n")); Class define("Customer", slot("n"); slot("orders") initValue(list))\n'
            "acme := Trial make(n := 1); nil")
    changed = commit_of(db, "acme changeClass(Customer); nil")
    ordered = commit_of(db, 'acme orders append("tea"); nil')
    assert db.fails("revert", changed).code == "conflict"
    db.call("revert", changed, {"skipConflicts": True})
    assert db.eval("acme orders") == ["tea"]
    db.call("revert", ordered)
    db.call("revert", changed)
    assert db.eval("acme type") == "Trial"


@pytest.mark.parametrize("collects", [False, True])
def test_an_older_deletion_does_not_bring_back_values_that_were_overwritten_since(shop, collects):
    first = commit_of(shop, "Product find(sku := 1) do(price = 0) delete")
    shop.call("revert", shop.call("revert", first)["commit"])
    shop.call("revert", first)
    shop.eval("Product find(sku := 1) price = 99")
    second = commit_of(shop, "Product find(sku := 1) delete")
    if collects:
        collect(shop)
    assert [(row["slot"], row["now"]) for row in shop.fails("revert", first).error["conflicts"]] == [("price", 99)]
    shop.call("revert", second)
    assert shop.eval(ROWS)[0] == [1, 99]


def test_a_deleted_instance_that_a_read_has_updated_can_be_restored(db):
    db.exec('Class define("T", slot("n"); slot("gone")); t := T make(n := 1, gone := 2); nil')
    deleted = commit_of(db, "t delete")
    db.exec('Class define("T", slot("n"); slot("m") initValue(list); dropSlot("gone")\n'
            "migrate(1, method(old, n = old n * 100)))")
    db.exec("seen := t n")
    db.call("revert", deleted)
    assert db.eval("T instances map(list(n, m))") == [[100, []]]
