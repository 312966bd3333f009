"""References and upsert, where they need a server: deploys, reverts, watches, roles, check and dumps."""
import pytest

from harness import RpcError, ref_id, result_of, slotdb
from past import assert_sound, commit_of
from test_classes import settled, until

INVOICE = 'Class define("Invoice", slot("no"); slot("lines") inverse("Line", "invoice"); uniqueIndex("no"))\n'
REFERENCE = 'references("Invoice") onDelete("cascade")'
MANY = 3000  # more than the loop tries or indexes itself


def line(options=REFERENCE, body=""):
    return f'Class define("Line", slot("invoice") {options}; slot("qty"); {body}); nil\n'


def fill(db, options=REFERENCE, invoices=3, lines=2):
    db.exec(INVOICE + line(options))
    db.eval("invoices repeat(i, it := Invoice make(no := i); lines repeat(n, Line make(invoice := it, qty := n))); nil",
            invoices=invoices, lines=lines)
    return db.eval("Invoice instances limit(3) asList")


def counts(db):
    return db.eval("list(Invoice instances count, Line instances count)")


def test_the_wire_checks_references(db):
    first, second, third = fill(db)
    some = db.call("send", [first, "lines"], "first")
    db.call("send", third, "delete")
    for request in [("set", some, "invoice", third), ("new", "Line", {"invoice": third}), ("set", some, "invoice", 7)]:
        assert db.fails(*request).code == "constraint"
    db.call("remove", some, "invoice")
    db.call("txn", [["new", "Invoice"], ["new", "Line", {"invoice": result_of(0)}], ["send", result_of(0), "delete"]])
    assert [db.call("send", [each, "lines"], "count") for each in (first, second)] == [1, 2] and counts(db) == [2, 4]


def test_a_long_chain_goes_at_once_and_a_larger_cascade_is_refused(make_server):
    db = make_server("--budget-memory", "16M", "--budget-ms", "60000").connect()
    db.exec('Class define("Node", slot("up") references("Node") onDelete("cascade")); head := last := Node make')
    for _ in range(2):
        db.exec("9000 repeat(last = Node make(up := last)); nil")
    refused = db.fails("send", "head", "delete")
    assert refused.code == "budget" and "spawnEach" in refused.message and "over 16384" in refused.message
    assert db.eval('head explainDelete at("tooLarge")') and db.eval("Node instances count") == 18001
    db.eval("Node instances asList at(2000) delete; nil")
    db.eval("Node instances spawnEach(node, node delete) await")
    assert db.eval("Node instances count") == 0


@pytest.mark.parametrize("invoices", [3, MANY])
def test_a_deploy_names_the_rows_that_would_dangle(server, db, invoices):
    gone = fill(db, "", invoices)[1]
    rows = db.eval("Line where(invoice == gone) map(uniqueId)", gone=gone)
    db.call("send", gone, "delete")
    refused = db.fails("exec", line())
    assert f"Line @{rows[0]}" in refused.message and f"Invoice @{ref_id(gone)}, which was deleted" in refused.message
    assert [row["id"] for row in refused.error["report"]["classes"][0]["failures"]] == rows
    db.call("exec", line(), None, {"force": True})
    settled(db)
    found = server.slotdb("check", check=False)
    assert found.returncode == 1 and found.stdout.count("its reference 'invoice' dangles") == 2
    db.eval("Line failedInstances foreach(row, row invoice = nil)")
    assert_sound(server)


@pytest.mark.parametrize("write, is_refused", [
    ("it delete", True),
    ("it changeClass(Other)", True),
    ("Line where(invoice == it) asList last delete; it delete", True),
    ("Line where(invoice == it) foreach(delete); it delete", False),
    ("it no = -1", False),
])
def test_a_target_that_goes_during_the_trial_is_noticed(server, db, write, is_refused):
    first = fill(db, "", MANY // 2)[0]
    db.exec('Class define("Other"); nil')
    other = server.connect()
    request = db.start("exec", line(body="migrate(1, method(old, 400 repeat(nil)))"))
    until(other, lambda stats: stats["trials_running"] == 1)
    assert other.eval(write + "; Line classVersion", it=first) == 1
    if is_refused:
        with pytest.raises(RpcError, match="nothing was stored: Line @"):
            db.finish(request)
    else:
        db.finish(request)
    settled(db)
    assert_sound(server)


@pytest.mark.parametrize("invoices", [MANY // 2, 11000])
def test_a_delete_is_right_while_the_index_is_built(server, db, invoices):
    fill(db, "", invoices)
    last = db.eval("Invoice instances asList last")
    requests = [db.start("exec", line()), db.start("eval", 'Line classInfo at("indexes") first at("ready")'),
                db.start("send", last, "delete")]
    assert [db.finish(request) for request in requests][1] is False
    assert counts(db) == [invoices - 1, 2 * invoices - 2]
    assert_sound(server)


def test_a_revert_keeps_what_later_rows_refer_to(server, db):
    fill(db)
    made = commit_of(db, "Line make(invoice := Invoice make(no := 7)); Invoice make(no := 8); nil")
    later = commit_of(db, "Line make(invoice := Invoice find(no := 7)); nil")
    conflict, = db.fails("revert", made).error["conflicts"]
    assert "the slot 'invoice' of Line @" in conflict["reason"]
    skipped = db.call("revert", made, {"skipConflicts": True})["commit"]
    assert counts(db) == [4, 8]
    for commit in (skipped, later, made):
        db.call("revert", commit)
    assert counts(db) == [3, 6]
    assert_sound(server)


def test_a_revert_brings_back_a_cascade_but_no_row_without_its_target(server, db):
    first, second, _ = fill(db)
    db.exec('Class define("Note", slot("on") references("Line") onDelete("nil")) make(on := Line instances first); nil')
    db.call("revert", commit_of(db, "Invoice find(no := 0) delete; nil"))
    assert counts(db) == [3, 6] and db.eval("Note instances first on invoice") == first
    moved = commit_of(db, "Invoice find(no := 1) lines first invoice = Invoice find(no := 2); nil")
    removed = commit_of(db, "Invoice find(no := 1) lines first delete; nil")
    gone = commit_of(db, "Invoice find(no := 1) delete; nil")
    for commit in (moved, removed):
        assert f"Invoice @{ref_id(second)}, which was deleted" in db.fails("revert", commit).message
    for commit in (gone, removed, moved):
        db.call("revert", commit)
    assert db.eval("Invoice instances map(lines count)") == [2, 2, 2]
    assert_sound(server)


def test_a_revert_of_a_definition_or_a_change_of_class_heeds_references(server, db):
    first = fill(db)[0]
    loosened = commit_of(db, line("") + "Invoice find(no := 0) delete; nil")
    db.call("revert", loosened)
    db.call("send", first, "delete")
    assert counts(db) == [2, 4]
    db.exec('draft := Class define("Draft", slot("no")) make')
    changed = commit_of(db, "draft changeClass(Invoice); nil")
    db.eval("Line make(invoice := draft); nil")
    assert "must stay an instance of Invoice" in db.fails("revert", changed).message
    assert_sound(server)


def test_a_revert_keeps_the_rows_that_a_step_made(db):
    db.exec('Class define("Cart", slot("items"); slot("paid")); cart := Cart make(items := list(1, 2), paid := false)\n'
            'Class define("Item", slot("cart") references("Cart"); slot("n")); nil')
    split = ('Class define("Cart", slot("items") inverse("Item", "cart"); slot("paid"); dropSlot("items")\n'
             "migrate(1, method(old, old items foreach(n, Item make(cart := self, n := n))))); nil")
    before = db.call("stats")["commit"]
    for request in [db.start("exec", split), db.start("set", "cart", "paid", True)]:
        db.finish(request)
    settled(db)
    for commit in range(db.call("stats")["commit"], before + 1, -1):
        try:
            db.call("revert", commit)
        except RpcError as refused:
            assert "migrat" in refused.message or "changed nothing" in refused.message
    assert db.eval("list(cart paid, cart items map(n))") == [False, [1, 2]]


def test_an_inverse_is_watched_precisely(db):
    first, second, _ = fill(db)
    db.call("watch", ["eval", "it lines sum(qty)", {"it": first}])
    runs = db.call("stats")["watch_runs"]
    db.eval("Line make(invoice := it, qty := 5); it lines first qty = 4; it delete; nil", it=second)
    db.eval("Line make(invoice := it, qty := 10); nil", it=first)
    assert db.notification()[1][-1] == 11
    assert db.call("stats")["watch_runs"] == runs + 1


def test_references_outlast_a_crash_a_dump_and_a_load(server, db, make_server, tmp_path):
    fill(db)
    server.restart(kill=True).eval("Invoice find(no := 0) delete; nil")
    slotdb("--data", tmp_path / "copy", "load", "-", input=server.slotdb("dump").stdout)
    copy = make_server(data=tmp_path / "copy").connect()
    copy.eval("Invoice find(no := 1) delete; nil")
    assert counts(copy) == [1, 2] and copy.eval("Invoice find(no := 2) lines count") == 2


def test_upsert_on_the_wire(server, db):
    db.exec('Class define("User", slot("email") readOnly; slot("plan") readOnly; slot("name"); '
            'slot("tags") initValue(list); uniqueIndex(caseless("email"))); nil')
    for role in ("admin", "write", "read"):
        db.call("user", "add", role, {"password": "secret-" + role, "role": role})
        db.call("auth", "admin", "secret-admin")
    writer, reader = server.connect(), server.connect()
    writer.call("auth", "write", "secret-write")
    reader.call("auth", "read", "secret-read")
    ada = {"email": "ada@x.org", "plan": "free", "name": "Ada", "tags": ["a"]}
    row = writer.call("upsert", "User", ada)
    commit = db.call("stats")["commit"]
    assert writer.call("upsert", "User", ada, {"outcome": True}) == {"row": row, "outcome": "unchanged"}
    assert writer.call("send", "User", "upsert", [ada]) == row and db.call("stats")["commit"] == commit
    writer.call("txn", [["upsert", "User", {"email": "ada@x.org"}, {"reset": ["name", "tags"], "outcome": True}],
                        ["send", [result_of(0), "tags"], "append", ["b"]]])
    assert db.eval("list(row name, row tags)", row=row) == [None, ["b"]]
    raised = {**ada, "plan": "gold"}
    for request in [("upsert", "User", raised), ("send", "User", "upsert", [raised]), ("upsert", row, raised)]:
        assert writer.fails(*request).code == reader.fails(*request).code == "denied"
    assert db.call("upsert", "User", raised) == row and db.call("get", row, "plan") == "gold"
    assert reader.call("send", row, "explainDelete")["allowed"]
    assert "on the slots of that key" in db.fails("upsert", "User", ada, {"key": ["name"]}).message
    assert db.fails("upsert", None, ada).code == "bad_request"
