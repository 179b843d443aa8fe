"""Every form takes effect once, after a double click or a reload."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx2
import pytest
from django.utils import timezone

from nexusweb.resubmission import forget_submissions
from runs.access.models import Submission
from tests.support.members import admin
from tests.support.reports import make_project
from tests.support.users import PASSWORD, link_in, make_user, signed_in, submit, text_of

__all__ = ["admin"]

SETTINGS = "/projects/demo/settings/"


@pytest.fixture(scope="module")
def owner(site):
    site.token("twice")
    with httpx2.Client(base_url=site.url, trust_env=False, timeout=60) as browser:
        submit(browser, "/accounts/login/", username=site.admin[0], password=site.admin[1])
        yield browser


def double_click(browser, url, **fields):
    """Both answers, and then that of a reload."""
    token = re.search(r'csrfmiddlewaretoken" value="(\w+)', browser.get(url).text)[1]
    request = browser.build_request("POST", url, data={"csrfmiddlewaretoken": token, **fields})
    with ThreadPoolExecutor(2) as pool:
        answers = [*pool.map(browser.send, [request] * 2), browser.send(request)]
    assert (
        len({(each.status_code, each.text, each.headers.get("Location")) for each in answers}) == 1
    )
    return answers[-1]


def test_a_token_is_made_and_rotated_once_and_shown_each_time(site, owner):
    tokens = "/projects/twice/settings/tokens/"
    page = double_click(owner, tokens, name="Doubled", scopes="read").text
    assert 'name="language"' not in page
    rotate = re.search(r'href="(\S+/rotate/)', owner.get(tokens).text)[1]
    new = re.search(r"nxs_[\w-]{40,}", double_click(owner, rotate, overlap_hours="24").text)[0]
    assert site.get("/api/v1/project", new).status_code == 200
    assert submit(owner, rotate, overlap_hours="24").status_code == 302
    listing = owner.get(tokens).text
    assert (listing.count(">Doubled<"), listing.count("by admin")) == (2, 2)


def test_a_webhook_is_added_once(owner):
    alerts = "/projects/twice/settings/alerts/"
    adding = re.search(r'href="(\S+webhook/)', owner.get(alerts).text)[1]
    answer = double_click(owner, adding, name="Doubled", destination="https://example.com/hook")
    assert "whsec_" in answer.text
    assert owner.get(alerts).text.count(">Doubled<") == 1


def test_one_invitation_makes_one_account_that_is_signed_in(site, owner):
    members = "/projects/twice/settings/members/"
    link = link_in(double_click(owner, members, role="viewer").text, "/invitation/")
    assert owner.get(members).text.count("Whoever has the link") == 1
    with httpx2.Client(trust_env=False, timeout=60) as guest:
        fields = {"username": "twice", "password1": PASSWORD, "password2": PASSWORD}
        assert "sessionid" in double_click(guest, link, **fields).cookies
        assert guest.get(f"{site.url}/projects/twice/").status_code == 200


def test_a_secret_is_kept_encrypted_and_only_for_a_while(project, admin):
    def send():
        body = "csrfmiddlewaretoken=rendered-once&name=CI&scopes=read"
        return admin.post(f"{SETTINGS}tokens/", body, "application/x-www-form-urlencoded")

    secret = re.search(r"nxs_[\w-]{40,}", text_of(send()))[0]
    assert secret not in str(list(Submission.objects.values()))
    Submission.objects.update(answer_until=timezone.now() - timedelta(seconds=1))
    forget_submissions()
    assert (send().status_code, project.tokens.count(), Submission.objects.get().answer) == (
        302,
        1,
        "",
    )


def test_removing_a_member_and_demoting_oneself_ask_first(project, admin):
    member = f"{SETTINGS}members/{project.memberships.get().pk}/"
    assert "Remove ada from this project?" in text_of(admin.post(f"{member}remove/"))
    assert "Give up the role of admin?" in text_of(admin.post(f"{member}role/", {"role": "viewer"}))
    assert project.memberships.get().role == "admin"
    admin.post(f"{member}role/", {"role": "viewer", "sure": ""})
    assert project.memberships.get().role == "viewer"


def test_enabling_an_account_does_not_revive_its_sessions(project, admin):
    root, key = signed_in(make_user("root", is_superuser=True)), project.memberships.get().user_id
    for change in ("disabled", "enabled"):
        root.post(f"/accounts/people/{key}/", {"change": change})
    assert admin.get(SETTINGS).status_code == 302


def test_an_email_address_is_changed_with_the_password(project, admin):
    for password, stored in (("wrong", ""), (PASSWORD, "ada@example.com")):
        admin.post("/accounts/email/", {"email": "ada@example.com", "password": password})
        assert project.memberships.get().user.email == stored


def test_a_rename_refuses_another_projects_name(project, admin):
    make_project("other")
    answer = admin.post(SETTINGS, {"name": "other", "target_rate": 90})
    assert "A project with this name exists" in text_of(answer)


def test_correcting_a_prices_model_moves_the_price(project, admin):
    amounts = {"input_usd": 1, "output_usd": 2}
    admin.post(f"{SETTINGS}prices/", {"model": "lama", **amounts})
    admin.post(f"{SETTINGS}prices/?model=lama", {"model": "llama", **amounts})
    assert project.prices.get().model == "llama"
