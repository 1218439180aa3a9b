"""Sends one email over SMTP, in bounded time."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import EmailMessage
from typing import Self
from urllib.parse import unquote, urlsplit

import aiosmtplib

from gateway.errors import GatewayError

TIMEOUT = 30.0
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_BAD_URL = (
    "an SMTP URL looks like smtp://user:password@host:587 or smtps://user:password@host:465, "
    "with any of @ : / ? # in the user or the password percent-encoded"
)


class MailError(GatewayError):
    """Not every recipient got the email.

    `refused` holds the reply code for each address that the server turned down. If it is shorter than
    the list of recipients, the others did get the email.
    """

    def __init__(self, message: str, refused: dict[str, int] | None = None) -> None:
        super().__init__(message)
        self.refused = refused or {}


@dataclass(frozen=True)
class MailServer:
    host: str
    port: int
    implicit_tls: bool
    user: str | None
    password: str | None = field(repr=False)

    @classmethod
    def at(cls, url: str) -> Self:
        """Raises a ValueError that does not repeat the URL, which may hold a password."""
        try:
            parts = urlsplit(url.strip())
            port = parts.port
        except ValueError:
            raise ValueError(_BAD_URL) from None
        extras = parts.path.strip("/") or parts.query or parts.fragment
        half_a_login = bool(parts.username) != bool(parts.password)
        if parts.scheme not in ("smtp", "smtps") or not parts.hostname or extras or half_a_login:
            raise ValueError(_BAD_URL)
        implicit_tls = parts.scheme == "smtps" or port == 465
        return cls(
            parts.hostname,
            port or (465 if implicit_tls else 587 if parts.password else 25),
            implicit_tls,
            unquote(parts.username or "") or None,
            unquote(parts.password or "") or None,
        )

    @property
    def start_tls(self) -> bool | None:
        """Required before a password, and otherwise used if offered (None).

        A relay on this machine is spared, because its certificate is rarely one that verifies.
        """
        if self.implicit_tls:
            return False
        if self.password:
            return True
        return False if self.host in _THIS_MACHINE else None


async def send(
    smtp_url: str, message: EmailMessage, recipients: Sequence[str], *, timeout: float = TIMEOUT
) -> None:
    """Returns once the server has taken the message for every one of `recipients`, or raises `MailError`.

    The message's own To and Cc play no part in where it goes. After a timeout it may still arrive.
    """
    try:
        server = MailServer.at(smtp_url)
    except ValueError as error:
        raise MailError(f"Cannot send email: {error}") from None
    where = f"{server.host}:{server.port}"
    client = aiosmtplib.SMTP(
        hostname=server.host,
        port=server.port,
        username=server.user,
        password=server.password,
        use_tls=server.implicit_tls,
        start_tls=server.start_tls,
        timeout=None,
    )
    try:
        async with asyncio.timeout(timeout):
            await client.connect()
            replies, _ = await client.send_message(message, recipients=list(recipients))
    except aiosmtplib.SMTPRecipientsRefused as error:
        replies = {r.recipient: aiosmtplib.SMTPResponse(r.code, r.message) for r in error.recipients}
    except aiosmtplib.SMTPResponseException as error:
        raise MailError(f"The mail server {where} answered {error.code} {error.message}") from None
    except (aiosmtplib.SMTPException, OSError, ValueError) as error:
        reason = str(error) or f"no answer within {timeout:g} s"
        if server.password and "STARTTLS" in reason:
            reason += " A password is sent only over TLS."
        raise MailError(f"Cannot send email through {where}: {reason}") from None
    else:
        # The message is the server's now. A failed goodbye must not make the caller send it again.
        with suppress(aiosmtplib.SMTPException, OSError):
            await client.quit(timeout=1)
    finally:
        client.close()
    if replies:
        listed = "; ".join(f"{address} ({reply.code} {reply.message})" for address, reply in replies.items())
        refused = {address: reply.code for address, reply in replies.items()}
        raise MailError(f"The mail server {where} refused {listed}", refused)
