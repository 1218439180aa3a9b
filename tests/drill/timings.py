"""How long recovery takes under default settings, against the limits in docs/promises.md."""

import asyncio
from contextlib import AsyncExitStack
from itertools import count
from statistics import quantiles
from time import monotonic

from tests.drill.faults import alarmed, blackholed, crashed, cut
from tests.drill.load import Client
from tests.drill.stage import staged
from tests.support import until

OUTAGE = 12  # seconds: longer than any of the gateway's own deadlines
_ids = map(str, count())


async def measure(directory):
    async with staged(directory, hurried=False, copies={"serve": 1, "work": 1, "sweep": 1}) as stage:
        results = []

        def report(what, seconds, limit):
            results.append(seconds <= limit)
            print(f"{seconds:8.3f} s (limit {limit:g})  {what}", flush=True)

        calm = await _ack_times(stage)
        async with alarmed(stage):
            alarm = await _ack_times(stage)
            report("a job is done under a memory alarm", await _time_of_a_job(stage), 10)
        for percentile in (50, 99):
            before, during = calm[percentile - 1], alarm[percentile - 1]
            what = f"p{percentile} of acks under the alarm, against {before:.3f} s before it"
            report(what, during, round(2 * before + 0.01, 3))
        report("a killed worker's job runs again", await _time_to_rerun(stage), 45)
        for verb, away in {"crashed": crashed, "cut off": cut, "blackholed": blackholed}.items():
            for names in (["postgres"], ["rabbitmq"], ["postgres", "rabbitmq"]):
                subject = f"{' and '.join(names)} {verb}"
                async with AsyncExitStack() as outage:
                    for name in names:
                        await outage.enter_async_context(away(stage, name))
                    answers = await _answers_for(stage, OUTAGE)
                expected = (503, True) if len(names) == 2 else (200, False)
                slowest = max(a.seconds if a and a[:2] == expected else float("inf") for a in answers)
                resumed = await _time_of_a_job(stage)
                report(f"{subject}: the slowest answer, all being {expected[0]}", slowest, 2.5)
                report(f"{subject}: a new job is done after the return", resumed, 10)
                await _settled(stage)
        return all(results)


async def _post(stage, **traits):
    client = Client(stage.roles["serve"][0].port)
    answer = await client.post({"id": next(_ids), "type": "plain", **traits})
    client.close()
    return answer


async def _answers_for(stage, seconds, rate=10):
    """At a steady rate, whether or not the earlier requests have been answered."""
    posts = []
    for _ in range(seconds * rate):
        posts.append(asyncio.create_task(_post(stage)))
        await asyncio.sleep(1 / rate)
    return await asyncio.gather(*posts)


async def _ack_times(stage):
    return quantiles([answer.seconds for answer in await _answers_for(stage, 8, rate=100)], n=100)


def _job(stage, event_id, column):
    return stage.site.fetchval(
        f"SELECT {column} FROM gateway.jobs JOIN gateway.events ON id = event WHERE event_id = $1", event_id
    )


async def _acknowledged(stage, **traits):
    async def accepted():
        answer = await _post(stage, **traits)
        return answer and answer.body.get("event_id")

    return await until(accepted)


async def _time_of_a_job(stage):
    began, event_id = monotonic(), await _acknowledged(stage)
    await until(lambda: _job(stage, event_id, "state = 'done'"), 120)
    return monotonic() - began


async def _time_to_rerun(stage):
    """The worst case: the worker dies with the whole of a fresh lease ahead."""
    event_id = await _acknowledged(stage, sleep=3)
    await until(lambda: _job(stage, event_id, "state = 'running'"))
    (worker,) = stage.roles["work"]
    worker.kill()
    killed = monotonic()
    await stage.replace(worker)
    await until(lambda: _job(stage, event_id, "claim = 2"), 120)
    return monotonic() - killed


async def _settled(stage):
    """So that each outage begins with every role on both servers."""

    async def is_connected(process):
        metrics = await process.metrics()
        return all(metrics("gateway_dependency_up", dependency=name) for name in ("postgres", "rabbitmq"))

    for process in stage.processes():
        await until(lambda process=process: is_connected(process))
