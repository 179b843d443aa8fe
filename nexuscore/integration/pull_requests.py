"""A repository's recent pull requests, and which of them holds a run's change."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal

from nexuscore.foreign_json import mapping, moment
from nexuscore.git.change import PULL_REQUEST, is_in_repo
from nexuscore.integration.forge import Forge, retrying
from nexuscore.reporting.wire import Change

# A later step of the run's job may open it.
_OPENED_WITHIN_S = 6 * 3600


@dataclass(frozen=True)
class PullRequest:
    number: int
    url: str
    state: Literal["open", "merged", "closed"]
    opened_at: float
    ended_at: float | None
    head: str | None
    branch: str | None
    """None if it comes from a fork, whose branches have names of their own."""
    commits: tuple[str, ...]
    """Those that its merge put on the default branch."""


class PullRequests:
    """Those that have been updated since a time. Raises `ForgeError`.

    None is looked up by a job's commit: on an issue event, that belongs to somebody else's.
    """

    def __init__(self, forge: Forge, default_branch: str, since: float) -> None:
        self._forge, self._default_branch = forge, default_branch
        is_gitlab = forge.repository.is_gitlab
        self._path = f"{forge.repository.path}/{'merge_requests' if is_gitlab else 'pulls'}"
        read = self._from_gitlab if is_gitlab else self._from_github
        self._by_number = {each.number: each for each in map(read, retrying()(self._list, since))}
        self._by_branch: dict[str | None, list[PullRequest]] = defaultdict(list)
        for each in sorted(self._by_number.values(), key=lambda each: each.opened_at):
            self._by_branch[each.branch].append(each)

    def holding(self, change: Change, started_at: float) -> PullRequest | None:
        """Names of branches are used again, so the name alone proves nothing."""
        if named := PULL_REQUEST.fullmatch(change.pull_request or ""):
            is_ours = is_in_repo(named, self._forge.repository.name)
            return self._by_number.get(int(named["number"])) if is_ours else None
        if change.branch in (None, self._default_branch):
            return None
        for each in self._by_branch.get(change.branch, ()):
            if each.ended_at and each.ended_at < started_at:
                continue
            is_for_it = started_at <= each.opened_at <= started_at + _OPENED_WITHIN_S
            if is_for_it or (change.commits and self._has_any(each, change.commits)):
                return each
        return None

    def _has_any(self, pull_request: PullRequest, commits: list[str]) -> bool:
        def listed() -> set[str]:
            items = self._forge.items(f"{self._path}/{pull_request.number}/commits")
            return {item.get("sha") or item.get("id") for item in items}

        return pull_request.head in commits or not retrying()(listed).isdisjoint(commits)

    def _list(self, since: float) -> list[Any]:
        order = {"sort": "updated", "direction": "desc"}
        if self._forge.repository.is_gitlab:
            order = {"order_by": "updated_at", "sort": "desc"}
        items = self._forge.items(self._path, state="all", **order)
        return list(takewhile(lambda item: (moment(item.get("updated_at")) or 0) >= since, items))

    def _from_github(self, item: Mapping[str, Any]) -> PullRequest:
        head, base = mapping(item.get("head")), mapping(item.get("base"))
        is_own = mapping(head.get("repo")).get("id") == mapping(base.get("repo")).get("id")
        return self._pull_request(
            item,
            number=item["number"],
            url=item["html_url"],
            head=head.get("sha"),
            branch=head.get("ref") if is_own else None,
            target=base.get("ref"),
            merged_as=item.get("merge_commit_sha"),
        )

    def _from_gitlab(self, item: Mapping[str, Any]) -> PullRequest:
        is_own = item.get("source_project_id") == item.get("target_project_id")
        # After a fast-forward there is neither a merge nor a squash.
        merged_as = item.get("merge_commit_sha") or item.get("squash_commit_sha") or item.get("sha")
        return self._pull_request(
            item,
            number=item["iid"],
            url=item["web_url"],
            head=item.get("sha"),
            branch=item.get("source_branch") if is_own else None,
            target=item.get("target_branch"),
            merged_as=merged_as,
        )

    def _pull_request(
        self, item: Mapping[str, Any], *, target: str | None, merged_as: str | None, **fields: Any
    ) -> PullRequest:
        """One that was merged into another branch has not arrived yet."""
        state: Literal["open", "merged", "closed"] = "open"
        if item.get("merged_at") or item["state"] == "merged":
            state = "merged" if target == self._default_branch else "open"
        elif item["state"] == "closed":
            state = "closed"
        return PullRequest(
            state=state,
            opened_at=moment(item.get("created_at")) or 0,
            ended_at=moment(item.get("merged_at") or item.get("closed_at")),
            # Before a merge, GitHub gives a trial merge here.
            commits=(merged_as,) if merged_as and state == "merged" else (),
            **fields,
        )
