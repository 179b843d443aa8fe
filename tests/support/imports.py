"""Imports files inside the test's process."""

import json

from nexuscore.importers.importing import Import
from nexuscore.importers.source import Options
from tests.support.reports import store


class Imported:
    """What importing `paths` would send and say."""

    def __init__(self, *paths, **options):
        self.said = []
        job = Import(Options(**options), say=self.said.append)
        self.reports = [json.loads(body) for body in job.dry_run(paths)]
        self.outcomes = job.counts.outcomes
        self.problems = job.counts.problems
        self.run_ids = [report["run_id"] for report in self.reports]

    def into(self, api):
        """Store the reports of an import without problems, and return the last one's run."""
        assert not self.problems, self.said
        return api.run(store(api.project, *self.reports).run_id)


def written(path, content, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str) else json.dumps(content, indent=2)
    path.write_bytes(text.encode(encoding))
    return path


def tries(run):
    return [(a["stage"], a["number"], a["status"]) for a in run["attempts"]]
