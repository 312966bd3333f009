import calendar
import csv
import io
import itertools
import json
import random
from datetime import date

import pytest

from harness import slotdb
from stand_ins import HANG_UP, relay, stand_in

CLEAN = 'name,zip,price,paid,since,note\nZoë,007,1234.5,true,2024-01-31,"a, ""b""\nc"\nBob,12345,3,false,2023-12-02,\n'
ROWS = [
    {
        "name": "Zoë",
        "zip": "007",
        "price": 1234.5,
        "paid": True,
        "since": {"@date": "2024-01-31T00:00:00Z"},
        "note": 'a, "b"\nc',
    },
    {
        "name": "Bob",
        "zip": "12345",
        "price": 3.0,
        "paid": False,
        "since": {"@date": "2023-12-02T00:00:00Z"},
        "note": None,
    },
]
NAMES = (f"Class{number}" for number in itertools.count())


def written(rows=None, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows(rows or csv.reader(io.StringIO(CLEAN)))
    return out.getvalue()


def days(*texts):
    return [{"@date": f"{text}T00:00:00Z"} for text in texts]


class Table:
    """A class of a new name, and the commands on it."""

    def __init__(self, server):
        self.server, self.name = server, next(NAMES)

    def load(self, content, *options, check=True):
        data = content if isinstance(content, bytes) else content.encode()
        return self.server.slotdb("import", "-", "--class", self.name, *options, input=data, check=check)

    def export(self, *options):
        return self.server.slotdb("export", "--class", self.name, *options).stdout

    def rows(self, *slots):
        source = f"{self.name} instances asList map(row, names map(name, row slotRef(name)))"
        done = self.server.slotdb("--json", "eval", source, "--var-json", f"names={json.dumps(slots)}")
        return json.loads(done.stdout)

    def count(self):
        with self.server.connect() as db:
            return next((row["count"] for row in db.call("classes") if row["name"] == self.name), None)


@pytest.fixture
def table(shared_server):
    return Table(shared_server)


def test_numbers_and_days_are_read_exactly(table):
    draw = random.Random(1)
    years = [1, 4, 100, 400, 1600, 1900, 1969, 1970, 2000, 2023, 2024, 2100, 9999]
    dates = [date(year, month, day) for year in years for month in range(1, 13)
             for day in (1, calendar.monthrange(year, month)[1])]
    numbers = ["-0.0", *(f"{draw.uniform(-1, 1) * 10 ** draw.randint(0, 7):.{draw.randint(1, 8)}f}" for _ in dates[1:])]
    table.load(written([["n", "day"], *zip(numbers, dates)]))
    rows = table.rows("n", "day")
    assert [repr(row[0]) for row in rows] == [repr(float(number)) for number in numbers]
    assert [row[1] for row in rows] == days(*dates)


@pytest.mark.parametrize("day", ["1900-02-29", "2023-02-29", "2024-04-31", "2024-12-32", "2024-13-01", "2024-00-10",
                                 "2024-01-00"])
def test_a_day_that_no_calendar_has_is_no_date(table, day):
    assert day in table.load(f"day\n{day}\n", "--type", "date", check=False).stderr


SAVED = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip("\n"),
    "semicolons": written(delimiter=";"),
    "tabs": written(delimiter="\t"),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "declared delimiter": "sep=|\n" + written(delimiter="|"),
    "european": written(delimiter=";")
    .replace("1234.5", "1.234,5")
    .replace("2024-01-31", "31.01.2024")
    .replace("2023-12-02", "02.12.2023"),
    "american": CLEAN.replace("1234.5", '"1,234.50"')
    .replace("2024-01-31", "1/31/2024")
    .replace("2023-12-02", "12/2/2023")
    .replace("true", "TRUE"),
    "empty rows": "\n" + CLEAN.replace("note\n", "note\n\n,,,,,\n") + "\n \n",
    "title": "Customers\n" + CLEAN,
    "padded title": "Customers,,,,,\nExported:,today,,,,\n,,,,,\n" + CLEAN,
    "comments": "# made by hand, today\n" + CLEAN,
    "spaces": CLEAN.replace("name,zip,", '" name",\u00a0zip , ').replace("Bob,", " Bob , "),
    "empty columns": written([["", *row, "", ""] for row in csv.reader(io.StringIO(CLEAN))]),
    "repeated header": CLEAN.replace("Bob", CLEAN.split("\n")[0] + "\nBob"),
    "excel's zeros": CLEAN.replace("007", '="007"'),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_same_objects(table, form):
    table.load(SAVED[form])
    # As text, so that 3 and 3.0 differ.
    assert str(table.rows(*ROWS[0])) == str([list(row.values()) for row in ROWS])


@pytest.mark.parametrize("encoding", ["utf-16", "windows-1252"])
def test_encodings(table, encoding):
    assert "--encoding" in table.load(CLEAN.encode(encoding), check=False).stderr
    table.load(CLEAN.encode(encoding), "--encoding", encoding)
    assert table.rows("name") == [["Zoë"], ["Bob"]]


@pytest.mark.parametrize(
    "cells, options, values",
    [
        (["1", "-2", ""], [], [1, -2, None]),
        (["1", "x"], [], ["1", "x"]),
        (["9007199254740993", "0.5"], [], [9007199254740993, 0.5]),
        (["12345678901234567890", "1"], [], ["12345678901234567890", "1"]),
        (["+4420", "12E3", "555 123"], [], ["+4420", "12E3", "555 123"]),
        (["1.234", "1e-3"], [], [1.234, 0.001]),
        (["(17.75)", "2.50-", "1"], [], [-17.75, -2.5, 1.0]),
        (["1", "N/A"], [], [1, None]),
        (["NA", "DE"], [], ["NA", "DE"]),
        (["?", "DE"], ["--null", "?"], [None, "DE"]),
        (["1,234"], ["--decimal", ","], [1.234]),
        (["1,234"], ["--decimal", "."], [1234]),
        (["007"], ["--type", "v=number"], [7]),
        (["1"], ["--type", "text"], ["1"]),
        (["yes", "N"], ["--type", "v=bool"], [True, False]),
        (["[1, {}]"], ["--type", "v=json"], [[1, {}]]),
        (["01/02/2024 1:05 PM"], ["--dates", "dmy"], [{"@date": "2024-02-01T13:05:00Z"}]),
        (["2024-03-01T00:30:00.25+01:00"], [], [{"@date": "2024-02-29T23:30:00.25Z"}]),
        (["1.5", "2.50", "1.5", "3"], [], [1.5, 2.5, 1.5, 3.0]),
        (["1.5", "1.50"], ["--type", "v=number"], [1.5, 1.5]),
        (["1", "NA", "null"], ["--null", "NA", "--null", "null"], [1, None, None]),
        (["0.12345678901234567891", "1"], [], ["0.12345678901234567891", "1"]),
        (["9007199254740993.0", "1e-400"], [], ["9007199254740993.0", "1e-400"]),
        (["1.000000000000000056e-01"], [], [0.1]),
        (["1,234,567", "12,000"], [], [1234567, 12000]),
        ([f"{n},190" for n in range(1, 40)] + ["585"], [], [n * 1000 + 190 for n in range(1, 40)] + [585]),
        (["1.5", "1.50", "-3.25", "0", "0.00"], [], [1.5, 1.5, -3.25, 0.0, 0.0]),
        (["1.5", "1.50", "1,200.00"], [], [1.5, 1.5, 1200.0]),
        (["TRUE", "true", "False"], [], [True, True, False]),
        (["2024-01-31", "31 Jan 2024", "2024-01-31 00:00:00", "NaT"], [], [*days("2024-01-31") * 3, None]),
        (["1", "n/a", "N/A"], [], [1, None, None]),
        (["inf", "1", "-Inf"], [], [{"@float": "inf"}, 1.0, {"@float": "-inf"}]),
        (["Inf"], [], ["Inf"]),
        (["$1,200.50", "($5.00)", "-$2", "3"], ["--type", "v=number"], [1200.5, -5.0, -2.0, 3.0]),
        (["5\u00a0€", "€ 6"], ["--type", "v=number"], [5, 6]),
        (["20240131"], ["--type", "v=date"], days("2024-01-31")),
        (["31.01.49", "1-Feb-50"], ["--dates", "dmy", "--first-year", "1950"], days("2049-01-31", "1950-02-01")),
        (["1/2/24 0:00"], ["--dates", "mdy", "--first-year", "2000"], days("2024-01-02")),
        (["2023-02-29", "1.2.3"], [], ["2023-02-29", "1.2.3"]),
    ],
)
def test_a_column_has_one_type(table, cells, options, values):
    table.load(written([["k", "v"], *(["k0", cell] for cell in cells)]), *options)
    assert str(table.rows("v")) == str([[value] for value in values])


@pytest.mark.parametrize(
    "content, options, words",
    [
        ("a,b\n1,2\n3,4,5\n6,7\n", [], ["line 3 (row 2)", "3 cells"]),
        ('a,b\n"x\ny",2\r\n\r\n3\n', [], ["line 5 (row 2)", "--short-rows"]),
        ('a,b\n1,2\n"3,4\n5,6\n', [], ["line 3", "quote"]),
        ('a\tb\n"Al" Y\t2\n"x"\t3\n', [], ["line 2", "--quote none"]),
        ('a,b\nx,"1,234"\n', [], ["line 2", "1,234", "--decimal"]),
        ("a;b\nx;1.234\n", [], ["line 2", "--decimal"]),
        ("a,b\nx,192.168.100.200\n", [], ["line 2", "--type 'b=text'"]),
        ("a,b\nx,01/02/2024\n", [], ["line 2", "--dates"]),
        ("a;b,c\nd;e,f\n", [], ["--delimiter"]),
        ("a,b\nx,y,z\nu,v,w\n", [], ["line 1", "--header-line"]),
        ("a,b\nx,1\ny,2\nTotal,3\n", [], ["line 4", "--rows 2"]),
        ("Ada,36\nBob,41\n", [], ["line 1", "--no-header"]),
        ("a,b, a\nx,y,z\n", [], ["both called 'a'", "--columns"]),
        ('id,floors,rent\n1,"1,2","1,200"\n2,3,950\n', [], ["'1,2'", "--decimal"]),
        ("a;b\n1,5;1,200\n2;950\n", [], ["'1,200' in column 'b'", "--decimal"]),
        ('a,b\n1.5,"1,200"\n2,950\n', [], ["'1,200' in column 'b'", "--decimal"]),
        ("a,b\n31/01/2024,01/02/2024\n", [], ["column 'b'", "--dates"]),
        ('a,b\nx,"101,102,103"\ny,"204,205"\n', [], ["a list", "--type 'b=text'"]),
        ("a,b\n" + "".join(f'x,"1{n:02},102"\n' for n in range(40)) + "y,103\n", [], ["--decimal"]),
        ("a,b\n" + "".join(f'x,"1,{n:03}"\n' for n in range(40)), [], ["--decimal"]),
        ("a\n1.10\n2\n1.1\n", [], ["line 4", "line 2", "--type 'a=number'", "--type 'a=text'"]),
        ("a\n1.5\n2.0\n2\n", [], ["line 4", "same number"]),
        ("a\n1.25\n2.0\n2.00\n", [], ["line 4", "same number"]),
        ("price_code\n1.1\n1.10\n", [], ["line 3", "same number"]),
        ("a\n1e+3\n1000\n", [], ["line 3", "same number"]),
        ("a\n1e+18\n1000000000000000000\n", [], ["line 3", "same number"]),
        ("a\n0\n-0\n", [], ["line 3", "same number"]),
        ("a\n250.0\n250.00\n250.01\n-1\n", [], ["line 3", "same number"]),
        ("a\tb\nx\t1.200\ny\t35\n", [], ["'1.200' in column 'b'", "--decimal"]),
        ("a,b\nx,$5\ny,6 €\n", ["--type", "b=number"], ["line 3", "another currency"]),
        ("a,b\nx,1$5\n", ["--type", "b=number"], ["not of type number"]),
        ("a,b\nx,31.01.24\n", ["--type", "b=date"], ["--first-year"]),
        ("a,b\nx,31.01.24\n", ["--first-year", "1950"], ["needs --dates"]),
        ("a;b\nx;1\ny;2\nSumme;3\n", [], ["--rows 2"]),
        ('a,b\n"x",1\n"y",2\n"Total",3\n', [], ["--rows 2"]),
        ("a,b\nx,1\n(2 rows)\n", [], ["line 3"]),
        ("a\n1\nNA\nnull\n", [], ["'NA' on line 3", "--null 'null'"]),
        ("a\tb\n1,5\t1.200\n", [], ["'1.200' in column 'b'", "--decimal"]),
        ("a\n" + "".join(f"{n}.190\n" for n in range(1, 40)) + "585\n", [], ["--decimal"]),
        ('a\n"[1, 2]"\n', [], ["--type 'a=json'"]),
        ('a\tb\tc\n1\t"Open\t5\n2\tmid\t6\n3\tsize 12"\t7\n', [], ["line 2", "--quote none"]),
        ("name\nSmith, John\nDoe, Jane\n", [], ["--header-line 2", "--delimiter none"]),
        ('{"a": 1.10}', ["--type", "a=text"], ["in quotes"]),
        ('{"a": true}', ["--type", "a=number"], ["not of the type"]),
        ('{"a": {"@float": "nanny"}}', [], ["nan, inf or -inf"]),
        ('{"a": 1}', ["--columns", "b"], ["--columns is for CSV"]),
        ('{"a": "NA"}', ["--null", "NA"], ["--null changes nothing"]),
        ("a\n1\n", ["--type", "a=text", "--type", "a=number"], ["same column"]),
        ("a\n1\n", ["--format", "tsv", "--delimiter", ";"], ["tabs"]),
        ("a\n1\nx\n", ["--type", "a=number"], ["line 3", "not of type number"]),
        ("a\n1\n", ["--type", "b=number"], ["no column 'b'"]),
        ("\n\n", [], ["is empty"]),
        ('{"a": 1}\n{"a": }\n', [], ["line 2 (row 2)"]),
        ('[{"a": 1},\n 5]', [], ["line 2 (row 2)", "object"]),
        ('[{"a": 1},', [], ["ends before"]),
        ('{"a": 12345678901234567890}', [], ["in quotes"]),
        ('{"data": [{"a": 1}]}', [], ['"data"', "--format jsonl"]),
        ('{"a": ' + "[" * 30 + "]" * 30 + "}", [], ["nested"]),
    ],
)
def test_what_is_bad_or_ambiguous_is_named_and_nothing_is_stored(table, content, options, words):
    done = table.load(content, *options, check=False)
    assert done.returncode != 0 and [word for word in words if word not in done.stderr] == [], done.stderr
    assert table.count() is None


@pytest.mark.parametrize(
    "content, options, rows",
    [
        ("a,b\n1\n", ["--short-rows"], [[1, None]]),
        ("1,x,2\n", ["--no-header", "--columns", "a,,b"], [[1, 2]]),
        ("x,y\na,b\n1,2\n", ["--header-line", "2"], [[1, 2]]),
        ('a\tb\n"Al" Y\t2\n', ["--quote", "none"], [['"Al" Y', 2]]),
        ('a,b\n5" nail,2\n', [], [['5" nail', 2]]),
        ("a,b\n", [], []),
        ('"a","b"\n"x",1\nNA,NA\n"NA",2\n', [], [["x", 1], [None, None], ["NA", 2]]),
        ('"a","b"\nDE,1\nNA,2\n', [], [["DE", 1], ["NA", 2]]),
        (" a | b \n---+---\n 1 | x\n 2 | y\n(2 rows)\n\n", [], [[1, "x"], [2, "y"]]),
        ("| a | b |\n|---|:-:|\n| 1 | x |\n", [], [[1, "x"]]),
        ('a,b\n1,"x\ny,z"\n2,"u,v"\n', [], [[1, "x\ny,z"], [2, "u,v"]]),
        ('a,b\n1,x\n"a","b"\n2,y\n', [], [[1, "x"], [2, "y"]]),
        ('a,b\nx,"1.10"\ny,"1.1"\n', [], [["x", "1.10"], ["y", "1.1"]]),
        ('"a","b"\n"x","1.10"\n"y","1.1"\n', [], [["x", "1.10"], ["y", "1.1"]]),
        ('a,b\n"x","1.5"\n"y",""\n', [], [["x", 1.5], ["y", None]]),
        ('a,b\n1,""\n2,\n3," "\n', [], [[1, ""], [2, None], [3, " "]]),
        ('a,b\r\n1,"x\ry"\r\n', [], [[1, "x\ry"]]),
        ('a,b\r\n1,"x\r\ny"\r\n 2 , \'=z \r\n', ["--exact"], [[1, "x\r\ny"], [2, " '=z "]]),
        ("a,b\n=x,1\n'=x,2\n", [], [["=x", 1], ["'=x", 2]]),
        ('a,b\n1,"x\ny,z"\n', ["--quote", '"'], [[1, "x\ny,z"]]),
        ('a,b\n"1,2",1.250\n3,2.125\n', ["--type", "a=text"], [["1,2", 1.25], ["3", 2.125]]),
        ('a,b\r1,"x\r\ny"\r', [], [[1, "x\r\ny"]]),
        ("a;b\n1,5;x\n", [], [[1.5, "x"]]),
        ('{"a": 1, "b": {"c": 1, "c": 2}, "a": 2}', [], [[2, {"c": 2}]]),
        ("a,b\n1,2\nTotal\n", ["--rows", "1"], [[1, 2]]),
        (
            '\ufeff[\r\n {"a": 1, " b": "007"},\r\n {"b": {"c": [null, "}"]}, "a": 1.5}\r\n]',
            [],
            [[1, "007"], [1.5, {"c": [None, "}"]}]],
        ),
        ('{"a": 1, "b": null}\n\n{"a": 2,\n "b": true}', [], [[1, None], [2, True]]),
    ],
)
def test_options_and_json(table, content, options, rows):
    table.load(content, *options)
    assert table.rows("a", "b") == rows


@pytest.mark.parametrize(
    "content, options, exported",
    [
        ("tags\nred;blue\ngreen;pink\n", [], 'tags\n"red;blue"\n"green;pink"\n'),
        ("tags\nred\ngreen|pink\nblack|white\n", [], 'tags\nred\n"green|pink"\n"black|white"\n'),
        ("full name\nSmith, John\nDoe, Jane\n", ["--delimiter", "none"], 'full name\n"Smith, John"\n"Doe, Jane"\n'),
        ("Unit Price\n1.5\n1.50\n2\n2.00\n", [], "Unit Price\n1.5\n1.5\n2.0\n2.0\n"),
        ("Staff\nname;age\nAda;36\nBob;41\n", [], "name,age\nAda,36\nBob,41\n"),
        (",a,b\n0,x,y\n1,z,w\n", [], "column1,a,b\n0,x,y\n1,z,w\n"),
        ("column2,,b\nx,y,z\n", [], "column2,column2_,b\nx,y,z\n"),
    ],
)
def test_the_columns_that_a_file_has(table, content, options, exported):
    table.load(content, *options)
    assert table.export() == exported


def test_cells_that_differ_only_in_spaces_are_named(table):
    assert "lines 2 and 4 differ only in outer spaces" in table.load("a\nx\n y\nx \n").stderr
    assert table.rows("a") == [["x"], ["y"], ["x"]]


def test_any_name_can_be_a_column(table):
    names = ["type", "clone", "self", "First Name", 'a"); x := 1; ("\\', "#{x}", "class", "name"]
    content = written([names, list("abcdefgh")])
    table.load(content)
    assert table.export() == content


def test_a_second_file_is_read_as_the_first_was(table):
    table.load("zip,n\n007,1\n")
    table.load("n,zip\n2,12345\n")
    assert table.rows("zip", "n") == [["007", 1], ["12345", 2]]
    assert "--type 'n=number'" in table.load("zip,n\n1,$5\n", check=False).stderr
    assert "no slot 'zap'" in table.load("zap,n\n1,1\n", check=False).stderr
    assert "as the values that the class holds" in table.load("zip,n\n1,x\n", check=False).stderr


def test_a_class_without_instances_gives_the_types_that_it_declares(table, shared_db):
    shared_db.exec(
        f'Class define("{table.name}", slot("zip") ofType(Sequence); slot("at") ofType("Date"); '
        'slot("tags") ofType(List))'
    )
    table.load('{"zip": "1", "at": "2024-01-31", "tags": []}', "--dry-run")
    assert "is JSON" in table.load('zip\n"{""@bytes"": ""AP8=""}"\n', check=False).stderr
    table.load("zip,at,tags\n1.10,20240131,[1]\n")
    assert table.rows("zip", "at", "tags") == [["1.10", *days("2024-01-31"), [1]]]


def test_a_name_in_another_case_finds_its_slot_if_only_one_fits(table):
    table.load("name,id,ID\nAda,1,2\n")
    table.load("NAME,ID\nBob,3\n")
    assert table.rows("name", "id", "ID") == [["Ada", 1, 2], ["Bob", None, 3]]
    assert "no slot 'Id'" in table.load("Id\n1\n", check=False).stderr
    assert "both for the slot 'name'" in table.load("Name,name\nx,y\n", check=False).stderr


@pytest.mark.parametrize(
    "cells, option",
    [
        (["1.9", "1.10"], "--type 'v=text'"),
        (["1,234.5"], "--type 'v=text'"),
        (["Jan 5, 2024"], "--type 'v=text'"),
        (["$5.00"], "--type 'v=number'"),
        (["1/31/24"], "--first-year"),
        (["x", "[1]"], "JSON on line 3"),
        (["x", "NULL"], "--null 'NULL'"),
    ],
)
def test_a_reading_that_may_not_be_meant_is_named_with_the_option(table, cells, option):
    assert option in table.load(written([["k", "v"], *(["k0", cell] for cell in cells)])).stderr


def test_a_class_keeps_its_keywords_defaults_and_virtual_slots(table, shared_db):
    shared_db.exec(
        f'Class define("{table.name}", slot("age") initKeyword("years"); slot("rank") initValue(5); '
        'slot("twice") virtual(method(age * 2)))'
    )
    table.load("age,rank\n36,\n")
    assert table.export() == "age,rank\n36,5\n"


def test_a_built_in_is_not_redefined(shared_server):
    done = shared_server.slotdb("import", "-", "--class", "List", input="a\n1\n", check=False)
    assert "already the name" in done.stderr


def test_a_class_may_hide_a_built_in_that_scripts_do_not_name(server, db):
    db.exec("Message := 1")
    assert "already the name" in server.slotdb("import", "-", "--class", "Message", input="a\n1\n", check=False).stderr
    server.slotdb("import", "-", "--class", "Task", input="a\n1\n")
    assert db.eval("Task instances first spawn(a) await") == 1


def test_a_column_cannot_take_the_place_of_the_reference(shared_server):
    done = shared_server.slotdb("import", "-", "--class", "Refs", input="a,@ref\n1,x\n", check=False)
    assert "cannot be called '@ref'" in done.stderr


def test_a_dry_run_stores_nothing(table):
    assert json.loads(table.load("a,b\n1,x\n", "--dry-run", "--json").stdout)["columns"] == {"a": "number", "b": "text"}
    assert table.count() is None


def test_a_refused_row_stores_nothing_of_a_small_file(table, shared_db):
    shared_db.exec(f'Class define("{table.name}", slot("n"); uniqueIndex("n"))')
    done = table.load("n\n1\n\n2\n1\n", check=False)
    assert "line 5 (row 3): constraint" in done.stderr and "Nothing was stored" in done.stderr
    assert table.count() == 0


def test_a_file_beyond_one_transaction_can_be_resumed_exactly(make_server):
    table = Table(make_server("--max-message", "4K"))
    table.server.connect().exec(f'Class define("{table.name}", slot("n"); uniqueIndex("n"))')
    numbers = [f"{number}\n" for number in range(1000)]
    done = table.load("".join(["n\n", *numbers[:900], "0\n", *numbers[901:]]), check=False)
    assert "line 902 (row 901)" in done.stderr and f"--skip {table.count()}." in done.stderr
    assert 0 < table.count() <= 900
    table.load("".join(["n\n", *numbers]), "--skip", table.count())
    assert table.export() == "".join(["n\n", *numbers])


def test_a_lost_reply_says_how_to_tell_what_is_stored(table, shared_server):
    def lose_the_import(method, params):
        reply = relay(shared_server, method, params)
        return HANG_UP if method == "txn" else reply

    with stand_in(lose_the_import) as address:
        done = slotdb("--connect", address, "import", "-", "--class", table.name, input="n\n1\n2\n", check=False)
    assert "is 0, go on with --skip 0; if it is 2, with --skip 2" in done.stderr and table.count() == 2


def test_more_rows_than_a_batch_or_a_page(table, tmp_path):
    content = "n,text\n" + "".join(f"{number},row {number}\n" for number in range(21000))
    (tmp_path / "rows.csv").write_text(content)
    table.server.slotdb("import", tmp_path / "rows.csv", "--class", table.name)
    assert table.export() == content


@pytest.mark.parametrize("format", ["csv", "tsv", "json", "jsonl"])
def test_an_export_imports_as_the_same_objects(table, shared_server, tmp_path, format):
    table.load(CLEAN)
    path = tmp_path / f"out.{format}"
    table.export("--output", path)
    copy = Table(shared_server)
    shared_server.slotdb("import", path, "--class", copy.name)
    assert str(copy.rows(*ROWS[0])) == str(table.rows(*ROWS[0]))
    assert list(tmp_path.iterdir()) == [path]


def test_an_export_is_not_passed_off_as_another_kind_of_file(table, shared_server, tmp_path):
    table.load(CLEAN)
    refused = shared_server.slotdb("export", "--class", table.name, "--output", tmp_path / "out.xlsx", check=False)
    assert refused.returncode and ".xlsx" in refused.stderr and not list(tmp_path.iterdir())
    table.export("--output", tmp_path / "out.txt", "--format", "csv")
    assert (tmp_path / "out.txt").read_text().splitlines() == table.export().splitlines()


def test_formulas_stay_text(table, shared_server):
    texts = ["=1+1", "+1", "-x", "@SUM(A1)", "\t=1", " =1", "'=1", "'plain", "a;=1"]
    table.load(json.dumps([{"=head": text, "n": -1} for text in texts]))
    exported = table.export()
    assert list(csv.reader(io.StringIO(exported))) == [
        ["'=head", "n"],
        *(["'" + text, "-1"] for text in texts[:7]),
        ["'plain", "-1"],
        ["a;=1", "-1"],
    ]
    assert '"a;=1"' in exported
    assert [row["=head"] for row in json.loads(table.export("--json"))] == texts
    copy = Table(shared_server)
    copy.load(exported)
    assert copy.rows("=head") == [[text] for text in texts]


def test_export_names_what_is_missing(shared_server, tmp_path):
    assert "no class Nothing" in shared_server.slotdb("export", "--class", "Nothing", check=False).stderr
    assert "no database" in slotdb("--data", tmp_path / "typo", "export", "--class", "A", check=False).stderr
    assert list(tmp_path.iterdir()) == []


def test_a_first_cell_that_makes_a_column_text_is_named(server):
    done = server.slotdb("import", "-", "--class", "Sale", input="who,sum\nAda,#DIV/0!\nBo,1.5\nCy,2\n")
    assert [line for line in done.stderr.splitlines() if "is text" in line] == [
        "Column 'sum' is text, because line 2 has '#DIV/0!'."]
