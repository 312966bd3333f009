"""No instance is committed without a required slot, and classes that format 1 stored follow today's rules."""

import tarfile

import pytest

from harness import ROOT

NEED = 'Class define("Need", slot("x") required); nil'


@pytest.mark.parametrize("source", [
    "Need allocateInstance; nil",
    "kept := Need allocateInstance; try(kept initialize); nil",
    'try(Exception raise(Need allocateInstance)); nil',
    'Class define("Sub", Need, initialize := method(args, Lobby out invoke(1)))\n'
    "callcc(block(k, Lobby out := k; Sub make)); nil",
    "half := Need allocateInstance; yield; half x = 1; nil",
])
def test_an_instance_without_a_required_slot_is_not_committed(db, source):
    db.exec(NEED)
    failure = db.fails("exec", source)
    assert failure.code == "constraint" and "'x' of" in str(failure)
    assert db.eval("Need instances count") == 0


@pytest.mark.parametrize("source, count", [
    ("Need allocateInstance x = 1", 1),
    ('Need allocateInstance initialize(Map with("x", 1))', 1),
    ("Need allocateInstance delete", 0),
    ('try(atomic(Need allocateInstance; Exception raise("undo")))', 0),
    ('Class define("Sub", Need, initialize := method(args, self)); try(Sub make)', 0),
    ('Class define("Sub", Need, initialize := method(args, yield; resend)); try(Sub make(x := 1))', 0),
])
def test_an_instance_that_was_finished_or_undone_does_not_stop_the_commit(db, source, count):
    db.exec(NEED)
    db.exec(source + "; nil")
    assert db.eval("list(Need instances count, Need where(x == 1) count)") == [count, count]


def test_a_task_or_a_dry_run_that_leaves_an_instance_unfinished_fails(db):
    db.exec(NEED + "; leave := method(Need allocateInstance; 1); task := spawn(leave); nil")
    assert "is required" in db.eval("try(task await) error")
    assert db.fails("exec", "Need allocateInstance; nil", "file.io", {"dryRun": True}).code == "constraint"
    assert db.eval("Need instances count") == 0


BAG = """Class define("Bag", slot("items") initValue(list) validate(block(items, items flatten contains(13) not)); %s)
nil"""


@pytest.mark.parametrize("change", [
    "bag items append(13)", "bag items first append(13)", "bag items atPut(2000, 13)", "alias append(13)",
    "Bag make items append(13)", "fresh := list; bag items = fresh; fresh append(13)",
    "bag items append(inner := list); yield; inner append(13)",
])
@pytest.mark.parametrize("more", ["nil", 'slot("added")'])
def test_a_validated_collection_cannot_be_changed_into_an_invalid_one(server, db, change, more):
    db.exec(BAG % "nil" + "; bag := Bag make(items := List clone setSize(3000) prepend(list)); alias := bag items; nil")
    db.exec(BAG % more)
    db = server.restart()
    failure = db.fails("exec", change + "; nil")
    assert failure.code == "constraint" and "'items' of Bag" in str(failure)
    assert db.eval("list(Bag instances count, bag items flatten contains(13))") == [1, False]
    assert db.eval("bag items append(13); bag items pop; bag items append(1) last") == 1


def test_a_collection_is_free_once_its_slot_lets_go_of_it(db):
    db.exec(BAG % "nil" + "; bags := list(Bag make, Bag make, Bag make); lists := bags map(items); nil")
    db.exec('bags at(0) items = nil; bags at(1) delete; nil')
    db.exec('bags at(2) changeClass(Class define("Sack", slot("items"))); nil')
    assert db.eval("lists foreach(append(13)); Class classValidated size") == 0


def test_the_background_pass_and_read_only_requests_send_change_class(server, db):
    db.exec('Class define("Box", slot("inches")); for(i, 1, 3000, last := Box make(inches := i)); nil')
    redefine = db.start("exec", """Class define("Box",
        slot("cm"); index("cm"); dropSlot("inches"); slot("log") initValue(list) validate(block(log, log size < 2))
        changeClass := method(new, was := inches; resend; cm = was * 2; log append(was))); nil""")
    read = db.start("txn", [["eval", "last log"]], {"readonly": True})
    assert [db.finish(redefine), db.finish(read)] == [None, [[3000]]]
    db = server.restart(kill=True)
    assert db.eval("list(Box where(cm > 4000) count, Box where(log size == 1) count)") == [1000, 3000]
    assert db.fails("eval", "last log append(1)").code == "constraint"
    server.slotdb("check")


FIXTURE = ROOT / "tests/fixtures/format-1-classes"
SCHEMA = (FIXTURE / "schema.io").read_text()


@pytest.fixture
def old(make_server, tmp_path):
    with tarfile.open(FIXTURE / "data.tar.xz") as archive:
        archive.extractall(tmp_path / "old")
    server = make_server(data=tmp_path / "old/data")
    yield server
    server.slotdb("check")


def test_new_instances_get_the_default_that_was_defined(old):
    db = old.connect()
    defined = [[], ["new"], {"tags": []}, {"theme": "light"}]
    for _ in range(2):
        assert db.eval("row := Row make; list(row notes, row marks, row nested, row fixed)") == defined
        db.eval('row := Row make; row notes append(1); row marks append(1); row nested at("tags") append(1); nil')
        db = old.restart()
    assert db.eval("list(first notes, Row make owner == first owner, Row make config == config)") == [
        ["secret"], True, True]


@pytest.mark.parametrize("name", ["Lost", "Approval"])
def test_a_default_that_cannot_be_recovered_is_not_handed_out(old, name):
    assert "run the definition that declares the slot again" in str(old.connect().fails("eval", f"{name} make"))


def test_a_definition_replaces_the_stored_default_once(old):
    db = old.connect()
    db.exec(SCHEMA)
    assert db.eval("list(Lost make prefs, Row make notes, Lost classVersion, Row classVersion)") == [
        {"theme": "light"}, [], 1, 1]
    before = db.call("stats")["commit"]
    db.exec(SCHEMA)
    assert db.call("stats")["commit"] == before
    assert db.eval('first slotPush("notes", "mine"); list(first notes, second notes)') == [
        ["secret", "mine"], ["secret"]]


def test_a_step_gives_sharing_instances_their_own_copies(old):
    db = old.connect()
    db.exec(SCHEMA.replace('slot("fixed")', 'migrate(1, method(old, notes = notes clone)); slot("fixed")'))
    assert db.eval("first notes empty; second notes") == ["secret"]


def test_a_half_done_migration_ends_as_it_began(old):
    db = old.connect()
    assert db.eval("ready = true; list(waiting tags, waiting slotBound(\"raw\"), done tags)") == [[], False, ["done"]]


def test_a_task_that_was_suspended_in_make_goes_on(old):
    assert old.connect().eval("answer resolve(7); made := maker await; list(made n, made notes)") == [7, []]


def test_upgrade_notes_name_what_changed(old):
    db = old.connect()

    def notes(name):
        return "\n".join(db.eval(f"{name} upgradeNotes"))

    for name, wanted in [
        ("Row", "'notes' is one List that existing instances share"), ("Row", "'since' is a Date"),
        ("Lost", "cannot take this default"), ("Approval", "is one Promise"),
        ("Half", "its changeClass will also run"), ("Half", "loses their own values of 'k'"),
        ("Half", "its own collection in 'tags'"), ("Made", "its allocateInstance is now given"),
        ("Made", "set, in line 1, sends arguments to the slot 'n'"),
    ]:
        assert wanted in notes(name)
    assert notes("Owner") == ""
    db.exec(SCHEMA)
    assert notes("Row") == ""
