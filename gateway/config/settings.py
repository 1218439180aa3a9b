"""The shape of `gateway.toml`, with its defaults. Durations are in seconds once loaded."""

import math
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, StrictInt, model_validator

from gateway.config.notifier import MonitorSettings, NotifierSettings
from gateway.expressions import Expression
from gateway.senders import SourceSettings
from gateway.units import Duration, DurationOrZero, Rate, Settings, Size

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0


def _check_name(name: str) -> str:
    # Names become URL paths, queue names and metric labels.
    if not (name.isascii() and name.replace("_", "").replace("-", "").isalnum() and len(name) <= 64):
        raise ValueError("a name has up to 64 ASCII letters, digits, _ and -")
    return name


def _check_import_path(path: str) -> str:
    module, _, name = path.partition(":")
    if not all(part.isidentifier() for part in [*module.split("."), *name.split(".")]):
        raise ValueError('write "module:function", such as "handlers:fulfil" for fulfil() in handlers.py')
    return path


Name = Annotated[str, AfterValidator(_check_name)]
ImportPath = Annotated[str, AfterValidator(_check_import_path)]
Count = Annotated[StrictInt, Field(ge=1, le=1_000_000)]


class ConsumerSettings(Settings):
    handler: ImportPath
    sources: list[str] = Field(min_length=1)
    types: list[str] | None = Field(None, min_length=1)
    when: Expression | None = None
    concurrency: StrictInt = Field(8, ge=1, le=2000)  # a quorum queue's prefetch goes no higher
    jobs_per_message: StrictInt = Field(1, ge=1, le=1000)
    timeout: Duration = 10 * MINUTE
    max_attempts: Count = 12
    backoff: DurationOrZero = 10.0
    max_backoff: DurationOrZero = HOUR
    deadline: Duration = 3 * DAY
    lease: Duration = 30.0
    order_key: Expression | None = None
    order_group: str | None = None
    version_from: Expression | None = None
    limit: str | None = None
    options: dict[str, Any] = Field(default_factory=dict, repr=False)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.order_key is None and (self.order_group or self.version_from):
            raise ValueError('order_group and version_from work per key, so add one: order_key = "body.id"')
        if self.lease < 1:
            raise ValueError('a lease under "1s" cannot be renewed in time')
        return self


class LimitSettings(Settings):
    rate: Rate | None = None
    burst: Count | None = None
    concurrency: Count | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.rate is None and (self.burst or not self.concurrency):
            raise ValueError('a limit needs a rate, such as rate = "10/s", or a concurrency without a burst')
        return self

    @property
    def bucket_size(self) -> int:
        """How many jobs may start at once after a lull: a quarter of a second's worth, and at least one."""
        return self.burst or max(1, math.ceil((self.rate or 0) / 4))


class IngressSettings(Settings):
    max_buffered: Size = 64_000_000
    max_requests: Count = 5000
    read_timeout: Duration = 30.0
    keep_alive: Duration = 75.0
    linger: DurationOrZero = 1.0


class WorkerSettings(Settings):
    lifespan: ImportPath | None = None
    drain: DurationOrZero = 2 * MINUTE
    transactions: Count = 10


class SweeperSettings(Settings):
    interval: Duration = 1.0
    grace: Duration = 10.0


class FileSettings(Settings):
    retention: Duration = 30 * DAY
    queue_prefix: Name = "gateway"
    canary_secret: Annotated[str, AfterValidator(str.strip)] | None = Field(None, repr=False)
    sources: dict[Name, SourceSettings] = Field(default_factory=dict)
    consumers: dict[Name, ConsumerSettings] = Field(default_factory=dict)
    limits: dict[Name, LimitSettings] = Field(default_factory=dict)
    monitors: dict[Name, MonitorSettings] = Field(default_factory=dict)
    ingress: IngressSettings = Field(default_factory=IngressSettings)
    worker: WorkerSettings = Field(default_factory=WorkerSettings)
    sweeper: SweeperSettings = Field(default_factory=SweeperSettings)
    notifier: NotifierSettings = Field(default_factory=NotifierSettings)
