import gzip
import json

import pytest

from tests.support.reports import failed, report


@pytest.fixture(scope="module")
def token(site):
    return site.token("api", scopes=["ingest", "read", "logs"])


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
def test_chunked_body_is_read_whole(site, token, encoding):
    body = json.dumps(report(encoding, attempts=[failed(stderr="line\n" * 600_000)])).encode()
    body = gzip.compress(body) if encoding == "gzip" else body
    chunks = (body[start : start + 5000] for start in range(0, len(body), 5000))

    answer = site.request(
        "POST", "/api/v1/runs", token, content=chunks, headers={"Content-Encoding": encoding}
    )

    assert answer.request.headers["Transfer-Encoding"] == "chunked"
    assert answer.status_code == 201
    [attempt] = site.get(f"/api/v1/runs/{encoding}", token).json()["attempts"]
    assert attempt["log_refs"][0]["original_bytes"] == 3_000_000


def test_run_id_with_slashes_and_percent_signs_survives_the_path(site, token):
    site.post("/api/v1/runs", token, report("a//b%2F/é?"))

    answer = site.get("/api/v1/runs/a%2F%2Fb%252F%2F%C3%A9%3F", token)

    assert answer.json()["run_id"] == "a//b%2F/é?"
