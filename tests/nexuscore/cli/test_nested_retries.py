import sys

import pytest

from tests.support.commands import NEXUS, THROTTLED, Workspace, sh

THROTTLED_SCRIPT = sh(f"echo x >> requests; echo '{THROTTLED}' >&2; exit 1")
DECORATED = """
from nexuscore import ModelRateLimitError, retry

@retry(base_delay=0)
def ask():
    print("x", file=open("requests", "a"), flush=True)
    raise ModelRateLimitError("429 Too Many Requests")

ask()
"""


@pytest.mark.parametrize(
    "inner",
    [
        [sys.executable, "-c", DECORATED],
        [NEXUS, "run", "--base-delay=0", *THROTTLED_SCRIPT],
        [NEXUS, "run", "--max-retries=0", *THROTTLED_SCRIPT],
    ],
    ids=["decorator", "nexus run", "nexus run that does not retry"],
)
def test_one_layer_retries(tmp_path, inner):
    done = Workspace(tmp_path).run(*inner)
    assert (tmp_path / "requests").read_text() == "x\n" * 3
    causes = [line for line in done.stderr.splitlines() if line.startswith("nexus: failed")]
    assert causes[-1].startswith("nexus: failed (rate_limit)")
    assert "429" in causes[-1]
