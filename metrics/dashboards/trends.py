"""Charts over time."""

from collections.abc import Callable, Sequence

from django.utils.translation import gettext as _

from metrics.charts import Chart, Point, Series, Unit, class_colour
from metrics.dashboards.figures import Figures
from metrics.periods import Period
from metrics.summary import runs_by_retries
from nexuscore.taxonomy import ERROR_CLASSES
from runs.templatetags.formats import OUTCOME_NAMES, class_name, cost, number

# Runs with this many retries or more are shown together.
MANY_RETRIES = 3
_PER_UNIT: dict[Unit, float] = {"seconds": 1e3, "usd": 1e9, "count": 1}

# A value, the same in words, and the runs behind it.
_Reading = tuple[float | None, str, str]


def retry_bands(figures: Figures) -> dict[str, int]:
    """Runs by their number of retries, under the run list's value for `retries`."""
    runs = {int(retries): count for retries, count in runs_by_retries(figures.tally).items()}
    many = sum(count for retries, count in runs.items() if retries >= MANY_RETRIES)
    return {str(few): runs.get(few, 0) for few in range(MANY_RETRIES)} | {f"{MANY_RETRIES}-": many}


def retry_band_names() -> dict[str, str]:
    return {"0": _("No retry"), "1": _("1 retry"), "2": _("2 retries"), "3-": _("3 or more")}


class Trends:
    def __init__(self, whole: Figures, periods: Sequence[Period]) -> None:
        self.whole = whole
        self.periods = [(period, Figures(period.selection, period.tally)) for period in periods]

    def outcomes(self) -> Chart:
        parts = (
            ("outcome=failed", OUTCOME_NAMES["failed"], "failed"),
            ("recovered=true", OUTCOME_NAMES["recovered"], "recovered"),
            ("first_try=true", _("First try"), "succeeded"),
            ("outcome=skipped", OUTCOME_NAMES["skipped"], "uncounted"),
            ("outcome=cancelled", OUTCOME_NAMES["cancelled"], "cancelled"),
            ("outcome=running", OUTCOME_NAMES["running"], "running"),
        )
        series = [
            self.runs(str(name), colour, key)
            for key, name, colour in parts
            if self.whole.tally[key]
        ]
        return Chart(
            "outcomes",
            _("Outcomes"),
            series,
            note=_("A recovered run succeeded after an error. It counts as a success."),
        )

    def errors(self) -> Chart:
        series = [self._errors(name) for name in ERROR_CLASSES if self.whole.tally[f"class={name}"]]
        note = _("Failed attempts, including those that a retry got past.")
        return Chart("errors", _("Errors by class"), series, note=note, nothing=_("No errors."))

    def retries(self) -> Chart:
        bands = [band for band, runs in retry_bands(self.whole).items() if runs and band != "0"]
        return Chart(
            "retried",
            _("Retry counts"),
            [self._retried(band) for band in bands],
            note=_("Runs that were retried, by their number of retries."),
            nothing=_("No run was retried."),
        )

    def duration(self) -> Chart:
        measures = [("duration_ms", _("Duration of a successful run"), "accent")]
        return self._means("duration", _("Duration of a successful run"), "seconds", measures)

    def tokens(self) -> Chart:
        measures = [
            ("input_tokens", _("Input"), "accent"),
            ("output_tokens", _("Output"), "succeeded"),
        ]
        return self._means("tokens", _("Tokens of a successful run"), "count", measures)

    def spending(self) -> Chart:
        def read(figures: Figures) -> _Reading:
            spent = figures.spent
            return spent and spent / _PER_UNIT["usd"], cost(spent), figures.runs_url

        title = _("Cost of all runs")
        series = [self._series(title, "accent", read)]
        return Chart("spending", title, series, unit="usd", nothing=_("No run states its cost."))

    def cost(self) -> Chart:
        title = _("Cost of a successful run alone")
        return self._means("cost", title, "usd", [("cost_nano_usd", title, "accent")])

    def runs(self, name: str, colour: str, key: str) -> Series:
        """The runs that a tally's key counts."""

        def read(figures: Figures) -> _Reading:
            runs = figures.tally[key]
            return (runs, *figures.count(key)) if runs else (None, "", "")

        return self._series(name, colour, read)

    def _series(self, name: str, colour: str, read: Callable[[Figures], _Reading]) -> Series:
        def point(period: Period, figures: Figures) -> Point:
            value, text, url = read(figures)
            if value is None:
                return Point(period.label, None, "", tick=period.tick)
            return Point(period.label, value, text, url, period.tick)

        return Series(name, colour, [point(*each) for each in self.periods])

    def _errors(self, name: str) -> Series:
        def read(figures: Figures) -> _Reading:
            errors = figures.tally[f"errors:{name}"]
            return (errors, *figures.errors(name)) if errors else (None, "", "")

        return self._series(class_name(name), class_colour(name), read)

    def _retried(self, band: str) -> Series:
        def read(figures: Figures) -> _Reading:
            runs = retry_bands(figures)[band]
            return runs or None, number(runs), figures.url(f"retries={band}")

        return self._series(retry_band_names()[band], f"retries-{band[0]}", read)

    def _means(
        self, id: str, title: str, unit: Unit, measures: list[tuple[str, str, str]]
    ) -> Chart:
        series = [self._mean(*measure, _PER_UNIT[unit]) for measure in measures]
        nothing = _("No successful run in this range states it.")
        return Chart(id, title, series, kind="lines", unit=unit, nothing=nothing)

    def _mean(self, measure: str, name: str, colour: str, per_unit: float) -> Series:
        def read(figures: Figures) -> _Reading:
            mean = figures.mean(measure)
            return mean.value and mean.value / per_unit, f"{mean.text} ({mean.basis})", mean.url

        return self._series(name, colour, read)
