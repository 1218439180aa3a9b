"""A monitor's check and its recovery hook. The check runs one way only, scheduled or after an action."""

import asyncio
import ssl
from uuid import uuid4

import httpx2

from gateway import outbound, payloads
from gateway.config import Config
from gateway.config.mistakes import choose_from
from gateway.model import CANARY
from gateway.notifier.channels import Undelivered, call
from gateway.senders import Sender, SourceSettings
from gateway.text import printable, span

HOOK_TIMEOUT = 15.0
_LONGEST_ANSWER = 1_000_000  # characters that are searched for the expected text


class Probe:
    def __init__(self, config: Config, name: str) -> None:
        self.name = name
        self.settings = settings = config.monitors[name]
        self._config = config
        self._tls: ssl.SSLContext | None = None
        try:
            self.host = outbound.host_of(settings.url)
        except httpx2.InvalidURL:
            raise config.error(f"monitors.{name}.url: this is not a valid URL") from None
        if settings.ca_file:
            try:
                self._tls = ssl.create_default_context(cafile=config.path.parent / settings.ca_file)
            except OSError as error:
                raise config.error(f"monitors.{name}.ca_file: {error.strerror}. Name a PEM file.") from None
        if settings.canary and settings.canary not in config.consumers:
            hint = choose_from(settings.canary, config.consumers)
            raise config.error(f"monitors.{name}.canary: there is no [consumers.{settings.canary}]. {hint}")
        if settings.canary and not config.canary_secret:
            remedy = 'a canary is signed, so put canary_secret = "${CANARY_SECRET}" at the top of the file'
            raise config.error(f"monitors.{name}.canary: {remedy}")

    async def check(self) -> str | None:
        """What is wrong, or None. No answer's content is repeated, for it may be private."""
        settings = self.settings
        transport = self._tls and httpx2.AsyncHTTPTransport(verify=self._tls)
        # A new client each time, so that no kept connection makes one run differ from another.
        client = outbound.client(settings.timeout, headers=settings.headers, transport=transport)
        try:
            async with client:
                problem = await (self._send_canary(client) if settings.canary else self._request(client))
        except Exception as error:  # Whatever keeps the check from passing must be told.
            problem = outbound.describe_failure(settings.url, error)
        return problem and printable(self._config.redact(problem), 300)

    async def _request(self, client: httpx2.AsyncClient) -> str | None:
        settings = self.settings
        request = client.stream(settings.method, settings.url, content=settings.body)
        async with asyncio.timeout(settings.timeout), request as response:
            if response.status_code != settings.expect_status:
                return f"{outbound.describe(response, b'')}, not {settings.expect_status}"
            if not settings.expect:
                return None
            text = ""
            async for part in response.aiter_text():
                searched, text = max(0, len(text) - len(settings.expect)), text + part
                if settings.expect in text[searched:]:
                    return None
                if len(text) > _LONGEST_ANSWER:
                    break
            return f'{outbound.describe(response, b"")}, but without "{settings.expect}"'

    async def _send_canary(self, client: httpx2.AsyncClient) -> str | None:
        """Post one event again and again, because the answer to a duplicate tells how far it has come."""
        settings, path = self.settings, f"/hooks/{CANARY}"
        url = httpx2.URL(settings.url)
        url = url.copy_with(path=url.path.rstrip("/").removesuffix(path) + path)
        signed = self._config.sender(CANARY).sign(
            payloads.encode({"id": str(uuid4()), "consumer": settings.canary})
        )
        status, wait = None, 0.025
        try:
            async with asyncio.timeout(settings.timeout):
                while True:
                    response = await client.post(url, content=signed.body, headers=signed.headers)
                    if not response.is_success:
                        return f"The canary was not taken in: {outbound.describe(response, b'')}"
                    answer = payloads.parse_body(response.content, payloads.JSON)
                    if not (isinstance(answer, dict) and answer.get("received") is True):
                        return f"{outbound.describe(response, b'')}, but it is not the gateway's answer"
                    status = "spilled" if answer.get("duplicate") is None else answer.get("status", "waiting")
                    if status == "done":
                        return None
                    await asyncio.sleep(wait := min(2 * wait, 1))
        except TimeoutError:
            if status is None:
                raise
        return (
            f"The canary was taken in, but no slot of {settings.canary} finished it within "
            f"{span(settings.timeout)}. Its status: {status}"
        )

    async def call_hook(self, incident: int, revision: int, number: int, sent_at: float) -> str:
        """Returns what came of the call. It is never repeated: a call that timed out may have acted."""
        url, secret = self.settings.action_url or "", self.settings.action_secret
        action: dict[str, object] = {
            "id": f"{incident}-{revision}",
            "monitor": self.name,
            "incident": incident,
        }
        action |= {"revision": revision, "action": number, "sent_at": int(sent_at)}
        scheme = SourceSettings.model_validate(
            {"sender": "hmac", "secrets": [secret], "header": "X-Signature"}
        )
        signed = Sender(scheme).sign(payloads.encode(action))
        try:
            response = await call("POST", url, HOOK_TIMEOUT, content=signed.body, headers=signed.headers)
        except Undelivered as error:
            return printable(self._config.redact(str(error)), 300)
        return outbound.describe(response, b"")
