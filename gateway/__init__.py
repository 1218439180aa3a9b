"""Ackfirst: a webhook gateway that acknowledges first and does the slow work afterwards.

These names are all that a handler needs.
"""

from gateway.errors import Fail, Snooze
from gateway.job import Envelope, Event, Job, SyncJob

__all__ = ["Envelope", "Event", "Fail", "Job", "Snooze", "SyncJob"]
