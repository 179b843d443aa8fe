from typing import Any

from nexusweb.retention.services import expire
from runs.management.base import ProjectsCommand


class Command(ProjectsCommand):
    help = "Remove the logs and runs that are past their project's retention, as the worker does."

    def handle(self, *, project: str | None, **_: Any) -> None:
        for each in self.projects(project):
            runs, logs = expire(each)
            self.stdout.write(f"{each.slug}: removed {runs:,} runs, and {logs:,} logs of others")
