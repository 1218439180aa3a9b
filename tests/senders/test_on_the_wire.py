"""What only real processes show: HTTP's own variations, the logs, and what a handler finally sees."""

import asyncio
import json
import time

from gateway import payloads
from tests.senders.ingress import configuration
from tests.senders.signers import changed, signer
from tests.support import until


async def status_of(port, head, *rest):
    """Writes each piece once the one before has its answer, and returns the last answer's status."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        for piece in (head, *rest):
            writer.write(piece)
            answer = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 60)
        return int(answer.split()[1])
    finally:
        writer.close()


def head_of(request, version, *headers):
    lines = [
        f"POST /hooks/crm HTTP/{version}",
        *(f"{name}: {value}" for name, value in request.headers.items()),
    ]
    return "\r\n".join(
        [*lines, *(["Host: localhost"] if version == "1.1" else []), *headers, "", ""]
    ).encode()


def chunked(request):
    pieces = [request.body[:3], request.body[3:], b""]
    chunks = b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces)
    return head_of(request, "1.1", "Transfer-Encoding: chunked") + chunks


async def test_every_way_to_send_a_body(site):
    crm = signer("hmac", max_body=1000)
    site.configure(configuration({"crm": crm.table}))
    port = (await site.start("serve")).port
    first, second, third = requests = [crm.sign({"id": number}) for number in range(3)]
    length = f"Content-Length: {len(first.body)}"

    assert await status_of(port, chunked(first)) == 200
    assert await status_of(port, head_of(second, "1.0", length) + second.body) == 200
    assert await status_of(port, head_of(third, "1.1", length, "Expect: 100-continue"), third.body) == 200
    assert await status_of(port, chunked(crm.sign(b" " * 1001))) == 413
    assert await status_of(port, head_of(first, "1.1", "Content-Length: 1001", "Expect: 100-continue")) == 413
    rows = await site.fetch("SELECT body FROM gateway.events ORDER BY id")
    assert [row["body"] for row in rows] == [request.body for request in requests]


async def post(site, serve, source, request):
    url = f"{serve.url}/hooks/{source}?{request.query_string}"
    return await site.http.request(request.method, url, content=request.body, headers=request.headers)


async def test_no_secret_reaches_a_row_a_log_or_an_answer(site):
    signers = {
        kind: signer(kind) for kind in ("token", "token_header", "token_query", "basic", "telegram", "gitlab")
    }
    meta, extra = signer("meta"), {"cookie": "session=cookie-value", "x-api-key": "api-key-value"}
    site.configure(configuration({kind: source.table for kind, source in (signers | {"meta": meta}).items()}))
    serve = await site.start("serve")
    secrets, seen = ["cookie-value", "api-key-value", meta.table["verify_token"]], []
    for kind, source in signers.items():
        right, wrong = (changed(each.sample(), headers=extra) for each in (source, signer(kind, "wrong")))
        answers = [await post(site, serve, kind, right), await post(site, serve, kind, wrong)]
        answers.append(await post(site, serve, "elsewhere", right))
        assert [answer.status_code for answer in answers] == [200, 401, 404]
        seen += [answer.text for answer in answers]
        scheme = source.sender.settings.preset.scheme
        secrets += source.table["secrets"]
        secrets += [
            (each.headers.get(scheme.header) or each.query["t"]).split()[-1] for each in (right, wrong)
        ]
    query = f"hub.mode=subscribe&hub.challenge=1&hub.verify_token={meta.table['verify_token']}"
    assert (await post(site, serve, "meta", changed(right, method="GET", query=query))).text == "1"

    async def refusals_are_stored():
        return await site.fetchval("SELECT count(DISTINCT source) FROM gateway.refusals") > len(signers)

    await until(refusals_are_stored)
    for (table,) in await site.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'gateway'"):
        seen += map(repr, map(tuple, await site.fetch(f"SELECT * FROM gateway.{table}")))
    everything = "\n".join([*seen, serve.output()])
    assert "bad_token" in serve.output()
    assert [secret for secret in secrets if secret in everything] == []


HANDLERS = """
    async def handle(job):
        envelope = await job.envelope()
        return {"data": ascii(job.event.data), "holder": envelope and envelope.holder}
"""


async def test_what_the_handler_sees(site):
    crm, meta, github = signer("hmac"), signer("meta"), signer("github")
    site.configure(configuration({"crm": crm.table, "meta": meta.table, "github": github.table}), HANDLERS)
    serve, _ = await asyncio.gather(site.start("serve"), site.start("work"))
    bodies = [{"id": 2**64 + 1}, {"id": "\0\ud83d"}, {"id": "x" * 10_000}]
    whatsapp = meta.sample(now=time.time())
    value = whatsapp.data["entry"][0]["changes"][0]["value"]
    requests = [("crm", crm.sign(body)) for body in [*bodies, b"[" * 5000]]
    requests += [("crm", crm.sign(b"id=1", content_type=payloads.FORM)), ("meta", whatsapp)]
    requests.append(("github", github.sign(b"x" * 25_000_000)))
    for source, request in requests:
        assert (await post(site, serve, source, request)).status_code == 200

    async def results():
        rows = await site.fetch("SELECT result FROM gateway.jobs WHERE state = 'done' ORDER BY event")
        return len(rows) == len(requests) and [json.loads(row["result"]) for row in rows]

    seen = await until(results)
    expected = [*bodies, None, {"id": "1"}, value["messages"][0], None]
    assert [result["data"] for result in seen] == list(map(ascii, expected))
    assert [result["holder"] for result in seen] == [None] * 5 + [value, None]
