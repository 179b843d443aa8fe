"""Decide whether a failed command can safely be started again."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nexuscore.diagnosis import Diagnosis
from nexuscore.git.checkout import Checkout

# What `git push` prints, which also tells of a push from another folder or to a bare address.
_PUSH = re.compile(r"^To \S+\n(?: ! .*\n)*(?: [ *+] .* -> \S| - \[deleted\])", re.MULTILINE)
_ALREADY_THERE = re.compile(
    r"already (exists|in use|been applied|running)|file ?exists|\beexist\b|not empty|\.lock\b",
    re.IGNORECASE,
)
# Failures that leftovers can bring about. A provider's error, or a failing test, stands by itself.
_LOCAL_CLASSES = ("unexpected", "patch_apply", "git", "setup")


@dataclass
class RestartCheck:
    """Follows the attempts of one command, from the state of its checkout before the first."""

    checkout: Checkout
    ignoring: Sequence[Path] = ()
    files_changed: int = 0
    """By the attempts before the one that is about to start."""
    _has_pushed: bool = False

    def note_output(self, output: str) -> None:
        self._has_pushed |= bool(_PUSH.search(output))

    def obstacle(self) -> str | None:
        """Why the command must not be started again."""
        if change := "pushed" if self._has_pushed else self.checkout.lasting_change():
            return f"it has {change}, which a retry would repeat (--retry-mode rerun allows that)"
        return None

    def count_changes(self) -> None:
        self.files_changed = self.checkout.files_changed(ignoring=self.ignoring) or 0

    def tripped_over_leftovers(self, diagnosis: Diagnosis) -> bool:
        """Whether a restarted command probably failed on what an earlier attempt left behind."""
        has_leftovers = self.files_changed or _ALREADY_THERE.search(diagnosis.cause)
        return bool(has_leftovers) and diagnosis.error_class in _LOCAL_CLASSES
