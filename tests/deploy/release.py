"""Stores what this release writes: a database with jobs in every state, and one spilled message.

    python -m tests.deploy.release

Run it for each release. Once that is out, its folder under releases/ never changes again.
"""

import asyncio
import os
import re
import subprocess
import tempfile
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

from gateway import Fail, intake, spill
from gateway.dev import Postgres
from gateway.dev.programs import POSTGRES
from gateway.store import Database
from gateway.worker import Code, Worker
from tests.support import Site, until
from tests.support.databases import fresh_database

RELEASES = Path(__file__).with_name("releases")
# Each event's id tells what had become of it. The bodies would not survive being parsed and written again.
BODIES = {
    name: f'{{ "id":"{name}", "customer": "{customer}",\r\n "n": 1.10, "text": "Zoë \\u0000 \'" }}'.encode()
    for name, customer in [
        ("done", "a"),
        ("failed", "b"),
        ("retrying", "c"),
        ("running", "d"),
        ("behind-key", "d"),
        ("cancelled", "e"),
        ("due", "f"),
    ]
}
BATCH = b'{"account": 1, "items": [{"id":"item-1"}, {"id":"item-2"}]}'
SPILLED = b'{"account": 2,\n"items": [{"id":"spilled-1","customer":"d"}, {"id":"spilled-2"}]}'


def configure(site):
    site.configure((RELEASES / "gateway.toml").read_text())
    return site.config()


def parcel(config, source, body):
    door = intake.Source(source, config.sources[source], intake.Router(config))
    request = door.sender.sign(body)
    return door.parcel(request, door.sender.read(request))


async def command(site, line):
    result = await site.run(*line.split())
    assert result.returncode == 0, result.stderr
    return result.stdout


async def _write(site, db, folder):
    config, is_running, is_dumped = configure(site), asyncio.Event(), asyncio.Event()

    async def fulfil(job):
        await job.step("first", lambda: {"key": job.idempotency_key("first")})
        match job.event.id:
            case "failed":
                raise Fail("no such product")
            case "retrying":
                raise ConnectionError("the warehouse is away")
            case "running":
                is_running.set()
                await is_dumped.wait()
        return {"by": "the stored release"}

    async def store(*names):
        await intake.take_in_and_admit(db, [parcel(config, "crm", BODIES[name]) for name in names])

    await command(site, "pause held")
    await store("cancelled")
    await command(site, "cancel --id cancelled --yes")
    await store("done", "failed", "retrying")
    await store("done")
    await intake.take_in_and_admit(db, [parcel(config, "bulk", BATCH)])
    async with Worker(config, Code({"fulfil": fulfil}, None)) as worker:
        await worker.run_due()
        await store("running", "behind-key")
        running = asyncio.create_task(worker.run_due())
        await until(is_running.is_set)
        worker.stop_claiming()
        await store("due")
        pg_dump = POSTGRES.require().with_name("pg_dump")
        options = ["--inserts", "--no-owner", "--no-privileges", "--no-toast-compression"]
        dump = subprocess.check_output([pg_dump, *options, site.database_url], encoding="utf-8")
        running.cancel()
        is_dumped.set()
    dump = dump.replace(f"{RELEASES.parents[2]}/", "")  # Tracebacks name the folder of the clone.
    dump = re.sub(r"[^']+ \(CLI\)", "user@host (CLI)", dump)
    # Without comments, psql's own commands, and the settings that only some versions of Postgres know.
    (folder / "database.sql").write_text(re.sub(r"(?m)^(--.*|\\\w+ \w+|SET \w+ = .*;|)\n", "", dump), "utf-8")
    (folder / "spilled.bin").write_bytes(spill.pack(parcel(config, "bulk", SPILLED)))


async def main():
    folder = RELEASES / version("ackfirst")
    folder.mkdir(exist_ok=True)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = os.environ.get("TEST_DATABASE_URL") or stack.enter_context(Postgres(scratch / "pg")).url
        async with fresh_database(server) as url, Site(scratch / "site", url) as site, Database(url) as db:
            await _write(site, db, folder)
    print(f"Wrote {folder}")


if __name__ == "__main__":
    asyncio.run(main())
