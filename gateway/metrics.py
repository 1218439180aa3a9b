"""Every Prometheus metric. Label values come from the configuration or a fixed set, never from a request."""

from collections.abc import Iterator
from functools import cache

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]

_QUICK = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5)
_SLOW = (0.01, 0.1, 0.5, 1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600)

# The ingress
ACK_TIME = Histogram("gateway_ack_seconds", "Time from a request's arrival to its 2xx", buckets=_QUICK)
EVENTS = Counter("gateway_events", "Events taken in: accepted, duplicate or spilled", ["source", "outcome"])
ODDITIES = Counter(
    "gateway_oddities",
    "Duplicates with another body (conflict), and events without an id (generated_id)",
    ["source", "kind"],
)
REFUSALS = Counter("gateway_refusals", "Requests that were refused", ["source", "reason"])
BUFFERED = Gauge("gateway_buffered_bytes", "Request bodies held in memory")

# Workers
JOBS = Counter(
    "gateway_jobs",
    "Claims that ended: done, failed, cancelled, retried, snoozed or released",
    ["consumer", "outcome"],
)
WAIT_TIME = Histogram("gateway_wait_seconds", "Time from due to started", ["consumer"], buckets=_SLOW)
HANDLER_TIME = Histogram("gateway_handler_seconds", "Time in the handler", ["consumer"], buckets=_SLOW)
SLOTS = Gauge("gateway_slots", "Jobs that this worker may run at once", ["consumer"])
SLOTS_USED = Gauge("gateway_slots_used", "Jobs that this worker is running", ["consumer"])

# The sweeper. Each copy reports the same backlog, so aggregate these gauges with max.
BACKLOG = Gauge(
    "gateway_backlog_jobs", "Jobs that are due, delayed, behind_key, running or failed", ["consumer", "state"]
)
OLDEST_WAIT = Gauge("gateway_oldest_wait_seconds", "How long the oldest due job has waited", ["consumer"])
PAUSED = Gauge("gateway_paused", "1 while the consumer is paused", ["consumer"])
SPILL_DEPTH = Gauge("gateway_spill_messages", "Requests parked in RabbitMQ until Postgres takes them")
SWEPT = Counter("gateway_swept", "What was reclaimed, published, admitted, unspilled or pruned", ["what"])

# Any role
PUBLISHED = Counter("gateway_published_messages", "Job messages that RabbitMQ confirmed")
PUBLISHED_JOBS = Counter("gateway_published_jobs", "Jobs in those messages")
DEPENDENCY_UP = Gauge("gateway_dependency_up", "1 while postgres or rabbitmq answers", ["dependency"])
LAST_PASS = Gauge(
    "gateway_last_pass_timestamp_seconds", "When sweep or notify last had a good pass", ["name"]
)

# `labels` takes a lock and builds a key, which shows at thousands of calls a second.
event_counter = cache(EVENTS.labels)
job_counter = cache(JOBS.labels)


def totals() -> Iterator[tuple[str, str, float, float]]:
    """What is also kept by the minute in Postgres, as (name, source or consumer, count, seconds)."""
    for counter, prefix in ((EVENTS, ""), (ODDITIES, ""), (REFUSALS, "refused."), (JOBS, "job.")):
        for family in counter.collect():
            for sample in family.samples:
                subject, name = sample.labels.values()
                yield prefix + name, subject, sample.value, 0.0
    for histogram, name in ((WAIT_TIME, "wait"), (HANDLER_TIME, "handler")):
        for family in histogram.collect():
            counts = [sample for sample in family.samples if sample.name.endswith("_count")]
            sums = [sample for sample in family.samples if sample.name.endswith("_sum")]
            for count, seconds in zip(counts, sums, strict=True):
                yield name, count.labels["consumer"], count.value, seconds.value
