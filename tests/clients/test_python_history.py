"""`history`, `log` and `revert` in the Python client."""
import asyncio
from datetime import datetime, timedelta, timezone

import pytest

import slotdb


def test_history_and_log_iterate_over_all_pages(db):
    db.root.gauge = 0
    for number in range(1, 130):
        db.root.gauge = number
    assert [row["changes"][0]["old"] for row in db.history("gauge")] == [*range(128, -1, -1), None]
    recent = list(db.log(label="set", since=datetime.now(timezone.utc) - timedelta(hours=1), limit=105))
    assert len(recent) == 105 and recent[0]["at"] >= recent[-1]["at"]


def test_the_forms_that_a_tool_needs(db):
    db.exec("""Class define("Port", slot("name"); slot("ships"); slot("tide") virtual(method(Exception raise("fog"))))
        Port make(name := "Tromsø", ships := list(1, 2, 3)); portMail := Queue clone; portMail put(1); nil""")
    db.root.elsewhere = 1
    [commit] = db.log(cls="Port", changes=True)
    assert "Tromsø" in [change.get("value") for change in commit["changes"] if change.get("slot") == "name"]
    assert ("portMail", 1) in [(row["name"], row["depth"]) for row in db.queues()["rows"]]
    [row], _ = db.page("Port", where=[("name", "mentions", "romso")], select=["ships", "tide"], tolerant=True,
                       copy_limit=2)
    assert "fog" in row["@errors"]["tide"] and not isinstance(row["ships"], list)


def test_a_conflict_lists_the_later_changes(db):
    db.root.level = 1
    db.root.level = 2
    bad = next(db.history(db.root, slot="level"))["commit"]
    db.root.level = 3
    with pytest.raises(slotdb.Conflict) as refusal:
        db.revert(bad)
    assert [row["now"] for row in refusal.value.details["conflicts"]] == [3]
    assert db.revert(bad, skip_conflicts=True)["commit"] is None


def test_the_asyncio_client_reverts_too(shared_server):
    async def run():
        async with slotdb.connect_async(shared_server.address) as db:
            await db.set(None, "depth", 1)
            await db.set(None, "depth", 2)
            async for row in db.history("depth", limit=1):
                await db.revert(row["commit"])
            return await db.get(None, "depth")

    assert asyncio.run(run()) == 1
