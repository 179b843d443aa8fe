import time
from contextlib import ExitStack

import httpx2
import pytest

from tests.support.openid import OpenIdProvider
from tests.support.site import Site
from tests.support.users import PASSWORD, link_in, submit

START = "/accounts/oidc/sso/login/"


@pytest.fixture(scope="module")
def provider():
    with OpenIdProvider() as provider:
        yield provider


@pytest.fixture(scope="module")
def new_browser(provider, tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site"), env=provider.env) as site, ExitStack() as browsers:

        def new_browser():
            options = {"follow_redirects": True, "trust_env": False, "timeout": 60}
            return browsers.enter_context(httpx2.Client(base_url=site.url, **options))

        new_browser.site = site
        yield new_browser


@pytest.fixture(scope="module")
def admin(new_browser):
    browser = new_browser()
    account = {"username": "ada", "email": "ada@example.com"}
    submit(browser, new_browser.site.setup_link, **account, password1=PASSWORD, password2=PASSWORD)
    submit(browser, "/new-project/", name="demo")
    return browser


@pytest.fixture
def sign_in(provider, new_browser, admin):
    def sign_in(subject, page="/accounts/login/", browser=None, **fields):
        provider.subject = subject
        browser = browser or new_browser()
        return submit(browser, page, to=START, **fields), browser

    return sign_in


def is_signed_in(browser):
    return browser.get("/accounts/password/").url.path == "/accounts/password/"


def invitation(admin):
    page = submit(admin, "/projects/demo/settings/members/", role="viewer")
    return link_in(page.text, "/invitation/")


def test_the_provider_alone_lets_nobody_in_even_with_a_known_email_address(sign_in):
    page, browser = sign_in("ada")
    assert page.status_code == 403
    assert "invitation" in page.text
    assert not is_signed_in(browser)


def test_an_invited_person_joins_and_returns_without_a_password(sign_in, admin):
    link = invitation(admin)
    page, _ = sign_in("eve", link)
    assert page.url.path == "/projects/demo/"
    assert admin.get(link).status_code == 404
    page, browser = sign_in("eve", next="/projects/demo/runs/")
    assert page.url.path == "/projects/demo/runs/"
    assert browser.get("/projects/demo/settings/").status_code == 403


def test_a_person_with_a_password_can_connect_an_identity(sign_in, admin):
    sign_in("ada-at-acme", "/accounts/password/", admin, process="connect")
    _, browser = sign_in("ada-at-acme")
    assert browser.get("/audit/").status_code == 200


def test_a_token_meant_for_another_client_is_refused(sign_in, admin, provider, monkeypatch):
    monkeypatch.setattr(provider, "audience", "another-client")
    page, browser = sign_in("max", invitation(admin))
    assert "Single sign-on did not work" in page.text
    assert not is_signed_in(browser)


def test_declining_at_the_provider_leads_back_to_the_sign_in_page(sign_in):
    page, _ = sign_in(None)
    assert page.url.path == "/accounts/login/"
    assert "Acme ID" in page.text


@pytest.mark.parametrize("setting", ["", "client_secret_basic"], ids=["metadata", "setting"])
def test_a_provider_can_insist_on_basic_authentication(tmp_path, setting):
    with OpenIdProvider() as provider:
        provider.subject = "eve"
        provider.auth_method, provider.names_auth_method = "client_secret_basic", not setting
        with (
            Site(tmp_path, env=provider.env | {"NEXUS_OIDC_AUTH_METHOD": setting}) as site,
            httpx2.Client(base_url=site.url, follow_redirects=True, trust_env=False) as browser,
        ):
            assert site.admin
            # The provider has vouched for her, and only an invitation is missing.
            page = submit(browser, "/accounts/login/", to=START)
            assert (page.status_code, "invitation" in page.text) == (403, True)


def test_the_provider_is_asked_again_after_twelve_hours(sign_in, admin):
    _, browser = sign_in("short-lived", invitation(admin))
    [cookie] = [cookie for cookie in browser.cookies.jar if cookie.name == "sessionid"]
    assert is_signed_in(browser)
    assert cookie.expires == pytest.approx(time.time() + 12 * 3600, abs=600)
