"""Follow a project's links from an error's own key to the group that it belongs in."""

from collections.abc import Iterable
from itertools import islice

from runs.access.models import Project
from runs.ingestion.sql import fetch
from runs.models import ClassifiedError

_KEYS_PER_QUERY = 5000


class Links:
    """Reads the links that are asked for, once each. Without a project there are none."""

    def __init__(self, project: Project | None = None) -> None:
        self._project = project
        # By an error's own key: its group's key, and the class that the group was corrected to.
        self._known: dict[str, tuple[str, str]] = {}

    def load(self, keys: Iterable[str]) -> None:
        missing = iter(set(keys) - self._known.keys())
        while self._project and (some := list(islice(missing, _KEYS_PER_QUERY))):
            self._known |= {key: (key, "") for key in some}
            statement = (
                "SELECT link.key, target.key, target.error_class, target.original_class "
                "FROM runs_grouplink link "
                "JOIN runs_failuregroup target ON target.id = link.group_id "
                f"WHERE link.project_id = %s AND link.key IN ({','.join(['%s'] * len(some))})"
            )
            for key, target, error_class, original in fetch(statement, [self._project.pk, *some]):
                self._known[key] = target, error_class if original else ""

    def target(self, key: str) -> tuple[str, str]:
        self.load([key])
        return self._known.get(key, (key, ""))

    def lead_elsewhere(self, keys: Iterable[str]) -> bool:
        return any(self.target(key) != (key, "") for key in keys)

    def follow(self, error: ClassifiedError) -> None:
        """A stored error stays in its group. Only one that has just been classified moves."""
        if error._state.adding:
            error.group_key, corrected = self.target(error.group_key)
            if corrected:
                error.error_class, error.rule = corrected, ""
                error.source = ClassifiedError.Source.PERSON.value
