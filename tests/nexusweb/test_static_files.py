import json
from importlib.metadata import distribution

import httpx2

from nexusweb import static_files
from nexusweb.settings import STORAGES

PLOTLY = "plotly/plotly.min.js"


def test_plotly_comes_from_its_package_compressed_and_cached(site):
    manifest = json.loads((site.data_dir / "static/files/staticfiles.json").read_text())
    response = httpx2.get(f"{site.url}/static/{manifest['paths'][PLOTLY]}", trust_env=False)
    packaged = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    assert response.content == packaged.read_bytes()
    assert int(response.headers["Content-Length"]) < len(response.content) / 2
    assert "immutable" in response.headers["Cache-Control"]


def test_a_file_asked_for_without_its_hash_is_never_kept_stale(site):
    response = httpx2.head(f"{site.url}/static/{PLOTLY}", trust_env=False)
    assert response.headers["Cache-Control"] == "max-age=0, public"


def test_files_are_collected_again_only_when_one_has_changed(settings, tmp_path):
    (source := tmp_path / "source").mkdir()
    settings.STATICFILES_FINDERS = ["django.contrib.staticfiles.finders.FileSystemFinder"]
    settings.STATICFILES_DIRS, settings.STATIC_ROOT = [source], tmp_path / "static" / "files"
    settings.STORAGES = {"staticfiles": STORAGES["staticfiles"]}
    collected = settings.STATIC_ROOT / "site.css"

    for text in ("a {}", "b {}"):
        (source / "site.css").write_text(text)
        static_files.collect_once()
        assert collected.read_text() == text
    collected.write_text("left alone")
    static_files.collect_once()
    assert collected.read_text() == "left alone"


def test_pages_may_run_only_the_sites_own_script_files(client):
    policy = client.get("/api/v1/docs")["Content-Security-Policy"]
    assert "default-src 'self'" in policy.split("; ")
    assert "script-src" not in policy
