"""What became of a run's reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Receipt:
    """`problem` is a line for the user if a server is set and a report did not reach it."""

    delivered: bool = False
    url: str | None = None
    problem: str | None = None
