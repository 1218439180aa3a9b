"""The tables `[notifier]` and `[monitors.NAME]`."""

from gateway.units import Duration, DurationOrZero, Settings


class NotifierSettings(Settings):
    interval: Duration = 10.0
    confirm_after: DurationOrZero = 15.0
    stalled_after: Duration = 300.0
    repeat_after: Duration = 6 * 3600.0
    slack_url: str | None = None
    smtp_url: str | None = None
    email_from: str | None = None
    email_to: list[str] = []  # noqa: RUF012
    heartbeat_url: str | None = None


class MonitorSettings(Settings):
    pass
