"""`gateway work`: claims jobs, runs their handlers and records what came of them.

In process, without a broker, signals or lease renewal:

    async with Worker(config, import_code(config)) as worker:
        await worker.run_due()  # until nothing is due or running
"""

import asyncio
from time import monotonic

from gateway.broker import Subscriber
from gateway.errors import GatewayError
from gateway.runtime import Role, background, log
from gateway.runtime.role import aside
from gateway.worker.code import Code, import_code
from gateway.worker.guard import Guard
from gateway.worker.worker import Worker

__all__ = ["Code", "Worker", "import_code", "main"]

UNRESPONSIVE_AFTER = 10.0


async def main(role: Role, *, code: Code) -> None:
    config = role.config
    async with Worker(config, code, role.process.id) as worker:
        subscriptions = [lane.subscription for lane in worker.lanes.values()]
        url = config.amqp_url
        subscriber = Subscriber(url, config.queue_prefix, subscriptions) if url else None
        guard = Guard(worker, role)

        def readiness() -> str | None:
            if monotonic() - worker.ticked_at > UNRESPONSIVE_AFTER:
                return "a handler is blocking the event loop"
            return role.postgres.problem or worker.problem()

        role.details = lambda: {
            "consumers": {
                name: {"slots": lane.settings.concurrency, "running": len(lane.running)}
                for name, lane in worker.lanes.items()
            },
            "draining": role.stopping.is_set(),
            "broker": "none" if subscriber is None else "down" if subscriber.outage.problem else "up",
        }
        async with aside("leases", guard.run) as thread:
            role.liveness = lambda: None if thread.is_alive() else "leases are not being renewed"
            role.readiness = readiness
            worker.start()
            # Leaving this block hands the waiting messages back, so other workers get them at once.
            async with background(*([subscriber.run()] if subscriber else [])):
                await role.stopping.wait()
                worker.stop_claiming()
            if running := len(worker.runs()):
                log.info("Letting running jobs finish", jobs=running, seconds=config.worker.drain)
            if not await worker.drain(config.worker.drain, role.hurrying):
                guard.exit_now()
                await asyncio.Event().wait()
    if guard.found_stuck:
        raise GatewayError("A handler ran far past its timeout, so this worker stopped. Start it again.")
