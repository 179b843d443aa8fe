"""Filling the sample projects."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from itertools import islice
from random import Random

from django.utils import timezone

from metrics.rollups.query import tally
from metrics.rollups.update import fold
from nexusweb.sample.reports import REPO, sample_reports
from nexusweb.sample.story import STORIES
from runs.access.models import Project
from runs.changes.services import record_sync
from runs.days import start_of, today
from runs.ingestion.service import ingest
from runs.ingestion.store import writing
from runs.selectors.selection import Selection

_BATCH_RUNS = 500


class SeedingRefused(Exception):
    pass


def seed(
    *, runs: int, projects: int, days: int, advance: Callable[[int], object] = lambda count: None
) -> list[Project]:
    """Add `runs` runs in all, spread over the last `days` days of `sample-1` and so on."""
    sizes = [len(range(index, runs, projects)) for index in range(projects)]
    return seed_each(sizes, days=days, advance=advance)


def seed_each(
    sizes: Sequence[int], *, days: int, advance: Callable[[int], object] = lambda count: None
) -> list[Project]:
    """Add so many runs to each sample project in turn."""
    samples = [_sample_project(f"sample-{index + 1}") for index in range(len(sizes))]
    since, until = start_of(today() - timedelta(days=days - 1)), timezone.now()
    for index, project in enumerate(samples):
        first = tally(Selection(project))["runs"] + 1
        numbers = range(first, first + sizes[index])
        story, rng = STORIES[index % len(STORIES)], Random(f"{index} {first}")
        reports = sample_reports(story, numbers, since=since, until=until, rng=rng)
        while batch := list(islice(reports, _BATCH_RUNS)):
            if errors := [e for receipt in ingest(project, batch) for e in receipt.errors]:
                raise SeedingRefused(f"{project.slug} refused a run: {errors[0]['detail']}")
            fold(project)
            advance(len(batch))
        with writing(project):
            record_sync(project, REPO, {})
    return samples


def _sample_project(slug: str) -> Project:
    project, _ = Project.objects.get_or_create(slug=slug, defaults={"name": slug})
    if not project.is_sample and project.runs.exists():
        raise SeedingRefused(f"The project {slug} holds real runs, so no samples were added.")
    project.is_sample = True
    project.save(update_fields=["is_sample"])
    return project
