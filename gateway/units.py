"""Durations, sizes and rates as people write them, and the base of every configuration table."""

import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_BYTES = {"b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_CENTURY = 100 * 365 * 86400


class Settings(BaseModel):
    """A table of the configuration file. Errors never repeat a value, which may be a secret."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, defer_build=True)


def _quantity(value: object, units: Mapping[str, float], examples: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]+)", str(value).strip().lower())
    if not match or match[2] not in units:
        raise ValueError(f"write a number and a unit in quotes, such as {examples}")
    return float(match[1]) * units[match[2]]


def parse_duration(value: object) -> float:
    """Seconds in a text such as "90s"."""
    if str(value).strip().endswith("M"):  # As minutes, a retention of "6M" would prune nearly everything.
        raise ValueError('"M" could be minutes or months. Write minutes as "6m", and months as days: "180d"')
    return _quantity(value, _SECONDS, '"500ms", "30s", "10m", "6h" or "30d"')


def parse_size(value: object) -> int:
    """Bytes in a text such as "5MB", or in a bare number."""
    return value if type(value) is int else int(_quantity(value, _BYTES, '"512kB" or "5MB"'))


def parse_rate(value: object) -> float:
    """Events per second in a text such as "10/s" or "100/5m"."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) */ *([1-9]\d*)? *([smhd])", str(value).strip().lower())
    if not match:
        raise ValueError('write a count and a period, such as "10/s", "500/m" or "100/15m"')
    return float(match[1]) / (int(match[2] or 1) * _SECONDS[match[3]])


Duration = Annotated[float, BeforeValidator(parse_duration), Field(gt=0, le=_CENTURY)]
DurationOrZero = Annotated[float, BeforeValidator(parse_duration), Field(ge=0, le=_CENTURY)]
Size = Annotated[int, BeforeValidator(parse_size), Field(gt=0)]
Rate = Annotated[float, BeforeValidator(parse_rate), Field(gt=0)]
