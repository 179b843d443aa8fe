import re
import shutil
from datetime import date

import polib
import pytest
from django.test import Client
from django.urls import get_resolver, reverse
from django.utils import translation

from metrics.alerts.channels import KINDS
from metrics.alerts.rules import RULES
from nexuscore.taxonomy import ERROR_CLASSES
from nexusweb.locale.update import ROOT, refreshed
from runs.access.models import Role
from runs.access.permissions import Audience
from runs.access.tokens import create_token
from runs.models import FailureGroup
from runs.templatetags.formats import day
from tests.support.alerts import channel_to
from tests.support.pages import runs_on, words
from tests.support.reports import failed, store, succeeded
from tests.support.routes import routes
from tests.support.users import make_user, signed_in, text_of

CATALOGUE = ROOT / "nexusweb/locale/ja/LC_MESSAGES/django.po"
JAPANESE = {"Accept-Language": "ja,en-US;q=0.9,en;q=0.8"}
PLACEHOLDER_OR_TAG = re.compile(r"%\(\w+\)\w|%%|</?\w+[^>]*>")
CODE = re.compile(r"<(script|pre|code)\b.*?</\1>", re.DOTALL)
ENGLISH = re.compile(r"\b[A-Za-z]+(?: [a-z]+)+\b", re.ASCII)


@pytest.fixture(autouse=True)
def english_afterwards():
    """A request leaves its language active in the thread, where other tests would meet it."""
    yield
    translation.deactivate()


@pytest.fixture(scope="module")
def entries():
    return polib.pofile(CATALOGUE)


def japanese_of(entry):
    return entry.msgstr or entry.msgstr_plural[0]


def test_every_string_in_the_source_is_translated():
    if not shutil.which("xgettext"):
        pytest.skip("Needs gettext on PATH. On Debian: apt-get install gettext")

    current = refreshed(CATALOGUE)

    waiting = [entry.msgid for entry in current if not entry.translated()]
    assert waiting == [], f"Run `make messages`, and translate these in {CATALOGUE}"
    assert all(current.find(each.advice) for each in ERROR_CLASSES.values())


def test_translations_keep_their_placeholders_and_markup(entries):
    def parts(text):
        return sorted(PLACEHOLDER_OR_TAG.findall(text))

    for entry in entries.translated_entries():
        assert parts(japanese_of(entry)) == parts(entry.msgid_plural or entry.msgid), entry.msgid


def test_dates_are_written_the_japanese_way():
    with translation.override("ja"):
        assert day(date(2024, 3, 9)) == "2024年3月9日"


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("accepted", "shown"), [("ja", "ログイン"), ("ja-JP", "ログイン"), ("fr", "Sign in")]
)
def test_the_language_follows_the_browser(accepted, shown):
    response = Client().get(reverse("login"), headers={"Accept-Language": accepted})

    assert f"<h1>{shown}</h1>" in text_of(response)


@pytest.mark.django_db
@pytest.mark.parametrize(("browser", "chosen"), [("en", "ja"), ("ja", "en")])
def test_the_switch_overrides_the_browser(browser, chosen):
    client = Client(headers={"Accept-Language": browser})

    choice = {"language": chosen, "next": reverse("login")}
    response = client.post(reverse("set_language"), choice, follow=True)

    assert f'<html lang="{chosen}"' in text_of(response)
    assert ("ログイン" in text_of(response)) == (chosen == "ja")


def add_history(project):
    """Nothing in it is English, so any English on a page is the page's own."""
    retried = [failed("rate_limit", "混雑", wait_s=1), succeeded()]
    store(project, *runs_on(9, succeeded=8, failures=1, message="故障", model="甲"))
    store(project, *runs_on(2, succeeded=3, attempts=retried, model="甲"))
    return store(project, *runs_on(1, succeeded=1, failures=6, message="故障", model="乙"))


def pages_of(project):
    """The address of every route that people open, with a real row wherever it names one."""
    run = add_history(project)
    create_token(project, name="鍵", scopes=["read"])
    token = project.tokens.get().pk
    values = {
        "run": [run.pk],
        "failure": FailureGroup.objects.values_list("key", flat=True),
        "token-rotate": [token],
        "token-revoke": [token],
        "rule-edit": [rule.name for rule in RULES],
        "channel-add": list(KINDS),
        "channel-remove": [channel_to(project, "http://127.0.0.1:1/", name="当番").pk],
    }
    for route, pattern in routes(get_resolver().url_patterns):
        if isinstance(getattr(pattern.callback, "access_rule", None), Role | Audience):
            route = route.replace("<str:slug>", project.slug)
            for value in values.get(pattern.name, [0]):
                yield re.sub(r"<.*?>", str(value), route)


def test_every_page_is_in_japanese_alone(project):
    client, shown = signed_in(make_user("root", is_superuser=True)), {}
    for url in pages_of(project):
        response = client.get(url, headers=JAPANESE)
        assert response.status_code < 500, url
        if not response.streaming and '<html lang="ja"' in text_of(response):
            shown[url] = words(CODE.sub("", response.content.decode()).replace("<", "|<"))

    assert {url: found for url, text in shown.items() if (found := ENGLISH.findall(text))} == {}
    assert "demo| に対応が必要です" in shown["/"]
    assert any("同じコードでは同じように失敗します" in text for text in shown.values())
