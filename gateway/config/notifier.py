"""The tables `[notifier]` and `[monitors.NAME]`.

In a role that does not notify, a value may still hold `${NAME}`. It counts as set and is not checked.
"""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from email.utils import getaddresses
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictInt, model_validator

from gateway.units import Duration, DurationOrZero, Settings

OFF = "off"


def _checked(is_right: Callable[[str], object], remedy: str) -> AfterValidator:
    def check(value: str) -> str:
        value = value.strip()  # A secret read from a file often ends in a line break.
        try:
            if "${" in value or is_right(value):
                return value
        except (ValueError, LookupError, OSError, CronSimError):
            pass
        raise ValueError(remedy)

    return AfterValidator(check)


def _is_url(value: str, *schemes: str) -> bool:
    url = urlsplit(value)
    return url.scheme in schemes and bool(url.hostname) and url.port != 0 and not re.search(r"\s", value)


def _is_address(value: str) -> bool:
    (_, address), *others = getaddresses([value])
    return value.isprintable() and not others and bool(re.fullmatch(r"[^@\s]+@[^@\s]+", address))


def _is_schedule(value: str) -> bool:
    return value == OFF or any(CronSim(value, datetime.now(UTC)))


HttpUrl = Annotated[
    str,
    _checked(lambda url: _is_url(url, "http", "https"), "write a URL that starts with https:// or http://"),
]
SmtpUrl = Annotated[
    str,
    _checked(
        lambda url: _is_url(url, "smtp", "smtps"),
        "write smtp://user:password@host:587 or smtps://…, and percent-encode @ : / ? # in the password",
    ),
]
AppriseUrl = Annotated[
    str, _checked(lambda url: not url or "://" in url, 'write an Apprise URL, such as "ntfys://host/topic"')
]
Address = Annotated[
    str,
    _checked(
        _is_address,
        'write one address, such as "ops@example.com"',
    ),
]
Schedule = Annotated[str, _checked(_is_schedule, f'write a cron schedule, such as "0 8 * * 1", or "{OFF}"')]
TimeZone = Annotated[
    str, _checked(ZoneInfo, 'write the name of a time zone, such as "Europe/Berlin" or "UTC"')
]
HeaderName = Annotated[str, _checked(re.compile(r"[\w-]+", re.ASCII).fullmatch, "this is no header name")]
HeaderValue = Annotated[str, _checked(re.compile(r"[ -~]*").fullmatch, "write one line of ASCII")]
Positive = Annotated[StrictInt, Field(ge=1, le=1000)]
# "${SLACK_WEBHOOK_URL:-}" leaves a channel out where the variable is not set.
_EMPTY_IS_UNSET = BeforeValidator(lambda value: None if value == "" else value)


class NotifierSettings(Settings):
    interval: Duration = 10.0
    confirm_after: DurationOrZero = 15.0
    stalled_after: Duration = 300.0
    repeat_after: Duration = 6 * 3600.0
    scale_to_zero: StrictBool = False
    failing_together: StrictInt = Field(default=2, ge=2, le=1000)
    name: Annotated[
        str, _checked(re.compile(r"[\w .-]{1,40}").fullmatch, "write up to 40 letters and digits")
    ] = "gateway"
    slack_url: Annotated[HttpUrl | None, _EMPTY_IS_UNSET] = Field(default=None, repr=False)
    smtp_url: Annotated[SmtpUrl | None, _EMPTY_IS_UNSET] = Field(default=None, repr=False)
    email_from: Address | None = None
    email_to: list[Address] = Field(default_factory=list)
    apprise_urls: list[AppriseUrl] = Field(default_factory=list, repr=False)
    heartbeat_url: Annotated[HttpUrl | None, _EMPTY_IS_UNSET] = Field(default=None, repr=False)
    timezone: TimeZone = "UTC"
    daily_report: Schedule = "0 8 * * *"
    weekly_report: Schedule = "0 8 * * 1"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.smtp_url and not (self.email_from and self.email_to):
            raise ValueError(
                'smtp_url needs email_from = "gateway@example.com" and email_to = ["ops@example.com"]'
            )
        if self.email_to and "smtp_url" not in self.model_fields_set:
            raise ValueError('email_to needs a server to send through: smtp_url = "${SMTP_URL}"')
        return self

    @property
    def channel_urls(self) -> dict[str, str]:
        urls = {"email": self.smtp_url, "slack": self.slack_url}
        urls |= {f"apprise-{number}": url for number, url in enumerate(self.apprise_urls, 1)}
        return {name: url for name, url in urls.items() if url}

    @property
    def channels(self) -> list[str]:
        """The names of the configured channels. With none, nobody will be told."""
        return list(self.channel_urls)


class MonitorSettings(Settings):
    url: HttpUrl = Field(repr=False)
    canary: str | None = None  # a consumer; `url` is then the gateway's public address
    method: Literal["GET", "HEAD", "POST"] = "GET"
    body: str | None = Field(default=None, repr=False)
    expect: str | None = Field(default=None, min_length=1)
    expect_status: StrictInt = Field(default=200, ge=100, le=599)
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict, repr=False)
    ca_file: str | None = None
    timeout: Duration = Field(default=10.0, le=300)
    every: Duration = 60.0
    action_url: HttpUrl | None = Field(default=None, repr=False)
    action_secret: str | None = Field(default=None, min_length=1, repr=False)
    action_delay: DurationOrZero = 0.0
    verify_after: Duration = 60.0
    action_pause: DurationOrZero = 300.0
    action_deadline: Duration = 3600.0
    max_actions: Positive = 2
    max_actions_per_day: Positive = 6

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = self.model_fields_set
        if self.canary and (unused := given & {"method", "body", "expect", "expect_status"}):
            raise ValueError(f"a canary makes its own request, so remove {', '.join(sorted(unused))}")
        if self.method == "HEAD" and self.expect:
            raise ValueError('the answer to a HEAD request has no content to expect; use method = "GET"')
        if self.action_url and not self.action_secret:
            raise ValueError('an action is signed, so add action_secret = "${ACTION_SECRET}"')
        if not self.action_url and (
            unused := {key for key in given if "action" in key or key == "verify_after"}
        ):
            raise ValueError(
                f"there is no action without action_url; add it, or remove {', '.join(sorted(unused))}"
            )
        if self.action_delay >= self.action_deadline:
            raise ValueError("action_delay must be shorter than action_deadline, or no action could ever run")
        return self
