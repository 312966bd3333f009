"""The blocking Python client against a real server: proxies, collections, transactions, pipelines and queries."""
import copy
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

import pytest

import slotdb
from client_helpers import COUNTER, Relay


@pytest.fixture
def other(shared_server):
    with slotdb.connect(shared_server.address) as database:
        yield database


@pytest.fixture
def root(db):
    return db.root


@pytest.mark.parametrize("value", [None, True, 2**63 - 1, -2**63, 4.0, "世界", b"\0\xff",
                                   datetime(1969, 7, 20, 20, 17, 40, 5, timezone.utc)], ids=repr)
def test_a_value_comes_back_exactly(root, value):
    root.kept = value
    assert repr(root.kept) == repr(value)


def test_slots_and_methods(db, root):
    assert root.counter.add(5) == 5
    root.counter.value += 1
    assert (root.counter.twice(), root.counter["value"]) == (12, 6)
    assert {"add", "value"} <= set(dir(root.counter))
    del root.counter.value
    assert not hasattr(root.counter, "value") and "value" not in root.counter
    with pytest.raises(slotdb.NotFound, match="value"):
        root.counter.value


def test_a_readonly_call_commits_nothing(db):
    before = db.stats()["commit"]
    assert db.send("counter", "twice", readonly=True) == 0
    with pytest.raises(slotdb.Denied):
        db.send("counter", "add", 1, readonly=True)
    assert db.stats()["commit"] == before


def test_a_shared_method_is_bound_to_its_receiver(db, root):
    child = db.new(root.counter, value=100)
    add_to_child, add_to_parent = child.add, root.counter.add
    assert (add_to_child(1), add_to_parent(1)) == (101, 1)


def test_keywords_reach_a_method_as_a_map(db, root):
    db.exec('greet := method(word, options, word .. options at("name"))')
    assert root.greet("Hi ", name="Ada") == "Hi Ada"


def test_identity(db, root, other):
    root.ada = db.new(name="Ada")
    root.ada.self_ = root.ada
    assert root.ada is root.ada.self_ is db.eval("ada") is db.proxy(db.id(root.ada))
    assert {root.ada: 1}[other.root.ada] == 1
    assert root.ada != root.counter


@pytest.mark.parametrize("source, kind", [
    ("1 +(", slotdb.ScriptSyntaxError), ("counter fail", slotdb.ScriptError),
    ('"x" repeated(2 ** 30)', slotdb.BudgetExceeded),
])
def test_an_error_has_its_class(db, source, kind):
    with pytest.raises(kind):
        db.exec(source)
    assert db.root.counter.value == 0


def test_an_exception_tells_where_it_was_raised(db):
    with pytest.raises(slotdb.ScriptError, match=r"(?s)oops.*at rules.io:2") as caught:
        db.exec('1\nException raise("oops")', "rules.io")
    assert (caught.value.code, caught.value.type) == ("exception", "Exception")


def test_output_arrives_before_the_result(shared_server):
    printed = []
    with slotdb.connect(shared_server.address, on_output=printed.append) as db:
        db.eval('"hello" println')
        assert "".join(printed) == "hello\n"


def test_nested_collections_are_the_stored_ones(db, root, other):
    root.shelf = {"books": [{"tags": []}]}
    root.shelf["books"][0]["tags"].append("old")
    for book in root.shelf["books"]:
        book["read"] = True
    root.shelf.setdefault("maps", []).append(1)
    root.shelf["maps"] += [2]
    assert other.copy(None, "shelf") == {"books": [{"tags": ["old"], "read": True}], "maps": [1, 2]}


def test_a_collection_has_its_io_methods_and_can_be_copied(db, root):
    db.exec("stack := List clone do(top := method(last)) append(list(1), counter)")
    assert root.stack.top() is root.counter and not hasattr(root.stack, "bottom")
    own = copy.deepcopy(root.stack)
    own[0].append(2)
    assert (own, root.stack[0]) == ([[1, 2], root.counter], [1])


def test_plain_writes_and_new_objects_cost_a_transaction_no_requests(shared_server):
    def body(root):
        for n in range(200):
            root[f"made{n}"] = db.new(n=n)

    with Relay(shared_server) as relay, slotdb.connect(relay.address) as db:
        db.transact(body)
        assert [request[2] for request in relay.requests] == ["ping", "txn"]
        assert db.root.made199.n == 199


def count_up(root):
    return [root.counter.add(1) for _ in range(200)]


def count_until(root):
    seen = [0]
    while seen[-1] < 200:
        seen.append(root.counter.add(1))
    assert root.counter.value == 200
    return seen[1:]


def count_in_a_new_slot(root):
    seen = []
    root.counter.tally = 0
    for _ in range(200):
        root.counter.tally += 1
        seen.append(root.counter.tally)
    root.counter.value = seen[-1]
    return seen


def use_new_objects(root):
    return [root.counter.clone().add(n + 1) for n in range(200)]


def pass_each_result_on(root):
    counter, seen = root.counter, [0]
    for _ in range(200):
        seen.append(counter.add(seen[-1] + 1))
        counter.value -= seen[-2]
        seen[-1] -= seen[-2]
    return seen[1:]


def chain_new_objects(root):
    last, seen = root.counter, []
    for _ in range(200):
        last = last.clone()
        seen.append(last.add(1))
    return seen


def branch_on_own_writes(root):
    counter, seen = root.counter, []
    for n in range(400):
        if hasattr(counter, f"seen{n // 2}"):
            seen.append(counter.add(1))
        counter[f"seen{n // 2}"] = True
    return seen


@pytest.mark.parametrize("body", [count_up, count_until, count_in_a_new_slot, use_new_objects, pass_each_result_on,
                                  chain_new_objects, branch_on_own_writes])
def test_a_long_transaction_sends_each_op_only_a_few_times(shared_server, db, body):
    with Relay(shared_server) as relay, slotdb.connect(relay.address) as through:
        assert through.transact(body) == list(range(1, 201))
        assert through.stats()["drafts"] == 0
    sent = [request[3] for request in relay.requests if request[2] == "txn"]
    in_long_ones = sum(len(ops) for ops, options in sent if len(ops) > 260 or "draft" in options)
    assert 300 < len(sent[-1][0]) < in_long_ones < 4 * len(sent[-1][0])
    assert db.root.counter.value == (0 if body in (use_new_objects, chain_new_objects) else 200)


def test_a_long_transaction_outlives_its_draft_and_sees_its_errors(private):
    def body(root):
        for n in range(150):
            if n == 140:
                private.restart(crash=True)
            assert root.counter.add(1) == n + 1
        if failing:
            root.counter.fail()

    with private.connect() as db:
        db.exec(COUNTER)
        failing = True
        with pytest.raises(slotdb.ScriptError, match="no luck"):
            db.transact(body)
        failing = False
        db.transact(body)
        assert db.root.counter.value == 150


def test_a_long_transaction_runs_again_if_its_draft_read_an_old_value(db, other):
    def body(root):
        attempts.append(None)
        for _ in range(150):
            root.counter.add(1)
        if len(attempts) == 1:
            other.root.rate = 2
        root.counter.value *= root.rate

    attempts = []
    db.root.rate = 1
    db.transact(body)
    assert (db.root.counter.value, len(attempts)) == (300, 2)


def test_a_call_that_gives_a_method_is_part_of_its_transaction(db, root):
    db.exec("jobs := list(1, block(2))")
    db.transact(lambda root: root.jobs.pop())
    assert list(root.jobs) == [1]


def test_a_list_in_a_result_is_never_changed_silently(db, root):
    db.exec("counter history := list(1); counter past := method(history)")
    with pytest.raises(TypeError, match="this is a copy"):
        root.counter.past().append(2)


def test_sorted_map_keys(root):
    keys = {1: "a", (2, "x"): "b", b"z": "c"}
    root.sorted = keys
    assert dict(root.sorted.items()) == keys and root.sorted[2, "x"] == "b"


def test_a_large_collection_is_fetched_in_pages(shared_server, root):
    root.big = {f"{n:05}": n for n in range(2500)}
    with Relay(shared_server) as relay, slotdb.connect(relay.address) as db:
        values = iter(db.root.big.values())
        assert next(values) == 0
        before = len(relay.requests)
        assert list(values) == list(range(1, 2500))
        assert [request[2] for request in relay.requests[before:]].count("txn") == 2


def test_concurrent_transactions_lose_no_update(db, root):
    def bump(root):
        root.counter.value = root.counter.value + 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: db.transact(bump, deadline=60), range(40)))
    assert root.counter.value == 40


@pytest.mark.parametrize("read, disturb", [
    (lambda root: root.box.size, "box size = 2"),
    (lambda root: root.box.inherited, "box proto inherited = 2"),
    (lambda root: hasattr(root.box, "extra"), "box extra := 1"),
    (lambda root: root.box.size, "Lobby box = box clone do(size = 2)"),
    (lambda root: len(root.box.list), "box list append(1)"),
    (lambda root: list(root.box.map), 'box map atPut("new", 1)'),
    (lambda root: "new" in root.box.map, 'box map atPut("new", 1)'),
    (lambda root: root.box.area(), "box size = 2"),
])
def test_a_transaction_runs_again_if_what_it_read_has_changed(db, other, read, disturb):
    db.exec("box := Object clone do(inherited := 1) clone do(size := 1; map := Map clone; area := method(size * size))"
            "\nbox list := list")
    seen = []

    def body(root):
        seen.append(read(root))
        if len(seen) == 1:
            other.eval(disturb)
        root.saw = seen[-1]

    db.transact(body)
    assert len(seen) == 2 and seen[0] != seen[1] and db.root.saw == seen[1]


def test_values_that_python_rounds_do_not_conflict(db):
    db.exec("moment := Date now; odd := 0 / 0; whole := 4.0")
    assert db.transact(lambda root: [root.moment, root.odd, root.whole], deadline=0)[2] == 4


def test_a_transaction_sees_its_own_writes_and_nobody_else_does(db, root, other):
    root.child = db.new(root.counter)

    def body(root):
        root.counter.value = 7
        assert root.child.value == 7  # through its proto
        assert root.counter.add(1) == 8 and root.counter.twice() == 16
        assert other.root.counter.value == 0

    db.transact(body)
    assert other.root.counter.value == 8


def test_objects_made_in_a_transaction(db, root):
    db.exec('makePair := method(Map clone atPut("left", Object clone do(n := 1)))')

    def body(root):
        a, b = db.new(name="a"), db.new(name="b")
        a.friend, b.friend = b, a
        a.notes = []
        a.notes.append(a.friend.name)
        root.left = root.makePair()["left"]
        root.a = a
        return a

    a = db.transact(body)
    assert a is root.a is a.friend.friend
    assert (a.notes, root.left.n) == (["b"], 1)


def test_an_exception_leaves_nothing_behind(db, root):
    made = []

    def body(root):
        root.counter.add(1)
        made.append(db.new())
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        db.transact(body)
    assert root.counter.value == 0
    with pytest.raises(slotdb.NotFound, match="did not commit"):
        root.stray = made[0]


def test_an_exception_that_came_of_a_torn_view_is_retried(db, other):
    db.exec("a := 1; b := 1")

    def body(root):
        a = root.a
        other.exec("a = 2; b = 2")
        assert a == root.b
        return a

    assert db.transact(body) == 2


def test_a_caught_error_still_ends_the_transaction(db, root):
    def body(root):
        with pytest.raises(slotdb.ScriptError):
            root.counter.fail()
        db.set("counter", "value", 3)

    with pytest.raises(slotdb.ScriptError, match="no luck"):
        db.transact(body)
    assert root.counter.value == 0


def test_conflicts_end_at_the_deadline(db, other):
    with pytest.raises(slotdb.Conflict, match="attempts"):
        db.transact(lambda root: (root.counter.value, other.root.counter.add(1)), deadline=0.05)


def test_a_pipeline_runs_in_order_past_a_failure(db):
    with pytest.raises(slotdb.ScriptError), db.pipeline() as batch:
        failed = batch.send("counter", "fail")
        replies = [batch.send("counter", "add", 1) for _ in range(500)]
    assert [reply.value for reply in replies] == list(range(1, 501))
    assert failed.error.code == "exception"


def test_an_atomic_pipeline_is_all_or_nothing(db, root):
    with db.pipeline(atomic=True) as batch:
        node = batch.new()
        batch.set(node, "next", node)
    assert node.value.next is node.value
    with pytest.raises(slotdb.ScriptError), db.pipeline(atomic=True) as batch:
        batch.send("counter", "add", 1)
        batch.send("counter", "fail")
    assert root.counter.value == 0
