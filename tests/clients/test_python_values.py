"""Values and collections in the Python client: each conversion and each method is exact, or raises."""
import asyncio
import copy
import enum
import operator
import pickle
import random
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction

import pytest

import slotdb

ZONED = """
zoned := method(day, Date fromIso8601("2024-05-0" .. day .. "T12:00:00.000000001+0" .. day .. ":00"))
items := list(zoned(3), zoned(1), zoned(2))
spare := list(zoned(4))
"""


@pytest.fixture
def db(shared_server):
    with slotdb.connect(shared_server.address) as database:
        yield database


def plain(value):
    """Its repr tells 1 from 1.0 and True."""
    if isinstance(value, list | slotdb.ListProxy):
        return [plain(item) for item in value]
    if isinstance(value, dict | slotdb.MapProxy):
        return {key: plain(item) for key, item in sorted(value.items())}
    return value


def outcome(action, collection):
    kinds = IndexError, KeyError, ValueError, TypeError
    try:
        return repr(plain(action(collection)))
    except kinds as error:
        return next(kind for kind in kinds if isinstance(error, kind))


def list_actions(chance):
    i, j = chance.randint(-7, 7), chance.randint(-7, 7)
    part = slice(*(chance.choice([None, n]) for n in (i, j)), chance.choice([None, None, 1, 2, -1, -2, 0]))
    value, *values = chance.choices([0, 1, 1.0, True, 2, 2.5, -3, 2**62], k=chance.randint(1, 5))
    flag = chance.random() < 0.5
    return [
        lambda c: c.append(value), lambda c: c.extend(iter(values)), lambda c: c.insert(i, value), lambda c: c[i],
        lambda c: c.pop(i), lambda c: c.pop(), lambda c: c.remove(value), lambda c: c[part], lambda c: c.count(value),
        lambda c: operator.setitem(c, i, value), lambda c: operator.setitem(c, part, values), lambda c: c[flag],
        lambda c: operator.delitem(c, i), lambda c: operator.delitem(c, part), lambda c: c.sort(reverse=flag),
        lambda c: c.sort(key=lambda n: n % 2, reverse=flag), lambda c: c.reverse(), lambda c: value in c,
        lambda c: c.index(value, i, j), lambda c: list(reversed(c)), lambda c: operator.iadd(c, values),
        lambda c: c + values, lambda c: values + c, lambda c: c + tuple(values), lambda c: c * i, lambda c: c.copy(),
        lambda c: c == values, lambda c: c != list(c), lambda c: c == tuple(c), lambda c: c < values, bool, len,
        lambda c: values <= c, lambda c: c.insert(None, 1), lambda c: c[1.0], lambda c: c.clear() if j > 4 else 0,
        lambda c: len(c) < 6 and operator.imul(c, i % 3), lambda c: len(c) < 6 and c.extend(c),
        lambda c: len(c) < 6 and operator.setitem(c, part, c), lambda c: operator.setitem(c, slice(i, j), 5),
    ]


def map_actions(keys):
    def actions(chance):
        key, other = chance.choices(keys, k=2)
        value = chance.choice([None, 1, 1.0, True, "a", b"a", [1], {"k": 2}])
        return [
            lambda c: operator.setitem(c, key, value), lambda c: c[key], lambda c: c.pop(key), len, bool,
            lambda c: c.pop(key, None), lambda c: c.setdefault(key, value), lambda c: c.get(key, 7), lambda c: key in c,
            lambda c: c.update({key: value}), lambda c: c.update([(key, 1), (other, 2)]), lambda c: c.update(c),
            lambda c: operator.delitem(c, key), lambda c: sorted(c.keys()), lambda c: value in c.values(),
            lambda c: (key, value) in c.items(), lambda c: c == {key: value}, lambda c: c != dict(c), copy.copy,
            lambda c: c | {key: value}, lambda c: {key: value} | c, lambda c: operator.ior(c, {key: value}),
            lambda c: c.clear() if key == other else 0, lambda c: sorted(c.keys() - {key}), lambda c: c.update(5),
        ]

    return actions


@pytest.mark.parametrize("in_transaction", [False, True])
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("start, actions", [
    ([], list_actions), ({}, map_actions(["", "a", "0", "size", "é"])), ({1: 0}, map_actions([1, 2, 2.5, -2**63])),
    ({(1,): 0}, map_actions([(), (1,), (1, 2)])),
], ids=["list", "text keys", "number keys", "tuple keys"])
def test_collections_behave_as_pythons_own(db, start, actions, seed, in_transaction):
    def run(root, model, first):
        stored = root.tried
        for step in range(first, first + 10):
            chance = random.Random(f"{seed} {step}")
            action = chance.choice(actions(chance))
            assert outcome(action, stored) == outcome(action, model), f"step {step}"
            assert repr(plain(stored)) == repr(plain(model)), f"step {step}"
        return model

    model = db.root.tried = start
    for first in range(0, 200, 10):
        if in_transaction:
            model = db.transact(lambda root: run(root, copy.deepcopy(model), first))
        else:
            model = run(db.root, copy.deepcopy(model), first)
        assert repr(plain(db.copy(None, "tried"))) == repr(plain(model))


@pytest.mark.parametrize("statement, hours", [
    ("del items[:1]", [1, 2]), ("del items[::2]", [1]), ("items[:1] = []", [1, 2]), ("items.sort()", [1, 2, 3]),
    ("items.sort(reverse=True)", [3, 2, 1]), ("items.reverse()", [2, 1, 3]), ("items += spare", [3, 1, 2, 4]),
    ("items[1:2] = spare", [3, 4, 2]), ("items[:] = items[1:]", [1, 2]), ("items[:] = sorted(items)", [1, 2, 3]),
    ("items *= 2", [3, 1, 2, 3, 1, 2]), ("items.remove(items[1])", [3, 2]), ("items[::-1] = items", [2, 1, 3]),
])
def test_a_date_that_stays_in_the_database_keeps_its_zone(db, statement, hours):
    db.exec(ZONED)
    exec(statement, {"items": db.root.items, "spare": db.root.spare})
    assert db.eval("items map(gmtOffsetSeconds / 3600)") == hours


def test_a_map_takes_the_stored_values_of_another(db):
    db.exec(ZONED + 'a := Map clone; b := Map with("when", zoned(2))')
    db.root.a.update(db.root.b, more=1)
    assert db.eval('list(a at("when") gmtOffsetSeconds, a at("more"))') == [7200, 1]


def test_other_items_stay_the_same_objects(db):
    db.exec('text := "b" asMutable; items := list("c", text, "a")')
    del db.root.items[:1]
    db.root.items.sort()
    db.eval('text appendSeq("!")')
    assert db.root.items == ["a", "b!"]


@pytest.mark.parametrize("part", [slice(1500), slice(-1500, None), slice(100, 1400), slice(None), slice(None, 9, -1)])
def test_a_long_slice_is_replaced_and_deleted(db, part):
    model = db.root.long = list(range(2100))
    db.root.long[part] = model[part] = model[part][::-1] + ([] if part.step else [-1])
    assert db.root.long == model
    del db.root.long[part], model[part]
    assert db.root.long == model


def test_a_change_that_raises_changes_nothing(db):
    def body(root):
        with pytest.raises(TypeError, match="a set cannot be stored"):
            root.items[:] = [9, set()]
        with pytest.raises(TypeError, match="a set cannot be stored"):
            root.entries.update(a=9, b=set())

    db.root.items, db.root.entries = [1, 2, 3], {}
    db.transact(body)
    assert (db.root.items, db.root.entries) == ([1, 2, 3], {})


@pytest.mark.parametrize("value", [
    datetime(2024, 1, 1), date(2024, 1, 1), time(1), timedelta(1), Fraction(1, 3), 1j, {1}, range(2),
    Decimal("NaN"), Decimal("1e999999999"), Decimal(0.1),
    2**63, -2**63 - 1, 2**70, "\ud800", enum.Enum("Colour", "RED").RED, {True: 1}, {None: 1}, {frozenset(): 1},
], ids=ascii)
def test_a_value_with_no_exact_form_is_refused(db, value):
    db.root.kept = 1
    with pytest.raises((TypeError, UnicodeEncodeError, slotdb.BadRequest)):
        db.root.kept = [value]
    assert db.root.kept == 1


def test_an_enum_of_text_or_numbers_is_its_value(db):
    db.root.kept = [enum.Enum("Size", {"BIG": "xl"}, type=str).BIG, enum.IntEnum("Level", {"HIGH": 3}).HIGH]
    assert repr(list(db.root.kept)) == "['xl', 3]"


def test_a_key_of_another_kind_is_never_taken_for_text(db):
    db.root.entries = {"17": "text"}
    for action in lambda c: c[17], lambda c: operator.setitem(c, 17, 0), lambda c: c.pop(17, None):
        with pytest.raises(slotdb.ScriptError, match="must be text"):
            action(db.root.entries)
    assert db.root.entries == {"17": "text"}


def test_keys_that_a_dict_would_merge(db):
    db.exec('mixed := SortedMap with(true, "yes", 1, "one"); nil')
    for read in db.root.mixed.copy, lambda: db.eval("mixed"), lambda: db.copy(None, "mixed"):
        with pytest.raises(ValueError, match="cannot tell apart"):
            read()
    assert repr(list(db.root.mixed.items())) == "[(True, 'yes'), (1, 'one')]"


def test_nanoseconds_are_kept_and_compared(db):
    first, second = db.eval('list(1, 2) map(n, Date fromIso8601("2024-05-01T12:00:00.00000000" .. n .. "Z"))')
    whole = datetime(2024, 5, 1, 12, tzinfo=timezone.utc)
    assert whole < first < second and whole != first != second and first.replace(microsecond=0) == whole
    day, east = timedelta(1), timezone(timedelta(hours=2))
    db.root.kept = [copy.deepcopy(first), pickle.loads(pickle.dumps(first)), day + first - day, first.astimezone(east),
                    first.replace(year=2024)]
    assert {str(moment) for moment in db.root.kept} == {"2024-05-01 12:00:00.000000001+00:00"}
    db.root.kept = {first: 1, second: 2}
    assert db.copy(None, "kept") == db.root.kept.copy() == {first: 1, second: 2} and len(db.root.kept) == 2


def test_a_method_in_a_collection_is_that_method(db):
    db.exec('rules := Map with("size", method(42)); steps := list(method(1), method(2))')
    assert "42" in db.inspect(db.root.rules["size"])["source"]
    assert db.root.steps[:1] == [db.root.steps[0]] == list(db.root.steps)[:1]
    assert "1" in db.inspect(db.root.steps.pop(0))["source"]


def test_an_object_that_is_gone_is_not_an_empty_one(db):
    gone = db.proxy(2**40)
    for read in lambda: getattr(gone, "name", None), lambda: "name" in gone:
        with pytest.raises(slotdb.NotFound, match="freed"):
            read()


def test_an_object_of_another_database_is_refused(db, private):
    with private.connect() as foreign:
        theirs = foreign.new()
        assert theirs != db.proxy(foreign.id(theirs))
        for use in lambda: db.set(None, "owner", [theirs]), lambda: db.transact(lambda _: db.get(theirs, "name")):
            with pytest.raises(TypeError, match="another address"):
                use()


def test_new_takes_its_documented_keywords(db):
    child = db.new(proto=db.new(a=1), slots={"b": 2}, c=3)
    assert (child.a, child.b, child.c) == (1, 2, 3)
    with pytest.raises(TypeError, match="given twice"):
        db.new(None, {"a": 1}, a=2)
    with pytest.raises(TypeError, match="must be a dict"):
        db.new(slots=0)


@pytest.mark.parametrize("options, text", [
    ({"password": "lonely", "user": None}, "needs a user"), ({"dead_after": 0}, "more than 0"),
    ({"tls": True, "tls_ca": "ca.pem"}, "not both"),
])
def test_an_option_that_would_be_ignored_is_refused(shared_server, options, text):
    with pytest.raises(ValueError, match=text):
        slotdb.connect(shared_server.address, **options)


def test_a_slot_may_start_with_an_underscore(db):
    document = db.new(_id=7)
    document._id += 1
    assert (getattr(document, "_id", None), hasattr(document, "_rev")) == (8, False)


def test_a_read_does_not_fail_for_a_value_that_the_transaction_has_replaced(db):
    def reshape(root):
        root.shape = {"side": 2}
        return db.get("shape", "side")

    def fill(root):
        root.mean.sum = 8
        return root.mean.half

    db.exec("""shape := list(1); Class define("Mean", slot("sum"); slot("half") virtual(method(sum / 2)))
               mean := Mean make(sum := "none")""")
    assert (db.transact(reshape), db.transact(fill)) == (2, 4)


def test_asyncio_does_not_guess_what_it_has_not_read(shared_server):
    async def main():
        async with slotdb.connect_async(shared_server.address) as db:
            await db.exec("noItems := list; noKeys := Map clone")
            items, keys = await db.root.noItems, await db.root.noKeys
            for guess in (lambda: bool(items), lambda: bool(keys), lambda: items == [], lambda: {} != keys,
                          lambda: f"{db.root.noItems}", lambda: str(db.root.noItems)):
                with pytest.raises(TypeError, match="await"):
                    guess()
            assert {items, keys} == {await db.root.noItems, await db.root.noKeys}

    asyncio.run(main())


def test_a_decimal_keeps_its_digits_through_a_transaction(private):
    with slotdb.connect(private.address) as db:
        db.root.prices = {Decimal("0.50"): [Decimal("19.90"), Decimal("1E+3"), Decimal("-0.0")]}
        db.transact(lambda root: setattr(root, "twice", root.prices[Decimal("0.5")][0] * 2))
        assert repr([db.root.twice, *db.root.prices[Decimal("0.5")]]) == \
            repr([Decimal("39.80"), Decimal("19.90"), Decimal("1000"), Decimal("0.0")])
