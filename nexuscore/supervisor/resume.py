"""Continue an agent's session, so that its work is neither paid for nor done twice."""

from collections.abc import Sequence
from dataclasses import replace

from nexuscore.agents.listener import Listener
from nexuscore.agents.program import program_index
from nexuscore.agents.summary import AgentSummary
from nexuscore.diagnosis import Diagnosis
from nexuscore.process.run import Command

_GO_ON = "You were interrupted. Continue the task from where you stopped; do not redo what is done."
_ANSWER_AGAIN = "Your answer could not be used. Give it again, in the form asked for. The problem:"
_MEND = "Your work did not pass its check. Fix the cause, without weakening the check."
_MAX_FEEDBACK_CHARS = 8000


def resumed(command: Command, session_id: str, prompt: str) -> Command | None:
    """The command that continues a session. An agent inside a script cannot be reached."""
    agent, after = Listener(command.argv).agent, program_index(command.argv) + 1
    if not agent or not agent.keeps_session(command.argv):
        return None
    arguments = agent.resume(command.argv[after:], session_id, prompt.replace("\0", ""))
    return replace(command, argv=[*command.argv[:after], *arguments]) if arguments else None


def can_resume(argv: Sequence[str]) -> bool:
    return resumed(Command(argv), "id", _GO_ON) is not None


def got_somewhere(summary: AgentSummary) -> bool:
    if summary.steps:
        return any(step.type == "tool" or step.status == "succeeded" for step in summary.steps)
    return any(tokens.output for tokens in summary.tokens.values())


def prompt_after(failure: Diagnosis) -> str:
    return f"{_ANSWER_AGAIN} {failure.cause}" if failure.error_class == "invalid_output" else _GO_ON


def prompt_after_check(cause: str, output: str) -> str:
    """The check's output is redacted already. Its end says most."""
    return f"{_MEND}\n\n{cause}\n\n{output[-_MAX_FEEDBACK_CHARS:]}".rstrip()
