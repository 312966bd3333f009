"""A method keeps its text, and never shows text that its code no longer matches."""
import pytest

from harness import slotdb

METHOD = """method(amount,
        // Überzug is refused
        if(amount   >   10,  Exception raise("too much"))   # really
        try(wait(amount * 3600)) pass
    )"""
FILE = f'\nClass define("Till",\n    take := {METHOD}\n)\ntill := Till make\nnil'
RAISING_LINE = 'if(amount   >   10,  Exception raise("too much"))   # really'


def inspect(db):
    return db.call("inspect", ["Till", "take"])


def test_the_text_survives_a_crash_and_a_dump(server, db, make_server, tmp_path):
    db.call("exec", "\ufeff" + FILE.replace("\n", "\r\n"), "till.io")
    db = server.restart(kill=True)
    assert [inspect(db)[field] for field in ("source", "label", "line")] == [METHOD, "till.io", 3]
    shown = server.slotdb("inspect", "Till/take").stdout
    assert "file: till.io:3\n" in shown and RAISING_LINE in shown
    assert "refused" not in server.slotdb("eval", 'Object clone do(f := Till getSlot("take"))').stdout
    slotdb("--data", tmp_path / "loaded", "load", "-", input=server.slotdb("dump").stdout)
    assert inspect(make_server(data=tmp_path / "loaded").connect())["source"] == METHOD


def test_errors_and_tasks_show_the_lines_of_the_code_that_they_ran(server, db):
    db.call("exec", FILE, "till.io")
    assert db.fails("send", "till", "take", [11]).error["stack"][0]["source"] == RAISING_LINE
    assert f"    5 | {RAISING_LINE}\n" in server.slotdb("eval", "till take(11)", check=False).stderr
    assert db.eval("try(till take(11)) stack asJson").startswith('[["till.io",5,')
    db.exec("waiting := till spawn(take(1)); failed := till spawn(take(11)); waitForTasks")
    db.call("exec", FILE.replace("3600", "60").replace("10,", "20,"), "till.io")
    db = server.restart()
    stack = db.call("task", db.eval("waiting"), "show")["stack"]
    lines = {frame["source"] for frame in stack if frame["label"] == "till.io"}
    assert lines == {"try(wait(amount * 3600)) pass"}
    assert RAISING_LINE in server.slotdb("tasks", "show", db.eval("failed uniqueId")).stdout


def test_a_new_comment_is_deployed_with_no_new_version(db):
    db.call("exec", FILE, "till.io")
    version = db.eval("Till classVersion")
    db.call("exec", FILE.replace("really", "truly"), "till.io")
    assert (inspect(db)["source"], db.eval("Till classVersion")) == (METHOD.replace("really", "truly"), version)
    commit = db.call("stats")["commit"]
    db.call("exec", FILE.replace("really", "truly").replace("till := Till make", ""), "till.io")
    assert db.call("stats")["commit"] == commit


@pytest.mark.parametrize("edit", [
    'm message argAt(1) next setName("signal")',
    "m message argAt(0) next argAt(0) setCachedResult(5)",
    "m message setNext(nil)",
    "m message appendArg(message(3))",
    'm setArgumentNames(list("amount", "other"))',
    'm message sourceText = "method(1)"',
])
def test_an_edited_method_shows_no_old_text(shared_db, edit):
    shared_db.call("exec", FILE, "till.io")
    assert inspect(shared_db)["source"] == METHOD
    shared_db.exec(edit.replace("m ", 'Till getSlot("take") ', 1) + "; nil")
    page = inspect(shared_db)
    assert page["source"] == shared_db.eval('Till getSlot("take") asString') and "label" not in page
    assert "source" not in shared_db.fails("send", "till", "take", [11]).error["stack"][0]


def test_the_role_call_gets_no_source(server, db):
    db.call("exec", FILE + '; Till expose("take", "call")', "till.io")
    db.call("user", "add", "root", {"password": "a long password", "role": "admin"})
    db.call("auth", "root", "a long password")
    db.call("user", "add", "app", {"password": "a long password", "role": "call"})
    db.call("auth", "app", "a long password")
    error = db.fails("send", "till", "take", [11]).error
    assert error["message"] == "too much" and "really" not in str(error)
