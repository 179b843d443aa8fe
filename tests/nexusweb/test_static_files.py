import gzip
from importlib.metadata import distribution

from django.templatetags.static import static

PLOTLY = "plotly/plotly.min.js"


def test_plotly_comes_from_its_package_compressed_and_cached(client):
    response = client.get(static(PLOTLY), headers={"Accept-Encoding": "gzip, br"})
    packaged = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    body = response.getvalue()
    assert gzip.decompress(body) == packaged.read_bytes()
    assert int(response["Content-Length"]) == len(body)
    assert "immutable" in response["Cache-Control"]


def test_a_file_asked_for_without_its_current_hash_is_never_kept_stale(client):
    for query in ("", "?v=of-another-release"):
        assert client.head(f"/static/{PLOTLY}{query}")["Cache-Control"] == "no-cache"


def test_pages_may_run_only_the_sites_own_script_files(client):
    policy = client.get("/api/v1/docs")["Content-Security-Policy"]
    assert "default-src 'self'" in policy.split("; ")
    assert "script-src" not in policy
