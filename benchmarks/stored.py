"""A database with millions of events: acks, drain, pages, commands, the notifier, pruning and a backlog."""

import statistics
import time
from functools import partial

from benchmarks import tally
from benchmarks.rig import Table, milliseconds
from benchmarks.stacks import SHOP, Gateway, consumer
from gateway.intake import id_hash
from gateway.notifier import Watcher
from gateway.store import Database
from gateway.views.status import read_status
from gateway.views.story import find_stories
from tests.support import until
from tests.support.databases import connect

TOKEN = "benchmark-console-token"
FAILED = 4000
# Small bodies, because only the indexes' size matters here. The events span 28 days, and keys are random.
FILL_EVENTS = """
INSERT INTO gateway.events (id_hash, dedupe_key, checksum, received_at, dedupe_until, source, event_id, type,
                            origin, headers, body)
SELECT hashtextextended('old-' || n, 0), decode(md5('old-' || n), 'hex'), 0,
       now() - interval '28 days' * (1 - least(1, n::float8 / $3)), now() + interval '60 days',
       'shop', 'old-' || n, 'orders/create', 'request', '{"content-type":"application/json"}',
       convert_to('{"id":' || n || ',"email":"customer-' || n || '@example.com"}', 'UTF8')
FROM generate_series($1::int, $2::int) AS n"""
FILL_DONE = """
INSERT INTO gateway.jobs (event, consumer, admitted, state, claim, attempts, created_at, due_at, started_at,
                          claimed_at, finished_at)
SELECT id, 'c', true, 'done', 1, 1, received_at, received_at, received_at, received_at, received_at
FROM gateway.events"""
FAIL_SOME = """
UPDATE gateway.jobs SET state = 'failed', error_step = 'email', error_kind = 'OSError', error = 'refused'
WHERE event = ANY (ARRAY(SELECT generate_series(1, $1::bigint, $1::bigint / $2)))"""
FILL_WAITING = """
INSERT INTO gateway.jobs (event, consumer, admitted, state)
SELECT id, 'c', true, 'waiting' FROM gateway.events WHERE id > $1"""
PAGES = (
    *("/", "/events", "/events?status=failed", "/events?status=waiting", "/events?status=cancelled"),
    *("/events?source=shop&since=14d&until=13d", "/events?type=none-such", "/events?search=none-such"),
    *("/events/1000", "/find?q=old-1000", "/act/retry?status=failed", "/sources", "/incidents", "/actions"),
)
COMMANDS = ("--help", "status", "events", "events --unfinished", "show shop old-1000", "report", "check")


class Filled(Gateway):
    """Counts only the jobs that this run made."""

    def __init__(self, after, top=""):
        super().__init__(top + SHOP + consumer(), {"GATEWAY_CONSOLE_TOKEN": TOKEN})
        self.stored = f"SELECT count(*) FROM gateway.jobs WHERE event > {after}"


async def run(rig):
    count = rig.options.events
    async with rig.database() as url, connect(url) as connection:

        async def newest():
            return await connection.fetchval("SELECT max(id) FROM gateway.events")

        await connection.execute(FILL_EVENTS, 1, count, count)
        await connection.execute(FILL_DONE)
        await connection.execute(FAIL_SOME, count, FAILED)
        await connection.execute(
            "UPDATE gateway.events SET id_hash = $1 WHERE id = 1000", id_hash("old-1000")
        )
        await connection.execute("VACUUM ANALYZE")
        await _speed(rig, url, newest)
        async with rig.serving(Filled(await newest()), url) as stack:
            quiet = await _looking(stack)
            await _commands(stack)
        await _pruning(rig, url, newest)
        before = await newest()
        await connection.execute(FILL_EVENTS, count + 1, count + count // 5, count)
        await connection.execute(FILL_WAITING, before)
        await connection.execute("VACUUM ANALYZE gateway.jobs")
        async with rig.serving(Filled(before), url) as stack:
            backlogged = await _looking(stack)
            table = Table("Milliseconds", f"{count:,} events", f"And {count // 5:,} jobs waiting")
            for name in quiet:
                table.row(name, quiet[name], backlogged[name])
            acks = await rig.acks(stack)
            began = time.monotonic()
            await stack.work()
            await until(lambda: stack.tally().count > count // 25, 600)
            handled = stack.tally()
            rate = handled.count / (handled.latest - tally.first_call_after(stack.site.directory, began))
            Table("Jobs waiting", "Acks/s", "Drain/s").row(count // 5, acks.rate, rate)


async def _speed(rig, url, newest):
    async def measure(stack, database_url):
        async with rig.serving(stack, database_url):
            return (await rig.acks(stack)).rate, await rig.drain(stack)

    pairs = [
        (await measure(Gateway(), None), await measure(Filled(await newest()), url)) for _ in range(rig.runs)
    ]
    table = Table("Figure", "Empty database", f"{rig.options.events:,} events", "Ratio")
    for position, name in enumerate(("Acks/s", "Drain/s")):
        empty, full = (statistics.median(pair[side][position] for pair in pairs) for side in (0, 1))
        table.row(name, empty, full, f"{full / empty:.0%}")


async def _looking(stack):
    site, times = stack.site, {}
    console, config = await site.start("console"), site.config()

    async def get(url):
        answer = await site.http.get(url, headers={"Authorization": f"Bearer {TOKEN}"}, follow_redirects=True)
        answer.raise_for_status()

    for page in PAGES:
        times[f"`{page}`"] = await milliseconds(partial(get, console.url + page))
    (sweeper,) = [process for process in site.processes if process.role == "sweep"]
    times["The sweeper's `/metrics`"] = await milliseconds(partial(get, f"{sweeper.metrics_url}/metrics"))
    async with Database(site.database_url, index_only=True) as db:
        times["A pass of the notifier"] = await milliseconds(Watcher(config, db).one_pass)
    async with Database(site.database_url) as db:
        times["The queries of `status`"] = await milliseconds(partial(read_status, db, config))
        times["The queries of `show`"] = await milliseconds(
            partial(find_stories, db, config, "shop", "old-1000")
        )
    return times


async def _commands(stack):
    table = Table("Command, from start to exit", "Milliseconds")
    for command in (*COMMANDS, "retry --status failed --dry-run"):
        table.row(f"`gateway {command}`", await milliseconds(partial(stack.site.run, *command.split()), 3))


async def _pruning(rig, url, newest):
    rates, pruned = {"": [], 'retention = "14d"\n': []}, []
    for _ in range(rig.runs):
        for top, measured in rates.items():
            async with rig.serving(Filled(await newest(), top), url) as stack:
                (sweeper,) = [process for process in stack.site.processes if process.role == "sweep"]
                earlier = (await sweeper.metrics())("gateway_swept_total", what="pruned")
                measured.append((await rig.acks(stack)).rate)
                later = (await sweeper.metrics())("gateway_swept_total", what="pruned")
                pruned += [(later - earlier) / (rig.seconds + 1)] if top else []
                await rig.drain(stack)
    plain, pruning = map(statistics.median, rates.values())
    table = Table("Acks/s", "While pruning", "Ratio", "Events pruned per second")
    table.row(plain, pruning, f"{pruning / plain:.0%}", statistics.median(pruned))
