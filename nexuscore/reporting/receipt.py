"""What became of a run's reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Receipt:
    """`problem` is a line for the user if a report did not arrive. With no server, there is none."""

    delivered: bool = False
    url: str | None = None
    problem: str | None = None
