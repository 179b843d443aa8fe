"""The site behind a real nginx, with HTTPS and a sub-path, from the configuration in docker/."""

import os
import re
import shutil
import ssl
import subprocess
from pathlib import Path
from urllib.parse import quote

import httpx2
import pytest

from tests.support.site import Site, free_port, wait_for
from tests.support.users import PASSWORD, submit, text_of

EXAMPLE = Path(__file__).parents[2] / "docker/nginx.conf"
# Other ways in which people write it, as a pattern in the example and its replacement.
VARIANTS = {
    "as documented": ("^$", ""),
    "no headers": (r"proxy_set_header .*", ""),
    "sub-path cut off": (r"(proxy_pass .*);", r"\1/;"),
    "wrong host": (r"Host \$host", "Host backend"),
    "wrong scheme": (r"Proto \$scheme", "Proto http"),
}


@pytest.fixture(scope="module")
def ports():
    return {variant: free_port() for variant in VARIANTS}


@pytest.fixture(scope="module")
def site(tmp_path_factory, ports):
    env = {"NEXUS_BASE_URL": f"https://localhost:{ports['as documented']}/nexus"}
    with Site(tmp_path_factory.mktemp("site"), env=env) as site:
        yield site


@pytest.fixture(scope="module")
def browser(site, ports):
    nginx = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    if not (nginx and shutil.which("openssl")):
        pytest.skip("nginx or openssl is missing: apt install nginx openssl")
    make_certificate(site.folder)
    write_configuration(site, ports)
    trust = ssl.create_default_context(cafile=site.folder / "certificate.pem")
    options = {"follow_redirects": True, "trust_env": False, "timeout": 60, "verify": trust}
    with (
        subprocess.Popen([nginx, "-p", site.folder, "-c", "nginx.conf", "-e", "stderr"]) as proxy,
        httpx2.Client(base_url=site.env["NEXUS_BASE_URL"], **options) as browser,
    ):
        try:
            wait_for(lambda: (site.folder / "nginx.pid").exists() or proxy.poll() is not None)
            submit(browser, site.setup_link, username="ada", password1=PASSWORD, password2=PASSWORD)
            yield browser
        finally:
            proxy.terminate()


@pytest.fixture(scope="module")
def bearer(browser):
    submit(browser, "/new-project/", name="demo")
    page = submit(browser, "/projects/demo/settings/tokens/", name="CI", scopes=["ingest", "read"])
    assert f"NEXUS_URL={str(browser.base_url).rstrip('/')}\n" in text_of(page)
    return {"Authorization": "Bearer " + re.search(r"nxs_[\w-]{40,}", page.text)[0]}


def make_certificate(folder):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
        " -addext subjectAltName=DNS:localhost -keyout key.pem -out certificate.pem"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)


def write_configuration(site, ports):
    example = (
        EXAMPLE.read_text().replace("/etc/ssl/example.com/", "").replace(":8000", f":{site.port}")
    )
    servers = "".join(
        re.sub(*VARIANTS[variant], example).replace("listen 443", f"listen 127.0.0.1:{port}")
        for variant, port in ports.items()
    )
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    folders = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (site.folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}"
        f"http {{ access_log off; {folders}\n{servers} }}"
    )


def test_signing_in_stays_under_the_sub_path_with_secure_cookies(browser):
    submit(browser, "/accounts/password/", to="/accounts/logout/")
    form = browser.get("/audit/").url
    assert form.path == "/nexus/accounts/login/"
    assert submit(browser, form, username="ada", password=PASSWORD).url.path == "/nexus/audit/"
    assert {(cookie.path, cookie.secure) for cookie in browser.cookies.jar} == {("/nexus", True)}


def test_a_large_report_arrives_and_every_link_on_its_pages_works(browser, bearer):
    attempt = {"status": "failed", "logs": [{"stream": "stderr", "text": "line\n" * 300_000}]}
    report = {"run_id": "a//b c", "status": "failed", "attempts": [attempt]}
    url = browser.post("/api/v1/runs", json=report, headers=bearer).json()["url"]
    assert url.startswith(str(browser.base_url))
    assert browser.get(f"/api/v1/runs/{quote('a//b c', safe='')}", headers=bearer).is_success

    pages = "".join(text_of(browser.get(page)) for page in (url, "/projects/demo/", "/api/v1/docs"))
    links = set(re.findall(r'(?:href|src|data-plotly)="(/[^"]*)"', pages))
    assert any("/plotly/plotly.min." in link for link in links)
    assert [link for link in links if not browser.get(browser.base_url.join(link)).is_success] == []


@pytest.mark.parametrize("variant", ["no headers", "sub-path cut off"])
def test_a_terser_proxy_works_too(browser, ports, bearer, variant):
    url = f"https://localhost:{ports[variant]}/nexus/api/v1/runs"
    answer = browser.post(url, json={"run_id": variant, "status": "passed"}, headers=bearer)
    assert answer.json()["url"].startswith(f"{browser.base_url}projects/demo/")


@pytest.mark.parametrize(
    ("variant", "fix"),
    [
        ("wrong host", "proxy_set_header Host"),
        ("wrong scheme", "proxy_set_header X-Forwarded-Proto"),
    ],
)
def test_a_wrong_proxy_is_told_the_fix(browser, ports, variant, fix):
    url = f"https://localhost:{ports[variant]}/nexus/"
    answer = browser.get(url, headers={"Sec-Fetch-Mode": "navigate"})
    assert answer.status_code == 400
    assert fix in answer.text


def test_plain_http_is_sent_to_https(site):
    answer = site.request("GET", "/nexus/audit/", "x", headers={"X-Forwarded-Proto": "http"})
    assert answer.headers["Location"] == site.env["NEXUS_BASE_URL"] + "/audit/"


def test_the_health_check_answers_to_any_host(site):
    assert site.request("GET", "/healthz", "x", headers={"Host": "node-7:8000"}).status_code == 200


def test_the_deployment_checks_are_clean(site):
    assert "no issues" in site.manage("check", "--deploy", "--fail-level=WARNING").stdout
