"""Lays out stacked bars, which the templates draw as SVG. A chart is 100 high, and 1 wide for each column."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gateway.text import span
from gateway.views.traffic import Traffic
from gateway.views.words import counted

_THINNEST = 1.5  # One failure among thousands of events must still show.


class Bar(NamedTuple):
    series: str
    y: float
    height: float


class Column(NamedTuple):
    tip: str
    bars: list[Bar]


@dataclass(frozen=True)
class Chart:
    title: str
    headline: str
    legend: dict[str, str]  # each series, with its total
    top: str  # the value at the upper edge; empty if there is nothing to draw
    columns: list[Column]
    start: str


def _count(value: float) -> str:
    return f"{value:,.0f}"


def _chart(
    title: str,
    headline: str,
    labels: Sequence[str],
    series: Mapping[str, Sequence[float]],
    spell: Callable[[float], str] = _count,
) -> Chart:
    stacks = [dict(zip(series, values, strict=True)) for values in zip(*series.values(), strict=True)]
    highest = max(sum(stack.values()) for stack in stacks)
    unit = 10 ** math.floor(math.log10(highest or 1)) / (1 if 1 <= highest < 10 else 5)
    top = math.ceil(highest / unit) * unit
    columns = []
    for label, stack in zip(labels, stacks, strict=True):
        bars, y = [], 100.0
        for name, value in stack.items():
            if value:
                height = max(100 * value / top, _THINNEST)
                y = max(0, y - height)
                bars.append(Bar(name, round(y, 2), round(height, 2)))
        values = ", ".join(f"{spell(value)} {name}" for name, value in stack.items() if value)
        columns.append(Column(f"{label}: {values or 'none'}", bars))
    legend = {name: spell(sum(values)) for name, values in series.items()} if len(series) > 1 else {}
    return Chart(title, headline, legend, spell(top) if top else "", columns, labels[0])


def of_traffic(traffic: Traffic) -> list[Chart]:
    periods = traffic.periods
    labels = [f"{period.start:%H:%M} UTC" for period in periods]

    def series(*names: str) -> dict[str, list[float]]:
        return {name: [getattr(period, name) for period in periods] for name in names}

    requests, jobs = series("accepted", "duplicate", "refused"), series("done", "retried", "failed")
    started = sum(period.started for period in periods)
    mean_wait = (
        f"{span(sum(p.wait * p.started for p in periods) / started)} on average" if started else "no jobs"
    )
    return [
        _chart("Traffic", f"{_count(sum(requests['accepted']))} accepted", labels, requests),
        _chart("Jobs", counted(int(sum(jobs["failed"])), "failure"), labels, jobs),
        _chart("Wait before starting", mean_wait, labels, series("wait"), span),
    ]


def hourly(accepted: Sequence[int]) -> Chart:
    labels = [f"{hours} h ago" if hours else "This hour" for hours in reversed(range(len(accepted)))]
    return _chart("Events by the hour", "", labels, {"accepted": accepted})
