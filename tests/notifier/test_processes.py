"""The notifier beside a real ingress, worker and sweeper."""

import asyncio
import json
import shlex
import threading

from tests.support import until

QUICK = {"interval": "200ms", "confirm_after": "1s", "daily_report": "off", "weekly_report": "off"}
SWEEPER = '[sweeper]\ninterval = "200ms"\n'


async def start(site, *roles):
    return await asyncio.gather(*map(site.start, roles))


async def told(inbox, *subjects):
    """Wait for as many messages as are named, and compare."""
    await until(lambda: min(len(inbox.subjects), len(inbox.slack)) >= len(subjects))
    assert inbox.subjects == inbox.slack_subjects == list(subjects)


async def test_a_failing_handler_is_told_and_the_alerts_own_commands_mend_it(site, inbox, project):
    handlers = """
        import os
        from gateway import Fail

        async def send():
            if not os.path.exists("mended"):
                raise Fail("535 the password has expired")

        async def fulfil(job):
            await job.step("email", send)
    """
    site.configure(project + inbox.settings(**QUICK), handlers)
    await start(site, "serve", "work", "sweep", "notify")
    await site.send("shop", {"id": "order 1001", "card": "4242424242424242"})
    title = "fulfil fails in step email with Fail"
    await told(inbox, title)
    for text in (inbox.emails[0], inbox.slack[0]):
        assert "order 1001 (shop)" in text
        assert "535 the password has expired" in text
        assert "4242" not in text
    show, retry = (
        shlex.split(line)[1:] for line in inbox.emails[0].splitlines() if line.startswith("  gateway")
    )
    assert "the password has expired" in (await site.run(*show)).stdout
    (site.directory / "mended").touch()
    assert (await site.run(*retry, "--yes")).returncode == 0
    await told(inbox, title, f"Resolved: {title}")
    journal = json.loads((await site.run("incidents", 1, "--json")).stdout)["journal"]
    assert [entry["kind"] for entry in journal if entry["kind"] != "alerted"] == [
        "opened",
        "by_hand",
        "resolved",
    ]


async def test_each_outage_brings_one_alert_that_names_it_and_one_when_it_is_over(
    site, inbox, project, proxy
):
    postgres, rabbitmq = proxy(site.database_url), proxy(site.amqp_url)
    site.env |= {"GATEWAY_DATABASE_URL": postgres.url, "GATEWAY_AMQP_URL": rabbitmq.url}
    site.configure(
        project + SWEEPER + inbox.settings(**QUICK, stalled_after="2s"), "async def fulfil(job): ..."
    )
    worker, sweeper = await start(site, "work", "sweep")
    await until(lambda: site.fetch("SELECT FROM gateway.passes"))
    notifier = await site.start("notify")
    expected = []

    async def comes(subject):
        expected.append(subject)
        await told(inbox, *expected)

    rabbitmq.cut()
    await comes("RabbitMQ is unreachable")
    rabbitmq.restore()
    await comes("Resolved: RabbitMQ is unreachable")
    await worker.stop()
    await comes("No worker is running")
    await site.start("work")
    await comes("Resolved: No worker is running")
    await sweeper.stop()
    await comes("The sweeper has stopped")
    await site.start("sweep")
    await comes("Resolved: The sweeper has stopped")
    await until(lambda: site.fetchval("SELECT bool_and(sent_at IS NOT NULL) FROM gateway.alerts"))
    postgres.cut()
    await comes("Postgres is unreachable")
    postgres.restore()
    await comes("Resolved: Postgres is unreachable")
    assert await notifier.stop() == 0
    assert "Traceback" not in notifier.output()
    assert "hook-secret" not in notifier.output()


async def test_with_postgres_down_from_the_start_the_alert_goes_out_and_no_heartbeat(
    site, inbox, project, proxy
):
    postgres = proxy(site.database_url)
    postgres.cut()
    site.configure(project + inbox.settings(**QUICK), "raise SystemExit('the notifier imports no handler')")
    await site.start("notify", env={"GATEWAY_DATABASE_URL": postgres.url, "GATEWAY_AMQP_URL": None})
    await told(inbox, "Postgres is unreachable")
    assert "dedupe of alerts is unavailable" in inbox.emails[0]
    assert inbox.http.requests_to("/heartbeat") == []
    postgres.restore()
    await told(inbox, "Postgres is unreachable", "Resolved: Postgres is unreachable")
    await until(lambda: inbox.http.requests_to("/heartbeat"))


async def test_three_handlers_that_wait_on_their_own_queue_bring_an_alert_that_says_so(site, inbox, project):
    handlers = """
        import asyncio, os

        children_ran = asyncio.Event()

        async def fulfil(job):
            if job.event.source == "internal":
                return children_ran.set()
            while not os.path.exists("all-started"):
                await asyncio.sleep(0.02)
            await job.emit("child", {})
            await children_ran.wait()
    """
    project = project.replace('["shop"]', '["shop", "internal"]')
    site.configure(project + inbox.settings(**QUICK, stalled_after="1s"), handlers)
    await start(site, "serve", "work", "sweep")
    for number in range(3):
        await site.send("shop", {"id": f"order-{number}"})
    await until(lambda: site.fetchval("SELECT count(*) = 3 FROM gateway.jobs WHERE state = 'running'"))
    (site.directory / "all-started").touch()
    await site.start("notify")
    cause = "all 3 slots are busy with no progress, likely waiting on their own queue"
    await told(inbox, f"fulfil is stalled: {cause}")
    assert "In the slots: order-0 (shop), order-1 (shop), order-2 (shop)" in inbox.emails[0]


async def test_a_canary_travels_the_real_route_and_runs_no_handler(site, inbox, project):
    project = f'canary_secret = "canary-secret"\n{project}'
    site.configure(project, "async def fulfil(job): open('handler-ran', 'w')")
    ingress = await site.start("serve")
    monitor = f'[monitors.route]\ncanary = "fulfil"\nurl = "{ingress.url}"\nevery = "500ms"\ntimeout = "2s"\n'
    site.configure(project + monitor + inbox.settings(**QUICK))
    await site.start("notify")
    await told(inbox, "The monitor route fails")
    assert "The canary was taken in, but no slot of fulfil finished it within 2 s" in inbox.emails[0]
    await site.start("work")
    await until(lambda: "Resolved: The monitor route fails" in inbox.subjects)
    assert await site.fetchval("SELECT count(*) FROM gateway.jobs WHERE state = 'done' AND claim = 1")
    assert not (site.directory / "handler-ran").exists()


async def test_a_burst_with_a_changed_secret_is_told(site, inbox, project):
    site.configure(project + inbox.settings(**QUICK))
    await start(site, "serve", "notify")
    await site.send("shop", {"id": 1})
    site.configure(project.replace("the-shop-secret", "a-new-secret"))
    for number in range(3):
        assert (await site.send("shop", {"id": number})).status_code == 401
    await told(inbox, "The source shop is being refused")
    site.configure(project)
    await site.send("shop", {"id": 2})
    await told(inbox, "The source shop is being refused", "Resolved: The source shop is being refused")


async def test_reports_and_heartbeats_go_on_while_slack_hangs(desk, inbox):
    release = threading.Event()
    inbox.http.answer(lambda _: release.wait(60) and 200, path="/slack/hook-secret")
    await desk.notifier(**QUICK | {"weekly_report": "* * * * * *"})
    await desk.site.start("notify")
    await until(lambda: len(inbox.subjects) >= 3 and len(inbox.http.requests_to("/heartbeat")) >= 3)
    assert len(inbox.slack) < 3
    release.set()
    assert set(inbox.subjects) == {"Weekly report: all is well"}
