from django.db import models

from runs.access.models import Project
from runs.models import FACET_CHARS


class ModelPrice(models.Model):
    """Dollars for a million tokens. Cached tokens without a price cost as much as other input."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="prices", db_index=False)
    model = models.CharField(max_length=FACET_CHARS)
    input_usd = models.DecimalField(max_digits=11, decimal_places=6)
    output_usd = models.DecimalField(max_digits=11, decimal_places=6)
    cache_read_usd = models.DecimalField(max_digits=11, decimal_places=6, null=True, blank=True)
    cache_write_usd = models.DecimalField(max_digits=11, decimal_places=6, null=True, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "model"], name="one_price")]

    @property
    def amounts(self) -> list[str | None]:
        """Input, output, cache read and cache write, with no more places than they need."""
        amounts = (self.input_usd, self.output_usd, self.cache_read_usd, self.cache_write_usd)
        return [
            None
            if usd is None
            else f"{usd:.2f}"
            if usd == round(usd, 2)
            else f"{usd.normalize():f}"
            for usd in amounts
        ]


class Repricing(models.Model):
    """A change of price that has yet to reach the project's runs with keys below `before`."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="repricings")
    model = models.CharField(max_length=FACET_CHARS)
    before = models.BigIntegerField(null=True)
