"""Money through `slotdb import`, `export` and the command's JSON."""
import itertools
import json

import pytest

NAMES = (f"Money{number}" for number in itertools.count())


@pytest.fixture
def name(shared_server, shared_db):
    chosen = next(NAMES)
    shared_db.exec(f'Class define("{chosen}", slot("note"); slot("total") ofType(Decimal))')
    return chosen


def load(server, name, content, *options, check=True):
    return server.slotdb("import", "-", "--class", name, *options, input=content, check=check)


def totals(server, name):
    done = server.slotdb("--json", "eval", f"{name} instances map(row, row getSlot(\"total\"))")
    return [total and total["@decimal"] for total in json.loads(done.stdout)]


@pytest.mark.parametrize("content, options", [
    ("note,total\na,1234.50\nb,-17\nc,12345678901234567890.01\nd,\n", []),
    ('note,total\na,"1,234.50"\nb,(17)\nc,"12,345,678,901,234,567,890.01"\nd,NA\n', []),
    ("note;total\na;1.234,50\nb;17-\nc;12345678901234567890,01\nd;\n", []),
    ("note;total\na;1 234,50 €\nb;-17 €\nc;12345678901234567890,01 €\nd;\n", ["--type", "total=decimal"]),
    ('[{"note": "\\\\\\"1", "total": 1234.50}, {"total": -17}, {"total": 12345678901234567890.01}, {"total": null}]',
     []),
    ('{"total": "1,234.50"}\n{"total": {"@decimal": "-17"}}\n{"total": "12345678901234567890.01"}\n{"note": 1}', []),
])
def test_amounts_are_read_exactly(shared_server, name, content, options):
    load(shared_server, name, content, *options)
    assert totals(shared_server, name) == ["1234.50", "-17", "12345678901234567890.01", None]


@pytest.mark.parametrize("cell, cause", [("1" * 35, "34 digits"), ("inf", "not a decimal"),
                                         ('"1,234"', "--decimal"), ("$5", "total=decimal")])
def test_a_doubtful_amount_stores_nothing(shared_server, name, cell, cause):
    assert cause in load(shared_server, name, f"note,total\na,1\nb,{cell}\n", check=False).stderr
    assert totals(shared_server, name) == []


def test_an_integer_slot_takes_only_whole_cells(shared_server, shared_db):
    shared_db.exec('Class define("Counted", slot("n") ofType(Integer))')
    assert "not an integer" in load(shared_server, "Counted", "n\n1\n2.5\n", check=False).stderr
    load(shared_server, "Counted", "n\n1\n2.0\n9007199254740993.00\n")
    assert repr(shared_db.eval("Counted instances map(n)")) == "[1, 2, 9007199254740993]"


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_an_export_reads_back(shared_server, format):
    first, second, amounts = next(NAMES), next(NAMES), ["19.90", "-0.000001", "0." + "0" * 99 + "1", "2"]
    load(shared_server, first, "\n".join(["total", *amounts]), "--type", "decimal")
    exported = shared_server.slotdb("export", "--class", first, "--format", format)
    assert ("has Decimals" in exported.stderr) == (format == "csv")
    load(shared_server, second, exported.stdout, *(["--type", "decimal"] if format == "csv" else []))
    assert totals(shared_server, second) == amounts


def test_the_command_reads_and_prints_a_decimal(shared_server):
    assert shared_server.slotdb("eval", "x * 2", "--var-json", 'x={"@decimal": "0.10"}').stdout == "0.20\n"
    assert "34 digits" in shared_server.slotdb("eval", "x", "--var-json", 'x={"@decimal": "1,5"}', check=False).stderr
