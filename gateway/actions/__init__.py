"""What people do to put things right. The CLI and the console both call these.

No action publishes: it leaves jobs due in Postgres, where workers and the sweeper find them.
"""

from gateway.actions.pausing import set_paused
from gateway.actions.performing import Plan, Preview, begin, perform, plan, read_action, read_actions
from gateway.actions.verbs import VERBS, choose_verb

__all__ = [
    "VERBS",
    "Plan",
    "Preview",
    "begin",
    "choose_verb",
    "perform",
    "plan",
    "read_action",
    "read_actions",
    "set_paused",
]
