"""Monitors: check, check again, act, pause, the same check, close or escalate."""

import asyncio
import hashlib
import hmac
import threading

import pytest

from gateway.store.incidents import note_by_hand
from tests.support import Answer

TITLE = "The monitor shop fails"


@pytest.fixture
def scene(desk, inbox):
    return Scene(desk, inbox.http)


class Scene:
    def __init__(self, desk, http):
        self.desk, self.http = desk, http

    async def start(self, more="", names=("shop",)):
        tables = (
            f"""
            [monitors.{name}]
            url = "{self.http.url}/{name}"
            expect = "ok"
            headers = {{ Authorization = "Bearer monitor-token" }}
            action_url = "{self.http.url}/restart"
            action_secret = "action-secret"
            {more}
            """
            for name in names
        )
        self.notifier = await self.desk.notifier("".join(tables))
        await self.notifier.monitors.one_round()
        await self.after(0)
        return self.notifier

    async def after(self, *waits):
        for seconds in waits:
            await self.desk.later(seconds)
            await self.notifier.monitors.one_round()
            await self.notifier.deliver()

    def set(self, *answers, name="shop"):
        self.http.answer(*answers, path=f"/{name}")

    @property
    def actions(self):
        return self.http.requests_to("/restart")

    async def journal(self):
        incident = (await self.notifier.incidents())[0]
        return [(entry.kind, entry.revision) for entry in incident.journal if entry.kind != "alerted"]


async def test_one_short_timeout_causes_no_action(scene, inbox):
    release = threading.Event()
    scene.set(lambda _: release.wait(30) and 200, 200)
    await scene.start('timeout = "1s"')
    release.set()
    assert "took too long" in await scene.desk.site.fetchval("SELECT problem FROM gateway.monitors")
    await scene.after(16, 61)
    assert len(scene.http.requests_to("/shop")) == 3
    assert (scene.actions, inbox.subjects, await scene.notifier.incidents()) == ([], [], [])


async def test_a_lasting_failure_acts_after_the_second_check_and_the_same_check_closes_it(scene, inbox):
    scene.set(503)
    await scene.start()
    await scene.after(5)
    assert (len(scene.http.requests_to("/shop")), scene.actions) == (1, [])
    await scene.after(11)
    (action,) = scene.actions
    assert (
        action.headers["X-Signature"] == hmac.new(b"action-secret", action.body, hashlib.sha256).hexdigest()
    )
    assert action.json().items() >= {"monitor": "shop", "incident": 1, "revision": 2, "action": 1}.items()
    scene.set(200)
    await scene.after(30)
    assert inbox.subjects == [TITLE]  # The hook's 200 closes nothing.
    await scene.after(31)
    assert inbox.subjects == [TITLE, f"Resolved: {TITLE}"]
    assert await scene.journal() == [
        *[("check", 1), ("opened", 1), ("planned", 1)],
        *[("action", 2), ("hook", 2), ("check", 2), ("resolved", 3)],
    ]
    checks = [request.headers.items() for request in scene.http.requests_to("/shop")]
    assert checks == [checks[0]] * 3
    assert ("Authorization", "Bearer monitor-token") in checks[0]


async def test_a_hook_that_answers_200_while_the_check_fails_leaves_it_open_and_escalates(scene, inbox):
    scene.set(Answer(200, "private maintenance page"))
    await scene.start()
    await scene.after(16, 61)
    assert inbox.subjects == [TITLE, f"Escalated: {TITLE}"]
    assert "The check still fails after the recovery action" in inbox.emails[1]
    assert "private" not in inbox.emails[1]
    (incident,) = await scene.notifier.incidents()
    assert incident.escalated_at and not incident.resolved_at
    texts = {entry.kind: entry.text for entry in incident.journal}
    assert texts["hook"].endswith("answered 200 OK")
    assert texts["check"].startswith("Failed after the action")


async def test_a_service_repaired_by_hand_drops_the_planned_action(scene, inbox):
    scene.set(503)
    await scene.start('action_delay = "30s"')
    await scene.after(16)
    scene.set(200)
    await scene.after(31, 600)
    assert scene.actions == []
    assert [kind for kind, _ in await scene.journal()][2:] == ["planned", "check", "dropped", "resolved"]


async def test_an_action_is_dropped_when_the_revision_has_moved_on(scene):
    scene.set(503)
    notifier = await scene.start('action_delay = "30s"')
    await scene.after(16)
    assert await note_by_hand(notifier.db, "Restarting it myself", incident=1) == [1]
    await scene.after(31, 200)
    assert scene.actions == []
    assert (await scene.journal())[2:] == [("planned", 1), ("by_hand", 2), ("dropped", 2), ("planned", 2)]
    await scene.after(101)
    assert len(scene.actions) == 1


@pytest.mark.parametrize(
    ("settings", "actions", "limit"),
    [
        ("", 2, "2 actions per incident"),
        ("max_actions = 9\nmax_actions_per_day = 3", 3, "3 actions a day"),
        ('action_deadline = "4m"', 1, "deadline of 4 min"),
    ],
)
async def test_at_the_limit_actions_stop_while_checks_and_alerts_go_on(
    scene, inbox, settings, actions, limit
):
    scene.set(503)
    await scene.start(settings)
    await scene.after(16, 61, 200)
    assert len(scene.actions) == 1  # The pause between actions is not over.
    await scene.after(*[61, 301] * 3)
    assert limit in inbox.emails[-1]
    told, checks = len(inbox.subjects), len(scene.http.requests_to("/shop"))
    await scene.after(61, 25 * 3600)
    assert len(scene.actions) == actions
    assert len(scene.http.requests_to("/shop")) == checks + 2
    assert inbox.subjects[told:] == [f"Still open: {TITLE}"]


async def test_the_daily_cap_spans_incidents_and_restarts(scene, inbox):
    scene.set(503, 503, 200, 503)
    await scene.start("max_actions_per_day = 1")
    await scene.after(16, 61)
    await scene.start("max_actions_per_day = 1")
    await scene.after(3600, 16, 3600)
    assert len(scene.actions) == 1
    assert inbox.subjects == [TITLE, f"Resolved: {TITLE}", TITLE, f"Escalated: {TITLE}"]


async def test_monitors_that_fail_together_block_actions_and_raise_one_incident(scene, inbox):
    await scene.start(names=("blog", "shop", "wiki"))
    await scene.desk.sql(
        "UPDATE gateway.monitors SET next_at = now() WHERE name = 'shop'"
    )  # The others are not due.
    scene.set(503)
    scene.set(503, name="blog")
    await scene.after(0, 16, 61, 600)
    shared = "Several monitors fail together: blog, shop"
    assert (scene.actions, inbox.subjects) == ([], [shared])
    scene.set(503, name="wiki")
    await scene.after(61, 61)
    assert (scene.actions, inbox.subjects[1:]) == ([], [f"Escalated: {shared}, wiki"])
    scene.set(200, name="blog")
    scene.set(200, name="wiki")
    await scene.after(61, 16)
    assert inbox.subjects[2:] == [f"Resolved: {shared}, wiki", TITLE]
    assert len(scene.actions) == 1


async def test_two_notifiers_check_once_and_act_once(scene):
    scene.set(503)
    notifiers = [await scene.start(), await scene.start()]
    await scene.desk.later(16)
    await asyncio.gather(*(notifier.monitors.one_round() for notifier in notifiers * 2))
    assert (len(scene.http.requests_to("/shop")), len(scene.actions)) == (2, 1)


async def test_a_monitor_acts_only_if_told_to_and_its_incident_goes_with_it(scene, inbox):
    scene.set(Answer(302, headers={"Location": "/"}))
    scene.notifier = await scene.desk.notifier(f'[monitors.shop]\nurl = "{scene.http.url}/shop"')
    await scene.after(0, 0, 16, 61)
    assert [kind for kind, _ in await scene.journal()] == ["check", "opened"]
    await (await scene.desk.notifier()).tick()
    assert inbox.emails[1].startswith("It is no longer in the configuration.")
    assert inbox.subjects == [TITLE, f"Resolved: {TITLE}"]
