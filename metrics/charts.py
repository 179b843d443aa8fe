"""Charts as plain data for Plotly, each with the table behind it. See components/chart.html.

Colours are the stylesheet's variables, which the browser resolves for the theme in use.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Any, Literal

from django.utils import timezone
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext as _
from pydantic_core import to_json

from metrics.templatetags.figures import share_range
from runs.templatetags.formats import UNKNOWN

Json = dict[str, Any]
Unit = Literal["count", "share", "seconds", "usd"]

_AXES: dict[Unit, Json] = {
    "count": {"tickformat": ",~f"},
    "share": {"tickformat": ".0%", "range": [-0.03, 1.04], "dtick": 0.25},
    "seconds": {"tickformat": ",~f", "ticksuffix": " s"},
    "usd": {"tickformat": "$,~f"},
}


@dataclass(frozen=True)
class Point:
    label: str  # Its row of the table, such as a day.
    value: float | None  # None is a gap.
    text: str  # The value in words.
    url: str = ""  # The runs behind it.
    tick: str = ""  # A shorter label, for the axis.
    interval: tuple[float, float] | None = None  # Of a share.

    @cached_property
    def interval_words(self) -> str:
        return share_range(*self.interval) if self.interval else ""

    @property
    def cell(self) -> str:
        """Its markup in the table. A page has about a thousand, which is slow in a template."""
        cell = escape(self.text) or UNKNOWN
        if self.url:
            cell = f'<a href="{escape(self.url)}">{cell}</a>'
        if self.interval:
            cell += f' <span class="muted">{escape(self.interval_words)}</span>'
        return f'<td class="num">{cell}</td>'


@dataclass(frozen=True)
class Series:
    name: str
    colour: str  # A stylesheet variable without its dashes: "failed", "class-rate_limit".
    points: Sequence[Point]  # Every series of a chart has the same labels in the same order.


@dataclass(frozen=True)
class Chart:
    id: str
    title: str
    series: Sequence[Series]
    kind: Literal["bars", "lines"] = "bars"  # Bars are stacked.
    unit: Unit = "count"
    note: str = ""
    target: float | None = None
    nothing: str = ""  # What to say in place of an empty chart.
    # Names to flag, each with the position of its point.
    marks: Sequence[tuple[int, str]] = ()

    @property
    def is_empty(self) -> bool:
        return all(point.value is None for series in self.series for point in series.points)

    @property
    def heading(self) -> str:
        return _("Date (%(zone)s)") % {"zone": timezone.get_default_timezone_name()}

    @cached_property
    def rows(self) -> list[tuple[Point, ...]]:
        rows = zip(*(series.points for series in self.series), strict=True)
        return [row for row in rows if any(point.value is not None for point in row)]

    @property
    def table_body(self) -> SafeString:
        return mark_safe("\n".join(map(_table_row, self.rows)))

    @property
    def figure(self) -> Json:
        draw = _bars if self.kind == "bars" else _line
        traces = [draw(series) for series in self.series]
        # Bands that overlap hide each other, so only the first series has one.
        band = _band(self.series[0]) if self.kind == "lines" else []
        return {"data": band + traces, "layout": self._layout()}

    @property
    def figure_json(self) -> SafeString:
        """For a <script> element, which only a "<" can end. `json_script` is much slower."""
        return mark_safe(to_json(self.figure).decode().replace("<", "\\u003C"))

    def _layout(self) -> Json:
        points = self.series[0].points
        across = {
            "range": [-0.6, len(points) - 0.4],
            "tickvals": list(range(len(points))),
            "ticktext": [plain(point.tick or point.label) for point in points],
        }
        up = {"rangemode": "tozero", **_AXES[self.unit]}
        highest = max(sum(point.value or 0 for point in row) for row in self.rows)
        if self.unit == "count" and highest < 5:
            up["dtick"] = 1
        if self.unit == "usd" and highest >= 0.05:
            up["tickformat"] = "$,.2f"
        return {
            "barmode": "stack",
            "xaxis": across,
            "yaxis": up,
            "shapes": [*_target_line(self.target), *(_mark_line(x) for x, _name in self.marks)],
            "annotations": [_mark_label(x, name, len(points)) for x, name in self.marks],
        }


def class_colour(error_class: str) -> str:
    return f"class-{error_class}"


def plain(text: str) -> str:
    """Plotly reads some HTML in its labels, and reported text must stay text."""
    return escape(str(text), quote=False)


def _table_row(row: tuple[Point, ...]) -> str:
    cells = "".join(point.cell for point in row)
    return f'<tr><th scope="row">{escape(row[0].label)}</th>{cells}</tr>'


def _bars(series: Series) -> Json:
    marker = {"color": _variable(series.colour), "line": {"color": "var(--surface)", "width": 0.5}}
    return {"type": "bar", "marker": marker, **_points(series)}


def _line(series: Series) -> Json:
    values = [None, *(point.value for point in series.points), None]
    # A point between two gaps has no line to show it.
    alone = [values[i] is None and values[i + 2] is None for i in range(len(series.points))]
    line = {
        "type": "scatter",
        "mode": "lines+markers",
        "line": {"color": _variable(series.colour), "width": 2},
        "marker": {"size": [7 if is_alone else 0 for is_alone in alone], "line": {"width": 0}},
        "cliponaxis": False,
    }
    return line | _points(series)


def _band(series: Series) -> list[Json]:
    """The intervals around a line, as one shape for each stretch without a gap."""
    stretches: list[list[tuple[float, float, float]]] = [[]]
    for x, point in enumerate(series.points):
        if point.interval:
            stretches[-1].append((x, *point.interval))
        elif stretches[-1]:
            stretches.append([])
    overhang = min(0.15, len(series.points) / 200)  # Or a lone point would have no band.
    outline: list[tuple[float | None, float | None]] = []
    for stretch in filter(None, stretches):
        first, last = stretch[0], stretch[-1]
        edged = [(first[0] - overhang, *first[1:]), *stretch, (last[0] + overhang, *last[1:])]
        outline += [(x, round(high, 4)) for x, _low, high in edged]
        outline += [(x, round(low, 4)) for x, low, _high in reversed(edged)]
        outline.append((None, None))
    if not outline:
        return []
    xs, ys = map(list, zip(*outline, strict=True))
    fill = {"fill": "toself", "fillcolor": _variable(series.colour), "opacity": 0.11}
    return [{"type": "scatter", "mode": "none", "hoverinfo": "skip", "x": xs, "y": ys, **fill}]


def _points(series: Series) -> Json:
    return {
        "name": plain(series.name),
        "y": [point.value for point in series.points],
        "customdata": [point.url for point in series.points],
        "hoverinfo": "text",
        "hovertext": [_hover_text(series, point) for point in series.points],
    }


def _hover_text(series: Series, point: Point) -> str:
    if point.value is None:
        return ""
    lines = [plain(point.label), f"{plain(series.name)}  <b>{plain(point.text)}</b>"]
    if point.interval:
        lines.append(plain(_("95%% interval %(range)s") % {"range": point.interval_words}))
    return "<br>".join(lines)


def _target_line(target: float | None) -> list[Json]:
    if target is None:
        return []
    line = {"color": "var(--text-3)", "width": 1, "dash": "4px,4px"}
    span = {"xref": "paper", "x0": 0, "x1": 1, "y0": target, "y1": target}
    return [{"type": "line", "line": line, **span}]


def _mark_line(x: int) -> Json:
    span = {"yref": "paper", "x0": x, "x1": x, "y0": 0, "y1": 1}
    line = {"color": "var(--line-strong)", "width": 1}
    return {"type": "line", "layer": "below", "line": line, **span}


def _mark_label(x: int, name: str, points: int) -> Json:
    place = {"x": x, "yref": "paper", "y": 0.04, "yanchor": "bottom"}
    side = "left" if x < points * 0.9 else "right"
    look = {"showarrow": False, "bgcolor": "var(--hover)", "font": {"color": "var(--text-2)"}}
    return {"text": plain(name), "xanchor": side, "borderpad": 2, **place, **look}


def _variable(colour: str) -> str:
    return f"var(--{colour})"
