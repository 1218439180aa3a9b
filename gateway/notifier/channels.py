"""The ways to reach people. Each keeps a message as plain text, whatever a sender put into it."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from email.message import EmailMessage
from email.utils import make_msgid, parseaddr
from functools import partial
from html import escape
from typing import Any

import httpx2

from gateway import mail, outbound
from gateway.config import Config, NotifierSettings
from gateway.errors import GatewayError
from gateway.notifier.wording import Message, problem_of
from gateway.text import printable

SEND_TIMEOUT = 20.0
_LONGEST_SLACK_TEXT = 39_000
# Chat services turn these into mentions and links. A space of no width in them stops that.
_MARKUP = re.compile(r"<(?=[!@#]|\w+:)|(?<!\w)@(?=\w)|](?=\()")


class Undelivered(GatewayError):
    def __init__(self, problem: str, *, retry_after: float | None = None, partly: bool = False) -> None:
        super().__init__(problem)
        self.retry_after = retry_after
        self.partly = partly  # Some recipients did get it.


class Channel:
    def __init__(self, config: Config, name: str, send: Callable[[Message], Awaitable[None]]) -> None:
        self.name = name
        self._config = config
        self._send = send

    async def send(self, message: Message) -> None:
        """Returns once the channel has taken the message, or raises `Undelivered`."""
        redact = self._config.redact
        subject = f"[{self._config.notifier.name}] {redact(message.subject)}"
        try:
            async with asyncio.timeout(SEND_TIMEOUT):
                await self._send(Message(subject, redact(message.body)))
        except Undelivered as error:
            error.args = (printable(redact(str(error)), 500),)
            raise
        except TimeoutError:
            raise Undelivered(f"No answer within {SEND_TIMEOUT:g} s") from None
        except Exception as error:  # However a channel breaks, it must come to count as broken.
            raise Undelivered(problem_of(error, redact)) from error


def configured_channels(config: Config) -> list[Channel]:
    settings = config.notifier
    channels = []
    for name, url in settings.channel_urls.items():
        if name == "email":
            try:
                mail.MailServer.at(url)
            except ValueError as error:
                raise config.error(f"notifier.smtp_url: {error}") from None
            channels.append(Channel(config, name, partial(_send_email, url, settings)))
        elif name == "slack":
            channels.append(Channel(config, name, partial(_send_to_slack, url)))
        else:
            channels.append(Channel(config, name, partial(_send_by_apprise, _apprise(config, name, url))))
    return channels


async def call(method: str, url: str, timeout: float, **request: Any) -> httpx2.Response:
    """One request whose answer must be a 2xx. The URL may be a secret, so errors name only its host."""
    try:
        async with asyncio.timeout(timeout), outbound.client(timeout) as client:
            response = await client.request(method, url, **request)
    except httpx2.InvalidURL:
        raise Undelivered("Its URL is not valid") from None
    except (httpx2.HTTPError, OSError) as error:
        raise Undelivered(outbound.describe_failure(url, error)) from None
    if not response.is_success:
        # Error pages like to repeat the path.
        raise Undelivered(outbound.describe(response, b""), retry_after=outbound.retry_after(response))
    return response


async def _send_email(url: str, settings: NotifierSettings, message: Message) -> None:
    email = EmailMessage()
    # A step's name may come from an event. With no = and no line break it cannot become a header.
    email["Subject"] = re.sub(r"[^\w \[\]().,:/'…-]", "_", message.subject)
    email["From"] = settings.email_from
    email["To"] = ", ".join(settings.email_to)
    email["Date"] = datetime.now(UTC)
    email["Message-ID"] = make_msgid(domain=parseaddr(settings.email_from or "")[1].rpartition("@")[2])
    email["Auto-Submitted"] = "auto-generated"
    email.set_content(message.body, cte="quoted-printable")
    recipients = list(dict.fromkeys(parseaddr(address)[1] for address in settings.email_to))
    try:
        await mail.send(url, email, recipients)
    except mail.MailError as error:
        raise Undelivered(str(error), partly=0 < len(error.refused) < len(recipients)) from None


def _inert(text: str) -> str:
    return _MARKUP.sub("\\g<0>\u200b", text)


async def _send_to_slack(url: str, message: Message) -> None:
    text = escape(_inert(f"{message.subject}\n\n{message.body}"), quote=False)[:_LONGEST_SLACK_TEXT]
    plain = {"mrkdwn": False, "link_names": False, "unfurl_links": False, "unfurl_media": False}
    await call("POST", url, SEND_TIMEOUT - 1, json={"text": text, **plain})


def _apprise(config: Config, name: str, url: str) -> Any:
    try:
        import apprise
    except ImportError:
        raise config.error(
            'notifier.apprise_urls: Apprise is not installed. Run: pip install "ackfirst[apprise]"'
        ) from None
    service = apprise.Apprise()
    if not service.add(url):
        raise config.error(f"notifier.apprise_urls: Apprise cannot use URL number {name.partition('-')[2]}")
    return service


async def _send_by_apprise(service: Any, message: Message) -> None:
    result = await service.async_notify(
        body=_inert(message.body), title=_inert(message.subject), body_format="text", timeout=SEND_TIMEOUT - 1
    )
    if not result:
        # Apprise's own log may quote the URL.
        raise Undelivered(
            f"Apprise could not send to {service[0].service_name} ({result.status.name.lower()})"
        )
