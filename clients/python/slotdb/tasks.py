"""Finding tasks, and retrying or cancelling all that match."""
from typing import Any

from .session import Session


def task_filter(filters: dict[str, Any]) -> dict[str, Any]:
    """The filters by their names on the wire. A None, as from a lookup that found nothing, must not match all."""
    for name, value in filters.items():
        if value is None:
            raise ValueError(f"the filter {name} is None; leave it out to match any task")
    return {"waitsFor" if name == "waits_for" else name: value for name, value in filters.items()}


async def steer_tasks(session: Session, action: str, options: dict[str, Any]) -> int:
    """Goes through all pages, each of which is a transaction."""
    if "limit" in options:
        raise TypeError(f"{action}_tasks() takes no limit")
    count = 0
    while True:
        page = await session.request("task", options, action)
        count += page["count"]
        if page["next"] is None:
            return count
        options = {**options, "after": page["next"], "until": page["until"]}
