"""Lack of progress is an incident, which names its cause."""

from uuid import uuid4

import pytest

from gateway.notifier.checks import BrokerState

HOUR = 3600


async def confirmed(desk, notifier, after=16):
    await notifier.tick()
    await desk.later(after)
    await notifier.tick()


async def sighting(desk, name, subject, age):
    await desk.sql(
        f"""INSERT INTO gateway.sightings VALUES ($1, $2, now(), now() - interval '{age} s')
            ON CONFLICT (name, subject) DO UPDATE SET last_at = excluded.last_at""",
        *(name, subject),
    )


async def refuse(desk, count, status=401):
    await desk.sql(
        """INSERT INTO gateway.refusals
               (source, reason, status, message, method, path, client, user_agent, header_names)
           SELECT 'shop', 'bad_signature', $2, 'No secret matches', '', '', '', '', ''
           FROM generate_series(1, $1)""",
        *(count, status),
    )


async def test_a_quiet_pass_is_recorded_and_says_nothing(desk, inbox):
    await confirmed(desk, await desk.notifier(), HOUR)
    assert inbox.subjects == []
    assert await desk.sql("SELECT FROM gateway.passes WHERE name = 'notify'")


async def test_a_failed_check_counts_only_if_it_still_fails_later(desk, inbox):
    notifier = await desk.notifier()
    for _ in range(2):
        await desk.jobs(age=HOUR)
        await confirmed(desk, notifier, 10)
        await desk.finish()
        await notifier.tick()
    assert await notifier.incidents() == []


@pytest.mark.parametrize("sign", ["a job ended", "a job started", "a step was recorded"])
async def test_an_old_backlog_that_moves_is_no_stall(desk, inbox, sign):
    await desk.jobs(50, age=HOUR)
    running = await desk.jobs(3, state="running", age=1 if sign == "a job started" else HOUR)
    if sign == "a job ended":
        await sighting(desk, "job.done", "fulfil", 1)
    if sign == "a step was recorded":
        await desk.sql(
            "INSERT INTO gateway.steps VALUES ($1, 'fulfil', 1, 's', 1, 1, 0, now(), '1')", running
        )
    await confirmed(desk, await desk.notifier())
    assert inbox.subjects == []


@pytest.mark.parametrize(
    ("consumer", "running", "cause"),
    [
        ("fulfil", 3, "all 3 slots are busy with no progress"),
        ("fulfil", 0, "its workers have free slots but start nothing"),
        ("ship", 0, "no live worker runs it"),
        ("gone", 0, "it is no longer in the configuration"),
    ],
)
async def test_a_stall_names_its_cause(desk, inbox, consumer, running, cause):
    notifier = await desk.notifier('[consumers.ship]\nhandler = "a:b"\nsources = ["shop"]')
    await desk.jobs(2, consumer=consumer, age=HOUR)
    await desk.jobs(running, state="running", age=HOUR)
    await confirmed(desk, notifier)
    assert inbox.subjects == [f"{consumer} is stalled: {cause}"]
    assert "Next in line: order-1 (shop)" in inbox.emails[0]


async def test_no_worker_at_all_is_one_incident_for_every_consumer(desk, inbox):
    notifier = await desk.notifier('[consumers.ship]\nhandler = "a:b"\nsources = ["shop"]')
    await desk.sql("DELETE FROM gateway.processes")
    await desk.jobs(2, age=HOUR)
    await desk.jobs(consumer="ship", age=HOUR)
    await confirmed(desk, notifier)
    assert inbox.subjects == ["No worker is running"]
    assert "Due: 2 jobs of fulfil, 1 job of ship." in inbox.emails[0]


@pytest.mark.parametrize(("scale_to_zero", "told"), [(False, ["No worker is running"]), (True, [])])
async def test_no_worker_and_no_work_is_an_incident_unless_it_is_meant(desk, inbox, scale_to_zero, told):
    notifier = await desk.notifier(scale_to_zero=scale_to_zero)
    await desk.sql("DELETE FROM gateway.processes")
    await confirmed(desk, notifier, 200)
    assert inbox.subjects == []
    await confirmed(desk, notifier, 101)
    assert inbox.subjects == told


async def test_a_blocked_key_names_the_job_that_holds_it(desk, inbox):
    notifier, key = await desk.notifier(), uuid4()
    await desk.failures(state="waiting", attempts=1, order_key=key, age=-HOUR)
    await desk.sql("UPDATE gateway.jobs SET started_at = now() - interval '1 hour'")
    await confirmed(desk, notifier)
    assert inbox.subjects == []
    await desk.jobs(5, order_key=key, admitted=False, age=HOUR)
    await confirmed(desk, notifier)
    assert inbox.subjects == ["fulfil has a blocked key"]
    assert "gateway cancel --consumer fulfil --source shop --id order-1" in inbox.emails[0]
    await desk.finish("event = 1")
    await notifier.tick()
    assert inbox.subjects[1:] == ["Resolved: fulfil has a blocked key"]


async def test_a_stopped_sweeper_explains_the_stalls_that_it_causes(desk, inbox):
    notifier = await desk.notifier()
    await desk.sql(
        """UPDATE gateway.passes SET finished_at = now() - interval '2 min', details = '{"once": true}'"""
    )
    await confirmed(desk, notifier)
    assert inbox.subjects == []  # Cron has not been missed yet.
    await desk.sql("UPDATE gateway.passes SET details = '{}' WHERE name = 'sweep'")
    await desk.jobs(age=HOUR)
    await confirmed(desk, notifier)
    await desk.finish()
    await desk.process("sweep")
    await notifier.tick()
    assert inbox.subjects == ["The sweeper has stopped"]  # A live process is not yet a good pass.
    await desk.sql("UPDATE gateway.passes SET finished_at = now()")
    await notifier.tick()
    assert inbox.subjects[1:] == ["Resolved: The sweeper has stopped"]


async def test_a_spill_is_an_incident_only_while_it_does_not_shrink(desk, inbox):
    notifier = await desk.notifier()

    async def with_broker(state):
        await notifier.watcher.check(state)
        await desk.later(301)
        await notifier.watcher.check(state)
        await notifier.deliver()
        return inbox.subjects

    assert await with_broker(BrokerState(spill=9, is_draining=True)) == []
    assert await with_broker(BrokerState(spill=9)) == ["The spill is not draining"]
    assert (await with_broker(BrokerState("Refused")))[1:] == ["RabbitMQ is unreachable"]
    assert (await with_broker(BrokerState()))[2:] == [
        "Resolved: The spill is not draining",
        "Resolved: RabbitMQ is unreachable",
    ]


async def test_a_source_that_used_to_pass_and_is_now_refused(desk, inbox):
    notifier = await desk.notifier(confirm_after="0s")
    await refuse(desk, 5)
    await notifier.tick()  # It never passed.
    await sighting(desk, "accepted", "shop", 0)
    await refuse(desk, 2)
    await refuse(desk, 5, status=405)
    await notifier.tick()
    assert inbox.subjects == []
    await refuse(desk, 1)
    await notifier.tick()
    assert "The latest answer: 401 No secret matches" in inbox.emails[0]
    await sighting(desk, "accepted", "shop", 0)
    await notifier.tick()
    assert inbox.subjects == [
        "The source shop is being refused",
        "Resolved: The source shop is being refused",
    ]


async def test_a_silent_source(desk, inbox):
    notifier = await desk.notifier('[sources.crm]\nsender = "none"\nexpect_every = "1h"')
    await confirmed(desk, notifier, HOUR - 60)
    assert inbox.subjects == []
    await confirmed(desk, notifier, 61)
    await sighting(desk, "accepted", "crm", HOUR - 60)
    await notifier.tick()
    await sighting(desk, "accepted", "crm", 3 * HOUR)
    await confirmed(desk, notifier)
    assert [subject.startswith("Resolved") for subject in inbox.subjects] == [False, True, False]
    assert "Nothing has ever arrived" in inbox.emails[0]
    assert "Nothing has arrived for 3 h" in inbox.emails[2]


async def test_different_configurations_are_told_once_a_rollout_should_be_over(desk, inbox):
    notifier = await desk.notifier()
    await desk.process("serve", digest="other")
    await confirmed(desk, notifier, 200)
    assert inbox.subjects == []
    await confirmed(desk, notifier, 101)
    assert inbox.subjects == ["Roles run different configurations"]
    assert "other: serve on pod\nsame: work on pod" in inbox.emails[0]


async def test_a_notifier_without_the_brokers_url_takes_the_other_roles_word(desk, inbox):
    notifier = await desk.notifier()
    await desk.sql("""UPDATE gateway.passes SET details = '{"spill": 4}'""")
    await confirmed(desk, notifier, 301)
    await desk.process("work", broker="down")
    await confirmed(desk, notifier, 21)
    assert inbox.subjects == ["The spill is not draining", "RabbitMQ is unreachable"]
    assert "RabbitMQ does not answer work on pod." in inbox.emails[1]
