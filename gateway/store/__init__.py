"""The only caller of SQL. Statements live in `gateway.sql`, and each module here types those of one topic."""

from gateway.store.database import Database, Session
from gateway.store.migrations import migrate

__all__ = ["Database", "Session", "migrate"]
