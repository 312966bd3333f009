"""An export, imported into another database, gives the same values and types, or a message says that it does not."""
import itertools
import json
import random

import pytest

FORMATS = ["csv", "tsv", "json", "jsonl"]
NAMES = (f"Trip{number}" for number in itertools.count())
UNBOUND = None

# A value as text that shows its type, so that 2 and 2.0, or a Map and a SortedMap, can be told apart.
DESCRIBE = """
describe := method(value,
    if(value isKindOf(Date), return list("Date", value asIso8601))
    if(value isKindOf(List), return list("List", value map(item, describe(item))))
    if(value isKindOf(Map), return list(value type, value keys, value values map(item, describe(item))))
    value
)
rowsOf := method(class, names,
    class instances asList map(row, names map(name, if(row slotExists(name) and row slotBound(name),
        describe(row slotRef(name)), list)))
)
nil
"""

TEXTS = [
    "", " ", "a", " a", "a ", "007", "7", "1.10", "1.1", "1e3", "1,234", " 12", "-5", "TRUE", "true", "NA", "null", "-",
    "2024-01-31", "01/02/2024", "[1, 2]", '{"@ref": 1}', "'a", "'=1", "=1", '="007"', "a,b", "a;b", 'a"b', '"', "a\nb",
    "a\r\nb", "a\rb", "\ta", "a\0b", "é日本", "#x", "Total", "\ufeffa", "inf", "---", "1.234,5",
]
KINDS = {
    "text": [json.dumps(text, ensure_ascii=False) for text in TEXTS],
    "integer": ["0", "2", "-7", "1000", "9007199254740993", "-9223372036854775807"],
    "float": ["2.0", "0.1", "-0.0", "1.234", "1e20", "5e-324", "0.1 + 0.2", "1e308"],
    "special float": ["0 / 0", "1 / 0", "-1 / 0"],
    "bool": ["true", "false"],
    "date": [f'Date fromIso8601("{text}")' for text in [
        "2024-01-31T00:00Z", "2024-01-31T01:00+01:00", "1969-12-31T23:59:59.123456789-09:30", "0001-01-01T00:00Z"]],
    "bytes": ['"AP8=" fromBase64'],
    "collection": [
        "list", 'list(2, 2.0, nil, "2", list(Date fromIso8601("2024-01-31T01:00:00.5+01:00")))', "Map clone",
        'Map with("@date", "2024-01-31")', 'Map with("@ref", 1025)', 'Map with("@map", list)',
        'Map with("@float", "nan")',
        'Map with("@sortedMap", list)', 'Map with("a\\u0000b", 1, "c", SortedMap clone)', 'SortedMap with("a", 1)',
        'SortedMap with(1, "one", list(1, "a"), Date fromIso8601("2024-01-31T01:00+01:00"))',
        "SortedMap with(nil, 1, true, 2)",
    ],
}


@pytest.fixture
def trip(make_server):
    source, target = make_server(), make_server()
    first, second = source.connect(), target.connect()
    first.exec(DESCRIBE)
    second.exec(DESCRIBE)

    def run(names, rows, format):
        """Gives whether the rows came back the same, and all that was said. A cell is Io source, or UNBOUND."""
        name = next(NAMES)
        lines = [f'Class define("{name}", {"; ".join(f"slot({json.dumps(slot)})" for slot in names)})']
        for row in rows:
            lines.append(f"row := {name} make")
            lines += [f"row slotSet({json.dumps(slot)}, {cell})" for slot, cell in zip(names, row) if cell]
        first.exec("\n".join([*lines, "nil"]))
        exported = source.slotdb("export", "--class", name, "--format", format, input=b"")
        imported = target.slotdb("import", "-", "--class", name, input=exported.stdout, check=False)
        if imported.returncode:
            return False, exported.stderr + imported.stderr
        read = f"rowsOf({name}, list({', '.join(map(json.dumps, names))}))"
        # A column that is text needs no excuse, so that note does not count as a warning.
        notes = [line for line in imported.stderr.splitlines() if "is text" not in line]
        return repr(first.eval(read)) == repr(second.eval(read)), exported.stderr + "\n".join(notes)

    return run


def generated_table(generator):
    columns = []
    for _ in range(generator.choice([1, 1, 2, 3])):
        kinds = generator.sample([*KINDS, "text", "text", "text"], generator.choice([1, 1, 1, 2]))
        cells = [generator.choice(KINDS[generator.choice(kinds)]) for _ in range(generator.randint(1, 4))]
        columns.append(cells + generator.choice([[], [], ["nil"], [UNBOUND]]))
    rows = [[generator.choice(cells) for cells in columns] for _ in range(generator.randint(1, 5))]
    return generator.sample(["a", "b c", "@date", "=d", "e,f"], len(columns)), rows


@pytest.mark.parametrize("format", FORMATS)
def test_generated_rows(trip, format):
    same_count = 0
    for seed in range(80):
        names, rows = generated_table(random.Random(f"{format} {seed}"))
        is_same, said = trip(names, rows, format)
        has_keys = any(any(row) for row in rows)
        assert is_same or (said and not (format.startswith("json") and has_keys)), (seed, names, rows, said)
        same_count += is_same
    assert same_count >= 20


@pytest.mark.parametrize("format", FORMATS)
def test_what_every_format_keeps(trip, format):
    columns = [
        ['"12345"', '"99501"', '""', "nil"],
        ['"true"', '"NA"', '" a "', '"\'=1"'],
        ['"2024-01-31"', "nil", '""', '"2024-02-01"'],
        KINDS["date"],
        KINDS["float"][:4],
        KINDS["integer"][2:],
    ]
    assert trip(list("abcdef"), list(zip(*columns)), format) == (True, "")
    assert trip(["a"], [['""'], ['"a;b"'], ['"c;d"']], format) == (True, "")
    assert trip(["a", "b"], [['""', '""']], format) == (True, "")
    assert trip(["a", "b"], [['"inf"', "1.234"], ['"7"', "2.345"]], format) == (True, "")
    assert trip(["a", "b"], [['"1.234,5"', "1.234"], ['"7"', "2.345"]], format) == (True, "")


@pytest.mark.parametrize("format", FORMATS)
def test_rows_that_look_like_a_header_a_rule_or_a_total(trip, format):
    rows = [["---", "---", "---"], ["a", "b", "c"], ["x", "y", "z"], ["Total", "y", "z"]]
    assert trip(list("abc"), [map(json.dumps, row) for row in rows], format) == (True, "")
    assert trip(["a", "b"], [['"a"', '"1"'], ['"x"', '"2"'], ['"Total"', '"3"']], format) == (True, "")


@pytest.mark.parametrize("format", ["json", "jsonl"])
def test_json_keeps_every_kind(trip, format):
    cells = [cell for cells in KINDS.values() for cell in cells]
    assert trip(["@date"], [[cell] for cell in [*cells, "nil", UNBOUND]], format) == (True, "")


@pytest.mark.parametrize(
    "rows, words",
    [
        ([["list(1)", "1"]], "--type 'a=json'"),
        ([["2", "1"], ["2.5", "1"]], "both integers and floats"),
        ([["2", "1"], ['"x"', "1"]], "several types"),
        ([[UNBOUND, "1"]], "unbound"),
        ([["nil", "nil"], ["1", "1"]], "only empty cells"),
        ([['"1,234.5"', "1"]], "read as something else"),
    ],
)
def test_what_csv_cannot_keep_is_named_with_the_format_that_can(trip, rows, words):
    is_same, said = trip(["a", "b"], rows, "csv")
    assert not is_same and words in said and "--format jsonl" in said


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("cell", ["Object clone", "list(Object clone)", "vector(1, 2)", "List clone do(own := 1)"])
def test_what_no_format_keeps_is_left_to_dump(trip, format, cell):
    assert "`slotdb dump` keeps that" in trip(["a"], [[cell]], format)[1]


def test_no_rows(trip):
    assert trip(["a", "b"], [], "csv") == (True, "")
    assert "no keys" in trip(["a", "b"], [], "json")[1]


@pytest.mark.parametrize(
    "content, options",
    [
        ('{"owner": {"@ref": ID}}', []),
        ('{"owners": [{"a": {"@ref": ID}}]}', []),
        ('owner\n"{""@ref"": ID}"\n', ["--type", "owner=json"]),
    ],
)
def test_an_id_in_a_file_is_never_a_reference(server, db, content, options):
    content = content.replace("ID", str(db.exec("stranger := Object clone; stranger uniqueId")))
    done = server.slotdb("import", "-", "--class", "Pet", *options, input=content, check=False)
    assert done.returncode == 1 and "slotdb dump" in done.stderr and db.call("classes") == []


def test_rows_of_subclasses_are_announced(server, db):
    db.exec('Class define("Pet", slot("name")); Class define("Dog", Pet, slot("breed")); Pet make(name := "Tom")')
    assert server.slotdb("export", "--class", "Pet").stderr == ""
    db.exec('Dog make(name := "Rex", breed := "pug")')
    done = server.slotdb("export", "--class", "Pet")
    assert done.stdout == "name\nTom\nRex\n" and "such as Dog" in done.stderr


def test_a_role_that_cannot_reach_offsets_is_told(server, db):
    db.exec('Class define("Visit", slot("at"); slot("by")) make(at := Date fromIso8601("2024-01-31T01:00+01:00"))')
    db.call("user", "add", "ada", {"password": "a long password", "role": "write"})
    login = {"SLOTDB_USER": "ada", "SLOTDB_PASSWORD": "a long password"}
    row = '{"at": {"@date": "2024-02-01T01:00:00+01:00"}, "by": {"@sortedMap": [[null, 1]]}}'
    assert "in UTC" in server.slotdb("import", "-", "--class", "Visit", input=row, env=login).stderr
    done = server.slotdb("export", "--class", "Visit", "--format", "jsonl", env=login)
    assert "in UTC" in done.stderr and list(map(json.loads, done.stdout.splitlines())) == [
        {"at": {"@date": "2024-01-31T00:00:00Z"}},
        {"at": {"@date": "2024-02-01T00:00:00Z"}, "by": {"@map": [[None, 1]]}},
    ]
