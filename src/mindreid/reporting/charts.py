"""Numbers become the coordinates of an SVG chart. The template draws it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

LEFT, RIGHT, TOP, BOTTOM = 52, 366, 12, 192  # of the plot, in a picture of 380 x 232

_MOST_TICKS = 6


class Series(NamedTuple):
    name: str
    style: int | str  # a run's number, or a class of the style sheet
    x: Sequence[float]
    y: Sequence[float]


class Axis:
    """The axis covers `values`, and ends on round numbers."""

    def __init__(self, values: np.ndarray, start: int, stop: int, form: str, base: int | None) -> None:
        self._span, self._base = (start, stop), base
        low, high = self._level(values.min()), self._level(values.max())
        if high - low <= 1e-9 * abs(high):
            margin = 1 if base else abs(high) / 2 or 1
            low, high = low - margin, high + margin
        rough = (high - low) / (_MOST_TICKS - 1)
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * times for times in (1, 2, 5, 10, 20) if unit * times >= rough * (1 - 1e-9))
        step = math.ceil(rough) if base else max(step, 1) if form == ",.0f" else step
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        self._low, self._high = first * step, max(last, first + 1) * step
        marks = [float(base) ** (at * step) if base else at * step for at in range(first, last + 1)]
        self.ticks = [(round(float(self.place(mark)), 1), _label(mark, form)) for mark in marks]

    def _level(self, values: np.ndarray | float) -> np.ndarray:
        return np.log(values) / math.log(self._base) if self._base else np.asarray(values)

    def place(self, values: np.ndarray | float) -> np.ndarray:
        return np.interp(self._level(values), (self._low, self._high), self._span)


def _label(value: float, form: str) -> str:
    if form == "%":
        return f"{100 * value:.4g}%"
    if form == "e" or 0 < abs(value) < 1e-3 or abs(value) >= 1e6:
        mantissa, exponent = f"{value:.2e}".split("e")
        return f"{float(mantissa):g}e{int(exponent)}" if value else "0"
    return format(value, form)


@dataclass(frozen=True)
class Chart:
    title: str
    x_name: str
    x: Axis
    y: Axis
    lines: list[tuple[Series, str]]  # each with its SVG points
    marker: float | None  # where a vertical line stands


def _drawable(series: Series, bases: tuple[int | None, int | None]) -> np.ndarray:
    """[2, N], without the points that are not finite or that a logarithmic axis cannot hold."""
    points = np.array(list(zip(series.x, series.y, strict=False)), float).reshape(-1, 2)
    lowest = [0 if base else -np.inf for base in bases]
    return points[(np.isfinite(points) & (points > lowest)).all(1)].T


def chart(
    title: str,
    x_name: str,
    series: Sequence[Series],
    forms: tuple[str, str] = (",.0f", "g"),
    bases: tuple[int | None, int | None] = (None, None),
    y_reaches: Sequence[float] = (),
    marker: float | None = None,
) -> Chart | None:
    """An empty or flat chart is None. `forms` format the axes, and `bases` make them logarithmic."""
    drawn = [(each, points) for each in series if (points := _drawable(each, bases)).size]
    if not drawn:
        return None
    xs, ys = np.concatenate([points for _, points in drawn], 1)
    if np.ptp(ys) <= 1e-9 * np.abs(ys).max():
        return None
    x = Axis(np.append(xs, [] if marker is None else marker), LEFT, RIGHT, forms[0], bases[0])
    y = Axis(np.append(ys, y_reaches), BOTTOM, TOP, forms[1], bases[1])
    lines = []
    for each, points in drawn:
        places = [f"{a:.1f},{b:.1f}" for a, b in zip(x.place(points[0]), y.place(points[1]), strict=True)]
        lines.append((each, " ".join(places * 2 if len(places) == 1 else places)))  # twice makes a dot
    return Chart(title, x_name, x, y, lines, None if marker is None else round(float(x.place(marker)), 1))
