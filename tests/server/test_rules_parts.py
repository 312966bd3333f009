"""A row's List or Map stays a part of that row, wherever a method puts it."""
import pytest
import test_rules
from harness import slotdb
from test_rules import MINE, ORG, World, outcome
from tokens import log_in, secret_options

shared, w = test_rules.shared, test_rules.w  # its fixtures

SLOTS = 'slot("tags") initValue(list("old")); slot("meta") initValue(Map with("deep", list("old")))'
PUBLIC = f'allow("read", true); allow("write", org == {ORG})'

# How a method puts a collection of the row x aside, and how a later one gets it.
WAYS = [
    ("app q := Queue clone; app q put(x tags); app kept := app q peek(1)", 'app kept first at("value")'),
    ("app p := Promise clone; app p resolve(x tags)", "app p await"),
    ("app p := spawn(app same(x tags)); app p await", "app p await"),
    ("app kept := x tags", "app kept"),
    ("app kept := x meta", 'app kept at("deep")'),
    ("app kept := x meta clone", 'app kept at("deep")'),
    ("app kept := Object clone; app kept l := x tags", "app kept l"),
    ("app kept := list; 3000 repeat(app kept append(list)); app kept append(x tags)", "app kept last"),
    ('app kept := x meta at("many") last', "app kept"),
]


def put_aside(w, rules, putting):
    w.define(f"{SLOTS}; {rules}", "a")
    w.run('app same := method(l, l); nil')
    if "many" in putting:
        w.run('l := list; 3000 repeat(l append(list("old"))); $T instances first meta atPut("many", l); nil')
    assert w.method(f"{putting}; 1", w.row(0)) == 1


def contents(w):
    return w.run("$T instances map(row, list(row tags, row meta)) asJson")


@pytest.mark.parametrize("putting, getting", WAYS)
def test_a_collection_that_was_put_aside_follows_the_rule_for_writing(w, putting, getting):
    put_aside(w, PUBLIC, putting)
    assert w.method(f'{getting} append("new"); 1', client=w.b) == "denied"
    assert w.method(f"{getting} first", client=w.b) == "old" and "new" not in contents(w)
    assert w.method(f'{getting} append("new"); 1') == 1 and "new" in contents(w)


@pytest.mark.parametrize("putting, getting", WAYS)
def test_a_collection_that_was_put_aside_leaves_with_its_row(w, putting, getting):
    put_aside(w, MINE, putting)
    assert w.method(getting) == ["old"]
    w.run('$T instances first org = "b"; nil')
    for use in "%s", "%s size", "Exception raise(%s first)", "try(%s empty); 1", "yield; list(%s)":
        assert w.method(use % getting) == "denied"
    assert w.method(getting, client=w.b) == w.method(f"System unrestricted({getting} clone)") == ["old"]


@pytest.mark.parametrize("wait", ["", "yield;"])
def test_a_reply_does_not_reach_it_inside_another_collection(w, wait):
    put_aside(w, MINE, "app kept := list(x tags)")
    assert w.method(f"{wait} app kept", client=w.b) == "denied"
    assert w.method(f"{wait} app kept") == [["old"]]


def test_a_list_that_an_admin_shares_among_rows_stays_open_to_all(w):
    w.define(f"{SLOTS}; {MINE}", "a", "b")
    w.run('app states := list("open"); $T instances foreach(row, row tags = app states); nil')
    assert w.method("app calls := x tags size", w.row(0)) == 1
    assert w.method("app states", client=w.b) == ["open"]


def test_a_collection_keeps_its_row_through_eviction_a_crash_and_a_dump(make_server, tmp_path):
    w = World(make_server("--cache", "1M", *secret_options(tmp_path)))
    put_aside(w, MINE, WAYS[-1][0])
    w.server.restart(kill=True)
    (tmp_path / "dump").write_text(w.server.slotdb("dump").stdout)
    slotdb("--data", tmp_path / "copy", "load", tmp_path / "dump")
    for server in w.server, make_server(*secret_options(tmp_path), data=tmp_path / "copy"):
        w.admin = server.connect()
        assert [w.method("app kept", client=log_in(server, org=org)) for org in "ab"] == [["old"], "denied"]


def test_a_clone_is_no_part_of_the_row(w):
    put_aside(w, MINE, "app kept := x tags")
    w.method("app copy := x tags clone; app sorted := x tags sort; 1", w.row(0))
    assert w.method("list(app copy append(1) size, app sorted size)", client=w.b) == [2, 1]


@pytest.mark.parametrize("sharing, own", [("x tags = other tags", "x tags"),
                                          ("x meta = other meta", 'x meta at("deep")'),
                                          ('x meta atPut("deep", other tags)', 'x meta at("deep")')])
@pytest.mark.parametrize("later", ["", "n = 9"])
def test_a_row_that_takes_the_collection_of_another_cannot_change_it(w, sharing, own, later):
    w.define(f'{SLOTS}; allow("read", n < 9 or org == {ORG}); allow("write", org == {ORG})', "a", "b")
    assert w.method(f'other := $T find(org := "b"); {sharing}; 1', w.row(0)) == 1
    w.run(f'$T find(org := "b") do({later}); nil')
    assert w.method(f'{own} append("new"); 1', w.row(0)) in ("denied", "not_found")
    assert w.method(own, w.row(0)) == ["old"] and "new" not in contents(w)
    assert w.method('x := $T find(org := "b"); x tags append(1); x meta atPut("k", 1); 1', client=w.b) == 1


@pytest.mark.parametrize("rule", ["tags contains(System caller name)",
                                  "tags size > 0 and tags first == System caller name"])
def test_a_collection_that_another_tenant_put_aside_disturbs_nobody(w, rule):
    w.define(f'slot("tags"); slot("link"); allow("read", {rule})')
    w.run('$T make(n := 0, tags := list("ann"), link := $T make(n := 1, tags := list("bob"))); nil')
    assert w.method("app kept := x tags; 1", w.row(1, w.b), client=w.b) == 1
    assert w.numbers() == w.numbers(order="tags") == w.method("$T instances map(n)") == [0]
    assert outcome(w.a, "get", w.row(0), "link") is None
    assert w.method("$T instances spawnEach(row, row n) await") == 1


@pytest.mark.parametrize("body", [
    'r := app vault atPut("k", 1); yield; r',
    'r := list(app vault atPut("k", 1)); yield; yield; r first',
    'p := Promise clone; p resolve(app vault atPut("k", 1)); yield; p await',
    'spawn(app same(app vault atPut("k", 1))) await',
    'r := app vault @atPut("k", 1); yield; r size; r',
])
def test_what_a_mutator_gave_back_is_not_sent_after_a_wait(w, body):
    w.run('app vault := Map with("secret", 1); app same := method(l, l); nil')
    assert "secret" not in str(w.method(body))
    assert w.method('app vault atPut("k", 2); yield; app vault') == {"k": 2, "secret": 1}


@pytest.mark.parametrize("putting, getting", [
    ('app p := Promise clone; app p resolve(app vault atPut("k", 1))', "app p await"),
    ('app q := Queue clone; app q put(app vault atPut("k", 1))', 'app q take(1) at("value")'),
])
def test_what_a_mutator_gave_back_is_not_sent_by_a_later_request(w, putting, getting):
    w.run('app vault := Map with("secret", 1); nil')
    assert w.method(f"{putting}; 1") == 1
    assert w.method(getting) is None
