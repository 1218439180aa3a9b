"""Reading JSON whose shape cannot be trusted."""

from typing import Any


def dig(data: Any, *names: str) -> Any:
    """The value under `names`, or None where anything on the way is missing or no object."""
    for name in names:
        if type(data) is not dict:
            return None
        data = data.get(name)
    return data


def listed(data: Any, name: str) -> list[Any]:
    found = data.get(name) if type(data) is dict else None
    return found if type(found) is list else []
