"""The base of each agent's module, which holds all that Nexus knows of that agent."""

from collections.abc import Sequence
from typing import ClassVar

from nexuscore.agents.program import Options
from nexuscore.agents.summary import AgentSummary
from nexuscore.agents.telemetry import Observation, Record
from nexuscore.agents.transcript import Transcript
from nexuscore.diagnosis.parsers.events import Finding
from nexuscore.foreign_json import Event
from nexuscore.taxonomy import Stream


class Reader:
    """Reads one attempt's output as it passes, and keeps `summary` up to date."""

    name: ClassVar[str]
    programs: ClassVar[tuple[str, ...]]
    """The names of its executable and its packages."""
    markers: ClassVar[tuple[bytes, ...]]
    """Text in whatever `recognises` accepts, so that other output is skipped unparsed."""
    model_flags: ClassVar[tuple[str, ...]] = ("--model", "-m")
    session_flags: ClassVar[tuple[str, ...]] = ()
    """Options whose value is the id of the session."""
    options: ClassVar[Options] = Options()
    """As its `--help` lists them, for resuming."""
    private_paths: ClassVar[tuple[str, ...]] = ()
    """Where in the home folder it keeps credentials and conversations. The sandbox hides them."""
    is_imitated: ClassVar[bool] = False
    """Other programs print the same events, so any other reader that knows them comes first."""
    transcript: ClassVar[type[Transcript] | None] = None
    states_costs: ClassVar[bool] = False
    """It gives the cost of each call as it goes."""
    telemetry_sources: ClassVar[tuple[str, ...]] = ()
    """The names of the services and scopes that send its telemetry."""
    session_attribute: ClassVar[str] = "session.id"
    version_attribute: ClassVar[str] = "service.version"

    def __init__(self) -> None:
        self.summary = AgentSummary()
        self.is_certain = not self.is_imitated
        """The output has shown that it is this agent's."""
        self.has_ended = False
        """For output that names its session only at the end: what follows is another's."""

    @classmethod
    def recognises(cls, item: Event | str) -> bool:
        """Whether this JSON object or line of text can only have come from this agent."""
        raise NotImplementedError

    @classmethod
    def prints_one_document(cls, argv: Sequence[str]) -> bool:
        """Whether, with these arguments, all of stdout is one JSON document."""
        return False

    @classmethod
    def is_document(cls, event: Event) -> bool:
        """Whether this object is such a document."""
        return False

    @classmethod
    def keeps_session(cls, argv: Sequence[str]) -> bool:
        return True

    @classmethod
    def resume(cls, arguments: Sequence[str], session_id: str, prompt: str) -> list[str] | None:
        """The arguments that continue a session with the same options, if any can."""
        return None

    @classmethod
    def observe(cls, record: Record) -> Observation | None:
        """What a record of its telemetry tells, if it is one of the few that matter."""
        return None

    @classmethod
    def finding_in(cls, event: Event) -> Finding | None:
        """For diagnosis: what an event says alone, in any log. None if it is not this agent's."""
        return None

    def read_event(self, event: Event, stream: Stream) -> None:
        """Take in a JSON object, whether it came on one line or several."""

    def read_line(self, line: str, stream: Stream) -> None:
        """Take in a line of text, without its colours."""
