"""The gateway's exceptions. A `GatewayError` is shown to people as it is, so its text names the fix."""


class GatewayError(Exception):
    exit_code = 1


class ConfigError(GatewayError):
    """The configuration or the environment is wrong."""

    exit_code = 2


class Unavailable(GatewayError):
    """Postgres or RabbitMQ did not answer. A write that ends this way may still have happened."""

    exit_code = 3


class SchemaError(GatewayError):
    """The database cannot be used as it is: it needs a migration, or it is not durable."""

    exit_code = 4


class Refused(GatewayError):
    """A request that is not taken in.

    `reason` becomes a metric label, so it is one of a fixed few words. `message` goes back to the
    sender and into the database, so it holds neither a secret nor text from the request.
    """

    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(status, reason, message)
        self.status = status
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message


class Fail(Exception):
    """Raised by a handler to give up at once, because trying again cannot help."""


class Snooze(Exception):
    """Raised by a handler to run again after `seconds`, without spending an attempt."""

    def __init__(self, seconds: float) -> None:
        super().__init__(seconds)
        try:
            self.seconds = float(seconds)
            if not self.seconds >= 0:
                raise ValueError
        except (TypeError, ValueError):
            raise ValueError(f"Snooze needs a number of seconds, zero or more, not {seconds!r}") from None
