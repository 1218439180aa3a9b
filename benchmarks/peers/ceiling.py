"""Starlette that verifies and stores nothing."""

from benchmarks.peers.common import main


async def storing():
    async def store(event_id, body):
        pass

    yield store


if __name__ == "__main__":
    main(storing)
