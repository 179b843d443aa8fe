import pytest
from django.db import OperationalError, connection
from django.test import Client

from tests.support.users import make_user, signed_in, text_of

pytestmark = pytest.mark.django_db


def test_an_unknown_host_is_told_which_setting_to_change(client):
    response = client.get("/", headers={"Host": "nexus.example.com"})
    assert response.status_code == 400
    assert "Set NEXUS_BASE_URL" in text_of(response)


def test_an_unknown_sub_path_is_told_which_setting_to_change(client):
    assert "NEXUS_BASE_URL must end in" in text_of(client.get("/nexus/accounts/login/"))
    assert "NEXUS_BASE_URL" not in text_of(client.get("/no/such/page/"))


def test_a_form_from_an_unknown_origin_is_told_which_setting_to_change():
    client = Client(enforce_csrf_checks=True)
    response = client.post("/accounts/login/", headers={"Origin": "https://nexus.example.com"})
    assert response.status_code == 403
    assert "NEXUS_BASE_URL" in text_of(response)
    assert "Reload" in text_of(client.post("/accounts/login/"))


@pytest.mark.parametrize("path", ["/healthz", "/audit/"])
def test_a_page_is_a_503_while_the_database_is_away(path):
    def away(*_):
        raise OperationalError("the connection is closed")

    client = signed_in(make_user("root", is_superuser=True))
    with connection.execute_wrapper(away):
        response = client.get(path)
    assert (response.status_code, response["Retry-After"]) == (503, "5")
    assert "database is not answering" in text_of(response)
