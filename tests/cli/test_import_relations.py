"""`import --key` and `--ref`, and `upsert`."""
import itertools
import json

import pytest

NUMBERS = itertools.count()
BATCH = 20000


class Shop:
    """Commands in which `$` makes a class's name one of this test's own."""

    def __init__(self, server, db):
        self.server, self.db, self.suffix = server, db, str(next(NUMBERS))

    def own(self, text):
        return text.replace("$", self.suffix)

    def define(self, source):
        self.db.exec(self.own(source) + "; nil")

    def eval(self, source):
        return self.db.eval(self.own(source))

    def run(self, content, command, check=True):
        return self.server.slotdb("--json", "import", "-", "--class", *self.own(command).split(), input=content,
                                  check=check)

    def load(self, content, command):
        report = json.loads(self.run(content, command).stdout)
        return [report.get(outcome) for outcome in ("created", "updated", "unchanged")]

    def refusal(self, content, command):
        commit = self.commit()
        done = self.run(content, command, check=False)
        assert done.returncode and self.commit() == commit
        return done.stderr

    def commit(self):
        return self.db.call("stats")["commit"]


@pytest.fixture
def shop(shared_server, shared_db):
    return Shop(shared_server, shared_db)


PEOPLE = "id,name,since,score\n1,Ada,2024-01-31 10:00:00+01:00,1.5\n2,Bob,,2\n"


@pytest.mark.parametrize("first", ["Person$ --key id", "Person$"])
def test_a_file_can_be_loaded_again(shop, first):
    shop.load(PEOPLE, first)
    commit = shop.commit()
    assert shop.load(PEOPLE, "Person$ --key id") == [0, 0, 2] and shop.commit() == commit
    assert shop.load("name,id\n,2\nCy,3\nAda,1\n", "Person$ --key id") == [1, 1, 1]
    assert shop.eval("Person$ instances map(list(id, name, score))") == [[1, "Ada", 1.5], [2, None, 2], [3, "Cy", None]]


def test_an_empty_cell_gives_what_a_new_row_would_get(shop):
    shop.define('Class define("Job$", slot("id"); slot("state") initValue("new"); slot("note"); '
                'slot("made") initThunk(block(Date now)); uniqueIndex("id"))')
    shop.load("id,state,note,made\n1,done,x,\n2,,,\n", "Job$ --key id")
    assert shop.load("id,state,note,made\n1,,,\n2,,,\n", "Job$ --key id") == [0, 1, 1]
    assert shop.eval("Job$ find(id := 1) do(Lobby seen := list(state, note)); seen") == ["new", None]
    assert shop.load('{"id": 1, "note": [1]}\n{"id": 2, "state": null}', "Job$ --key id") == [0, 2, 0]
    assert shop.load('{"id": 1, "note": [1]}\n{"id": 2}', "Job$ --key id") == [0, 0, 2]


def test_a_key_of_several_columns_follows_a_caseless_index(shop):
    shop.define('Class define("User$", slot("org"); slot("email"); slot("n"); uniqueIndex("org", caseless("email")))')
    assert shop.load("Org,Email,n\na,Zoë@x,1\nb,zoë@x,2\n", "User$ --key email,org") == [2, 0, 0]
    assert shop.load("org,email,n\na,ZOË@x,3\n", "User$ --key org,email") == [0, 1, 0]
    assert "line 3 (row 2): line 2 also has" in shop.refusal("org,email\nc,ß@x\nc,SS@x\n", "User$ --key org,email")


@pytest.mark.parametrize("content, options, message", [
    ("id,n\n1,a\n2,b\n1,c\n", "--key id", "line 4 (row 3): line 2 also has id 1"),
    ("id,n\n1,a\n,b\n", "--key id", "line 3 (row 2): the key 'id' is empty"),
    ('{"id": 1}\n{"id": 1.0}\n', "--key id", "line 2 (row 2): line 1 also has"),
    ('{"id": [1]}\n', "--key id", "is a list or a map"),
    ("id,n\n1,a\n", "--key nr", "there is no column 'nr'"),
    ("id,n\n1,a\n", "--key id,id", "names 'id' twice"),
    ("id,n\n1,a\n", "--ref n=Nothing.id", "there is no class Nothing"),
    ("id,n\n1,a\n", "--ref n", "--ref takes COLUMN=Class.slot"),
    ("id,up\n1,2\n", "--ref up=Row$.nr", "there is no column 'nr'"),
    ("id,up\n1,\n2,x\n", "--ref up=Row$.id", "line 3 (row 2): in 'up', no Row$ and no row of the file has id \"x\""),
    ("id,up\n1,\n1,\n2,1\n", "--ref up=Row$.id", "line 4 (row 3): 'up' is ambiguous: lines 2 and 3 both have id 1"),
    ("id,up\n1,2\n2,1\n", "--ref up=Row$.id --key id,up", "on line 3, must come earlier"),
])
def test_a_mistake_names_its_line_and_stores_nothing(shop, content, options, message):
    assert shop.own(message) in shop.refusal(content, "Row$ " + options)


def test_references_go_by_the_type_of_their_target(shop):
    shop.load("code,name\n007,Ada\n7,Bob\nA1,Ada\n", "Customer$ --key code")
    orders = "id,customer\n1,7\n2,\n3,007\n"
    command = "Order$ --key id --ref customer=Customer$.code"
    assert shop.load(orders, command) == [3, 0, 0] and shop.load(orders, command) == [0, 0, 3]
    assert shop.eval("Order$ instances map(customer ?name)") == ["Bob", None, "Ada"]
    assert shop.load('{"id": 2, "customer": 7}\n{"id": 1, "customer": null}', command) == [0, 2, 0]
    assert shop.eval('try(Customer$ find(code := "7") delete) isKindOf(Constraint)')
    assert shop.own("line 3 (row 2): in 'customer', no Customer$ has code \"8\"") in shop.refusal(
        "id,customer\n4,7\n5,8\n", command + " --dry-run")
    assert "give it to --null" in shop.refusal("id,customer\n4,NULL\n", command)
    assert "line 2 (row 1): 'customer' is ambiguous" in shop.refusal(
        "id,customer\n4,Ada\n", "Order$ --ref customer=Customer$.name")


@pytest.mark.parametrize("index", ['uniqueIndex("invoice", "no")', "nil"])
def test_a_reference_can_be_part_of_the_key(shop, index):
    shop.load("id\n1\n2\n", "Invoice$")
    shop.define(f'Class define("Line$", slot("invoice") references("Invoice$") required; '
                f'slot("no"); slot("n"); {index})')
    command = "Line$ --key invoice_id,no --ref invoice_id=Invoice$.id"
    assert shop.load("invoice_id,no,n\n1,1,5\n2,2,6\n", command) == [2, 0, 0]
    assert shop.load("invoice_id,no,n\n1.0,1,5\n2.0,2,7\n1.0,2,8\n", command) == [1, 1, 1]
    assert shop.eval("Line$ instances map(list(invoice id, no, n))") == [[1, 1, 5], [2, 2, 7], [1, 2, 8]]


def test_instances_that_share_a_key_are_not_guessed_between(shop):
    shop.load("id,n\n1,a\n1,b\n", "Row$")
    assert "line 3 (row 2): the key is ambiguous" in shop.refusal("id,n\n2,c\n1,d\n", "Row$ --key id")


@pytest.mark.parametrize("key", ["", " --key id"])
def test_rows_refer_to_earlier_rows_later_rows_and_themselves(shop, key):
    staff = "id,boss\n1,3\n2,1\n3,2\n4,4\nx,\n"
    commit = shop.commit()
    shop.load(staff, "Staff$ --ref boss=Staff$.id" + key)
    assert shop.commit() == commit + 1
    assert shop.eval("Staff$ instances map(boss ?id)") == ["3", "1", "2", "4", None]
    command = "Staff$ --ref boss=Staff$.id --key id"
    assert shop.load(staff, command) == [0, 0, 5] and shop.commit() == commit + 1
    assert shop.load("id,boss\n1,5\n5,x\n", command) == [1, 1, 0]
    assert shop.eval('Staff$ find(id := "1") boss boss id') == "x"
    assert "--skip would lose references" in shop.refusal(staff, command + " --skip 1")


def test_references_across_transactions_are_written_after_a_failure_too(shop):
    shop.define('Class define("Node$", slot("id"); slot("twin") references("Node$"); slot("n") required)')
    rows = BATCH + 10
    content = "id,twin,n\n" + "".join(f"{i},{rows - 1 - i},1\n" for i in range(rows))
    failed = shop.run(content[:-2] + "\n", "Node$ --ref twin=Node$.id", check=False)
    assert f"line {rows + 1}" in failed.stderr and "lack their references" in failed.stderr
    assert "run the same command with --key 'id'" in failed.stderr
    assert shop.load(content, "Node$ --ref twin=Node$.id --key id") == [10, 10, BATCH - 10]
    assert shop.eval(f"Node$ where(twin id + id == {rows - 1}) count") == rows


def test_the_upsert_command(shop):
    shop.define('Class define("Tag$", slot("name"); slot("n"); uniqueIndex("name"))')
    said = [shop.server.slotdb("upsert", shop.own("Tag$"), json.dumps({"name": "a", "n": n})).stdout for n in (1, 2, 2)]
    assert [text.split()[0] for text in said] == ["created", "updated", "unchanged"]
    assert shop.server.slotdb("upsert", shop.own("Tag$"), "[1]", check=False).returncode == 2
