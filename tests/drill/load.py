"""The senders, and their ledger of every 200. They share no code with the gateway."""

import asyncio
import hmac
import json
import random
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from time import monotonic
from typing import NamedTuple

SECRET = "the-drill-s-own-secret-0123456789abcdef"
KEYS = 50  # and as many senders: each sends a key's events in turn, so their order is beyond doubt
PATIENCE = 3.0  # seconds, as with the least patient real senders
SLOW_JOB = 3.0


class Answer(NamedTuple):
    status: int
    has_retry_after: bool
    body: dict
    seconds: float


class Client:
    """HTTP/1.1 on bare streams, because a client library would take more CPU than the ingress."""

    def __init__(self, port):
        self._port = port
        self._streams = None

    async def post(self, data):
        """None if no answer came."""
        body, began = json.dumps(data).encode(), monotonic()
        signature = hmac.digest(SECRET.encode(), body, "sha256").hex()
        head = (
            "POST /hooks/drill HTTP/1.1\r\nHost: drill\r\nContent-Type: application/json\r\n"
            f"X-Signature: {signature}\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        with suppress(OSError, EOFError, RuntimeError):  # The last is a write to a closed connection.
            async with asyncio.timeout(PATIENCE):
                self._streams = self._streams or await asyncio.open_connection("127.0.0.1", self._port)
                reader, writer = self._streams
                writer.write(head.encode() + body)
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            return Answer(int(head[9:12]), b"retry-after:" in head, json.loads(body), monotonic() - began)
        self.close()
        return None

    def close(self):
        if self._streams:
            self._streams[1].transport.abort()
            self._streams = None


@dataclass(slots=True)
class Entry:
    data: dict
    in_order: bool = False  # Postgres had it before the next on its key was sent
    called_new: int = 0


class Load:
    def __init__(self, seed, ports, rate):
        self.ledger = {}  # by event id, in the order of the first 200
        self.answers = Counter()
        self.wrong_answers = []
        self.stopping = False
        self._seed = seed
        self._ports = ports
        self._interval = KEYS / rate

    async def run(self):
        """Until `stopping` is set, and every event that was begun has had its 200."""
        await asyncio.gather(*map(self._send_for_key, range(KEYS)))

    async def _send_for_key(self, key):
        chance = random.Random(f"{self._seed} sender {key}")
        clients = [Client(port) for port in self._ports]
        sent, due = [], monotonic() + chance.uniform(0, self._interval)
        for number in count():
            await asyncio.sleep(max(0, due - monotonic()))
            if self.stopping:
                break
            due = max(due + self._interval, monotonic() - 1)
            entry = Entry(_event(chance, key, number))
            chance.shuffle(clients)
            doubled, repeated = chance.random() < 0.05, chance.random() < 0.05
            # Duplicates come at the same moment through the other ingress, or much later.
            answers = await asyncio.gather(*(self._post(each, entry) for each in clients[: 1 + doubled]))
            for retry in count(1):
                if any(answers):
                    break
                await asyncio.sleep(min(0.05 * retry, 0.5))
                answers = [await self._post(clients[retry % len(clients)], entry)]
            entry.in_order = any(outcome in ("new", "duplicate") for outcome in answers)
            sent.append(entry)
            if repeated:
                await self._post(clients[0], chance.choice(sent))
        for client in clients:
            client.close()

    async def _post(self, client, entry):
        """How the event was acknowledged, or None if it was not."""
        answer = await client.post(entry.data)
        if answer and answer.status == 200 and answer.body["event_id"] == entry.data["id"]:
            outcome = {False: "new", True: "duplicate", None: "spilled"}[answer.body["duplicate"]]
            self.answers[outcome] += 1
            self.ledger[entry.data["id"]] = entry
            entry.called_new += outcome == "new"
            return outcome
        if answer and not (answer.status == 503 and answer.has_retry_after):
            self.wrong_answers.append(answer)
        self.answers["refused" if answer else "unanswered"] += 1
        return None


def _event(chance, key, number):
    data = {"id": f"{key}-{number}", "type": "plain", "padding": "x" * chance.randrange(1000)}
    if chance.random() < 0.3:
        data |= {"type": "keyed", "key": key, "amount": chance.randrange(1, 1000)}
    elif chance.random() < 0.02:
        data["sleep"] = SLOW_JOB
    elif chance.random() < 0.02:
        data["emit"] = True
    return data | {trait: True for trait in ("stumble", "witness") if chance.random() < 0.02}
