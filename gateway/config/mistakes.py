"""Finds the mistakes in a configuration, and words each as a key and a remedy."""

import difflib
from collections.abc import Collection, Iterator, Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from gateway.config.settings import FileSettings
from gateway.model import CANARY, INTERNAL

_TOP_LEVEL_KEYS = ("retention", "queue_prefix", "canary_secret")
_REMEDIES = {
    "missing": "this key is required",
    "too_short": "an empty list matches nothing; name at least one",
    "int_type": "write a whole number without quotes; it cannot come from the environment",
    "bool_type": "write true or false without quotes",
    "string_type": "write text in quotes",
    "greater_than": "write more than {gt:,.0f}",
    "greater_than_equal": "write at least {ge:,.0f}",
    "less_than_equal": "write at most {le:,.0f}",
}


def choose_from(wrong: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(wrong, known, n=1)
    if close:
        return f'Did you mean "{close[0]}"?'
    return f"Choose from: {', '.join(sorted(known))}." if known else "None is defined."


def describe(error: ValidationError) -> Iterator[str]:
    for mistake in error.errors():
        path = [part for part in mistake["loc"] if part != "[key]"]
        match mistake["type"]:
            case "extra_forbidden" if len(path) > 1 and path[-1] in _TOP_LEVEL_KEYS:
                remedy = "move this key to the top of the file, above the first [heading]"
            case "extra_forbidden":
                remedy = f"unknown key. {choose_from(str(path[-1]), _keys_of(path[:-1]))}"
            case kind if kind in _REMEDIES:
                remedy = _REMEDIES[kind].format_map(mistake.get("ctx", {}))
            case "list_type":
                remedy = f'write a list, such as {path[-1]} = ["…"]'
            case "model_type" | "dict_type":
                remedy = f"write a table, under the heading [{'.'.join(map(str, path))}]"
            case _:
                remedy = mistake["msg"].removeprefix("Value error, ")
        yield f"{'.'.join(map(str, path))}: {remedy}"


def _keys_of(path: Sequence[str | int]) -> Collection[str]:
    table: Any = FileSettings
    for part in path:
        is_table = isinstance(table, type) and issubclass(table, BaseModel)
        table = table.model_fields[part].annotation if is_table else get_args(table)[-1]
        if type(None) in get_args(table):
            table = get_args(table)[0]
    return list(table.model_fields)


def dangling_names(settings: FileSettings) -> Iterator[str]:
    for reserved in sorted({INTERNAL, CANARY} & settings.sources.keys()):
        yield f"sources.{reserved}: the gateway uses this name itself; choose another"
    sources = [*settings.sources, INTERNAL]
    for name, consumer in settings.consumers.items():
        for source in consumer.sources:
            if source not in sources:
                hint = choose_from(source, sources)
                yield f"consumers.{name}.sources: there is no [sources.{source}]. {hint}"
        if consumer.limit is not None and consumer.limit not in settings.limits:
            hint = choose_from(consumer.limit, settings.limits)
            yield f"consumers.{name}.limit: there is no [limits.{consumer.limit}]. {hint}"
