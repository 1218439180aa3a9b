"""Breaks the gateway on purpose, in the processes that `--sabotage` starts with this folder on their path."""

import asyncio
import os
import re


def early_answer():
    """Answer 200 first, and commit afterwards."""
    from gateway.ingress.keeping import Keeper

    keep, storing = Keeper.keep, set()

    async def keep_later(self, parcel):
        task = asyncio.create_task(keep(self, parcel))
        storing.add(task)
        task.add_done_callback(lambda task: storing.remove(task) or task.exception())
        return [None] * len(parcel.events)

    Keeper.keep = keep_later


def no_fence():
    """Let any claim of a job record, however old."""
    for query in ("finish_jobs", "record_steps", "renew_leases"):
        _rewrite(query, r"AND (job\.)?claim = (new|held)\.claim", "")


def no_checkpoint():
    """Commit a transaction without its checkpoint."""
    _rewrite("record_steps", r"FROM current\n", "FROM current WHERE false\n")
    _rewrite("record_steps", r"\([a-z, ]+\) IN \(TABLE stored\)", "true")


def no_order():
    """Give a free key to the newest job that waits for it."""
    _rewrite("admit_jobs", "ORDER BY event, consumer", "ORDER BY event DESC, consumer DESC")


def _rewrite(query, pattern, replacement):
    from gateway.store.statements import QUERIES

    QUERIES[query], changes = re.subn(pattern, replacement, QUERIES[query])
    if not changes:
        raise SystemExit(f"The sabotage no longer fits the query {query}.")


globals()[os.environ["DRILL_SABOTAGE"].replace("-", "_")]()
