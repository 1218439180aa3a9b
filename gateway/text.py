"""Making other people's text safe to store and to show."""

import re

# Postgres takes neither NUL nor a lone surrogate; the rest would steer a terminal or break a line.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, limit: int, *, multiline: bool = False) -> str:
    """The first `limit` characters of `text`, with unprintable ones spelled out as \\uXXXX."""
    if len(text) > limit:
        text = text[:limit] + "…"
    if text.isprintable():
        return text
    kept = "\n\t" if multiline else ""
    return _UNPRINTABLE.sub(lambda found: found[0] if found[0] in kept else f"\\u{ord(found[0]):04x}", text)


def span(seconds: float) -> str:
    """A length of time in the largest unit that reads well."""
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{round(seconds, 1):g} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"
