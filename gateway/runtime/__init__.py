"""What every long-running role has in common: signals, logs, probes and a sign of life."""

from gateway.runtime.logs import Outage, log
from gateway.runtime.loops import background, pause, repeat
from gateway.runtime.role import Role, run_role

__all__ = ["Outage", "Role", "background", "log", "pause", "repeat", "run_role"]
