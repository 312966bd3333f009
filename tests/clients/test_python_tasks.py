"""Finding and steering tasks in the Python client."""
import pytest


def test_tasks_are_found_retried_and_cancelled_over_all_pages(db):
    db.exec("""broken := true; gate := Promise clone; shop := Object clone
        shop job := method(n, if(broken, Exception raise("no")); gate await)
        600 repeat(n, shop spawn(job(n))); Scheduler waitForCorosToComplete""")
    assert [row["arguments"] for row in db.tasks(receiver=db.root.shop, argument=7)] == [[7]]
    db.root.broken = False
    assert db.retry_tasks(method="job") == 600
    db.exec("Scheduler waitForCorosToComplete")
    assert len(list(db.tasks(waits_for=db.root.gate))) == 600
    with pytest.raises(ValueError, match="receiver is None"):
        db.cancel_tasks(method="job", receiver=None)
    assert db.cancel_tasks(receiver=db.root.shop) == 600
    db.exec("Scheduler waitForCorosToComplete")
    assert list(db.tasks(method="job")) == []
