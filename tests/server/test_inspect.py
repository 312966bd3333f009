"""What a tool that edits needs: any page of a collection, previews, the user's rights, and lint for one method."""
import pytest

PASSWORD = "a password for tests"


@pytest.fixture(scope="module")
def data(shared_server):
    with shared_server.connect() as client:
        client.exec('''letters := list("a", "b", "c", "d"); byText := Map with("", 0, "b", 1, "d", 2, "f", 3)
            byAny := SortedMap clone atPut(1, 0) atPut(2.5, 1) atPut("1", 2); byText note := 1''')
        yield client


@pytest.mark.parametrize("name, options, keys, earlier", [
    ("letters", {"from": 2}, "cd", True), ("letters", {"from": 2, "before": 5}, "ab", False),
    ("letters", {"before": 1}, "d", True), ("letters", {"from": 9}, "", True),
    ("byText", {"from": "c"}, "df", True), ("byText", {"from": "d", "before": 1}, "bd", True),
    ("byText", {"from": "d", "before": 2}, ["", "b"], False), ("byText", {"from": "", "before": 1}, ["", "b"], False),
    ("byText", {"before": 1}, "f", True), ("byText", {"before": 0}, "", True), ("byText", {"from": "z"}, "", True),
    ("byAny", {"from": 2}, [2.5, "1"], True), ("byAny", {"from": 1.0}, [1, 2.5], False),
])
def test_a_page_starts_anywhere(data, name, options, keys, earlier):
    page = data.call("inspect", name, {"limit": 2} | options)
    assert [item if name == "letters" else item[0] for item in page["items"]] == list(keys)
    assert (page["earlier"], page["slots"]) == (earlier, {})
    assert page["keys"] == {"letters": "index", "byText": "text", "byAny": "any"}[name]


def test_a_place_that_cannot_be(data):
    for name, options in ("letters", {"from": -1}), ("byText", {"from": 1}), ("letters", {"before": 1, "after": []}):
        assert data.fails("inspect", name, options).code == "bad_request"


def test_a_preview_cuts_between_characters(data):
    data.call("set", None, "long", {"a long key": "aé€", "bytes": b"\x80\x81\x82\x83\x84", "fits": "four"})
    assert dict(data.call("inspect", "long", {"cut": 4})["items"]) == {
        "a long key": "aé", "bytes": b"\x80\x81\x82\x83", "fits": "four"}


def test_rights_say_what_set_would(db, server):
    db.exec('''Class define("Badge", slot("code") readOnly; slot("note")); badge := Badge make(code := 1, note := 2)
        Shape := Object clone do(sides := 3); thing := Object clone do(n := 1; m := method(n))''')
    assert db.call("whoami") == {"user": None, "role": "admin"}
    assert db.call("inspect", "Badge")["isClass"] and db.call("inspect", "Core")["builtin"] == "Core"
    db.call("user", "add", "admin", {"password": PASSWORD, "role": "admin"})
    db.call("auth", "admin", PASSWORD)
    for role in "write", "read":
        db.call("user", "add", role, {"password": PASSWORD, "role": role})
    assert server.connect().fails("whoami").code == "denied"
    for role, open_slots in ("admin", "code m n note sides type"), ("write", "n note"), ("read", ""):
        db.call("auth", role, PASSWORD)
        assert db.call("whoami") == {"user": role, "role": role}
        offered = []
        for name in "badge", "Shape", "thing":
            page = db.call("inspect", name, {"rights": True})
            assert page["changeable"] == (role == "admin" or (role == "write" and name != "Shape"))
            offered += set(page["slots"]) - set(page["protected"])
            for slot in page["protected"]:
                assert db.fails("set", name, slot, 0).code == "denied"
        assert sorted(offered) == open_slots.split()


def test_rights_foresee_that_code_would_be_dropped(db):
    db.exec("""held := Object clone do(m := method(1)); plain := list(1, list(2))
        box := Object clone do(data := plain; shared := held; tool := Object clone do(m := method(2)))
        box items := list(1, held, list(Object clone do(m := method(3))), plain, method(4))
        box entries := Map with("a", plain, "b", Map with("m", method(5))); nil""")
    db.call("user", "add", "admin", {"password": PASSWORD, "role": "admin"})
    db.call("auth", "admin", PASSWORD)
    db.call("user", "add", "write", {"password": PASSWORD, "role": "write"})
    db.call("auth", "write", PASSWORD)
    for target, steps, protected in [(["box"], ["data", "shared", "tool", "items", "entries"],
                                      ["entries", "items", "tool"]),
                                     (["box", "items"], range(5), [2, 4]), (["box", "entries"], "ab", [1])]:
        assert sorted(db.call("inspect", target, {"rights": True})["protected"]) == protected
        for position, step in enumerate(steps):
            attempt = "txn", [["set", target, step, 0]], {"dryRun": True}
            if step in protected or position in protected:
                assert db.fails(*attempt).code == "denied"
            else:
                db.call(*attempt)


def test_lint_takes_a_lone_method_with_its_object(data):
    data.exec('Class define("Till", slot("cash")); Class define("Safe", slot("gold"))\n'
              'plain := Object clone do(n := 1)')

    def rules(source, owner):
        return [row["rule"] for row in data.eval("Compiler lint(list(list(\"m\", text, Lobby slotRef(owner))))",
                                                 text=source, owner=owner)]

    assert rules("method(cash = cash + 1)", "Till") == rules("method(n = n + 1)", "plain") == []
    assert rules("method(self gold)", "Till") == ["unknown-slot"]
    assert rules("method(cash := 1)", "Till") == ["hidden-slot"]
