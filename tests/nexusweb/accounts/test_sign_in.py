import pytest
from django.db.models import F
from django.test import Client

from nexusweb.accounts import throttle
from nexusweb.accounts.passwords import reset_path
from nexusweb.jobs import forget_expired
from runs.access.models import SignInTry
from tests.support.users import PASSWORD, make_user, signed_in

pytestmark = pytest.mark.django_db


def sign_in(name, password=PASSWORD, **options):
    fields = {"username": name, "password": password}
    return Client().post("/accounts/login/", fields, **options).status_code


def mistype(name, times):
    return [sign_in(name, "mistyped") for _ in range(times)]


def test_five_wrong_passwords_close_that_account_to_that_address_for_five_minutes():
    make_user("ada"), make_user("eve")
    assert mistype("ada", 6) == [200] * 5 + [429]
    assert (sign_in("ada"), sign_in("eve")) == (429, 302)
    SignInTry.objects.update(at=F("at") - throttle.WINDOW)
    assert sign_in("ada") == 302


def test_a_name_without_an_account_gets_the_same_answers():
    assert mistype("nobody", 6) == [200] * 5 + [429]


def test_signing_in_starts_the_count_again():
    make_user("ada")
    assert [*mistype("ada", 4), sign_in("ada"), *mistype("ada", 5)].count(429) == 0


def test_one_address_has_a_limit_over_all_names(monkeypatch, settings):
    monkeypatch.setattr(throttle, "TRIES_PER_ADDRESS", 2)
    settings.BASE_URL = "http://testserver"

    def from_address(name, forwarded):
        return sign_in(name, headers={"X-Forwarded-For": forwarded})

    assert [from_address(name, f"{name}, 127.0.0.2") for name in "abc"] == [200, 200, 429]
    assert from_address("d", "127.0.0.3") == 200


def guess_from(address, name="ada"):
    return sign_in(name, "guess", REMOTE_ADDR=address)


def test_guesses_from_elsewhere_do_not_lock_out_the_owner():
    make_user("ada")
    assert [guess_from("127.0.0.2") for _ in range(6)] == [200] * 5 + [429]
    assert sign_in("ada") == 302
    assert guess_from("127.0.0.2") == 429


def test_guesses_from_many_addresses_get_one_try_each():
    make_user("ada")
    answers = [guess_from(f"127.0.1.{host}") for host in range(10) for _ in range(5)]
    assert answers.count(200) == throttle.TRIES_UNDER_ATTACK + 6
    assert sign_in("ada") == 302


def test_one_ipv6_network_is_one_address():
    assert [guess_from(f"fd00::{host}") for host in range(6)] == [200] * 5 + [429]


@pytest.mark.parametrize("way", ["sign-in", "reset link"])
def test_a_known_browser_gets_in_when_all_other_tries_are_spent(monkeypatch, way):
    monkeypatch.setattr(throttle, "TRIES_PER_ACCOUNT", 5)
    monkeypatch.setattr(throttle, "TRIES_PER_ADDRESS", 5)
    ada, browser, fields = make_user("ada"), Client(), {"username": "ada", "password": PASSWORD}
    if way == "sign-in":
        browser.post("/accounts/login/", fields)
        browser.post("/accounts/logout/")
    else:
        passwords = {"new_password1": PASSWORD, "new_password2": PASSWORD}
        browser.post(browser.get(reset_path(ada)).url, passwords)
    mistype("ada", 5)
    assert (sign_in("ada"), guess_from("127.0.0.2")) == (429, 429)
    assert browser.post("/accounts/login/", fields).status_code == 302


def test_a_known_browser_has_a_limit_and_is_known_for_its_own_account_only():
    make_user("ada"), make_user("eve")
    browser = Client()
    browser.post("/accounts/login/", {"username": "eve", "password": PASSWORD})
    mistype("ada", 5)

    def guess(name):
        return browser.post("/accounts/login/", {"username": name, "password": "x"}).status_code

    assert guess("ada") == 429
    assert [guess("eve") for _ in range(6)] == [200] * 5 + [429]


def test_old_tries_are_forgotten():
    mistype("old", 1)
    SignInTry.objects.update(at=F("at") - throttle.WINDOW)
    mistype("new", 1)
    forget_expired()
    assert SignInTry.objects.count() == 1


def test_a_disabled_account_is_signed_out_and_stays_out():
    eve = make_user("eve")
    browser, root = signed_in(eve), signed_in(make_user("root", is_superuser=True))
    root.post(f"/accounts/people/{eve.pk}/", {"change": "disabled"})
    assert (browser.get("/accounts/password/").status_code, sign_in("eve")) == (302, 200)
    root.post(f"/accounts/people/{eve.pk}/", {"change": "enabled"})
    assert sign_in("eve") == 302


def test_a_site_administrator_can_make_another_but_not_unmake_themselves():
    root, eve = make_user("root", is_superuser=True), make_user("eve")
    browser = signed_in(root)
    assert browser.post(f"/accounts/people/{root.pk}/", {"change": "demoted"}).status_code == 403
    browser.post(f"/accounts/people/{eve.pk}/", {"change": "promoted"})
    assert signed_in(eve).get("/audit/").status_code == 200
