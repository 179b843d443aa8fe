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
        [NEXUS, "run", "--base-delay=0", "--max-retries=2", *THROTTLED_SCRIPT],
        [NEXUS, "run", "--max-retries=0", *THROTTLED_SCRIPT],
    ],
    ids=["decorator", "nexus run", "nexus run that does not retry"],
)
def test_one_layer_retries(tmp_path, inner):
    done = Workspace(tmp_path).run(*inner)
    assert (tmp_path / "requests").read_text() == "x\n" * 3
    causes = [line for line in done.stderr.splitlines() if line.startswith("nexus: failed")]
    assert causes[-1].startswith("nexus: failed (rate_limit)")
    assert causes[-1].endswith("Too Many Requests")
    assert causes[-1].count("nexus: ") == 1
    assert "retrying cannot help" not in done.stderr


@pytest.mark.parametrize(("options", "attempts"), [([], 1), (["--retry-timeouts"], 2)])
def test_what_an_inner_run_killed_is_retried_only_on_request(tmp_path, options, attempts):
    inner = [NEXUS, "run", "--kind=sandbox", "--timeout=0.05", "sleep", "60"]
    done = Workspace(tmp_path).run("--max-retries=1", *options, *inner)
    assert (done.returncode, done.stderr.count("failed (sandbox)")) == (124, attempts)
