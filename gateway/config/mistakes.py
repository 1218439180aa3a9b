"""Finds the mistakes in a configuration, and words each as a key and a remedy."""

import difflib
from collections.abc import Collection, Iterator, Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from gateway.config.settings import FileSettings
from gateway.model import CANARY, INTERNAL


def choose_from(wrong: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(wrong, known, n=1)
    if close:
        return f'Did you mean "{close[0]}"?'
    return f"Choose from: {', '.join(sorted(known))}." if known else "None is defined."


def describe(error: ValidationError) -> Iterator[str]:
    for mistake in error.errors():
        path = [part for part in mistake["loc"] if part != "[key]"]
        match mistake["type"]:
            case "extra_forbidden":
                remedy = f"unknown key. {choose_from(str(path[-1]), _keys_of(path[:-1]))}"
            case "missing":
                remedy = "this key is required"
            case "list_type":
                remedy = f'write a list, such as {path[-1]} = ["…"]'
            case "too_short":
                remedy = "an empty list matches nothing; name at least one"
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
