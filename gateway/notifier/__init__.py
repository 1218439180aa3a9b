"""The role `notify`. It needs neither the broker, nor a worker, nor the user's code, and outlives Postgres.

The watcher, the monitors and the reports write messages to an outbox in Postgres, and a courier for each
channel empties it. Each is a loop of its own, so none can hold up another.
"""

from gateway.notifier.running import main
from gateway.notifier.watcher import Watcher

__all__ = ["Watcher", "main"]
