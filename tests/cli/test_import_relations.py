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
    # A slow server takes the rows in smaller transactions, and so has stored fewer.
    stored, linked = shop.eval("list(Node$ instances count, Node$ where(twin != nil) count)")
    assert 0 < stored <= BATCH
    assert shop.load(content, "Node$ --ref twin=Node$.id --key id") == [rows - stored, stored - linked, linked]
    assert shop.eval(f"Node$ where(twin id + id == {rows - 1}) count") == rows


def test_the_upsert_command(shop):
    shop.define('Class define("Tag$", slot("name"); slot("n"); uniqueIndex("name"))')
    said = [shop.server.slotdb("upsert", shop.own("Tag$"), json.dumps({"name": "a", "n": n})).stdout for n in (1, 2, 2)]
    assert [text.split()[0] for text in said] == ["created", "updated", "unchanged"]
    shop.define('Class define("Item$", slot("id"); slot("price") ofType(Decimal); uniqueIndex("id"))')
    refused = shop.server.slotdb("upsert", shop.own("Item$"), '{"id": 1, "price": 19.90}', check=False)
    assert '{"@decimal": ' in refused.stderr
    assert shop.server.slotdb("upsert", shop.own("Tag$"), "[1]", check=False).returncode == 2


SPARSE = "id,zip\n" + "".join(f"{i},\n" for i in range(1, 101)) + "101,01234\n102,99501\n"


def test_a_sparse_column_keeps_its_type(shop):
    shop.load(SPARSE, "Place$ --key id")
    assert shop.load("id,zip\n102,99501\n", "Place$ --key id") == [0, 0, 1]
    assert shop.load("id,zip\n1,1.50\n", "Place$ --key id") == [0, 1, 0]
    assert shop.eval("Place$ find(id := 1) zip") == "1.50"
    shop.load("n,place\n1,99501\n", "Visit$ --ref place=Place$.zip")
    assert shop.eval("Visit$ instances first place id") == 102


def test_a_slot_of_floats_stays_one(shop):
    shop.load(PEOPLE, "Person$ --key id")
    assert shop.load("id,score\n2,2\n", "Person$ --key id") == [0, 0, 1]


@pytest.mark.parametrize("content, options", [('{"id": 1, "zip": 5}', ""), ("id,zip\n1,5\n", " --type zip=number")])
def test_another_type_that_the_user_gives_is_noted(shop, content, options):
    shop.load("id,zip\n1,01\n", "Place$ --key id")
    assert "'zip' brings the type number into a slot" in shop.run(content, "Place$ --key id" + options).stderr


def test_keys_change_their_type_only_by_conversion(shop):
    shop.load("sku,v\n1001,a\n1002,b\n", "Part$ --key sku")
    later = "sku,v\n1001,a\n1002,b\nA7,c\n"
    advice = shop.refusal(later, "Part$ --key sku")
    assert "convert the stored keys" in advice and "--type" not in advice
    for option in "sku=text", "text", "sku=decimal":
        assert "has keys of type number" in shop.refusal("sku\n1001\n", "Part$ --key sku --type " + option)
    assert "has keys of type number" in shop.refusal("p\n1001\n", "Use$ --ref p=Part$.sku --type p=text")
    shop.define("Part$ instances foreach(row, row sku = row sku asString)")
    assert shop.load(later, "Part$ --key sku") == [1, 0, 2]


@pytest.mark.parametrize("index", ['uniqueIndex("k")', "nil"])
@pytest.mark.parametrize("odd", ['"007"', "true"])
def test_stored_keys_of_several_types_are_not_guessed_between(shop, index, odd):
    shop.define(f'Class define("Mixed$", slot("k"); slot("v"); {index}); for(k, 1, 101, Mixed$ make(k := k)); '
                f"Mixed$ make(k := {odd}); Mixed$ make")
    for command in "Mixed$ --key k", "Mixed$ --key k --type k=text", "Use$ --ref k=Mixed$.k":
        assert "convert the stored keys to one type" in shop.refusal("k,v\n007,changed\n", command)


def test_a_code_is_not_taken_for_a_stored_number(shop):
    shop.load("k,v\n7,a\n12,b\n", "Row$ --key k")
    assert "looks like a code" in shop.refusal("k,v\n007,bond\n", "Row$ --key k")
    assert "decimals or thousands" in shop.refusal("k,v\n12.000,c\n", "Row$ --key k")
    assert shop.load("k,v\n007,bond\n", "Row$ --key k --type k=number") == [0, 1, 0]


def test_a_json_key_is_read_as_the_stored_keys_are(shop):
    shop.load('{"id": 10, "code": "20"}', "Row$")
    assert shop.load('{"id": "10"}', "Row$ --key id") == shop.load('{"code": 20}', "Row$ --key code") == [0, 0, 1]
    assert "convert the stored keys" in shop.refusal('{"id": "A7"}', "Row$ --key id")
    assert "the type that the stored keys have" in shop.refusal('{"id": true}', "Row$ --key id")
    assert "give all one type with --type" in shop.refusal('{"id": 10}\n{"id": "10"}', "New$ --key id")


def test_ref_does_not_turn_stored_keys_into_references(shop):
    shop.load("code\ndev\n", "Team$")
    shop.load("team\ndev\n", "Budget$ --key team")
    assert "no row would match" in shop.refusal("team\ndev\n", "Budget$ --key team --ref team=Team$.code")


@pytest.mark.parametrize("content", ["k\tn\na\t1.000\nb\t12.000\n", "k,n\na,1.000\nb,12.000\n"])
def test_points_in_an_integer_slot_may_be_thousands(shop, content):
    shop.define('Class define("Stock$", slot("k"); slot("n") ofType(Integer))')
    advice = shop.refusal(content, "Stock$")
    assert "decimals or thousands" in advice and "=text" not in advice
    shop.load(content, "Stock$ --decimal ,")
    assert shop.eval("Stock$ instances map(n)") == [1000, 12000]


@pytest.mark.parametrize("content", ["id,boss\n2,Z\n", "id,boss\n2,1\n", '{"id": 2, "boss": 1}'])
def test_a_forgotten_ref_is_named(shop, content):
    shop.load("id,boss\n1,1\n", "Staff$ --ref boss=Staff$.id")
    assert shop.own("--ref 'boss=Staff$.SLOT'") in shop.refusal(content, "Staff$")


def test_no_break_spaces_around_a_cell_are_spaces(shop):
    shop.load('code\nA\u00a0\n"B\u00a0"\n', "Team$ --key code")
    assert shop.load("code\n\u202fA\n", "Team$ --key code") == [0, 0, 1]
    assert 'one has "B\\u00A0"' in shop.refusal("team\nB\n", "Use$ --ref team=Team$.code")
    exported = shop.server.slotdb("export", "--class", shop.own("Team$")).stdout
    assert shop.load(exported, "Team$ --key code") == [0, 0, 2]


def test_a_dry_run_tries_the_rows(shop):
    shop.define('Class define("User$", slot("id"); slot("mail"); slot("boss") references("User$"); '
                'uniqueIndex("id"); uniqueIndex(caseless("mail")))')
    shop.load("id,mail\n1,a\n2,b\n", "User$")
    command, commit = "User$ --key id --dry-run", shop.commit()
    assert shop.load("id,mail,boss\n1,a,\n2,c,3\n3,d,2\n", command + " --ref boss=User$.id") == [1, 1, 1]
    assert shop.load("id\n1\n", "New$ --key id --dry-run") == [1, 0, 0] and shop.commit() == commit
    assert "line 3 (row 2): constraint" in shop.refusal("id,mail\n3,c\n4,A\n", command)
    assert "line 2 also has mail \"X\", which must be unique" in shop.refusal("id,mail\n3,x\n4,X\n", command)


@pytest.mark.parametrize("first", [" --key org,name", ""])
@pytest.mark.parametrize("stored, given", [("Zo\u00eb", "Zoe\u0308"), ("Zoe\u0308", "Zo\u00eb")])
def test_a_key_matches_in_either_normal_form(shop, first, stored, given):
    shop.load(f"org,name,n\na,{stored},1\n", "Guest$" + first)
    command = "Guest$ --key org,name"
    assert shop.load(f"org,name,n\na,{given},1\nb,Bob,2\n", command) == [1, 0, 1]
    assert shop.load(f"org,name,n\na,{given},\n", command) == [0, 1, 0]
    shop.load(f"guest\n{given}\n", "Stay$ --ref guest=Guest$.name")
    assert shop.eval("Stay$ instances first guest do(Lobby seen := list(org, name, n)); seen") == ["a", stored, None]
    assert "line 2 also has" in shop.refusal(f"org,name\nc,{stored}\nc,{given}\n", command)


def test_whole_numbers_with_a_point_change_no_integer(shop):
    shop.define('Class define("Stock$", slot("id"); slot("n") ofType(Integer); slot("m"); uniqueIndex("id"))')
    shop.load("id,n,m\n1,5,7\n", "Stock$")
    for content in "ID,N,M\n1.0,5.0,7.0\n", '{"id": 1.0, "n": 5.0}', '{"id": "1", "n": "5"}':
        assert shop.load(content, "Stock$ --key id --type n=number") == [0, 0, 1]
    assert shop.load('{"id": 1, "n": "5"}', "Stock$ --key id") == [0, 0, 1]
    shop.load("id,m\n1,7\n2,7.5\n", "Stock$ --key id")
    assert repr(shop.eval("Stock$ instances map(m)")) == "[7.0, 7.5]"
