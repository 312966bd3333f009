"""Decimals against Python's `decimal`, and through all that stores or sends a value."""
import decimal
import os
import random
from decimal import Decimal

import msgpack
import pytest

from harness import slotdb

SEED = int(os.environ.get("SLOTDB_DECIMAL_SEED", 1))
EXACT = decimal.Context(prec=500)
MODES = {"halfUp": decimal.ROUND_HALF_UP, "halfEven": decimal.ROUND_HALF_EVEN, "halfDown": decimal.ROUND_HALF_DOWN,
         "up": decimal.ROUND_UP, "down": decimal.ROUND_DOWN, "ceiling": decimal.ROUND_CEILING,
         "floor": decimal.ROUND_FLOOR}


def wire(value):
    if isinstance(value, list | tuple):
        return [wire(item) for item in value]
    return msgpack.ExtType(6, str(value).encode()) if isinstance(value, Decimal) else value


def digits(text):
    return msgpack.ExtType(6, text.encode())


def as_stored(value):
    """The server's form of an exact result, or None if that is beyond its limits."""
    shortest = value.normalize(EXACT).as_tuple()
    if value and (len(shortest.digits) > 34 or shortest.exponent < -100 or value.adjusted() >= 100):
        return None
    places = max(0, min(-value.as_tuple().exponent, 100, 33 - value.adjusted() if value else 100))
    return digits(f"{value if value else abs(value):.{places}f}")


def any_decimal(rng):
    count = rng.choice([1, 2, 4, 6, 17, 19, 33, 34])
    text = rng.choice("+-") + "".join(rng.choices(rng.choice(["0123456789", "09", "05", "9"]), k=count))
    exponent = rng.choice([0, -2, -rng.randrange(count + 1), rng.randrange(-100, 101 - count)])
    return Decimal(as_stored(Decimal(f"{text}e{exponent}")).data.decode())


def as_held(value):
    """With no zeros that are beyond the 34 digits."""
    return decimal.Context(prec=34).plus(value)


@pytest.mark.parametrize("name, model", [
    ("+", EXACT.add), ("-", EXACT.subtract), ("*", EXACT.multiply), ("%", EXACT.remainder),
    ("/", decimal.Context(prec=34).divide)], ids=["add", "subtract", "multiply", "remainder", "divide"])
def test_arithmetic_is_exact_or_raises(shared_db, name, model):
    rng = random.Random(SEED)
    pairs = [(any_decimal(rng), rng.choice([any_decimal(rng), rng.randrange(-2**63, 2**63) >> rng.randrange(64)]))
             [::rng.choice([1, -1])] for _ in range(3000)]
    results = shared_db.eval(f"pairs map(p, r := nil; try(r = p first {name} p last); r)", pairs=wire(pairs))
    for (left, right), result in zip(pairs, results):
        expected = None if name in "/%" and not right else as_stored(model(as_held(left), as_held(right)))
        assert result == expected, f"{left} {name} {right}"


def test_rounding_in_every_mode(shared_db):
    rng = random.Random(SEED)
    cases = [(value, max(-100, -value.as_tuple().exponent - rng.randrange(-2, 4)), mode)
             for value in (any_decimal(rng) for _ in range(600)) for mode in MODES]
    results = shared_db.eval("cases map(c, r := nil; try(r = c first round(c second, c last)); r)", cases=wire(cases))
    for (value, places, mode), result in zip(cases, results):
        exact = value.quantize(Decimal(f"1e{-places}"), MODES[mode], EXACT)
        has_room = places <= 0 or (places <= 100 and len(exact.as_tuple().digits) <= 34)
        assert result == (as_stored(exact) if has_room else None), f"{value} to {places} by {mode}"


def neighbours(rng):
    """Numbers of every kind, crowded where a double or an integer cannot tell them apart."""
    values = [float("inf"), float("-inf")]
    for centre in [0, 1, 2**52, 2**53, 2**53 + 1, 2**60 + 3, 2**63 - 1, 2**63, 10**20]:
        for whole in (sign * centre + step for sign in (1, -1) for step in (-1, 0, 1)):
            values += [float(whole), whole] if -2**63 <= whole < 2**63 else [float(whole)]
            values += [EXACT.add(whole, Decimal(part)) for part in ("0.00", "0.5", "0.50", "0.5000000001", "-1e-10")]
    for value in (any_decimal(rng) for _ in range(100)):
        values += [value, float(value)]
    rng.shuffle(values)
    return values


def rank(value):
    """A float comes before the Decimal of the same value, unless both equal an integer."""
    is_integer = -2**63 <= value < 2**63 and value == int(value)
    return Decimal(value), isinstance(value, Decimal) and not is_integer


def test_sorting_keys_and_indexes_have_one_order(db):
    values = neighbours(random.Random(SEED))
    db.exec('Class define("Row", slot("n"); slot("keyed"); slot("plain"); index("keyed"))')
    db.eval("values foreach(n, v, Row make(n := n, keyed := v, plain := v)); nil", values=wire(values))
    rising = sorted(range(len(values)), key=lambda n: rank(values[n]))
    falling = sorted(range(len(values)), key=lambda n: rank(values[n]), reverse=True)
    assert db.eval("Row instances asList sortByKey(r, r plain) map(n)") == rising
    for slot in ("keyed", "plain"):
        assert db.eval(f"Row orderBy({slot}) map(n)") == rising
        assert db.eval(f"Row orderBy({slot}) descending map(n)") == falling
        assert db.eval(f"Row orderBy({slot}) descending limit(90) map(n)") == falling[:90]
    keys = db.eval("m := SortedMap clone; Row instances foreach(r, m atPut(r plain, 0)); m keys")
    assert [rank(Decimal(key.data.decode()) if isinstance(key, tuple) else key) for key in keys] == \
        sorted(set(map(rank, values)))


def test_ranges_and_pages_of_an_index(db):
    values = [value for value in neighbours(random.Random(SEED)) if not isinstance(value, float)]
    db.exec('Class define("Row", slot("n"); slot("v"); index("v"))')
    db.eval("values foreach(n, v, Row make(n := n, v := v)); nil", values=wire(values))
    counts = db.eval("values map(x, list(Row where(v < x), Row where(v <= x), Row where(v == x), Row where(v > x), "
                     "Row where(v in(list(x)))) map(count))", values=wire(values))
    for x, count in zip(values, counts):
        below, equal = sum(v < x for v in values), values.count(x)
        assert count == [below, below + equal, equal, len(values) - below - equal, equal], x
    for descending in (False, True):
        found, page = [], {"next": None}
        while not found or page["next"]:
            page = db.call("query", "Row", {"order": "v", "descending": descending, "select": ["n"], "limit": 7,
                                            "after": page["next"]})
            found += [row["n"] for row in page["rows"]]
        assert found == sorted(range(len(values)), key=values.__getitem__, reverse=descending)


@pytest.mark.parametrize("index", ['index("v", "n")', 'index("v")', "nil"])
@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1), (-1, -1)], ids=str)
def test_pages_in_two_directions_among_wide_integers(shared_db, index, signs):
    values = [sign * (2**60 + Decimal(halves) / 2) for sign in (1, -1) for halves in range(4)] * 3
    name = f"Row{len(shared_db.call('classes'))}"
    shared_db.exec(f'Class define("{name}", slot("n"); slot("v"); {index})')
    shared_db.eval(f"values foreach(n, v, {name} make(n := n, v := v)); nil", values=wire(values))
    order = [slot if sign > 0 else f"-{slot}" for slot, sign in zip("vn", signs)]
    for where in ([], [["v", "==", 2**60]], [["v", "in", wire(values[:2])]]):
        found, page = [], {"next": None}
        while not found or page["next"]:
            page = shared_db.call("query", name, {"where": where, "order": order, "select": ["n"], "limit": 2,
                                                  "after": page["next"]})
            found += [row["n"] for row in page["rows"]]
        chosen = [n for n, v in enumerate(values) if not where or v in values[:1 if where[0][1] == "==" else 2]]
        assert found == sorted(chosen, key=lambda n: (signs[0] * values[n], signs[1] * n))


def test_sums_are_exact_in_any_order_and_on_records(server, db):
    rng = random.Random(SEED)
    rows = []
    for group in range(40):
        cancelled = [any_decimal(rng) for _ in range(5)]
        kept = [Decimal(rng.randrange(-10**12, 10**12)).scaleb(-rng.randrange(5)) for _ in range(5)]
        rows += [(group, v) for v in [*cancelled, *map(Decimal.copy_negate, cancelled), *kept, rng.randrange(2**63)]]
    rng.shuffle(rows)
    db.exec('Class define("Row", slot("g"); slot("v"))')
    db.eval("rows foreach(r, Row make(g := r first, v := r last)); nil", rows=wire(rows))
    source = "Row instances summarize(by(g), all := sum(v), mean := average(v), least := min(v))"
    warm = db.eval(source)
    db = server.restart()
    assert db.eval(source) == warm and len(warm) == 40
    for summary in warm:
        values = [v for group, v in rows if group == summary["g"]]
        with decimal.localcontext(EXACT):
            total = sum(values)
        assert summary["all"] == as_stored(total)
        assert Decimal(summary["mean"].data.decode()) == decimal.Context(prec=34).divide(total, len(values))
        assert summary["least"] == as_stored(min(values))


@pytest.mark.parametrize("text, cause", [("1,5", "not a decimal"), ("NaN", "not a decimal"), ("", "not a decimal"),
                                         ("1" * 35, "34 digits"), ("1e100", "100 places")])
def test_the_wire_refuses_what_is_no_decimal(shared_db, text, cause):
    error = shared_db.fails("set", None, "refused", digits(text))
    assert error.code == "bad_request" and cause in error.message


def test_decimals_outlast_a_crash_a_collection_and_a_dump(server, db, make_server, tmp_path):
    # Eight digits are packed as long as a reference is.
    db.exec('''price := "12345.60" asDecimal; gate := Promise clone
        table := SortedMap with(price, list(price), "-9007199254740993.5" asDecimal, 1)
        late := method(amount, amount * 2 + gate await); task := spawn(late(price))''')
    db.call("txn", [["get", None, "price"]], {"key": "once"})
    db = server.restart(kill=True)
    db.call("gc")
    assert db.call("txn", [["get", None, "price"]], {"key": "once"}) == [digits("12345.60")]
    server.slotdb("check")
    dump = server.slotdb("dump").stdout
    assert '{"@decimal":"12345.60"}' in dump
    copy = make_server(start=False)
    (tmp_path / "dump.jsonl").write_text(dump)
    slotdb("load", tmp_path / "dump.jsonl", "--data", copy.data)
    for each in (db, copy.start().connect()):
        assert each.eval("table") == {digits("-9007199254740993.5"): 1, digits("12345.6"): [digits("12345.60")]}
        assert each.eval("gate resolve(1); task await") == digits("24692.20")


def test_a_change_of_places_is_watched_kept_and_reverted(db):
    db.call("set", None, "price", digits("19.9"))
    db.call("watch", ["get", None, "price"])
    db.call("set", None, "price", digits("19.90"))
    while digits("19.90") not in db.notification()[1]:
        pass
    newest = db.call("history", None, {"slot": "price"})["rows"][0]
    change, = newest["changes"]
    assert (change["old"], change["value"]) == (digits("19.9"), digits("19.90"))
    db.call("revert", newest["commit"])
    assert db.eval("price") == digits("19.9")
