import subprocess
import sys
from pathlib import Path

from tests.support.reports import failed, report

CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
)


def test_generated_requests_get_no_5xx_and_no_answer_that_breaks_the_schema(site, tmp_path):
    token = site.token("fuzzed", ["ingest", "read", "logs"])
    site.post("/api/v1/runs", token, report("0", "failed", attempts=[failed(stderr="Error: no")]))
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{site.url}/api/v1/openapi.json"),
        *("--header", f"Authorization: Bearer {token}", "--checks", ",".join(CHECKS)),
        *("--phases=examples,fuzzing", "--max-examples=25", "--seed=1", "--no-color"),
        "--suppress-health-check=all",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
