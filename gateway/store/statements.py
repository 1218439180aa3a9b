"""Reads the SQL files that ship in `gateway.sql`."""

import re
from importlib.resources import files


def _read(folder: str) -> dict[str, str]:
    found = sorted((files("gateway.sql") / folder).iterdir(), key=lambda file: file.name)
    return {
        file.name.removesuffix(".sql"): file.read_text("utf-8")
        for file in found
        if file.name.endswith(".sql")
    }


def _named_queries() -> dict[str, str]:
    queries: dict[str, str] = {}
    for text in _read("queries").values():
        for part in re.split(r"^(?=-- name: )", text, flags=re.MULTILINE)[1:]:
            name = part.split(maxsplit=3)[2]
            assert name not in queries, f"two queries are named {name}"
            queries[name] = part.strip()
    return queries


MIGRATIONS = _read("migrations")
QUERIES = _named_queries()
