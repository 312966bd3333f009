"""`slotdb query`."""
import json

SHOP = """
Class define("Invoice", slot("title"); slot("n"); slot("lines") inverse("Line", "invoice"))
Class define("Line", slot("invoice") references("Invoice"); slot("qty"))
for(n, 1, 4, Line make(invoice := Invoice make(title := "\\e[1m" .. n, n := n), qty := n * 10)); nil
"""


def test_a_page_as_json_and_as_a_table(server, db):
    db.exec(SHOP)
    options = ("--where", '["n", ">", 1]', "--where", '{"not": ["n", "==", 3]}', "--order", "-n, title", "--limit", "1",
               "--select", '["title", {"lines": ["qty"]}]', "--total")
    first = json.loads(server.slotdb("query", "Invoice", *options, "--json").stdout)
    assert (first["total"], first["rows"][0]["lines"][0]["qty"]) == (2, 40)
    table = server.slotdb("query", "Invoice", *options, "--after", first["next"], "--explain").stdout
    assert '"qty": 20' in table and "total: 2" in table and '"examined": 4' in table and "\x1b" not in table


def test_the_past_and_mistakes(server, db):
    db.exec(SHOP)
    before = db.call("snapshot")
    db.exec("Line instances foreach(delete)")
    past = server.slotdb("query", "Line", "--as-of", str(before), "--offset", "3", "--select", "qty", "--json")
    assert [row["qty"] for row in json.loads(past.stdout)["rows"]] == [40]
    assert "--where takes JSON" in server.slotdb("query", "Line", "--where", "qty > 1", check=False).stderr
    assert "no slot 'qyt'" in server.slotdb("query", "Line", "--order", "qyt", check=False).stderr
